"""For a terminal, or a pipeline's log."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from dashboard.gate_formats import shared
from placement.engine.gate.answer import Answer, Improvement, Regression

_MOST_LISTED = 10


def write(answer: Answer) -> str:
    lines = [shared.one_line(answer.headline)]
    for group in shared.by_manifest(answer.regressions):
        lines += ["", group.place, *_group(group)]
    lines += _section("Better:", answer.improvements)
    lines += _section("Worse, but accepted:", answer.accepted)
    lines += _section("Worse, but below the severity that fails:", answer.minor)
    if answer.traffic:
        lines += ["", shared.PEAK_LOAD, *(f"  {change}" for change in shared.load_changes(answer))]
    if answer.notes:
        lines += ["", *map(shared.one_line, answer.notes)]
    return "\n".join(lines)


def _group(group: shared.Group) -> Iterator[str]:
    for regression in group.regressions[:_MOST_LISTED]:
        title = f"{regression.severity} {regression.code}, {shared.subject(regression)}"
        yield f"  {title}: {shared.consequence(regression)}"
        if particulars := shared.particulars(regression):
            yield f"    {particulars}"
    yield from _rest(group.regressions)
    if group.fix:
        yield f"  Fix, tried: {shared.one_line(group.fix.description)}{group.fix_leaves}"
        yield indent(group.fix.yaml.rstrip(), "    ")
    yield from (f"  {advice}" for advice in group.advice[:3])


def _section(title: str, entries: Sequence[Improvement]) -> Iterator[str]:
    if entries:
        yield from ("", title)
    for entry in entries[:_MOST_LISTED]:
        excuse = entry.excuse if isinstance(entry, Regression) else ""
        yield shared.one_line(f"  {entry.code}, {shared.subject(entry)}: {entry.message} {excuse}").rstrip()
    yield from _rest(entries)


def _rest(entries: Sequence[Improvement]) -> Iterator[str]:
    if len(entries) > _MOST_LISTED:
        yield f"  And {len(entries) - _MOST_LISTED} more, which -o json lists."
