"""Cordons or uncordons a zone's nodes, with one audit row that names each node before it is touched."""

from django.db import transaction

from placement.engine.cluster import wording
from placement.kube import nodes
from placement.models import Change, Job, Step
from placement.services.base import audit
from placement.services.base.errors import ClusterDown, ClusterError
from placement.services.base.jobs import Run
from placement.services.mirroring import sync
from placement.services.mirroring.connections import connected

_CHANGES = {"cordon": nodes.cordon, "uncordon": nodes.uncordon_ours}


def change_zone(handle: Run, action: str, zone: str) -> str:
    """Safe to repeat after a crash: each node itself says whether it has been changed, and by whom."""
    step = handle.step(action) or _begin(handle, action, zone)
    if step.state == Job.State.RUNNING:
        in_zone = sorted(node.name for node in sync.fresh(handle.cluster).nodes.values() if node.zone == zone)
        try:
            for name in in_zone:
                _change_node(handle, step, name)
        except ClusterDown:
            raise
        except ClusterError as error:
            _end(handle, step, zone, len(in_zone), str(error))
        else:
            _end(handle, step, zone, len(in_zone))
    if step.state == Job.State.FAILED:
        raise ClusterError(step.message)
    return step.message


@transaction.atomic
def _begin(handle: Run, action: str, zone: str) -> Step:
    job, summary = handle.job, f"{action.capitalize()}ing the nodes of {zone}."
    row = audit.record(
        job.actor, action, job.cluster, audit.WHOLE_CLUSTER, summary, state=Change.State.INTENDED, job=job
    )
    step = handle.begin(action, audit.WHOLE_CLUSTER, summary, change=row.pk)
    _set_nodes(handle, step, [])
    return step


@transaction.atomic
def _set_nodes(handle: Run, step: Step, names: list[str]) -> None:
    handle.note(step, nodes=names)
    before, after = ([], names) if step.action == "cordon" else (names, [])
    Change.objects.filter(pk=step.data["change"]).update(before={"cordoned": before}, after={"cordoned": after})


def _change_node(handle: Run, step: Step, name: str) -> None:
    """A node that an earlier attempt named stays named: if it needs no change now, that attempt made it."""
    earlier: list[str] = step.data["nodes"]
    try:
        with connected(handle.cluster) as connection:
            changed = _CHANGES[step.action](
                connection, name, lambda: _set_nodes(handle, step, sorted({*earlier, name}))
            )
    except ClusterDown:
        raise
    except ClusterError:
        _set_nodes(handle, step, earlier)
        raise
    if not changed and step.data["nodes"] != earlier:
        _set_nodes(handle, step, earlier)


@transaction.atomic
def _end(handle: Run, step: Step, zone: str, in_zone: int, refusal: str = "") -> None:
    changed = len(step.data["nodes"])
    counted = f"{step.action.capitalize()}ed {changed} of the {wording.plural(in_zone, 'node')} in {zone}."
    summary = f"{counted} {refusal}".strip()
    state = Change.State.FAILED if refusal and not changed else Change.State.DONE
    Change.objects.filter(pk=step.data["change"]).update(state=state, summary=summary)
    handle.end(step, Job.State.FAILED if refusal else Job.State.SUCCEEDED, summary)
