"""Cordons or uncordons a zone's nodes, with one audit row that names each node before it is touched."""

from collections.abc import Callable

from django.db import transaction

from placement.engine.cluster import wording
from placement.kube import nodes
from placement.models import Change, Job, Step
from placement.models.job_data import CordonData, StepAction
from placement.services.base import audit, installation
from placement.services.base.errors import ClusterDown, ClusterError
from placement.services.base.jobs import Run
from placement.services.mirroring import sync
from placement.services.mirroring.connections import connected

_CHANGES: dict[str, Callable[..., bool]] = {StepAction.CORDON: nodes.cordon, StepAction.UNCORDON: nodes.uncordon_ours}


def change_zone(handle: Run, action: str, zone: str) -> str:
    """Cordons or uncordons every node of the zone, and returns a sentence that says how many were changed.

    It is safe to repeat after a crash: each node itself says whether it has been changed, and by whom.
    """
    step = handle.step(action) or _begin(handle, action, zone)
    if step.state == Job.State.RUNNING:
        in_zone = sorted(node.name for node in sync.fresh(handle.cluster).nodes.values() if node.zone == zone)
        try:
            _change_nodes(handle, step, in_zone)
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
    job = handle.job
    summary = f"{action.capitalize()}ing the nodes of {zone}."
    change = audit.record(
        job.actor, action, job.cluster, audit.WHOLE_CLUSTER, summary, state=Change.State.INTENDED, job=job
    )
    step = handle.begin(action, audit.WHOLE_CLUSTER, summary, **CordonData(change=change.pk).stored())
    _set_nodes(handle, step, [])
    return step


@transaction.atomic
def _set_nodes(handle: Run, step: Step, names: list[str]) -> None:
    """Records in the step and in its audit row which nodes have been changed, or are about to be."""
    data = CordonData.read(step.data)
    data.nodes = names
    handle.record(step, data)
    before = [] if step.action == StepAction.CORDON else names
    after = names if step.action == StepAction.CORDON else []
    Change.objects.filter(pk=data.change).update(before={"cordoned": before}, after={"cordoned": after})


def _change_nodes(handle: Run, step: Step, names: list[str]) -> None:
    """Changes every node that is ours to change, and then raises ClusterError if another installation holds any."""
    foreign = []
    for name in names:
        try:
            _change_node(handle, step, name)
        except nodes.CordonedByAnother:
            foreign.append(name)
    if foreign:
        raise ClusterError(
            f"Another installation cordoned {wording.listed(foreign, 6)}. "
            "Restore the zone from that one or, if it is gone, use `kubectl uncordon`."
        )


def _change_node(handle: Run, step: Step, name: str) -> None:
    """Cordons or uncordons one node, recording its name first.

    A node that an earlier attempt recorded stays recorded: if it needs no change now, that attempt made the change.
    """
    earlier = CordonData.read(step.data).nodes

    def record_intent() -> None:
        _set_nodes(handle, step, sorted({*earlier, name}))

    try:
        with connected(handle.cluster) as connection:
            changed = _CHANGES[step.action](connection, name, record_intent, installation.own_id())
    except ClusterDown:
        raise
    except ClusterError:
        _set_nodes(handle, step, earlier)
        raise
    if not changed and CordonData.read(step.data).nodes != earlier:
        _set_nodes(handle, step, earlier)


@transaction.atomic
def _end(handle: Run, step: Step, zone: str, nodes_in_zone: int, refusal: str = "") -> None:
    data = CordonData.read(step.data)
    changed = len(data.nodes)
    counted = f"{step.action.capitalize()}ed {changed} of the {wording.plural(nodes_in_zone, 'node')} in {zone}."
    summary = f"{counted} {refusal}".strip()
    state = Change.State.FAILED if refusal and not changed else Change.State.DONE
    Change.objects.filter(pk=data.change).update(state=state, summary=summary)
    handle.end(step, Job.State.FAILED if refusal else Job.State.SUCCEEDED, summary)
