"""The report as a table for spreadsheets: one row a workload, one column a zone."""

import csv
import io
from typing import Any

from placement.engine.cluster import wording

_BEFORE = ("cluster", "namespace", "kind", "name", "replicas")
_VERDICTS = ("rule_met", "survives_zone_loss", "reschedulable")


def _as_text(cell: object) -> object:
    """A spreadsheet would run a cell that begins like a formula."""
    is_formula = isinstance(cell, str) and (
        cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    )
    return f"'{cell}" if is_formula else cell


def write(report: list[dict[str, Any]]) -> str:
    zones = sorted({zone for row in report for zone in row["zones"]}, key=lambda zone: (not zone, zone))
    header = [*_BEFORE, *(f"pods in {wording.zone_name(zone)}" for zone in zones), "pending", "health", *_VERDICTS]
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow([*header, "constraints", "findings", "messages"])
    for row in report:
        cells = [
            *(row[column] for column in _BEFORE),
            *(row["zones"].get(zone, 0) for zone in zones),
            row["pending"],
            row["health"],
            *(row["verdicts"][each]["answer"] for each in _VERDICTS),
            row["constraints"],
            " ".join(each["code"] for each in row["findings"]),
            " ".join(each["message"] for each in row["findings"]),
        ]
        table.writerow(map(_as_text, cells))
    return text.getvalue()
