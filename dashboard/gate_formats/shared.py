"""What the formats have in common."""

import re

from placement.engine.cluster.objects import Key
from placement.engine.gate.answer import Answer, Improvement, Regression, TriedFix

BY_CHANCE = "Ties and timing decide, and this is the worst of the likely ends."
PEAK_LOAD = "Peak load of Services that are routed by zone, now -> afterwards:"
_MOST_SERVICES = 10


def one_line(text: str) -> str:
    """Takes out what could begin a line of its own, such as a workflow command, and what XML cannot hold."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+", " ", text)


def subject(entry: Improvement) -> str:
    return one_line(str(entry.key)) if entry.name else "Other namespaces"


def place(regression: Regression) -> str:
    source = f" ({regression.source})" if regression.source else ""
    return one_line(f"{regression.file}:{regression.line}{source}")


def consequence(regression: Regression) -> str:
    cause = f" It comes of the change to {regression.caused_by}." if regression.caused_by else ""
    return one_line(f"{regression.message}{cause}")


def particulars(regression: Regression) -> str:
    return one_line(" ".join(filter(None, (regression.detail, "" if regression.certain else BY_CHANCE))))


def in_full(regression: Regression) -> str:
    """All there is to say, as plain text of several lines."""
    fix = regression.fix
    way_out = f"Fix, tried: {one_line(fix.description)}\n{fix.yaml}" if fix else one_line(regression.advice)
    lines = (f"{subject(regression)}: {consequence(regression)}", particulars(regression), way_out)
    return "\n".join(filter(None, (*lines, one_line(regression.excuse)))).rstrip()


class Group:
    """The regressions that one manifest brings about, which mostly share their fix."""

    def __init__(self, regressions: list[Regression]) -> None:
        self.place = place(regressions[0])
        self.regressions = regressions
        self.fix: TriedFix | None = next((regression.fix for regression in regressions if regression.fix), None)
        self.advice = list(dict.fromkeys(one_line(each.advice) for each in regressions if each.advice))
        unfixed = {regression.code for regression in regressions if not regression.fix}
        self.fix_leaves = f" It leaves {', '.join(sorted(unfixed))}." if self.fix and unfixed else ""


def by_manifest(regressions: list[Regression]) -> list[Group]:
    found: dict[tuple[str, int, str], list[Regression]] = {}
    for regression in regressions:
        # A file of one line holds many manifests.
        manifest = regression.caused_by or str(Key(regression.namespace, regression.kind, regression.name))
        found.setdefault((regression.file, regression.line, manifest), []).append(regression)
    return [Group(own) for own in found.values()]


def load_changes(answer: Answer) -> list[str]:
    shown = [one_line(str(change)) for change in answer.traffic[:_MOST_SERVICES]]
    rest = len(answer.traffic) - len(shown)
    return [*shown, f"And {rest} more."] if rest else shown
