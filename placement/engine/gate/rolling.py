"""Plays what one workload's new manifest does to its pods: a scale-down, a scale-up and a rollout, in that order.

Where ties or timing decide, it takes the worst of the likely ends, because nobody will be there to choose.
"""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

from msgspec.structs import replace

from placement.engine.cluster import kinds, replicas
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.cluster.snapshot import Restatement
from placement.engine.predict import bad_luck, borrowing, rollout, trying
from placement.engine.predict.rollout import Ending, RolloutPrediction
from placement.engine.scheduler.state import ClusterState


@dataclass
class Rolled:
    """The workload, and any that borrow its template, as the manifest leaves them."""

    changes: dict[Key, Restatement] = field(default_factory=dict)
    predictions: dict[Key, RolloutPrediction] = field(default_factory=dict)
    # The workloads whose pods could have ended in other zones.
    by_chance: set[Key] = field(default_factory=set)
    # Those that in some end, not always the worst, have pods share a node while another of its zone has none.
    stacking: set[Key] = field(default_factory=set)
    # The pods of other workloads that are preempted.
    victims: list[Pod] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        return any(prediction.stranded for prediction in self.predictions.values())


def before_it_exists(wanted: Workload) -> Workload:
    return replace(wanted, replicas=0, template_digest="", content_digest="")


def has_same_template(present: Workload, wanted: Workload) -> bool:
    is_same_content = bool(wanted.content_digest) and wanted.content_digest == present.content_digest
    return is_same_content or wanted.template_digest == present.template_digest


def with_present_template(present: Workload, wanted: Workload) -> Workload:
    """The workload with all of the new manifest that restarts no pod."""
    return replace(
        present,
        labels=wanted.labels,
        annotations=wanted.annotations,
        replicas=wanted.replicas,
        strategy=wanted.strategy,
        template_from=wanted.template_from,
    )


def play(state: ClusterState, wanted: Workload) -> Rolled:
    """`state` has the workload, if only as `before_it_exists`, and stays as it was."""
    with ExitStack() as undo:
        return _Roller(state, undo).run(wanted)


class _Roller:
    def __init__(self, state: ClusterState, undo: ExitStack) -> None:
        self.state = state
        self.undo = undo
        self.rolled = Rolled()

    def run(self, wanted: Workload) -> Rolled:
        key, snapshot = wanted.key, self.state.snapshot
        present = snapshot.workloads[key]
        restarts = not has_same_template(present, wanted)
        # A Deployment grows its present ReplicaSet before it starts on the next. A StatefulSet has only the next.
        grows_first = not restarts or (bool(present.replicas) and not present.traits.has_ordinals)
        may_go_on = present.strategy != wanted.strategy and replicas.is_rolling(snapshot, present)
        resized = with_present_template(present, wanted)
        pods = snapshot.pods_of(key)
        self._adopt(
            Restatement(resized, self._scaled_down(resized, pods) if wanted.replicas < present.replicas else pods)
        )
        if grows_first and (wanted.replicas > present.replicas or may_go_on):
            self._roll(self._with_template(resized), self._with_template(resized))
        if restarts:
            self._restart(wanted)
        return self.rolled

    def _restart(self, wanted: Workload) -> None:
        snapshot = self.state.snapshot
        present = snapshot.workloads[wanted.key]
        if wanted.template_from:
            self._roll(self._with_template(present), self._with_template(wanted))
            ended = self.rolled.changes[wanted.key]
            rolled = replace(ended.workload, template=None, content_digest=wanted.content_digest)
            self._adopt(Restatement(rolled, ended.pods))
            return
        # Pods that a pause, a partition or OnDelete holds back get the new template later, with no gate in the way.
        eventual = rollout.with_nothing_held_back(replace(wanted, uid=present.uid, owner=present.owner))
        for before, after in borrowing.rollouts_started(snapshot, present, eventual):
            self._roll(before, after)
        if wanted.key in self.rolled.predictions:
            ended = self.rolled.changes[wanted.key]
            self._adopt(Restatement(replace(ended.workload, strategy=wanted.strategy), ended.pods))
        else:
            self._adopt(Restatement(wanted, []))

    def _with_template(self, workload: Workload) -> Workload:
        lender = self.state.snapshot.workloads.get(Key(workload.namespace, kinds.DEPLOYMENT, workload.template_from))
        return borrowing.with_template_of(workload, lender) if lender else workload

    def _roll(self, before: Workload, after: Workload) -> None:
        if after.template is None:
            return
        endings = list(bad_luck.every_ending(self.state, before, after))
        worst = max(endings, key=_badness)
        prediction = worst.prediction
        unknown = list(dict.fromkeys(doubt for ending in endings for doubt in ending.prediction.unknown))
        self.rolled.predictions[before.key] = replace(prediction, unknown=unknown)
        if any(_badness(ending)[:4] != _badness(worst)[:4] for ending in endings):
            self.rolled.by_chance.add(before.key)
        if prediction.restarted and any(map(self._stacks, endings)):
            self.rolled.stacking.add(before.key)
        self.rolled.victims += worst.victims
        self._adopt(trying.rolled_out(self.state, before, after, worst))

    def _stacks(self, ending: Ending) -> bool:
        index, zone_of = self.state.index, self.state.snapshot.zone_of
        pods = [pod for pod in (*ending.kept, *ending.created) if pod.node in index.position]
        on_node = Counter(pod.node for pod in pods)
        unused = index.open_to(pods[-1].spec) & ~index.named(on_node) if pods else 0
        # As in the finding, only the fullest node counts.
        fullest = max(sorted(on_node), key=on_node.__getitem__, default="")
        return on_node[fullest] > 1 and bool(unused & index.zones[zone_of[fullest]])

    def _adopt(self, change: Restatement) -> None:
        key = change.workload.key
        self.rolled.changes[key] = change.after(self.rolled.changes.get(key))
        self.undo.enter_context(trying.assuming(self.state, change))

    def _scaled_down(self, workload: Workload, pods: list[Pod]) -> list[Pod]:
        """Returns the pods that stay."""
        if workload.traits.has_ordinals:
            return [pod for pod in pods if replicas.ordinal(pod) < workload.strategy.first_ordinal + workload.replicas]
        snapshot = self.state.snapshot
        on_node = Counter(pod.node for pod in pods)

        def staying(last_zone: str) -> list[Pod]:
            def rank(pod: Pod) -> tuple[bool, bool, int, int, bool, str]:
                zone = snapshot.zone_of.get(pod.node, "")
                return (
                    bool(pod.node),
                    pod.ready,
                    rollout.deletion_cost(pod),
                    -on_node[pod.node],
                    zone == last_zone,
                    zone,
                )

            return sorted(pods, key=rank, reverse=True)[: workload.replicas]

        # The controller pays no heed to zones, so among pods that it ranks alike any zone's may be the last to go.
        outcomes = [staying(zone) for zone in snapshot.distribution(pods) or [""]]
        if len({frozenset(map(id, outcome)) for outcome in outcomes}) > 1:
            self.rolled.by_chance.add(workload.key)
        return max(outcomes, key=lambda outcome: _unevenness(snapshot.distribution(outcome)))


def _unevenness(zones: dict[str, int]) -> tuple[int, int, int]:
    return max(zones.values(), default=0), -len(zones), -min(zones.values(), default=0)


def _badness(ending: Ending) -> tuple[int, int, int, tuple[int, int, int], tuple[int, int]]:
    prediction = ending.prediction
    on_node = Counter(pod.node for pod in (*ending.kept, *ending.created) if pod.node)
    stacked = max(on_node.values(), default=0), -len(on_node)
    return prediction.stuck, prediction.stranded, len(ending.victims), _unevenness(prediction.after), stacked
