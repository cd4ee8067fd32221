"""The report as a table for spreadsheets: one row a workload, one column a zone."""

import csv
import io
from typing import Any

from placement.engine.cluster import wording

_FIRST_COLUMNS = ("cluster", "namespace", "kind", "name", "replicas")
_VERDICTS = ("rule_met", "survives_zone_loss", "reschedulable")


def _as_text(cell: object) -> object:
    """Puts a quote before a cell that begins like a formula, which a spreadsheet would otherwise run."""
    if not isinstance(cell, str):
        return cell
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if is_formula else cell


def _zones_in(report: list[dict[str, Any]]) -> list[str]:
    """Returns the zones that hold pods, by name, with the blank zone last."""
    zones: set[str] = set()
    for row in report:
        zones.update(row["zones"])
    return sorted(zones, key=lambda zone: (not zone, zone))


def write(report: list[dict[str, Any]]) -> str:
    """Returns the report's rows as CSV text."""
    zones = _zones_in(report)
    zone_columns = [f"pods in {wording.zone_name(zone)}" for zone in zones]
    text = io.StringIO()
    table = csv.writer(text)
    last_columns = ["constraints", "findings", "messages", "result"]
    table.writerow([*_FIRST_COLUMNS, *zone_columns, "pending", "health", *_VERDICTS, *last_columns])
    for row in report:
        cells = [
            *(row[column] for column in _FIRST_COLUMNS),
            *(row["zones"].get(zone, 0) for zone in zones),
            row["pending"],
            row["health"],
            *(row["verdicts"][question]["answer"] for question in _VERDICTS),
            row["constraints"],
            " ".join(finding["code"] for finding in row["findings"]),
            " ".join(finding["message"] for finding in row["findings"]) or row.get("unknown_cause", ""),
            row.get("result") or "",
        ]
        table.writerow(map(_as_text, cells))
    return text.getvalue()
