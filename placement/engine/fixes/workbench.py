"""One working copy of a cluster, on which changes to one workload at a time are tried, and then kept or dropped.

Nothing is rebuilt for a try, so its cost follows the size of the workload and not that of the cluster.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from placement.engine.cluster import pools
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.cluster.snapshot import Restatement, Snapshot
from placement.engine.findings.assess import assess_placement, failed, with_judgement
from placement.engine.fixes.looks import Look
from placement.engine.objectives import outlook
from placement.engine.objectives.choosing import Chooser
from placement.engine.objectives.judge import Judge
from placement.engine.objectives.outlook import Comebacks, Scenario
from placement.engine.predict import drill, timing, trying
from placement.engine.predict.stage import Stage
from placement.engine.scheduler import spread
from placement.engine.scheduler.state import ClusterState


class Workbench:
    def __init__(self, snapshot: Snapshot) -> None:
        self.state = ClusterState(snapshot)
        self._scenarios = self.state.index, outlook.scenarios(self.state)
        # Without what is being tried.
        self.kept = snapshot
        self.assumed: Restatement | None = None
        self._stages: dict[str, _KeptStage] = {}

    @property
    def scenarios(self) -> list[Scenario]:
        """A change that is tried may bring new nodes, which are lost with their zone like any other."""
        if self._scenarios[0] is not self.state.index:
            self._scenarios = self.state.index, outlook.scenarios(self.state)
        return self._scenarios[1]

    def _stage(self, scenario: Scenario) -> "_KeptStage":
        stage = self._stages.setdefault(scenario.zone, _KeptStage(self, scenario.nodes))
        if stage.dying != scenario.nodes or scenario.zone not in stage.paces:
            stage.dying = scenario.nodes
            stage.paces = timing.paces(self.state.snapshot, scenario.nodes)
        return stage

    @contextmanager
    def assuming(self, change: Restatement) -> Iterator[None]:
        """Tries a change. Those that are tried inside each other must all be of one workload."""
        earlier, self.assumed = self.assumed, change.after(self.assumed)
        try:
            with trying.assuming(self.state, change):
                yield
        finally:
            self.assumed = earlier

    def keep(self, change: Restatement) -> None:
        trying.adopt(self.state, change)
        self.kept = self.state.snapshot
        for stage in self._stages.values():
            stage.keep(change)

    def look(self, key: Key) -> Look:
        """Judges one workload as if its pods were the only ones that an outage displaces."""
        workload = self.state.snapshot.workloads[key]
        drills = {}
        if self._needs_drills(workload):
            for scenario in self.scenarios:
                if any(pod.node in scenario.nodes for pod in self.state.snapshot.pods_of(key)):
                    drills[scenario.zone] = self._stage(scenario).comebacks(key)
        return self.look_with(Judge(self.state, drills, scenarios=self.scenarios), key)

    def judge(self, drills: Mapping[str, Comebacks] | None = None) -> Judge:
        """Returns a judge for whom all displaced pods share the room. Without `drills`, it drills the whole cluster."""
        return Judge(self.state, drills, scenarios=self.scenarios)

    def look_with(self, judge: Judge, key: Key) -> Look:
        workload = self.state.snapshot.workloads[key]
        judgement = judge.of(key)
        try:
            return Look(with_judgement(assess_placement(self.state, workload), judgement, key.namespace), judgement)
        except Exception as error:
            # As in a poll, a fault with one workload makes that one unknown, and no other.
            return Look(failed(self.state, workload, error), judgement)

    def _needs_drills(self, workload: Workload) -> bool:
        """Only an objective that asks for recovery, or a rule that may block it, gives a drill anything to say."""
        objective = Chooser(self.state).choose(workload).objective
        if objective is None or objective.asks_for_recovery:
            return objective is not None
        one_of_each_spec = {pod.spec: pod for pod in self.state.snapshot.pods_of(workload.key)}
        return any(_may_be_blocked_by_rules(self.state, pod) for pod in one_of_each_spec.values())


def _may_be_blocked_by_rules(state: ClusterState, pod: Pod) -> bool:
    """Returns False only for the common pods that are sure of a place in another zone, given room."""
    index, spec = state.index, pod.spec
    open_zones = index.zones_within(index.open_to(spec) & ~index.unready)
    if len(open_zones) < 2 or spec.host_ports or any(not term.weight for term in spec.rules.pod_terms):
        return True
    if any(holders.term.anti and not holders.term.weight for holders in state.holders_matching(pod)):
        return True
    hard_rules = [rule for rule in spread.rules_of(state, pod) if rule.hard]
    if len(hard_rules) != 1:
        return bool(hard_rules)
    (rule,) = hard_rules
    # Such a rule may keep an autoscaler waiting for the lost zone.
    if state.grows:
        return True
    # The emptiest zone that such a rule counts always takes one more pod.
    counts_open_zones = (
        rule.key == state.snapshot.zone_label and list(spread.count(state, pod, rule).domains) == open_zones
    )
    return not (counts_open_zones and rule.honor_taints and rule.min_domains == 1)


class _KeptStage(Stage):
    """Builds each state once, and brings it up to date with the workbench for the time of one drill."""

    def __init__(self, bench: Workbench, dying: frozenset[str]) -> None:
        super().__init__(bench.kept, dying)
        self._bench = bench
        self._with_nodes: ClusterState | None = None
        self._without_nodes: ClusterState | None = None
        self._undo = ExitStack()

    def comebacks(self, key: Key) -> Comebacks:
        with self._undo:
            state = self._bench.state
            return outlook.comebacks(
                drill.drill(state, self.dying, what_ifs=False, node_deletion=True, only=[key], stage=self)
            )

    def keep(self, change: Restatement) -> None:
        self.snapshot = self._bench.kept
        for state in filter(None, (self._with_nodes, self._without_nodes)):
            trying.adopt(state, self._survivors(change))

    def with_dead_nodes(self) -> ClusterState:
        self._with_nodes = self._with_nodes or super().with_dead_nodes()
        return self._up_to_date(self._with_nodes)

    def without_dead_nodes(self, placed: list[Pod]) -> ClusterState:
        self._without_nodes = self._without_nodes or super().without_dead_nodes([])
        state = self._up_to_date(self._without_nodes)
        for pod in placed:
            state.add(pod)
        return state

    def _up_to_date(self, state: ClusterState) -> ClusterState:
        assumed = self._bench.assumed
        self._undo.enter_context(trying.assuming(state, self._survivors(assumed)) if assumed else state.trial())
        return state

    def _survivors(self, change: Restatement) -> Restatement:
        return change._replace(pods=[pod for pod in change.pods if not self._is_lost(pod.node)])

    def _is_lost(self, node: str) -> bool:
        return node in self.dying or (pools.is_new(node) and pools.offer_of(node).zone in self.paces)
