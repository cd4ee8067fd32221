"""The two files that evidence comes as."""

import msgspec
from django.template.loader import render_to_string

from placement.services.reports.evidence.values import Evidence

CONTENT_TYPES = {"html": "text/html", "json": "application/json"}


def text(evidence: Evidence, extension: str) -> str:
    if extension == "json":
        return msgspec.json.format(msgspec.json.encode(evidence).decode()) + "\n"
    page = render_to_string("evidence/file.html", {"evidence": evidence})
    # With thousands of rows, the templates' indentation would be most of the file.
    return "".join(f"{line.strip()}\n" for line in page.split("\n") if line.strip())


def name(evidence: Evidence, extension: str) -> str:
    return f"evidence-{evidence.cluster}-{evidence.since:%Y%m%d}-{evidence.until:%Y%m%d}.{extension}"
