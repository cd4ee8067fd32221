"""Places the pods that an outage displaces, as the scheduler would, and says why the rest stay Pending."""

import dataclasses
import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from placement.engine.cluster import kinds, wording
from placement.engine.cluster.objects import Key, Pod
from placement.engine.predict import explain, retries
from placement.engine.scheduler import growth, no_growth, placing
from placement.engine.scheduler.escapes import doubts_about_room
from placement.engine.scheduler.fit import LACK_OF_ROOM, fit, unknowns
from placement.engine.scheduler.nodeset import union
from placement.engine.scheduler.placing import Placement
from placement.engine.scheduler.state import ClusterState


class Victim(NamedTuple):
    """A running pod that another has preempted."""

    pod: Pod
    # The pod that its controller creates instead, under the same name, if it creates one.
    successor: Pod | None


class Preempting(NamedTuple):
    """What follows from a workload's preempting others."""

    # The highest priority that a victim may have.
    ceiling: int
    # The longest that a victim may take to stop.
    grace_seconds: int

    def joined(self, other: "Preempting | None") -> "Preempting":
        return Preempting(*map(max, self, other)) if other else self


@dataclass
class Recovery:
    """What becomes of one workload's new pods, and of the successors to those of its pods that are preempted."""

    new_pods: list[Pod] = field(default_factory=list)
    placed: list[Pod] = field(default_factory=list)
    pending: int = 0
    # The Pending pods that found no node. The others were bound to a dead one.
    stranded: list[Pod] = field(default_factory=list)
    # Why a pod stays Pending.
    reason: str = ""
    # Whether some node turns that pod away only for lack of room.
    short_of_room: bool = False
    # What the model cannot judge, and so may make this prediction wrong.
    unknown: list[str] = field(default_factory=list)
    # Its own pods that others preempt. One that had only just been placed is simply placed again, and is not listed.
    victims: list[Victim] = field(default_factory=list)
    preempting: Preempting | None = None

    @property
    def successors(self) -> list[Pod]:
        return [victim.successor for victim in self.victims if victim.successor]

    @property
    def created(self) -> list[Pod]:
        """Every pod that is either placed or Pending."""
        return self.new_pods + self.successors if self.victims else self.new_pods

    @property
    def placed_successors(self) -> list[Pod]:
        names = {victim.pod.name for victim in self.victims}
        return [pod for pod in self.placed if pod.name in names] if names else []

    @property
    def rescheduled(self) -> int:
        """How many of `new_pods` are placed."""
        return len(self.placed) - len(self.placed_successors)

    @property
    def pending_successors(self) -> int:
        return len(self.successors) - len(self.placed_successors)

    def joined(self, later: "Recovery") -> "Recovery":
        just_placed = set(map(id, self.placed)) if later.victims else set()
        evicted = {id(victim.pod) for victim in later.victims}
        return Recovery(
            new_pods=self.new_pods + later.new_pods,
            placed=[pod for pod in self.placed if id(pod) not in evicted] + later.placed,
            pending=self.pending + later.pending,
            stranded=self.stranded + later.stranded,
            reason=self.reason or later.reason,
            short_of_room=self.short_of_room or later.short_of_room,
            unknown=list(dict.fromkeys(self.unknown + later.unknown)),
            victims=self.victims + [victim for victim in later.victims if id(victim.pod) not in just_placed],
            preempting=self.preempting.joined(later.preempting) if self.preempting else later.preempting,
        )


class Order(NamedTuple):
    """One way in which the displaced pods may meet the scheduler."""

    # A rank for each of a workload's pods. One with a higher rank comes later, whatever its priority.
    ranks: Mapping[Key, Sequence[int]] = {}
    # The scheduler picks any of the nodes with the best score.
    last_of_ties: bool = False

    def rank(self, workload: Key, turn: int) -> int:
        ranks = self.ranks.get(workload)
        return ranks[turn] if ranks else 0


_BY_PRIORITY = Order()


class _Queued(NamedTuple):
    """The fields up to the pod give its place in the queue."""

    rank: int
    negative_priority: int
    # The pod's position among its workload's new pods. Within one priority, the workloads take turns at the room.
    turn: int
    workload: Key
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
    preempts: bool = True,
) -> dict[Key, Recovery]:
    """Places each workload's new pods in `state`, which keeps them, and returns how each workload fared.

    The result also has the workloads whose pods these preempt, if `preempts` lets them. Without
    `explained`, the pods that stay Pending are only counted.
    """
    run = _Run(state, new_pods, order, preempts)
    # The scheduler has filled the room that exists before an autoscaler looks at what is Pending.
    with state.standing_room_only():
        run.place_all()
    if state.grows:
        asked = growth.lost_zones_asked(state, [queued.pod for queued in run.queue])
        run.place_all()
        for recovery in run.recoveries.values():
            doubts = growth.doubts_among(state, asked, recovery.placed)
            recovery.unknown += [doubt for doubt in doubts if doubt not in recovery.unknown]
    for queued in run.queue:
        run.recoveries[queued.workload].pending += 1
        run.recoveries[queued.workload].stranded.append(queued.pod)
    for recovery in run.recoveries.values() if explained else ():
        with contained(recovery.unknown):
            if recovery.stranded and not recovery.reason:
                _explain(state, recovery)
            recovery.unknown += _unknowns(state, recovery.created)
    return run.recoveries


class _Run:
    """The scheduler's queue, which the successors of preempted pods join."""

    def __init__(self, state: ClusterState, new_pods: dict[Key, list[Pod]], order: Order, preempts: bool) -> None:
        self._state = state
        self._order = order
        self._preempts = preempts
        self.recoveries = {key: Recovery(pods) for key, pods in new_pods.items()}
        self.queue: list[_Queued] = []
        for key, pods in new_pods.items():
            for turn, pod in enumerate(pods):
                self.queue.append(_Queued(order.rank(key, turn), -pod.spec.priority, turn, key, pod))
        self._turns = count(len(self.queue))
        # By its id, the workload of each pod that was placed, and the pod as it was before.
        self._placed: dict[int, _Queued] = {}

    def place_all(self) -> None:
        """Leaves in the queue the pods that find no node. One placement can open a node to another pod."""
        while self.queue and self._try_each_once():
            pass

    def _try_each_once(self) -> bool:
        """Binds every pod of the queue that finds a node, and returns whether any did."""
        waiting, self.queue = sorted(self.queue), []
        first_refused: dict[Key, Pod] = {}
        any_bound = False
        while waiting:
            queued = heapq.heappop(waiting)
            key = queued.workload
            if key in first_refused and _waits_behind(self._state, queued, first_refused[key]):
                self.queue.append(queued)
                continue
            with contained(self.recoveries[key].unknown):
                placement = placing.place(
                    self._state, queued.pod, last_of_ties=self._order.last_of_ties, preempts=self._preempts
                )
                if placement is None:
                    first_refused.setdefault(key, queued.pod)
                    self.queue.append(queued)
                    continue
                any_bound = True
                self._count(queued, placement)
                for victim in placement.victims:
                    if successor := self._successor(victim, queued.rank):
                        heapq.heappush(waiting, successor)
        return any_bound

    def _count(self, queued: _Queued, placement: Placement) -> None:
        recovery = self.recoveries[queued.workload]
        if placement.doubt and placement.doubt not in recovery.unknown:
            recovery.unknown.append(placement.doubt)
        if placement.preemption:
            grace = max(victim.spec.grace_seconds for victim in placement.preemption.victims)
            recovery.preempting = Preempting(placement.preemption.ceiling, grace).joined(recovery.preempting)
        if placement.pod.node not in self._state.snapshot.unready_nodes:
            recovery.placed.append(placement.pod)
            self._placed[id(placement.pod)] = queued
        else:
            recovery.pending += 1
            recovery.reason = "It tolerates unreachable nodes, so its replacement may be bound to a dead one."

    def _successor(self, victim: Pod, rank: int) -> _Queued | None:
        """Counts the victim, and returns what joins the queue in its place."""
        snapshot = self._state.snapshot
        if queued := self._placed.pop(id(victim), None):
            recovery = self.recoveries[queued.workload]
            recovery.placed = [pod for pod in recovery.placed if pod is not victim]
            return queued._replace(rank=max(rank, queued.rank))
        if victim.node in snapshot.unready_nodes:
            return None
        key = snapshot.top_owner(victim)
        recovery = self.recoveries.setdefault(key, Recovery())
        with_earlier = [*(earlier.pod for earlier in recovery.victims), victim]
        job_gives_up = retries.job_of(snapshot, victim) and retries.of(snapshot, with_earlier).failure
        successor = None if job_gives_up else placing.successor(self._state, victim)
        recovery.victims.append(Victim(victim, successor))
        if successor is None:
            return None
        return _Queued(
            max(rank, self._order.rank(key, -1)), -successor.spec.priority, next(self._turns), key, successor
        )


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
        rejection.nodes for rejection in result.rejections if rejection.cause not in LACK_OF_ROOM
    )
    recovery.short_of_room = bool(state.index.all & ~barred_by_more_than_room)
    recovery.unknown += [doubt.message for doubt in doubts_about_room(state, pod)]


def _unknowns(state: ClusterState, pods: list[Pod]) -> list[str]:
    """Lists what the model cannot judge about one workload's pods, each thing once."""
    # The pods differ only in their claims, so without claims the first speaks for all.
    have_claims = bool(pods and pods[0].claims)
    reasons: list[str] = []
    for pod in pods if have_claims else pods[:1]:
        reasons += unknowns(state, pod)
    return list(dict.fromkeys(reasons))


def joined(earlier: Mapping[Key, Recovery], later: Mapping[Key, Recovery]) -> dict[Key, Recovery]:
    """Sums up two runs of `recover` on one state. The later one may have preempted pods that the earlier placed."""
    return {**earlier, **{key: earlier.get(key, Recovery()).joined(again) for key, again in later.items()}}


def _with_retries(
    state: ClusterState, recoveries: Mapping[Key, Recovery], pods: dict[Key, list[Pod]]
) -> dict[Key, Recovery]:
    """Adds what becomes of pods that are tried again. The recoveries have them as created, and not as Pending."""
    again = recover(state, pods)
    return joined(recoveries, {key: dataclasses.replace(recovery, new_pods=[]) for key, recovery in again.items()})


def with_new_nodes(state: ClusterState, recoveries: Mapping[Key, Recovery]) -> dict[Key, Recovery]:
    """Tries the stranded pods again, now that the autoscalers act. `state` holds the pods that were placed."""
    stranded = {key: recovery.stranded for key, recovery in recoveries.items() if recovery.stranded}
    settled = dict(recoveries)
    for key in stranded:
        before = recoveries[key]
        on_dead_nodes = before.pending - len(before.stranded)
        reason = before.reason if on_dead_nodes else ""
        settled[key] = dataclasses.replace(
            before, pending=on_dead_nodes, stranded=[], reason=reason, short_of_room=False
        )
    return _with_retries(state, settled, stranded)


def afresh(state: ClusterState, recoveries: Mapping[Key, Recovery], keys: Collection[Key]) -> dict[Key, Recovery]:
    """Places all the pods of these workloads anew. `state` holds those that the others placed, and no victim."""
    emptied = dict(recoveries)
    for key in keys:
        before = recoveries[key]
        emptied[key] = Recovery(before.new_pods, victims=before.victims, preempting=before.preempting)
    return _with_retries(state, emptied, {key: recoveries[key].created for key in keys})


def take_back(state: ClusterState, recoveries: Mapping[Key, Recovery]) -> None:
    """Leaves the state as it was before these recoveries, but for its new nodes."""
    for recovery in recoveries.values():
        for pod in recovery.placed:
            state.remove(pod)
        for victim in recovery.victims:
            state.add(victim.pod)
