"""A drill together with the judgement of each workload against that very loss."""

from collections import Counter
from collections.abc import Collection

from msgspec.structs import asdict, replace

from placement.engine.cluster import secrecy, wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.rules import Value
from placement.engine.objectives import outlook
from placement.engine.objectives.judge import Judge
from placement.engine.objectives.judgement import Judgement, Result, Risk
from placement.engine.objectives.outlook import Scenario
from placement.engine.predict import drill, timeline
from placement.engine.predict.comeback import Comeback
from placement.engine.predict.losses import Drill, Loss
from placement.engine.predict.timeline import Phase
from placement.engine.scheduler.state import ClusterState
from placement.engine.traffic import changes
from placement.engine.traffic.answer import LoadChange

_RANK = {result: rank for rank, result in enumerate(Result)}


class JudgedLoss(Loss, frozen=True, omit_defaults=False):
    # Against this loss alone. None for a workload that has no objective.
    judgement: Judgement | None = None

    @property
    def result(self) -> Result | None:
        return self.judgement.result if self.judgement else None

    @property
    def is_down(self) -> bool:
        """Whether it has no ready pod even before the loss."""
        return self.judgement is not None and self.judgement.down

    @property
    def back(self) -> str:
        """When its lost and preempted pods are ready again, in a few words. Blank if it loses none."""
        comeback = self.comeback
        if not self.lost and not self.preempted:
            return ""
        if self.unknown or comeback.unknown:
            return "unknown"
        if self.preempted_back < self.preempted:
            return "not all" if self.preempted_back or self.rescheduled else "never"
        if self.unreplaced or self.pending_if_nodes_deleted:
            return "never" if self.unreplaced + self.pending_if_nodes_deleted == self.lost else "not all"
        if comeback.causes_if_nodes_deleted:
            return "not sure"
        if comeback.causes or comeback.last_seconds is None:
            return "on Node deletion"
        return wording.duration(comeback.last_seconds)


class Root(Value, frozen=True, omit_defaults=False):
    """A workload whose loss takes others with it."""

    # None if it is in a namespace that the reader has no access to.
    workload: Key | None
    why: str
    # Of the workloads shown, those that fail their objective by it, and those that get no replacement.
    failing: int
    refused: int

    @property
    def name(self) -> str:
        return str(self.workload or "A workload in another namespace")

    @property
    def consequence(self) -> str:
        parts = []
        if self.failing:
            parts.append(f"{wording.plural(self.failing, 'other objective')} failing")
        if self.refused:
            parts.append(f"{wording.plural(self.refused, 'workload')} with no replacement")
        return f"{self.why} That leaves {' and '.join(parts)}.".strip()


class JudgedDrill(Drill, frozen=True, omit_defaults=False):
    workloads: list[JudgedLoss]  # type: ignore[assignment]
    roots: list[Root] = []
    timeline: list[Phase] = []
    # The Services that are routed by zone, at the moment of the loss.
    traffic: list[LoadChange] = []


def of(
    state: ClusterState, nodes: Collection[str], shown: Collection[str], known: Collection[str] | None
) -> JudgedDrill:
    """Drills the nodes, and reports on the workloads of the `shown` namespaces.

    Names in namespaces other than the `known` ones are left out. None knows all.
    """
    result = drill.drill(state, nodes)
    scenario = _scenario(state, frozenset(nodes))
    judge = Judge(state, {scenario.zone: outlook.comebacks(result)}, scenarios=[scenario])
    losses = {loss.key: loss for loss in result.workloads}
    judged = []
    for key in dict.fromkeys((*losses, *state.snapshot.workloads)):
        if key.namespace not in shown:
            continue
        judgement = judge.of(key)
        is_touched = key in losses and not _is_only_exposed(losses[key])
        if is_touched or (judgement and judgement.unexempted is not Result.PASS):
            loss = losses.get(key) or Loss.uncounted(state.snapshot.workloads[key], 0)
            # The digest only tells a stored drill from a current one, and differs between a cluster and its saved copy.
            loss = replace(loss, comeback=replace(loss.comeback, template_digest=""))
            judged.append(JudgedLoss(**asdict(loss), judgement=judgement))
    roots = _roots(judge, judged)
    blamed = {root.workload for root in roots if root.failing}
    judged.sort(key=lambda loss: _worst_first(loss, blamed))
    if known is not None:
        judged = [_loss_within(loss, known) for loss in judged]
        roots = [_root_within(root, known) for root in roots]
    return JudgedDrill(
        nodes=result.nodes,
        workloads=judged,
        headroom=result.headroom,
        notes=result.notes,
        paces=result.paces,
        new_nodes=result.new_nodes,
        roots=roots,
        timeline=timeline.of(result.paces, judged),
        traffic=changes.of_loss(state, frozenset(nodes), shown),
    )


def _is_only_exposed(loss: Loss) -> bool:
    """Whether the drill has the workload only to tell the judge that it could have been preempted."""
    return loss.comeback.exposed and not (loss.lost or loss.preempted or loss.unknown or loss.pending_at_max)


def _scenario(state: ClusterState, nodes: frozenset[str]) -> Scenario:
    """Returns a zone's own scenario if these are its nodes, so that the judgement is the one shown elsewhere."""
    whole_zones = [scenario for scenario in outlook.scenarios(state) if scenario.nodes <= nodes]
    if whole_zones and whole_zones[0].nodes == nodes:
        return whole_zones[0]
    return Scenario("", nodes, whole_zones[0].unsure - nodes if whole_zones else frozenset())


def _worst_first(loss: JudgedLoss, blamed: Collection[Key | None]) -> tuple[bool, bool, int, bool]:
    """Workloads that tie keep the drill's own order."""
    judgement = loss.judgement
    is_down = loss.is_down and loss.result is Result.FAIL
    only_by_dependency = judgement is not None and judgement.fails_only_by_dependency
    return not is_down, loss.key not in blamed, _RANK[loss.result or Result.PASS], only_by_dependency


def _roots(judge: Judge, losses: list[JudgedLoss]) -> list[Root]:
    failing: Counter[Key] = Counter()
    refused: Counter[Key] = Counter()
    for loss in losses:
        if loss.judgement and loss.result is Result.FAIL:
            failing.update(root for root in loss.judgement.roots if root != loss.key)
        if loss.is_refused:
            refused.update(loss.comeback.webhook_workloads)
    roots = []
    for key, _ in (failing + refused).most_common():
        judgement = judge.of(key)
        risks = judgement.risks if judgement else ()
        why = " ".join(risk.message for risk in risks if risk.code == Risk.DEPENDENCY_FRAGILE)
        roots.append(Root(key, why, failing[key], refused[key]))
    return roots


def _root_within(root: Root, known: Collection[str]) -> Root:
    return root if root.workload and root.workload.namespace in known else replace(root, workload=None)


def _comeback_within(comeback: Comeback, known: Collection[str]) -> Comeback:
    return replace(
        comeback,
        reason=secrecy.within(comeback.reason, known),
        unknown=tuple(secrecy.within(doubt, known) for doubt in comeback.unknown),
        webhook_workloads=tuple(key for key in comeback.webhook_workloads if key.namespace in known),
        standing=comeback.standing and _comeback_within(comeback.standing, known),
    )


def _loss_within(loss: JudgedLoss, known: Collection[str]) -> JudgedLoss:
    return replace(
        loss,
        reason=secrecy.within(loss.reason, known),
        unknown=[secrecy.within(doubt, known) for doubt in loss.unknown],
        comeback=_comeback_within(loss.comeback, known),
        judgement=loss.judgement.within(known) if loss.judgement else None,
    )
