"""Plays a rollout through, as the Deployment and StatefulSet controllers would drive it."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas
from placement.engine.cluster.kinds import HASH_LABELS, STATEFUL_SET
from placement.engine.cluster.objects import Pod, Workload, scaled
from placement.engine.cluster.rules import Value
from placement.engine.constraints import fields
from placement.engine.predict import explain
from placement.engine.scheduler import score
from placement.engine.scheduler.fit import escapes, fit, unknowns
from placement.engine.scheduler.state import ClusterState
from placement.engine.scheduler.volumes import pinned_zone


class RolloutPrediction(Value, frozen=True, omit_defaults=False):
    before: dict[str, int]
    after: dict[str, int]
    # False when ties and timing decide, and `after` is one outcome of several.
    certain: bool
    restarted: int
    stranded: int
    # Old pods that the rollout would wait for ever to replace.
    stuck: int
    cause: str
    unknown: list[str]


def surge_and_unavailable(workload: Workload) -> tuple[int, int]:
    surge = scaled(workload.strategy.max_surge, workload.replicas, round_up=True)
    unavailable = scaled(workload.strategy.max_unavailable, workload.replicas, round_up=False)
    return surge, min(unavailable if surge or unavailable else 1, workload.replicas)


def deletion_cost(pod: Pod) -> int:
    try:
        return int(pod.annotations.get(labels.DELETION_COST, 0))
    except ValueError:
        return 0


def simulate(state: ClusterState, workload: Workload, edited: Workload) -> RolloutPrediction:
    """The worse of two timings: which of equal pods goes first is up to chance."""
    outcomes = []
    for other_timing in (False, True):
        with state.trial():
            outcomes.append(_Play(state, workload, edited, other_timing).run())
    worst = max(outcomes, key=lambda outcome: (outcome.stuck, outcome.stranded))
    return replace(worst, certain=worst.certain and outcomes[0].after == outcomes[1].after)


@dataclass
class _Play:
    state: ClusterState
    workload: Workload
    edited: Workload
    other_timing: bool
    old: list[Pod] = field(default_factory=list)
    new: list[Pod] = field(default_factory=list)
    waiting: list[Pod] = field(default_factory=list)
    restarted: int = 0

    def run(self) -> RolloutPrediction:
        snapshot = self.state.snapshot
        pods = snapshot.pods_of(self.workload.key)
        fresh = replicas.new_pod(snapshot, self.workload, edited=self.edited, number=self.edited.strategy.first_ordinal)
        held: list[Pod] = []
        for pod in pods:
            if self._is_on_target(pod):
                (self.new if pod.node else self.waiting).append(pod)
            else:
                (self.old if replicas.will_restart(self.edited, pod) else held).append(pod)
        if self.workload.kind == STATEFUL_SET:
            self._replace_by_ordinal({replicas.ordinal(pod) for pod in pods})
        elif not self.edited.strategy.paused:
            self._roll(fresh)
        after = snapshot.distribution([*held, *self.old, *self.new])
        subject = self.waiting[0] if self.waiting else fresh
        unknown, cause = unknowns(self.state, subject), ""
        if self.waiting:
            result = fit(self.state, subject)
            cause = explain.summary(self.state, result)
            unknown += escapes(self.state, subject, result)
        return RolloutPrediction(
            before=snapshot.distribution(pods),
            after=after,
            certain=not unknown and not self.waiting and (not self.restarted or self._is_forced(fresh, after)),
            restarted=self.restarted,
            stranded=len(self.waiting),
            stuck=len(self.old) if self.waiting else 0,
            cause=cause,
            unknown=unknown,
        )

    def _is_on_target(self, pod: Pod) -> bool:
        snapshot = self.state.snapshot
        if self.edited.template_digest == self.workload.template_digest:
            return replicas.is_current(snapshot, self.workload, pod)
        if label := HASH_LABELS.get(self.workload.kind):
            # An undo returns to a ReplicaSet that may still have its pods.
            return pod.labels.get(label, "") == replicas.template_hash(snapshot, self.edited)
        assert self.edited.template is not None
        unchanged = not fields.restarts_pods(self.workload.placement, self.edited.placement)
        left_behind = not replicas.is_current(snapshot, self.workload, pod)
        return not unchanged and left_behind and pod.spec.rules == self.edited.template.spec.rules

    def _is_forced(self, fresh: Pod, after: dict[str, int]) -> bool:
        """Whether the rules leave the scheduler no other distribution."""
        index = self.state.index
        zones = index.zones_within(index.open_to(fresh.spec))
        if len(zones) == 1 or all(pinned_zone(self.state, pod) for pod in self.new):
            return True
        return len({after.get(zone, 0) for zone in zones}) == 1 and any(
            rule.hard and rule.max_skew == 1 and rule.key in labels.ZONE_KEYS and rule.selector
            and (self.workload.kind == STATEFUL_SET or HASH_LABELS[self.workload.kind] in rule.match_label_keys)
            for rule in fresh.spec.rules.spread
        )  # fmt: skip

    def _place_waiting(self) -> None:
        while self.waiting and (bound := score.place(self.state, self.waiting[0], last_of_ties=self.other_timing)):
            self.new.append(bound)
            self.waiting.pop(0)

    def _stop(self, pod: Pod) -> None:
        self.old.remove(pod)
        self.state.remove(pod)
        self.restarted += bool(pod.node)

    def _roll(self, fresh: Pod) -> None:
        wanted = self.edited.replicas
        surge, unavailable = surge_and_unavailable(self.edited)
        siblings = Counter(pod.node for pod in self.old)
        age = 1 if self.other_timing else -1
        self.old.sort(key=lambda pod: pod.name, reverse=self.other_timing)
        self.old.sort(
            key=lambda pod: (
                bool(pod.node),
                pod.ready,
                deletion_cost(pod),
                -siblings[pod.node],
                age * pod.created,
            )
        )
        if self.edited.strategy.type == "Recreate":
            for pod in list(self.old):
                self._stop(pod)
        progress = None
        while progress != (progress := (len(self.old), len(self.new), len(self.waiting))):
            coming = len(self.new) + len(self.waiting)
            self.waiting += [fresh] * min(wanted - coming, wanted + surge - coming - len(self.old))
            if not self.other_timing:
                self._place_waiting()
            # The controller counts old pods as if all were up, and takes those that are not first.
            for pod in self.old[: max(len(self.old) + len(self.new) - (wanted - unavailable), 0)]:
                self._stop(pod)
            self._place_waiting()

    def _replace_by_ordinal(self, existing: set[int]) -> None:
        def successor(number: int) -> Pod:
            return replicas.new_pod(self.state.snapshot, self.workload, edited=self.edited, number=number)

        first = self.edited.strategy.first_ordinal
        self.old.sort(key=lambda pod: (bool(pod.node), -replicas.ordinal(pod)))
        # A Pending pod of the old template would hold the controller up, so the job evicts it first.
        for pod in [each for each in self.old if not each.node]:
            self._stop(pod)
            existing.discard(replicas.ordinal(pod))
        self.waiting += [successor(each) for each in range(first, first + self.edited.replicas) if each not in existing]
        self._place_waiting()
        while self.old and not self.waiting:
            self.waiting.append(successor(replicas.ordinal(self.old[0])))
            self._stop(self.old[0])
            self._place_waiting()
