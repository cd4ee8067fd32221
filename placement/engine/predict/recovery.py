"""Places the pods that an outage displaces, as the scheduler would, and says why the rest stay Pending."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from placement.engine.cluster import kinds, wording
from placement.engine.cluster.objects import Key, Pod
from placement.engine.predict import explain
from placement.engine.scheduler import growth, no_growth
from placement.engine.scheduler.escapes import EscapeCode, escape_reasons
from placement.engine.scheduler.fit import Cause, fit, unknowns
from placement.engine.scheduler.nodeset import union
from placement.engine.scheduler.state import ClusterState


@dataclass
class Recovery:
    """What becomes of one workload's new pods."""

    new_pods: list[Pod] = field(default_factory=list)
    placed: list[Pod] = field(default_factory=list)
    pending: int = 0
    # The Pending pods that found no node. The others were bound to a dead one.
    stranded: list[Pod] = field(default_factory=list)
    # Why a pod stays Pending.
    reason: str = ""
    # Whether some node turns that pod away only for lack of resources.
    short_of_room: bool = False
    # What the model cannot judge, and so may make this prediction wrong.
    unknown: list[str] = field(default_factory=list)
    # The priority of a stranded pod that may preempt others.
    preempts_at: int | None = None

    def joined(self, other: "Recovery") -> "Recovery":
        return Recovery(
            new_pods=self.new_pods + other.new_pods,
            placed=self.placed + other.placed,
            pending=self.pending + other.pending,
            stranded=self.stranded + other.stranded,
            reason=self.reason or other.reason,
            short_of_room=self.short_of_room or other.short_of_room,
            unknown=self.unknown + other.unknown,
            preempts_at=other.preempts_at if self.preempts_at is None else self.preempts_at,
        )


class Order(NamedTuple):
    """One way in which the displaced pods may meet the scheduler."""

    # A rank for each of a workload's pods. One with a higher rank comes later, whatever its priority.
    ranks: Mapping[Key, Sequence[int]] = {}
    # The scheduler picks any of the nodes with the best score.
    last_of_ties: bool = False


_BY_PRIORITY = Order()


class _Queued(NamedTuple):
    workload: Key
    # The pod's position among its workload's new pods.
    turn: int
    pod: Pod


@contextmanager
def contained(unknown: list[str]) -> Iterator[None]:
    """Turns an exception in the work on one workload into an entry of its `unknown`, so that the others go on."""
    try:
        yield
    except Exception as error:
        reason = f"Zonewise failed to drill it ({wording.failure(error)})"
        if reason not in unknown:
            unknown.append(reason)


def recover(
    state: ClusterState,
    new_pods: dict[Key, list[Pod]],
    order: Order = _BY_PRIORITY,
    *,
    explained: bool = True,
) -> dict[Key, Recovery]:
    """Places each workload's new pods in `state`, which keeps them, and returns how each workload fared.

    Without `explained`, the pods that stay Pending are only counted.
    """
    recoveries = {key: Recovery(pods) for key, pods in new_pods.items()}
    queue = _scheduling_queue(new_pods, order.ranks)
    # The scheduler has filled the room that exists before an autoscaler looks at what is Pending.
    with state.standing_room_only():
        queue = _place_all(state, queue, recoveries, order)
    if state.grows:
        asked = growth.lost_zones_asked(state, [queued.pod for queued in queue])
        queue = _place_all(state, queue, recoveries, order)
        for recovery in recoveries.values():
            doubts = growth.doubts_among(state, asked, recovery.placed)
            recovery.unknown += [doubt for doubt in doubts if doubt not in recovery.unknown]
    for queued in queue:
        recoveries[queued.workload].pending += 1
        recoveries[queued.workload].stranded.append(queued.pod)
    if not explained:
        return recoveries
    for key, pods in new_pods.items():
        with contained(recoveries[key].unknown):
            if recoveries[key].stranded and not recoveries[key].reason:
                _explain(state, recoveries[key])
            recoveries[key].unknown += _unknowns(state, pods)
    return recoveries


def _scheduling_queue(new_pods: dict[Key, list[Pod]], ranks: Mapping[Key, Sequence[int]]) -> list[_Queued]:
    """Orders the pods by rank and then priority. Within one priority, the workloads take turns at the room."""
    queue = []
    for key, pods in new_pods.items():
        queue += [_Queued(key, turn, pod) for turn, pod in enumerate(pods)]

    def position(queued: _Queued) -> tuple[int, int, int, Key]:
        rank = ranks[queued.workload][queued.turn] if queued.workload in ranks else 0
        return rank, -queued.pod.spec.priority, queued.turn, queued.workload

    return sorted(queue, key=position)


def _place_all(state: ClusterState, queue: list[_Queued], recoveries: dict[Key, Recovery], order: Order) -> list[_Queued]:
    """Returns the pods that find no node. One placement can open a node to another pod, so each is tried again."""
    while queue:
        refused = _try_each_once(state, queue, recoveries, order)
        if len(refused) == len(queue):
            break
        queue = refused
    return queue


def _try_each_once(
    state: ClusterState, queue: list[_Queued], recoveries: dict[Key, Recovery], order: Order
) -> list[_Queued]:
    """Binds every pod of the queue that finds a node, and returns the others."""
    refused = []
    first_refused: dict[Key, Pod] = {}
    for queued in queue:
        key, pod = queued.workload, queued.pod
        if key in first_refused and _waits_behind(state, queued, first_refused[key]):
            refused.append(queued)
            continue
        with contained(recoveries[key].unknown):
            if not _bind(state, pod, recoveries[key], order):
                first_refused.setdefault(key, pod)
                refused.append(queued)
    return refused


def _bind(state: ClusterState, pod: Pod, recovery: Recovery, order: Order) -> bool:
    """Places the pod and counts it in the recovery. Returns False if it finds no node."""
    placed = growth.place(state, pod, last_of_ties=order.last_of_ties)
    if placed is None:
        return False
    bound, doubt = placed
    if doubt and doubt not in recovery.unknown:
        recovery.unknown.append(doubt)
    if bound.node not in state.snapshot.unready_nodes:
        recovery.placed.append(bound)
    else:
        recovery.pending += 1
        recovery.reason = "It tolerates unreachable nodes, so its replacement may be bound to a dead one."
    return True


def _waits_behind(state: ClusterState, queued: _Queued, refused_pod: Pod) -> bool:
    """Whether the pod need not be tried in this pass, now that another pod of its workload was refused."""
    # Replicas that are alike are one and the same object, and would get the same answer.
    if queued.pod is refused_pod:
        return True
    # An OrderedReady StatefulSet creates no pod while an earlier one is Pending.
    namespace, kind, name = queued.workload
    # Not from `snapshot.workloads`, which a drill's copy of the snapshot would have to work out from all its pods.
    workload = state.snapshot.objects(kinds.of(kind).mirrored_as).get((namespace, name))
    return workload is not None and workload.strategy.ordered


def _explain(state: ClusterState, recovery: Recovery) -> None:
    """Says why the first of the stranded pods finds no node."""
    pod = recovery.stranded[0]
    result = fit(state, pod)
    recovery.reason = f"{explain.summary(state, result)}{no_growth.sentence(state, pod)}."
    barred_by_more_than_room = union(
        rejection.nodes for rejection in result.rejections if rejection.cause is not Cause.RESOURCES
    )
    recovery.short_of_room = bool(state.index.all & ~barred_by_more_than_room)
    for escape in escape_reasons(state, pod, result):
        recovery.unknown.append(escape.message)
        if escape.code == EscapeCode.PREEMPTION:
            recovery.preempts_at = pod.spec.priority


def _unknowns(state: ClusterState, pods: list[Pod]) -> list[str]:
    """Lists what the model cannot judge about one workload's pods, each thing once."""
    # The pods differ only in their claims, so without claims the first speaks for all.
    have_claims = bool(pods and pods[0].claims)
    reasons: list[str] = []
    for pod in pods if have_claims else pods[:1]:
        reasons += unknowns(state, pod)
    return list(dict.fromkeys(reasons))


def with_new_nodes(state: ClusterState, recoveries: Mapping[Key, Recovery]) -> dict[Key, Recovery]:
    """Tries the stranded pods again, now that the autoscalers act. `state` holds the pods that were placed."""
    stranded = {key: recovery.stranded for key, recovery in recoveries.items() if recovery.stranded}
    grown = dict(recoveries)
    for key, again in recover(state, stranded).items():
        before = recoveries[key]
        on_dead_nodes = before.pending - len(before.stranded)
        grown[key] = dataclasses.replace(
            again,
            new_pods=before.new_pods,
            placed=before.placed + again.placed,
            pending=on_dead_nodes + again.pending,
            reason=before.reason if on_dead_nodes else again.reason,
            unknown=list(dict.fromkeys(before.unknown + again.unknown)),
        )
    return grown
