"""Whom an outage's preemptions put at risk.

A drill names the victims of one order of the pods. In a real outage they may be any others of as low a priority.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from placement.engine.cluster.objects import Key, Pod
from placement.engine.predict.contention import Contest, SpareRoom
from placement.engine.predict.recovery import Preempting, Recovery
from placement.engine.scheduler import spread
from placement.engine.scheduler.fit import feasible_nodes
from placement.engine.scheduler.nodeset import union
from placement.engine.scheduler.state import ClusterState

# Beyond this many placements, nobody who may be preempted is taken to be sure of a node.
_MOST_PLACEMENTS = 1500


@dataclass
class Collateral:
    # The workloads that preempt in some order of the pods.
    preempting: dict[Key, Preempting] = field(default_factory=dict)
    # Whether the victims find a node again whoever they are, unless they are among the `exposed`.
    returns: bool = True
    # The workloads that were spared, and would not be sure of a node if they had not been.
    exposed: set[Key] = field(default_factory=set)

    @property
    def ceiling(self) -> int:
        return max(preempting.ceiling for preempting in self.preempting.values())


def of(
    state: ClusterState,
    before: ClusterState,
    outcomes: Iterable[Mapping[Key, Recovery]],
    contests: Iterable[Contest],
    *,
    earlier: Collateral | None,
    only: Collection[Key] | None,
) -> Collateral:
    """`state` holds the pods of the first outcome. `earlier` is the collateral from before new nodes came."""
    found = Collateral(dict(earlier.preempting) if earlier else {})
    recoveries = [entry for outcome in outcomes for entry in outcome.items()]
    preempting = [(key, recovery.preempting) for key, recovery in recoveries]
    losers: set[Key] = set()
    for contest in contests:
        preempting += contest.preempting.items()
        losers.update(contest.losers)
        found.returns &= not contest.strands_victims
    for key, how in preempting:
        if how:
            found.preempting[key] = how.joined(found.preempting.get(key))
    if not found.preempting:
        return found
    for key, recovery in recoveries:
        if recovery.victims and (recovery.pending or recovery.unknown or key in losers):
            found.returns = False
    if found.returns:
        preemptors = [
            recovery.created[0] for key, recovery in recoveries if key in found.preempting and recovery.created
        ]
        _add_exposed(found, state, before, preemptors, only)
    return found


def _add_exposed(
    found: Collateral, state: ClusterState, before: ClusterState, preemptors: list[Pod], only: Collection[Key] | None
) -> None:
    """Tries each spared workload that could have been hit, as if those of its pods had to find other room."""
    index, ceiling = state.index, found.ceiling
    within_reach = index.names(union(index.open_to(pod.spec) for pod in preemptors) & ~index.new)
    standing = {id(pod) for node in within_reach for pod in state.tenants.pods_below(ceiling + 1, index.position[node])}
    room = SpareRoom(state)
    is_sure_by_sort: dict[Hashable, bool] = {}
    placements = 0
    for key in before.snapshot.workloads if only is None else only:
        pods = [pod for pod in before.snapshot.pods_of(key) if id(pod) in standing]
        if not pods or not before.snapshot.workloads[key].traits.is_replaced:
            continue
        sort = _sort_if_plain(state, pods)
        if sort:
            own_nodes = index.named(pod.node for pod in pods)
            with_room = feasible_nodes(state, pods[0]) & ~index.new & ~index.unready
            if (with_room & ~own_nodes).bit_count() >= len(pods):
                continue
            sort = sort, with_room & own_nodes
        sort = sort or key
        if sort not in is_sure_by_sort:
            placements += len(pods)
            if placements > _MOST_PLACEMENTS:
                found.returns, found.exposed = False, set()
                return
            is_sure_by_sort[sort] = room.takes_elsewhere(pods)
        if not is_sure_by_sort[sort]:
            found.exposed.add(key)


def _sort_if_plain(state: ClusterState, pods: list[Pod]) -> Hashable:
    """Returns what decides whether the pods find room, or None if that also hangs on other pods or on volumes."""
    pod, rules = pods[0], pods[0].spec.rules
    if any(other.spec is not pod.spec or other.claims for other in pods) or pod.spec.host_ports:
        return None
    terms = [*rules.pod_terms, *(holders.term for holders in state.holders_matching(pod))]
    if spread.hard_scopes(state, pod) or any(not term.weight for term in terms):
        return None
    spec = pod.spec
    return len(pods), spec.requests, spec.tolerations, spec.priority, rules.node_selector, rules.node_terms
