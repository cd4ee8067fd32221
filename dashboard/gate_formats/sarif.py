"""SARIF 2.1.0, for code scanning."""

import json
import re
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from dashboard import glossary
from dashboard.gate_formats import shared
from placement.engine.cluster.rules import Document
from placement.engine.gate.answer import Answer, Regression

_TITLES = glossary.FINDING_TITLES | glossary.GATE_TITLES


def write(answer: Answer) -> str:
    results = [_result(regression, "error") for regression in answer.regressions]
    results += [_result(regression, "note") for regression in (*answer.minor, *answer.accepted)]
    codes = sorted({result["ruleId"] for result in results})
    rules = [{"id": code, "shortDescription": {"text": _TITLES[code]}} for code in codes]
    notifications = [{"level": "note", "message": _message(note)} for note in (answer.headline, *answer.notes)]
    run = {
        "tool": {"driver": {"name": "Zonewise", "version": version("zonewise"), "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": results,
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2)


def _message(text: str) -> Document:
    """In SARIF's plain text, square brackets make a link."""
    return {"text": re.sub(r"([\\\[\]])", r"\\\1", text)}


def _result(regression: Regression, level: str) -> Document:
    path = Path(regression.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix())
    location = {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": regression.line}},
        "logicalLocations": [{"fullyQualifiedName": shared.subject(regression), "kind": "resource"}],
    }
    result = {
        "ruleId": regression.code,
        "level": level,
        "message": _message(shared.in_full(regression)),
        "locations": [location],
        "partialFingerprints": {"workload/v1": f"{shared.subject(regression)} {regression.code}"},
    }
    if regression.excuse:
        result["suppressions"] = [{"kind": "external", "justification": regression.excuse}]
    return result
