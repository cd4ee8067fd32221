"""Finds the workloads that got room in a drill only because of the order in which it placed the pods.

In a real outage the nodes are emptied in an order that nobody chooses, so such a workload cannot count on the room.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from placement.engine.cluster.objects import Key, Pod
from placement.engine.cluster.rules import Rules
from placement.engine.predict.recovery import Recovery, recover
from placement.engine.scheduler.escapes import escapes
from placement.engine.scheduler.fit import Cause, fit
from placement.engine.scheduler.nodeset import NodeSet, from_flags, union
from placement.engine.scheduler.state import ClusterState

# Up to this many placements are spent on letting each doubtful workload come last in turn.
_MOST_PLACEMENTS = 1500


def losers(state: ClusterState, recoveries: Mapping[Key, Recovery]) -> dict[Key, list[str]]:
    """Returns the workloads that are left out in some order, each with the ways in which it might run all the same.

    `state` holds every pod that the recoveries placed, and is left as it was.
    """
    if len(recoveries) < 2:
        return {}
    room = _SpareRoom(state)
    doubtful = [key for key, recovery in recoveries.items() if not recovery.pending and not room.suffices(recovery)]
    if not doubtful:
        return {}
    new_pods = {key: recovery.new_pods for key, recovery in recoveries.items()}
    found = _outrun_by_the_stranded(state, recoveries, doubtful)
    for ranks in _orders([key for key in doubtful if key not in found], new_pods):
        with state.trial():
            for recovery in recoveries.values():
                for pod in recovery.placed:
                    state.remove(pod)
            replayed = recover(state, new_pods, ranks)
            found |= _outrun_by_the_stranded(state, replayed, doubtful)
            found |= {key: replayed[key].unknown for key in doubtful if replayed[key].pending}
    return found


class _SpareRoom:
    """Tells whether pods that have been placed would have found a node after all the others, too."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._with_room: dict[object, NodeSet] = {}

    def _nodes_with_room(self, pod: Pod) -> NodeSet:
        if pod.spec.requests not in self._with_room:
            full = union(nodes for _, _, nodes in self._state.without_room(pod))
            self._with_room[pod.spec.requests] = self._state.index.all & ~self._state.index.unready & ~full
        return self._with_room[pod.spec.requests]

    def suffices(self, recovery: Recovery) -> bool:
        if not recovery.placed:
            return True
        return self._is_plentiful(recovery.placed) or self._takes_them_again(recovery.placed)

    def _is_plentiful(self, placed: list[Pod]) -> bool:
        """A quick answer for the usual case: each zone that took a pod has more spare nodes than a rule could bar."""
        state, example = self._state, placed[0]
        if example.claims or example.spec.host_ports or any(not term.weight for term in example.spec.rules.pod_terms):
            return False
        spare = self._nodes_with_room(example) & state.index.open_to(example.spec)
        replicas = len(state.snapshot.pods_of(state.snapshot.top_owner(example)))
        zones = {state.snapshot.zone_of[pod.node] for pod in placed}
        return all((spare & state.index.zones[zone]).bit_count() > replicas + len(placed) for zone in zones)

    def _takes_them_again(self, placed: list[Pod]) -> bool:
        """Whether the pods could be placed once more, while the room that they have now stays taken."""
        state = self._state
        with state.trial():
            for pod in placed:
                state.remove(pod)
                room_only = replace(pod.spec, rules=Rules(), host_ports=())
                state.add(Pod("", pod.name, spec=room_only, node=pod.node))
            again = {Key("", "", ""): [replace(pod, node="") for pod in placed]}
            return not any(recovery.pending for recovery in recover(state, again, explained=False).values())


def _outrun_by_the_stranded(
    state: ClusterState, recoveries: Mapping[Key, Recovery], doubtful: list[Key]
) -> dict[Key, list[str]]:
    """Returns the doubtful workloads that hold room which a pod that was left out would take, had it come first."""
    wanted_by_priority: dict[int, NodeSet] = {}
    for recovery in recoveries.values():
        if recovery.short_of_room and recovery.stranded:
            pod = recovery.stranded[0]
            rejections = fit(state, pod).rejections
            barred = union(rejection.nodes for rejection in rejections if rejection.cause is not Cause.RESOURCES)
            too_small = union(from_flags(state.allocatable(name) < amount) for name, amount in pod.spec.requests)
            wanted = state.index.all & ~barred & ~too_small
            wanted_by_priority[pod.spec.priority] = wanted_by_priority.get(pod.spec.priority, 0) | wanted
    found = {}
    for key in doubtful:
        for pod in recoveries[key].placed:
            # A pod that preempts takes its room back from those of lower priority.
            rivals = [nodes for priority, nodes in wanted_by_priority.items() if not _preempts(pod, priority)]
            if union(rivals) & state.index.named([pod.node]):
                another = replace(pod, node="")
                found[key] = escapes(state, another, fit(state, another))
                break
    return found


def _preempts(pod: Pod, priority: int) -> bool:
    return pod.spec.preempts and pod.spec.priority > priority


def _orders(doubtful: list[Key], new_pods: Mapping[Key, list[Pod]]) -> list[dict[Key, int]]:
    """Returns the orders worth trying, each as ranks. A workload with no rank comes first."""
    if not doubtful:
        return []
    # Small pods that come first use up the gaps that a large one needs.
    by_size = sorted(doubtful, key=lambda key: new_pods[key][0].spec.scored_requests)
    largest_last = {key: rank for rank, key in enumerate(by_size, start=1)}
    if len(doubtful) * sum(map(len, new_pods.values())) > _MOST_PLACEMENTS:
        return [largest_last]
    return [largest_last | {key: len(doubtful) + 1} for key in by_size]
