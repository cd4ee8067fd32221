"""The other ways in which a rollout can end where room is short.

The controller stops old pods without regard to where the new ones need room, and a pod holds its room until it is gone.
A pod that has been Pending all along is ahead of the new ones in the scheduler's queue.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import PodTerm, Rules, Spread
from placement.engine.constraints import present
from placement.engine.predict import orders, rollout
from placement.engine.predict.rollout import Ending, RolloutPrediction
from placement.engine.scheduler.fit import Cause, feasible_nodes, fit
from placement.engine.scheduler.nodeset import union
from placement.engine.scheduler.state import ClusterState

_MOST_SHUFFLED_PLACEMENTS = 240


def at_worst(state: ClusterState, workload: Workload, edited: Workload, likely: RolloutPrediction) -> RolloutPrediction:
    """Returns the prediction of a way in which the rollout fails, if it has one, and otherwise the likely one."""
    if likely.stuck:
        return likely
    for ending in _with_pending_rivals(state, workload, edited, likely):
        if ending.prediction.stranded > likely.stranded:
            return ending.prediction
    doubts = list(likely.unknown)
    for ending in endings(state, workload, edited, likely):
        unlucky = ending.prediction
        if unlucky.stuck or unlucky.stranded > likely.stranded:
            return replace(unlucky, cause=f"{unlucky.cause}. It depends on which old pod stops first")
        doubts += [doubt for doubt in unlucky.unknown if doubt not in doubts]
    return replace(likely, unknown=doubts, certain=likely.certain and not doubts)


def endings(state: ClusterState, workload: Workload, edited: Workload, likely: RolloutPrediction) -> Iterator[Ending]:
    """Yields how it ends if the old pods of a tight zone go last, and slowly. `state` stays as it was."""
    if not likely.restarted or not workload.traits.template_hash_label:
        return
    yield from _with_zones_last(state, workload, edited, _tight_zones(state, workload, edited, likely))


def every_ending(state: ClusterState, workload: Workload, edited: Workload) -> Iterator[Ending]:
    """Yields both usual timings and, where it can matter, how it ends if the old pods stop in other orders."""
    for other_timing in (False, True):
        with state.trial():
            ending = rollout.Play(state, workload, edited, other_timing).run()
        yield ending
    likely = ending.prediction
    yield from _with_pending_rivals(state, workload, edited, likely)
    if not likely.restarted or not workload.traits.template_hash_label:
        return
    zones = _tight_zones(state, workload, edited, likely) if likely.certain else list(likely.before)
    yield from _with_zones_last(state, workload, edited, zones)
    if _may_stack(edited) or (not likely.certain and _counts_old_pods(edited)):
        for seed in range(_MOST_SHUFFLED_PLACEMENTS // max(edited.replicas, 1)):
            with state.trial():
                ending = _ShuffledPlay(state, workload, edited, other_timing=False, seed=seed).run()
            yield ending


def _with_pending_rivals(
    state: ClusterState, workload: Workload, edited: Workload, likely: RolloutPrediction
) -> Iterator[Ending]:
    """Yields how it ends if Pending pods of other workloads take the room that its old pods leave, where any can."""
    snapshot = state.snapshot
    if not likely.restarted or not snapshot.unplaced_pods:
        return
    own = snapshot.pods_of(workload.key)
    waiting = [pod for pod in snapshot.unplaced_pods if pod.unschedulable and snapshot.top_owner(pod) != workload.key]
    freed = state.index.named(pod.node for pod in own)
    with state.trial():
        for pod in own if waiting else ():
            state.remove(pod)
        one_of_each_spec = {pod.spec: pod for pod in waiting}
        fitting = {spec for spec, pod in one_of_each_spec.items() if feasible_nodes(state, pod, among=freed)}
    if rivals := [pod for pod in waiting if pod.spec in fitting]:
        for other_timing in (False, True):
            with state.trial():
                ending = _OutrunPlay(state, workload, edited, other_timing, rivals=list(rivals)).run()
            if ending.prediction.stranded > likely.stranded:
                cause = f"{ending.prediction.cause}. A pod that is Pending now can take the room that an old pod leaves"
                ending = ending._replace(prediction=replace(ending.prediction, cause=cause))
            yield ending


def _may_stack(workload: Workload) -> bool:
    """Whether only room keeps its pods off one node, so that it matters which node an old pod has just left."""
    pod = workload.template
    return pod is not None and workload.replicas > 1 and bool(pod.spec.rules.spread) and present.host_mode(pod) == "off"


def _counts_old_pods(workload: Workload) -> bool:
    """Whether a rule on zones lets the pods that are about to stop steer their successors."""
    rules = workload.template.spec.rules if workload.template else Rules()
    counting: list[Spread | PodTerm] = [*rules.spread, *rules.pod_terms]
    own_revision = workload.traits.template_hash_label
    return any(rule.key in labels.ZONE_KEYS and own_revision not in rule.match_label_keys for rule in counting)


def _with_zones_last(state: ClusterState, workload: Workload, edited: Workload, zones: list[str]) -> Iterator[Ending]:
    for zone in zones:
        for other_timing in (False, True):
            with state.trial():
                ending = _UnluckyPlay(state, workload, edited, other_timing, last_zone=zone).run()
            yield ending


def _tight_zones(state: ClusterState, workload: Workload, edited: Workload, likely: RolloutPrediction) -> list[str]:
    """Returns the zones that may not take their share of new pods while the old ones are there."""
    pod = replicas.new_pod(state.snapshot, workload, edited=edited)
    rejections = fit(state, pod).rejections
    free = state.index.all & ~union(rejection.nodes for rejection in rejections if rejection.cause is not Cause.SPREAD)
    before, share = likely.before, max(likely.after.values(), default=0)
    return [zone for zone in before if (free & state.index.zones.get(zone, 0)).bit_count() < share]


@dataclass
class _UnluckyPlay(rollout.Play):
    last_zone: str = ""
    # Old pods that have been stopped, and still hold their room.
    terminating: list[Pod] = field(default_factory=list)

    def _order_old_pods_for_scale_down(self) -> None:
        super()._order_old_pods_for_scale_down()
        zone_of = self.state.snapshot.zone_of
        self.old.sort(
            key=lambda pod: (
                bool(pod.node),
                pod.ready,
                rollout.deletion_cost(pod),
                zone_of.get(pod.node) == self.last_zone,
            )
        )

    def _stop(self, pod: Pod) -> None:
        super()._stop(pod)
        # Recreate waits until the old pods are gone.
        if pod.node and self.edited.strategy.type != "Recreate":
            self.terminating.append(replace(pod, terminating=True))
            self.state.add(self.terminating[-1])

    def _place_waiting(self) -> None:
        super()._place_waiting()
        while self.waiting and self.terminating:
            self.state.remove(self.terminating.pop(0))
            super()._place_waiting()


@dataclass
class _OutrunPlay(rollout.Play):
    rivals: list[Pod] = field(default_factory=list)

    def _stop(self, pod: Pod) -> None:
        super()._stop(pod)
        freed = self.state.index.named([pod.node])
        for rival in list(self.rivals):
            if feasible_nodes(self.state, rival, among=freed):
                self.rivals.remove(rival)
                self.state.add(replace(rival, node=pod.node, phase="Running", ready=True))


@dataclass
class _ShuffledPlay(rollout.Play):
    """The dice are seeded, so that the same question always gets the same answer."""

    seed: int = 0
    throws: int = 0

    def _throw(self, sides: int) -> int:
        self.throws += 1
        return orders.scattered(self.seed, self.throws) % sides

    def _order_old_pods_for_scale_down(self) -> None:
        self.old.sort(key=lambda _: self._throw(2**32))
        zone_of = self.state.snapshot.zone_of
        last_zone = zone_of.get(self.old[0].node) if self.old and self._throw(2) else None
        self.old.sort(key=lambda pod: zone_of.get(pod.node) == last_zone)
        self.old.sort(key=lambda pod: (bool(pod.node), pod.ready, rollout.deletion_cost(pod)))

    def _stopped_at_once(self, allowed: int) -> int:
        """New pods turn ready one by one, and each lets one old pod go."""
        return 1 + self._throw(allowed) if allowed > 0 else allowed

    def _place_waiting(self) -> None:
        self.other_timing = bool(self._throw(2))
        super()._place_waiting()
