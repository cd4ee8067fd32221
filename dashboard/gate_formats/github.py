"""Workflow commands, of which GitHub Actions makes annotations on the changed files."""

from dashboard.gate_formats import shared
from placement.engine.gate.answer import Answer, Regression


def write(answer: Answer) -> str:
    lines = [_annotation("error", regression) for regression in answer.regressions]
    lines += [_annotation("notice", regression) for regression in answer.minor]
    level = "notice" if answer.passed else "error"
    lines.append(
        f"::{level} title=Zonewise::" + _data("\n".join(map(shared.one_line, [answer.headline, *answer.notes])))
    )
    return "\n".join(lines)


def _annotation(level: str, regression: Regression) -> str:
    properties = {"file": regression.file, "line": str(regression.line), "title": f"Zonewise: {regression.code}"}
    stated = ",".join(f"{name}={_property(value)}" for name, value in properties.items())
    return f"::{level} {stated}::{_data(shared.in_full(regression))}"


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
