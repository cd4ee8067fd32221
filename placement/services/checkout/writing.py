"""Writes several workloads' changes into a checkout. It never runs Git."""

from collections.abc import Sequence
from pathlib import Path

from placement.services.checkout import files, summaries
from placement.services.checkout.changes import WorkloadChange
from placement.services.checkout.errors import Cause, NotWritten
from placement.services.checkout.files import Edits
from placement.services.checkout.locating import HelmOptions, Locator
from placement.services.checkout.summaries import Delivery, Entry, State
from placement.services.checkout.survey import Survey

__all__ = ["Delivery", "Entry", "HelmOptions", "State", "WorkloadChange", "into"]


def into(
    folder: Path,
    changes: Sequence[WorkloadChange],
    *,
    helm: HelmOptions | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
) -> Delivery:
    """Edits the files in `folder` that define the workloads, and reports on each change in the order given.

    Each change is proven on top of those before it. One that cannot be proven leaves no trace, and the others are
    still written. `overwrite` replaces a placement that is neither the cluster's nor the previewed one.
    """
    with files.opened(folder) as opened:
        locator = Locator(Survey(opened), helm or HelmOptions())
        edits: Edits = {}
        entries = []
        for change in changes:
            entry, edits = _with_change(locator, change, edits, overwrite=overwrite)
            entries.append(entry)
        if not dry_run:
            opened.save(edits)
        diff = "".join(summaries.diff(opened.name(path), opened.text(path, {}), edits[path]) for path in sorted(edits))
    return Delivery(entries, diff, summaries.markdown(changes, entries))


def _with_change(locator: Locator, change: WorkloadChange, edits: Edits, *, overwrite: bool) -> tuple[Entry, Edits]:
    key = change.workload.key._asdict()
    source = ""
    try:
        definition = locator.definition(change, edits)
        source = definition.label
        manifest = definition.rendered[definition.index]
        if change.applied_to(manifest) == manifest:
            return Entry(**key, state=State.UNCHANGED, source=source), edits
        if (foreign := change.foreign_fields(manifest)) and not overwrite:
            raise NotWritten(
                Cause.DIFFERS_FROM_CLUSTER,
                f"{source} has {', '.join(foreign)} otherwise than the cluster does, so the preview did not start from "
                "it. Bring the checkout and the cluster into step, or replace it with --overwrite.",
            )
        edited = definition.edited(change, edits)
    except NotWritten as error:
        return Entry(**key, state=State.NOT_WRITTEN, source=source, cause=error.cause, reason=str(error)), edits
    names = [locator.files.name(path) for path in sorted(edited) if edited[path] != edits.get(path)]
    notes = definition.notes + ([f"It replaces the checkout's own {', '.join(foreign)}."] if foreign else [])
    return Entry(**key, state=State.WRITTEN, source=source, files=names, proof=definition.proof, notes=notes), edited
