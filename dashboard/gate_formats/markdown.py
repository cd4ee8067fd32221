"""For a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from dashboard.gate_formats import shared
from placement.engine.gate.answer import Answer, Improvement, Regression

# GitHub refuses a comment of more than 65,536 characters.
_LONGEST_PART = 30_000
_MOST_LISTED = 10
_LONGEST_TEXT = 600


def write(answer: Answer) -> str:
    lines = [f"### Zonewise: {_text(answer.headline)}"]
    groups, length = shared.by_manifest(answer.regressions), 0
    for position, group in enumerate(groups):
        part = "\n".join(_group(group))
        length += len(part)
        if length > _LONGEST_PART:
            lines += ["", f"And the regressions of {len(groups) - position} more manifests, which `-o json` lists."]
            break
        lines += ["", part]
    lines += _folded("Better", answer.improvements)
    lines += _folded("Worse, but accepted", answer.accepted)
    lines += _folded("Worse, but below the severity that fails", answer.minor)
    if answer.traffic:
        lines += ["", _text(shared.PEAK_LOAD), "", *(f"- {_text(change)}" for change in shared.load_changes(answer))]
    if answer.notes:
        lines += ["", *(f"- {_text(note)}" for note in answer.notes[:_MOST_LISTED])]
    return "\n".join(lines)


def _text(text: str) -> str:
    """A joiner of no width keeps a forge from making a mention, a reference or a link of it, which escapes do not."""
    escaped = re.sub(r"([\\`*_\[\]<>|~&$!#])", r"\\\1", shared.one_line(text)[:_LONGEST_TEXT])
    return re.sub(r"(@|#|:(?=//)|\bwww(?=\.))", r"\1&#8288;", escaped)


def _group(group: shared.Group) -> Iterator[str]:
    yield from (f"**{_text(group.place)}**", "")
    for regression in group.regressions[:_MOST_LISTED]:
        title = f"**{regression.severity}** `{regression.code}` {_text(shared.subject(regression))}"
        yield f"- {title}: {_text(shared.consequence(regression))} {_text(shared.particulars(regression))}".rstrip()
    yield from _rest(group.regressions)
    if group.fix:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", group.fix.yaml)))
        yield from ("", f"Fix, tried: {_text(group.fix.description)}{group.fix_leaves}", "")
        yield f"{fence}yaml\n{group.fix.yaml}{fence}"
    for advice in group.advice[:3]:
        yield from ("", _text(advice))


def _folded(title: str, entries: Sequence[Improvement]) -> Iterator[str]:
    if not entries:
        return
    yield from ("", f"<details><summary>{title}: {len(entries)}</summary>", "")
    for entry in entries[:_MOST_LISTED]:
        excuse = entry.excuse if isinstance(entry, Regression) else ""
        yield f"- `{entry.code}` " + _text(f"{shared.subject(entry)}: {entry.message} {excuse}").rstrip()
    yield from (*_rest(entries), "", "</details>")


def _rest(entries: Sequence[Improvement]) -> Iterator[str]:
    if len(entries) > _MOST_LISTED:
        yield f"- And {len(entries) - _MOST_LISTED} more."
