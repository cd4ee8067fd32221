"""Holds one workload against its own `keep` and `recover` in one scenario, leaving aside what it depends on."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.objectives import line
from placement.engine.objectives.judgement import Result
from placement.engine.objectives.line import Objective
from placement.engine.objectives.outlook import Comebacks, Scenario
from placement.engine.predict import timing
from placement.engine.predict.comeback import Comeback, Threat
from placement.engine.predict.providers import is_serving
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.no_growth import NoGrowth

_MAY_BE_PREEMPTED = "displaced pods of a higher priority may preempt its own"


def _count_in(nodes: frozenset[str], of_pods: list[str]) -> int:
    """Counts the pods that are on these nodes. It runs several times for each workload, so no Python loop does it."""
    return sum(map(nodes.__contains__, of_pods))


class Census:
    """Where a workload's pods are now. For a group, `keep` counts the members that have all of their pods."""

    def __init__(self, snapshot: Snapshot, workload: Workload, members: list[Workload]) -> None:
        self.workload = workload
        self.members = members
        self.pods = snapshot.pods_of(workload.key)
        self.nodes = [pod.node for pod in self.pods if pod.node]
        # Of the workload alone or of each member: how many pods it wants, and the nodes of those that are ready.
        self._serving = [
            (member.replicas, [pod.node for pod in snapshot.pods_of(member.key) if is_serving(snapshot, pod)])
            for member in members or [workload]
        ]
        self.serving_nodes = [node for _, nodes in self._serving for node in nodes]
        self._snapshot = snapshot
        self.wanted = len(members) or workload.replicas
        self.ready = self.left_without(frozenset())

    @property
    def unit(self) -> str:
        return "member" if self.members else "pod"

    @property
    def lowest_priority(self) -> float:
        pods = (pod for member in self.members or [self.workload] for pod in self._snapshot.pods_of(member.key))
        return min((pod.spec.priority for pod in pods), default=math.inf)

    def counted(self, some: int) -> str:
        """As in "1 of 3 pods is"."""
        return f"{some} of {wording.plural(self.wanted, self.unit)} {'is' if some == 1 else 'are'}"

    def left_without(self, nodes: frozenset[str]) -> int:
        if not self.members:
            return len(self.serving_nodes) - _count_in(nodes, self.serving_nodes)
        return sum(sum(node not in nodes for node in serving) >= wanted for wanted, serving in self._serving)

    def left_after_preemption(self, nodes: frozenset[str], comebacks: Comebacks) -> int:
        """Counts what runs in the end. Replacements count only for a member of which some pod was preempted."""
        left = []
        for member, (wanted, serving) in zip(self.members or [self.workload], self._serving, strict=True):
            comeback = comebacks.get(member.key) or Comeback()
            left.append((wanted, len(serving) - _count_in(nodes, serving) - comeback.preempted + comeback.replaced))
        return sum(pods >= wanted for wanted, pods in left) if self.members else max(left[0][1], 0)

    def goes_dark(self, scenario: Scenario) -> bool:
        return scenario.nodes.issuperset(self.serving_nodes)


class Drilled(NamedTuple):
    comebacks: Comebacks
    # None if no pod preempts another.
    preempting: Threat | None

    @classmethod
    def of(cls, comebacks: Comebacks) -> "Drilled":
        return cls(comebacks, next((comeback.threat for comeback in comebacks.values() if comeback.threat), None))


@dataclass(slots=True)
class Showing:
    """What one scenario does to one objective. Each sentence goes on from "Without zone a, "."""

    scenario: Scenario
    left: int
    lost: int
    failures: dict[Failure, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    # None if no pod is lost or preempted, or the drill is out of date.
    comeback: Comeback | None = None
    roots: list[Key] = field(default_factory=list)

    @property
    def result(self) -> Result:
        if self.failures:
            return Result.FAIL
        return Result.UNKNOWN if self.doubts else Result.PASS

    @property
    def is_hit(self) -> bool:
        return bool(self.lost or self.comeback)

    @property
    def back_after_seconds(self) -> int | None:
        comeback = self.comeback
        return None if comeback is None or comeback.causes or comeback.unknown else comeback.last_seconds

    @property
    def needs_new_nodes(self) -> bool:
        """Whether its pods come back, but are sure to only if an autoscaler adds nodes."""
        comeback = self.comeback
        if comeback is None or comeback.standing is None or comeback.causes_if_nodes_deleted:
            return False
        return bool(comeback.new_nodes or comeback.standing.causes_if_nodes_deleted or not comeback.causes)

    @property
    def needs_node_deletion(self) -> bool:
        comeback = self.comeback
        if comeback is None or comeback.causes_if_nodes_deleted or comeback.unknown:
            return False
        return bool(comeback.causes or comeback.waits_for_deletion)


def show(census: Census, objective: Objective, scenario: Scenario, drilled: Drilled | None) -> Showing:
    showing = Showing(scenario, census.left_without(scenario.nodes), _count_in(scenario.nodes, census.nodes))
    needed = objective.needed_of(census.wanted)
    if showing.left < needed:
        showing.failures[Failure.TOO_FEW_LEFT] = f"{census.counted(showing.left)} left, and it needs {needed}"
    elif scenario.unsure and census.left_without(scenario.nodes | scenario.unsure) < needed:
        showing.doubts.append("enough are left only if nodes in no availability zone stay up")
    comeback = drilled.comebacks.get(census.workload.key) if drilled else None
    if comeback and (showing.lost or comeback.preempted):
        showing.comeback = _if_current(comeback, census, showing.lost)
        if objective.room == line.STANDING and showing.comeback and showing.comeback.standing:
            forgone = Reason(line.STANDING, "its objective does not count on new nodes")
            showing.comeback = replace(showing.comeback.standing, no_growth=forgone)
    if objective.asks_for_recovery:
        _judge_recovery(showing, census, objective)
        if drilled and drilled.preempting:
            showing.doubts += _doubts_by(drilled.preempting, comeback, census, objective)
    elif drilled and not showing.failures:
        if showing.comeback and showing.comeback.preempted:
            _judge_victim(showing, census, needed, drilled.comebacks)
        if drilled.preempting and not showing.failures and _may_be_left_short(census, needed, scenario, drilled):
            showing.doubts.append(f"{_MAY_BE_PREEMPTED}, for good, and leave fewer than {needed}")
    return showing


def _judge_victim(showing: Showing, census: Census, needed: int, comebacks: Comebacks) -> None:
    """A workload that need not recover still fails if preemption takes, for good, pods that it has to keep."""
    assert showing.comeback is not None
    members = {member.key: comebacks[member.key] for member in census.members if member.key in comebacks}
    left = census.left_after_preemption(showing.scenario.nodes, members | {census.workload.key: showing.comeback})
    if left < needed and showing.comeback.unknown:
        showing.doubts += showing.comeback.unknown
    elif left < needed:
        showing.failures[Failure.NO_ROOM] = (
            f"pods of a higher priority preempt its own, so that {census.counted(left)} left, and it needs {needed}"
        )


def _may_be_left_short(census: Census, needed: int, scenario: Scenario, drilled: Drilled) -> bool:
    """Whether other victims than the drill's could be pods that it has to keep, and that find no other node."""
    threat = drilled.preempting
    if threat is None or threat.ceiling < census.lowest_priority:
        return False
    own = [drilled.comebacks.get(member.key) for member in census.members or [census.workload]]
    if threat.placed_seconds is not None and not any(comeback and comeback.exposed for comeback in own):
        return False
    surviving = Counter(node for node in census.serving_nodes if node not in scenario.nodes)
    fullest = {node for node, _ in surviving.most_common(threat.preemptors)}
    return census.left_without(scenario.nodes | fullest) < needed


def _doubts_by(threat: Threat, comeback: Comeback | None, census: Census, objective: Objective) -> list[str]:
    """The drill's victims are those of one order of the pods, so whoever could be one must be sure to come back."""
    if all(pod.spec.priority > threat.ceiling for pod in census.pods):
        return []
    if threat.placed_seconds is None or (comeback and comeback.exposed):
        return [f"{_MAY_BE_PREEMPTED}, which would then not be sure of a node"]
    if threat.needs_new_nodes and objective.room == line.STANDING:
        return [f"{_MAY_BE_PREEMPTED}, which may then need new nodes"]
    back = threat.placed_seconds + (timing.start_seconds(census.pods) or 0)
    if isinstance(objective.recover, int) and back > objective.recover:
        return [f"{_MAY_BE_PREEMPTED}, which would then take up to {wording.duration(back)} to come back"]
    return []


def _if_current(comeback: Comeback | None, census: Census, lost: int) -> Comeback | None:
    now = lost, len(census.pods) - len(census.nodes), census.workload.template_digest
    return comeback if comeback and (comeback.lost, comeback.waiting, comeback.template_digest) == now else None


def _judge_recovery(showing: Showing, census: Census, objective: Objective) -> None:
    comeback, workload = showing.comeback, census.workload
    if not showing.scenario.unsure.isdisjoint(census.nodes):
        showing.doubts.append("its pods on nodes in no availability zone may be lost too")
    if comeback is None:
        if showing.lost:
            showing.doubts.append(
                "no drill covers its present pods yet (a worker makes one, and so does `zonewise verify`)"
            )
        elif len(census.nodes) < workload.replicas:
            showing.doubts.append("the pods that have no node now may still have none")
        return
    for cause in comeback.known_causes(nodes_deleted=objective.recover == line.EVENTUALLY):
        showing.failures[cause] = _why_not_back(cause, comeback)
        if cause is Failure.DEPENDENCY:
            showing.roots += comeback.webhook_workloads
    if not showing.failures:
        showing.doubts += comeback.unknown
        if len(census.pods) < workload.replicas:
            showing.doubts.append("the pods that it wants and has not created may still be missing")
    if isinstance(objective.recover, int):
        allowed = wording.duration(objective.recover)
        if comeback.waits_for_deletion:
            late = (
                f"they are not back in {allowed} unless someone deletes the dead Nodes: {comeback.waits_for_deletion}"
            )
            showing.failures[Failure.TOO_SLOW] = late
        elif (comeback.last_seconds or 0) > objective.recover:
            took = wording.duration(comeback.last_seconds or 0)
            showing.failures[Failure.TOO_SLOW] = f"its pods take up to {took} to come back, and {allowed} is allowed"


def _why_not_back(cause: Failure, comeback: Comeback) -> str:
    no_growth = comeback.no_growth
    is_trapped = no_growth is not None and no_growth.code == NoGrowth.WAITS_FOR_ZONE
    match cause:
        case Failure.NO_ROOM if comeback.preempted:
            why = f", and {no_growth.message}" if no_growth and not is_trapped else ""
            return f"pods of a higher priority preempt its own, whose replacements are not sure of room{why}"
        case Failure.BLOCKED_BY_RULE if no_growth and is_trapped:
            return f"it gets no new node: {no_growth.message}"
        case Failure.NO_ROOM if no_growth and not is_trapped:
            return f"a replacement is not sure of room on the nodes that are left, and {no_growth.message}"
        case Failure.WAITS_FOR_ZONE:
            return "a lost pod can run nowhere else, as with a disk in that zone, and waits for the zone"
        case Failure.BLOCKED_BY_RULE:
            return "its placement rules keep a replacement off every node that is left, however much room there is"
        case Failure.NO_ROOM:
            return "a replacement is not sure of room on the nodes that are left"
    return f"its replacements are refused, because {comeback.webhook} has no pod left"
