"""Every cause for which displaced pods stay Pending, so that mending one does not just uncover the next."""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.reasons import Reason
from placement.engine.predict.recovery import Recovery
from placement.engine.scheduler import no_growth
from placement.engine.scheduler.fit import LACK_OF_ROOM, Cause, Fit, fit, unknowns
from placement.engine.scheduler.no_growth import NoGrowth
from placement.engine.scheduler.nodeset import NodeSet, members, union
from placement.engine.scheduler.state import ClusterState


class Failure(StrEnum):
    """The causes for which an objective fails, in the order in which they are listed. The values are public."""

    ALREADY_DOWN = "already-down"
    TOO_FEW_LEFT = "too-few-left"
    WAITS_FOR_ZONE = "waits-for-zone"
    BLOCKED_BY_RULE = "blocked-by-rule"
    NO_ROOM = "no-room"
    TOO_SLOW = "too-slow"
    DEPENDENCY = "dependency"


class Stranding(NamedTuple):
    causes: tuple[Failure, ...] = ()
    # Whether neither preemption nor more nodes in the surviving zones could change it.
    certain: bool = False
    # Why no pool gives them a node, where one might have.
    no_growth: Reason | None = None


_LACK_OF_ROOM = (*LACK_OF_ROOM, Cause.UNREADABLE_POD)


def of(state: ClusterState, recovery: Recovery, dying: Collection[str]) -> Stranding:
    """`state` holds every pod that the recovery placed."""
    if not recovery.pending:
        return Stranding()
    surviving = state.index.all & ~state.index.named(dying) & ~state.index.unready
    if not surviving:
        return Stranding((Failure.WAITS_FOR_ZONE,), certain=True)
    causes = []
    held_by_volumes = any(_is_held_by_volumes(state, pod, surviving) for pod in recovery.stranded)
    bound_to_dead_nodes = recovery.pending > len(recovery.stranded)
    if held_by_volumes or bound_to_dead_nodes:
        causes.append(Failure.WAITS_FOR_ZONE)
    # Each of the other causes is looked for as if the rest had been mended.
    blocked = _first_left_out(state, recovery.stranded, surviving, disregarding=(*_LACK_OF_ROOM, Cause.VOLUME))
    # A rule that allows one pod a node, or wants nodes that only a pool has, asks for no more than another node.
    if (blocked and not _has_new_node_in_reach(state, blocked[0])) or (
        not causes and _makes_autoscaler_wait(state, recovery.stranded[0])
    ):
        causes.append(Failure.BLOCKED_BY_RULE)
    # A rule that sends the pod to a full zone is no fault of the rule: room there would do.
    if _lacks_room(state, recovery.stranded, surviving) or not causes:
        causes.append(Failure.NO_ROOM)
    no_growth_reason = next(iter(no_growth.reasons(state, recovery.stranded[0])), None) if recovery.stranded else None
    return Stranding(
        tuple(causes),
        held_by_volumes or (blocked is not None and _no_zone_takes(state, *blocked, surviving)),
        no_growth_reason,
    )


def _has_new_node_in_reach(state: ClusterState, pod: Pod) -> bool:
    return any(reason.code == NoGrowth.AT_LIMIT for reason in no_growth.reasons(state, pod))


def _makes_autoscaler_wait(state: ClusterState, pod: Pod) -> bool:
    return any(reason.code == NoGrowth.WAITS_FOR_ZONE for reason in no_growth.reasons(state, pod))


def _barred(result: Fit, causes: Collection[Cause]) -> NodeSet:
    return union(rejection.nodes for rejection in result.rejections if rejection.cause in causes)


def _is_held_by_volumes(state: ClusterState, pod: Pod, surviving: NodeSet) -> bool:
    return bool(pod.claims or pod.new_claims) and not surviving & ~_barred(fit(state, pod), (Cause.VOLUME,))


def _first_left_out(
    state: ClusterState, pods: list[Pod], nodes: NodeSet, disregarding: Collection[Cause]
) -> tuple[Pod, Fit] | None:
    """Places the pods on `nodes` as if some filters did not exist, and returns the first that still finds no node."""
    heeded = [cause for cause in Cause if cause not in disregarding]
    with state.trial():
        for pod in pods:
            result = fit(state, pod)
            feasible = nodes & ~_barred(result, heeded)
            if not feasible:
                return pod, result
            state.add(replace(pod, node=state.index.nodes[next(members(feasible))].name))
    return None


def _lacks_room(state: ClusterState, pods: list[Pod], surviving: NodeSet) -> bool:
    if not pods:
        return False
    index, spec = state.index, pods[0].spec
    nodes = surviving & index.open_to(spec) or surviving & ~index.barred_by_taints(spec) or surviving
    full = union(lacking for _, _, lacking in state.without_room(pods[0]))
    are_alike = all(pod.spec is spec and not pod.claims and not pod.new_claims for pod in pods)
    if are_alike and (nodes & ~full & ~state.with_unreadable_pods).bit_count() >= len(pods):
        return False
    all_but_room = [cause for cause in Cause if cause not in _LACK_OF_ROOM]
    return _first_left_out(state, pods, nodes, disregarding=all_but_room) is not None


def _no_zone_takes(state: ClusterState, pod: Pod, result: Fit, surviving: NodeSet) -> bool:
    """Whether the pod's rules on zones bar every surviving zone, so that another node there would be barred too."""
    snapshot, index = state.snapshot, state.index
    has_empty_zones = len(snapshot.zones) > sum(bool(zone) for zone in index.zones)
    if has_empty_zones or unknowns(state, pod):
        return False
    barred = union(rejection.nodes for rejection in result.rejections if rejection.subject in labels.ZONE_KEYS)
    rules = pod.spec.rules
    in_named_zones = 0
    for term in rules.node_terms or [()]:
        on_zones = [required for required in (*rules.node_selector, *term) if required.key in labels.ZONE_KEYS]
        in_named_zones |= index.selected(tuple(on_zones))
    return not surviving & in_named_zones & ~barred
