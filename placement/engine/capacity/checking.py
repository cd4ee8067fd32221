"""Drills the cluster with some nodes added, and tells whether any pod still lacks only room."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from placement.engine.capacity import packing
from placement.engine.capacity.answer import Unfixable, Unsure
from placement.engine.capacity.packing import Shortfall
from placement.engine.capacity.sorts import Counts, Reach, Sorts
from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key, Pod
from placement.engine.objectives.outlook import Scenario
from placement.engine.predict import drill
from placement.engine.predict.drill import Played
from placement.engine.predict.stage import Stage
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.state import ClusterState


@dataclass
class Outcome:
    """What one drill found."""

    # The workloads with a Pending pod that one more node would take.
    stranded: set[Key] = field(default_factory=set)
    # Those that are not sure of room in another order of the pods, each with one of its pods.
    contested: dict[Key, Pod] = field(default_factory=dict)
    # Those whose hard rules look at each other's pods, each with the number of its displaced ones.
    entangled: dict[Key, int] = field(default_factory=dict)
    displaced: int = 0
    failing: list[Unfixable] = field(default_factory=list)
    unsure: list[Unsure] = field(default_factory=list)


class Checker:
    def __init__(self, sorts: Sorts, scenarios: list[Scenario]) -> None:
        self.sorts = sorts
        self.scenarios = scenarios
        self.drills = 0
        # By lost zone, the workloads that stay contested however many nodes are added.
        self.beyond_help: dict[str, set[Key]] = {scenario.zone: set() for scenario in scenarios}
        self._outcomes: dict[Hashable, Outcome] = {}
        # The states are large, so only each loss's last shortfall is kept.
        self._shortfalls: dict[str, tuple[Hashable, Shortfall]] = {}
        self._state: tuple[Counts, ClusterState] | None = None
        rules = [rule for spec in {pod.spec for pod in sorts.snapshot.pods.values()} for rule in spec.rules.spread]
        self._counts_hosts = any(rule.min_domains > 1 and rule.key not in labels.ZONE_KEYS for rule in rules)

    def _question(self, counts: Counts, scenario: Scenario) -> Hashable:
        """Nodes that die with the zone change nothing, unless a spread rule counts them as further domains."""

        def matters(position: int) -> bool:
            sort = self.sorts.all[position]
            return sort.zone != scenario.zone or sort.reach is not Reach.PRESENT or self._counts_hosts

        return scenario.zone, frozenset((each, count) for each, count in counts.items() if count and matters(each))

    def state_with(self, counts: Counts) -> ClusterState:
        if self._state is None or self._state[0] != counts:
            self._state = +counts, ClusterState(self.sorts.standing(counts))
        return self._state[1]

    def is_known(self, counts: Counts, scenario: Scenario) -> bool:
        return self._question(counts, scenario) in self._outcomes

    def outcome(self, counts: Counts, scenario: Scenario) -> Outcome:
        if not self.is_known(counts, scenario):
            self._drill(counts, scenario)
        return self._outcomes[self._question(counts, scenario)]

    def shortfall(self, counts: Counts, scenario: Scenario) -> Shortfall:
        if self._shortfalls.get(scenario.zone, (None,))[0] != self._question(counts, scenario):
            self._drill(counts, scenario)
        return self._shortfalls[scenario.zone][1]

    def contested(self, counts: Counts, scenario: Scenario) -> dict[Key, Pod]:
        found = self.outcome(counts, scenario).contested
        return {key: pod for key, pod in found.items() if key not in self.beyond_help[scenario.zone]}

    def suffices(self, counts: Counts, scenario: Scenario) -> bool:
        stranded = self.outcome(counts, scenario).stranded
        return not stranded and not self.contested(counts, scenario)

    def _drill(self, counts: Counts, scenario: Scenario) -> None:
        self.drills += 1
        state = self.state_with(counts)
        stage = Stage(state.snapshot, dying_in(state, scenario))
        played = drill.play(state, stage.dying, stage=stage)
        short = self._shortfall(played, stage, scenario.zone)
        question = self._question(counts, scenario)
        self._outcomes[question] = self._outcome(played, short)
        if short.pods:
            self._shortfalls[scenario.zone] = question, short

    def _shortfall(self, played: Played, stage: Stage, zone: str) -> Shortfall:
        """Looks first at the time while the dead Nodes stay, and then at that after their deletion."""
        aftermath, after = played.aftermath, played.after
        for key, recovery in aftermath.recoveries.items():
            # The drill has taken back those that were Pending before the outage.
            for pod in recovery.placed[len(played.recovered[key].placed) if key in played.recovered else 0 :]:
                after.add(pod)
        short = packing.shortfall(self.sorts, zone, after, aftermath.recoveries)
        last = aftermath.recoveries_if_nodes_deleted
        stranded = [pod for recovery in last.values() for pod in recovery.stranded]
        if not any(self.sorts.suiting(pod, zone) for pod in stranded):
            return short
        state = stage.without_dead_nodes([pod for recovery in last.values() for pod in recovery.placed])
        in_the_end = packing.shortfall(self.sorts, zone, state, last)
        return max(short, in_the_end, key=lambda each: sum(map(len, each.pods.values())))

    def _outcome(self, played: Played, short: Shortfall) -> Outcome:
        aftermath, zone = played.aftermath, short.zone
        recoveries = aftermath.recoveries
        outcome = Outcome(stranded=set(short.pods), displaced=sum(len(each.new_pods) for each in recoveries.values()))
        outcome.entangled = {key: len(recoveries[key].new_pods) for key in aftermath.ties.entangled}
        losers = {*aftermath.contest.losers, *aftermath.contest_if_nodes_deleted.losers}
        for key in sorted({*recoveries, *aftermath.refusals.for_good} & aftermath.snapshot.workloads.keys()):
            comeback = aftermath.of(key)
            both = comeback.causes, comeback.causes_if_nodes_deleted
            causes = [cause for cause in Failure if any(cause in each for each in both)]
            if causes:
                # Where something else stops a pod too, room is not what it lacks.
                told: list[Failure] = [cause for cause in causes if cause != Failure.NO_ROOM] or causes
                outcome.failing.append(
                    Unfixable(key.kind, key.namespace, key.name, told, [zone], comeback.reason, bool(both[1]))
                )
            elif unknown := [*played.doubts.get(key, ()), *comeback.unknown]:
                outcome.unsure.append(Unsure(key.kind, key.namespace, key.name, list(dict.fromkeys(unknown))))
            recovery = recoveries.get(key)
            if recovery and recovery.new_pods and (key in losers or (Failure.NO_ROOM,) in both):
                pod = (recovery.stranded or recovery.new_pods)[0]
                if key not in outcome.stranded and self.sorts.suiting(pod, zone):
                    outcome.contested[key] = pod
        for key, causes_of_doubt in sorted(played.doubts.items()):
            if causes_of_doubt and key not in recoveries:
                outcome.unsure.append(Unsure(key.kind, key.namespace, key.name, causes_of_doubt))
        return outcome


def dying_in(state: ClusterState, scenario: Scenario) -> frozenset[str]:
    """Nodes that were added to a zone die with it."""
    return scenario.nodes.union(state.index.names(state.index.zones[scenario.zone]))
