"""What was written into a checkout: as data, as a diff, and as the text of a pull request."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from placement.engine.cluster import wording
from placement.services.checkout.changes import WorkloadChange
from placement.services.checkout.errors import Cause


class State(StrEnum):
    WRITTEN = "written"
    UNCHANGED = "unchanged"
    NOT_WRITTEN = "not-written"


@dataclass(frozen=True, kw_only=True)
class Entry:
    kind: str
    namespace: str
    name: str
    state: State
    # Where the workload is defined, if that was found.
    source: str = ""
    files: list[str] = field(default_factory=list)
    proof: str = ""
    # What the proof does not cover.
    notes: list[str] = field(default_factory=list)
    # Why it was not written.
    cause: Cause | None = None
    reason: str = ""


@dataclass(frozen=True)
class Delivery:
    workloads: list[Entry]
    diff: str
    # Markdown.
    summary: str

    @property
    def is_complete(self) -> bool:
        return all(entry.state is not State.NOT_WRITTEN for entry in self.workloads)


def diff(name: str, old: str, new: str) -> str:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), f"a/{name}", f"b/{name}", lineterm="")
    return "".join(f"{line}\n" for line in lines)


def markdown(changes: Sequence[WorkloadChange], entries: Sequence[Entry]) -> str:
    written, rest = [], []
    for change, entry in zip(changes, entries, strict=True):
        title = f"`{change.workload.key}`"
        if entry.state is State.WRITTEN:
            files = ", ".join(f"`{name}`" for name in entry.files)
            proof = f"Proven by {entry.proof}: the placement is the previewed one, and nothing else differs."
            points = [*change.remarks, f"Edited {files}.", proof, *entry.notes]
            written.append("\n".join([f"### {title}", "", *(f"- {point}" for point in points)]))
        elif entry.state is State.UNCHANGED:
            rest.append(f"- {title} already has this placement in {entry.source}.")
        else:
            rest.append(f"- {title} was not written. {entry.reason}")
    if not written:
        return "\n".join(["No file was changed.", "", *rest]).strip()
    heading = f"## Change the zone placement of {wording.plural(len(written), 'workload')}"
    return "\n\n".join([heading, *written, *(["### Left as they are", "\n".join(rest)] if rest else [])])
