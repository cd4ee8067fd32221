"""Plays a rollout through, as the Deployment and StatefulSet controllers would drive it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import admission, labels, replicas
from placement.engine.cluster.objects import Key, Pod, Workload, scaled
from placement.engine.cluster.pools import NewNodes
from placement.engine.cluster.rules import Spread, Value
from placement.engine.constraints import fields
from placement.engine.predict import borrowing, canary, explain
from placement.engine.scheduler import growth, no_growth, placing
from placement.engine.scheduler.escapes import doubts_about_room
from placement.engine.scheduler.fit import fit, unknowns
from placement.engine.scheduler.state import ClusterState
from placement.engine.scheduler.volumes import pinned_zone


class Preempted(Value, frozen=True, omit_defaults=False):
    """The pods of one priority that a rollout would evict from another workload."""

    # None for all those in other namespaces, which whoever reads a preview may have no access to.
    workload: Key | None
    priority: int
    pods: int
    # How many of them would not run again.
    stranded: int


class RolloutPrediction(Value, frozen=True, omit_defaults=False):
    """How a rollout would end. `before` and `after` count the pods in each zone."""

    before: dict[str, int]
    after: dict[str, int]
    # False when ties and timing decide, and `after` is one of several possible ends.
    certain: bool
    restarted: int
    # New pods that would stay Pending.
    stranded: int
    # Old pods that the rollout would wait for ever to replace.
    stuck: int
    cause: str
    unknown: list[str]
    # The nodes that an autoscaler would add for the new pods.
    new_nodes: tuple[NewNodes, ...] = ()
    preempted: tuple[Preempted, ...] = ()


def surge_and_unavailable(workload: Workload) -> tuple[int, int]:
    """Returns maxSurge and maxUnavailable as numbers of pods, resolved as the Deployment controller does."""
    surge = scaled(workload.strategy.max_surge, workload.replicas, round_up=True)
    unavailable = scaled(workload.strategy.max_unavailable, workload.replicas, round_up=False)
    if not surge and not unavailable:
        # The rollout could never take a step.
        unavailable = 1
    return surge, min(unavailable, workload.replicas)


def stops_a_pod_first(workload: Workload) -> bool:
    """Whether a rollout stops an old pod without waiting for a new one to be ready."""
    if workload.traits.has_ordinals or workload.strategy.type == "Recreate":
        return True
    _, unavailable = surge_and_unavailable(workload)
    return bool(unavailable)


def replaced_at_once(workload: Workload) -> int:
    """Returns how many pods a StatefulSet may have down in a rollout. Many servers drop its maxUnavailable."""
    stated = workload.placement.get(fields.MAX_UNAVAILABLE, 1)
    return max(scaled(stated, workload.replicas, round_up=False), 1)


def with_nothing_held_back(workload: Workload) -> Workload:
    """Returns the workload without a pause, a partition or OnDelete."""
    strategy = replace(workload.strategy, paused=False, partition=0)
    if strategy.type == "OnDelete":
        strategy = replace(strategy, type="RollingUpdate")
    return replace(workload, strategy=strategy)


def deletion_cost(pod: Pod) -> int:
    """Returns the pod's deletion cost, or 0 if the annotation is absent or is not a number."""
    try:
        return int(pod.annotations.get(labels.DELETION_COST, 0))
    except ValueError:
        return 0


class Ending(NamedTuple):
    """A predicted rollout, with the pods that the workload has when it is over. Those without a node are Pending."""

    prediction: RolloutPrediction
    # Pods that it had before.
    kept: list[Pod]
    created: list[Pod]
    # The pods of other workloads that those have preempted.
    victims: tuple[Pod, ...] = ()


def simulate(state: ClusterState, workload: Workload, edited: Workload) -> RolloutPrediction:
    """Predicts the rollout from `workload` to `edited`, and leaves `state` as it was."""
    return ending(state, workload, edited).prediction


def ending(state: ClusterState, workload: Workload, edited: Workload) -> Ending:
    """Plays the rollout to its end, and leaves `state` as it was.

    Which of equal pods goes first is up to chance, so two opposite timings are played, and the worse is returned.
    """
    endings = []
    for other_timing in (False, True):
        with state.trial():
            endings.append(Play(state, workload, edited, other_timing).run())
    worst = max(endings, key=lambda end: _badness(end.prediction))
    timings_agree = endings[0].prediction.after == endings[1].prediction.after
    return worst._replace(prediction=replace(worst.prediction, certain=worst.prediction.certain and timings_agree))


def _badness(prediction: RolloutPrediction) -> tuple[int, int, int]:
    return prediction.stuck, prediction.stranded, sum(victims.pods for victims in prediction.preempted)


def carry_out(state: ClusterState, workload: Workload, edited: Workload) -> None:
    """Puts the workload's pods in `state` where the rollout leaves them, for judging other workloads after it.

    The state's snapshot still shows the old pods. `trying.snapshot_after` is slower, and gives a whole new one.
    """
    for before, after in borrowing.rollouts_started(state.snapshot, workload, edited):
        play_out(state, before, after)


def play_out(state: ClusterState, workload: Workload, edited: Workload) -> None:
    """Does what `carry_out` does, but leaves alone the workloads that borrow this one's template."""
    end = ending(state, workload, edited)
    for pod in state.snapshot.pods_of(workload.key):
        state.remove(pod)
    for pod in (*end.kept, *end.created):
        state.add(pod)


@dataclass
class Play:
    """One run of a rollout, which stops and places pods in `state`."""

    state: ClusterState
    workload: Workload
    edited: Workload
    # Breaks every tie the other way, and stops old pods before the scheduler has placed the new ones.
    other_timing: bool
    # Pods of another template that have yet to be replaced.
    old: list[Pod] = field(default_factory=list)
    # Pods of another template that a pause, a partition or OnDelete leaves alone.
    held: list[Pod] = field(default_factory=list)
    # Pods of the edited template, with a node and without one.
    new: list[Pod] = field(default_factory=list)
    waiting: list[Pod] = field(default_factory=list)
    restarted: int = 0
    # Why the new nodes that pods were given may not come.
    doubts: list[str] = field(default_factory=list)
    # The pods of other workloads that the new ones have preempted.
    victims: list[Pod] = field(default_factory=list)

    def run(self) -> Ending:
        snapshot = self.state.snapshot
        pods = snapshot.pods_of(self.workload.key)
        fresh = self._new_pod(self.edited.strategy.first_ordinal)
        self._sort_out(pods)
        up_to_date = {pod.name for pod in (*self.new, *self.waiting)}
        if self.workload.traits.has_ordinals:
            self._replace_by_ordinal({replicas.ordinal(pod) for pod in pods})
        elif not self.workload.traits.mirrored_as:
            self._replace_in_place(fresh)
        elif not self.edited.strategy.paused:
            self._replace_by_replica_sets(fresh)
        after = snapshot.distribution([*self.held, *self.old, *self.new])
        specimen = self.waiting[0] if self.waiting else fresh
        unknown = unknowns(self.state, specimen) + list(dict.fromkeys(self.doubts))
        if self.restarted or self.waiting:
            unknown += replicas.admission_doubts(snapshot, self.workload, self.edited)
        cause = ""
        if self.waiting:
            result = fit(self.state, specimen)
            cause = explain.summary(self.state, result) + no_growth.sentence(self.state, specimen)
            unknown += [doubt.message for doubt in doubts_about_room(self.state, specimen)]
        surely_finishes = not unknown and not self.waiting
        prediction = RolloutPrediction(
            before=snapshot.distribution(pods),
            after=after,
            certain=surely_finishes and (not self.restarted or self._is_forced(fresh, after)),
            restarted=self.restarted,
            stranded=len(self.waiting),
            stuck=len(self.old) if self.waiting else 0,
            cause=cause,
            unknown=unknown,
            new_nodes=growth.needed_by(self.state, [pod for pod in self.new if pod.name not in up_to_date]),
            preempted=self._preempted(),
        )
        kept = [pod for pod in (*self.new, *self.waiting) if pod.name in up_to_date]
        created = [pod for pod in (*self.new, *self.waiting) if pod.name not in up_to_date]
        return Ending(prediction, [*self.held, *self.old, *kept], created, tuple(self.victims))

    def _new_pod(self, ordinal: int) -> Pod:
        return replicas.new_pod(self.state.snapshot, self.workload, edited=self.edited, number=ordinal)

    def _sort_out(self, pods: list[Pod]) -> None:
        for pod in pods:
            if self._has_edited_template(pod):
                group = self.new if pod.node else self.waiting
            else:
                group = self.old if replicas.will_restart(self.edited, pod) else self.held
            group.append(pod)

    def _has_edited_template(self, pod: Pod) -> bool:
        snapshot = self.state.snapshot
        if self.edited.template_digest == self.workload.template_digest:
            return replicas.is_current(snapshot, self.workload, pod)
        if label := self.workload.traits.template_hash_label:
            # An undo returns to a ReplicaSet that may still have its pods.
            return pod.labels.get(label, "") == replicas.template_hash(snapshot, self.edited)
        # With no hash to go by, an undo's pods are those that the last rollout left behind with the same rules.
        restarts_pods = fields.restarts_pods(self.workload.placement, self.edited.placement)
        left_behind = not replicas.is_current(snapshot, self.workload, pod)
        if not restarts_pods or not left_behind:
            return False
        successor = self._new_pod(replicas.ordinal(pod))
        return admission.as_written(pod.spec.rules) == admission.as_written(successor.spec.rules)

    def _is_forced(self, fresh: Pod, after: dict[str, int]) -> bool:
        """Whether the rules leave the scheduler no other distribution."""
        index = self.state.index
        zones = index.zones_within(index.open_to(fresh.spec))
        if index.new:
            zones = sorted({*zones, *after})
        if len(zones) == 1 or all(pinned_zone(self.state, pod) for pod in self.new):
            return True
        is_even = len({after.get(zone, 0) for zone in zones}) == 1
        return is_even and any(self._keeps_zones_even(rule) for rule in fresh.spec.rules.spread)

    def _keeps_zones_even(self, rule: Spread) -> bool:
        """Whether the rule is strict, and old pods that are about to stop cannot mislead it."""
        is_strict = rule.hard and rule.max_skew == 1
        counts_zones = rule.key in labels.ZONE_KEYS and bool(rule.selector)
        traits = self.workload.traits
        ignores_leaving_pods = traits.has_ordinals or traits.template_hash_label in rule.match_label_keys
        return is_strict and counts_zones and ignores_leaving_pods

    def _place_waiting(self) -> None:
        while self.waiting:
            placed = placing.place(self.state, self.waiting[0], last_of_ties=self.other_timing)
            if placed is None:
                return
            self.new.append(placed.pod)
            self.doubts += [placed.doubt] if placed.doubt else []
            self.waiting.pop(0)
            for victim in placed.victims:
                self._lose(victim)

    def _lose(self, victim: Pod) -> None:
        """Pods from before a change of priority can be preempted by their own workload's."""
        if victim in self.old:
            self.old.remove(victim)
            self.restarted += 1
            if self.workload.traits.has_ordinals:
                self.waiting.append(self._new_pod(replicas.ordinal(victim)))
        else:
            self.victims.append(victim)

    def _preempted(self) -> tuple[Preempted, ...]:
        """Places the victims' successors, which get the room that the rollout has left, and counts them."""
        pods: Counter[tuple[Key | None, int]] = Counter()
        stranded: Counter[tuple[Key | None, int]] = Counter()
        victims = list(self.victims)
        while victims:
            victim = max(victims, key=lambda pod: pod.spec.priority)
            victims.remove(victim)
            owner = self.state.snapshot.top_owner(victim) if victim.namespace == self.workload.namespace else None
            successor = placing.successor(self.state, victim)
            placed = placing.place(self.state, successor) if successor else None
            pods[owner, victim.spec.priority] += 1
            stranded[owner, victim.spec.priority] += placed is None
            victims += placed.victims if placed else ()
        return tuple(Preempted(*sort, count, stranded[sort]) for sort, count in pods.items())

    def _stop(self, pod: Pod) -> None:
        self.old.remove(pod)
        self.state.remove(pod)
        if pod.node:
            self.restarted += 1

    def _replace_by_replica_sets(self, fresh: Pod) -> None:
        surge, _ = surge_and_unavailable(self.edited)
        self._order_old_pods_for_scale_down()
        if self.edited.strategy.type == "Recreate":
            for pod in list(self.old):
                self._stop(pod)
        for step in canary.steps(self.edited, surge):
            self._take_step(step, fresh)
            if len(self.new) < step.new_pods:
                return

    def _take_step(self, step: canary.Step, fresh: Pod) -> None:
        """Grows the new ReplicaSet and shrinks the old, within maxSurge and maxUnavailable, until nothing moves."""
        wanted = self.edited.replicas
        surge, unavailable = surge_and_unavailable(self.edited)
        while True:
            progress = self._progress()
            created = len(self.new) + len(self.waiting)
            to_create = min(step.new_pods - created, wanted + surge - created - len(self.old))
            self.waiting += [fresh] * to_create
            if not self.other_timing:
                self._place_on_standing_room()
            # The controller counts old pods as if all were up, and takes those that are not first.
            to_stop = min(len(self.old) + len(self.new) - (wanted - unavailable), len(self.old) - step.old_pods)
            for pod in self.old[: self._stopped_at_once(max(to_stop, 0))]:
                self._stop(pod)
            self._place_on_standing_room()
            # A node takes minutes to arrive, by when the controller has done all that it can without one.
            if self._progress() == progress:
                self._place_waiting()
            if self._progress() == progress:
                return

    def _stopped_at_once(self, allowed: int) -> int:
        """The new pods are taken to turn ready together."""
        return allowed

    def _place_on_standing_room(self) -> None:
        with self.state.standing_room_only():
            self._place_waiting()

    def _progress(self) -> tuple[int, int, int]:
        return len(self.old), len(self.new), len(self.waiting)

    def _order_old_pods_for_scale_down(self) -> None:
        """Puts first the pod that the ReplicaSet controller would delete first."""
        pods_on_node = Counter(pod.node for pod in self.old)

        def rank(pod: Pod) -> tuple[bool, bool, int, int, float]:
            by_age = pod.created if self.other_timing else -pod.created
            return bool(pod.node), pod.ready, deletion_cost(pod), -pods_on_node[pod.node], by_age

        # The sort is stable, so the names settle the ties that the rank leaves.
        self.old.sort(key=lambda pod: pod.name, reverse=self.other_timing)
        self.old.sort(key=rank)

    def _replace_by_ordinal(self, existing: set[int]) -> None:
        """Creates the missing ordinals, then replaces pods from the highest, as many at a time as may be down."""
        self.old.sort(key=lambda pod: (bool(pod.node), -replicas.ordinal(pod)))
        # A Pending pod of the old template would hold the controller up, so the job evicts it first.
        old_and_pending = [pod for pod in self.old if not pod.node]
        for pod in old_and_pending:
            self._stop(pod)
            existing.discard(replicas.ordinal(pod))
        first = self.edited.strategy.first_ordinal
        wanted = range(first, first + self.edited.replicas)
        self.waiting += [self._new_pod(ordinal) for ordinal in wanted if ordinal not in existing]
        ordered = self.edited.strategy.ordered
        at_once = replaced_at_once(self.edited)
        self._place_numbered()
        # An OrderedReady StatefulSet stops no further pod while one is Pending. A Parallel one uses up its allowance.
        while self.old and len(self.waiting) < (1 if ordered else at_once):
            batch = self.old[: at_once - len(self.waiting)]
            for pod in reversed(batch):
                self.waiting.append(self._new_pod(replicas.ordinal(pod)))
                self._stop(pod)
            self._place_numbered()

    def _replace_in_place(self, fresh: Pod) -> None:
        """Replaces the pods that an operator creates itself: one at a time, each keeping its name and its volumes."""
        of_jobs = [pod for pod in self.old if not pod.controller or pod.controller.kind != self.workload.kind]
        self.held += of_jobs
        self.old = [pod for pod in self.old if pod not in of_jobs]
        self.old.sort(key=lambda pod: pod.name, reverse=self.other_timing)
        self.old.sort(key=lambda pod: bool(pod.node))
        while self.old and not self.waiting:
            pod = self.old[0]
            self._stop(pod)
            self.waiting.append(replace(replicas.unbound(pod), spec=replace(pod.spec, rules=fresh.spec.rules)))
            self._place_waiting()

    def _place_numbered(self) -> None:
        """Places a StatefulSet's waiting pods. Unless they are started in order, one that is refused holds up none."""
        refused: list[Pod] = []
        self._place_waiting()
        while self.waiting and not self.edited.strategy.ordered:
            refused.append(self.waiting.pop(0))
            self._place_waiting()
        self.waiting = refused + self.waiting
