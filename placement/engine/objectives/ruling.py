"""Draws one judgement from what each zone's loss does to a workload."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from placement.engine.cluster import groups, pools, wording
from placement.engine.cluster.declared import Exemption
from placement.engine.cluster.kinds import Replacement
from placement.engine.cluster.reasons import Reason
from placement.engine.objectives import coming
from placement.engine.objectives.choosing import Choice
from placement.engine.objectives.judgement import UNKNOWN, Judgement, Result, Risk, ZoneResult, what_is_lost
from placement.engine.objectives.withstanding import Census, Showing
from placement.engine.predict import explain
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.no_growth import NoGrowth
from placement.engine.scheduler.state import ClusterState

_BADNESS = {Result.FAIL: 0, Result.UNKNOWN: 1, Result.PASS: 2}


def without(zones: Sequence[str], of: int) -> str:
    """The start of a sentence on what happens when any one of these zones is lost, `of` so many."""
    if len(zones) == 1:
        return f"Without {what_is_lost(zones[0])}"
    return "Without any one zone" if len(zones) == of else f"Without zone {wording.listed(zones[:-1])} or {zones[-1]}"


def unknown(census: Census, choice: Choice, cause: str, exemption: Exemption | None) -> Judgement:
    return Judgement(
        objective=choice.line,
        source=choice.source,
        why=choice.why,
        result=Result.EXEMPT if exemption else Result.UNKNOWN,
        unexempted=Result.UNKNOWN,
        unit="members" if census.members else "pods",
        ready=census.ready,
        wanted=census.wanted,
        reasons=(Reason(UNKNOWN, cause),),
        exemption=exemption,
    )


def of(
    state: ClusterState,
    census: Census,
    choice: Choice,
    showings: list[Showing],
    down_zones: list[str],
    fragility: list[Reason],
    exemption: Exemption | None,
) -> Judgement:
    assert choice.objective is not None
    needed = choice.objective.needed_of(census.wanted)
    worst = min(showings, key=lambda showing: (_BADNESS[showing.result], showing.left, -showing.lost), default=None)
    failures = _failures(showings) if worst and worst.failures else []
    if already_down := _already_down(state, census, needed, down_zones, is_failing=bool(failures)):
        failures.insert(0, already_down)
    reasons = failures or _doubts(state, census, showings)
    result = Result.FAIL if failures else Result.UNKNOWN if reasons else Result.PASS
    causes = tuple(dict.fromkeys(Failure(reason.code) for reason in failures))
    hit = [showing for showing in showings if showing.is_hit]
    times = [showing.back_after_seconds for showing in hit]
    group = state.snapshot.groups[census.workload.key].name if census.members else ""
    judgement = Judgement(
        objective=choice.line,
        source=choice.source,
        why=choice.why,
        result=Result.EXEMPT if exemption else result,
        unexempted=result,
        unit="members" if census.members else "pods",
        ready=census.ready,
        wanted=census.wanted,
        needed=needed,
        worst_zone=worst.scenario.zone if worst else None,
        left=worst.left if worst else None,
        back_after_seconds=None if None in times else max(filter(None, times), default=None),
        needs_node_deletion=any(showing.needs_node_deletion for showing in hit),
        needs_new_nodes=any(showing.needs_new_nodes for showing in hit),
        causes=causes,
        reasons=tuple(reasons),
        risks=(*fragility, *_blocked_recovery(census, showings), *coming.risks(state, census, choice, needed)),
        zones=tuple(_zone_result(showing, Failure.ALREADY_DOWN in causes and not census.ready) for showing in showings),
        down=not census.serving_nodes,
        group=group,
        roots=tuple(dict.fromkeys(root for showing in showings for root in showing.roots)),
        exemption=exemption,
    )
    notes = tuple(_notes(state, census, judgement, hit, is_timed=choice.objective.asks_for_recovery))
    return replace(judgement, notes=notes) if notes else judgement


def _zone_result(showing: Showing, is_down: bool) -> ZoneResult:
    causes = [cause for cause in Failure if cause in showing.failures] if showing.failures else []
    return ZoneResult(
        zone=showing.scenario.zone,
        result=Result.FAIL if is_down else showing.result,
        left=showing.left,
        lost=showing.lost,
        causes=(Failure.ALREADY_DOWN, *causes) if is_down else tuple(causes),
        back_after_seconds=showing.back_after_seconds,
        needs_node_deletion=showing.needs_node_deletion,
        needs_new_nodes=showing.needs_new_nodes,
        new_nodes=showing.comeback.new_nodes if showing.comeback else (),
        no_growth=showing.comeback.no_growth if showing.comeback else None,
    )


def _failures(showings: list[Showing]) -> list[Reason]:
    """Returns each cause once for all the zones in which it reads the same."""
    reasons = []
    for cause in Failure:
        zones_by_sentence: dict[str, list[str]] = defaultdict(list)
        for showing in sorted(showings, key=lambda showing: showing.left if cause is Failure.TOO_FEW_LEFT else 0):
            if cause in showing.failures:
                zones_by_sentence[showing.failures[cause]].append(showing.scenario.zone)
        for sentence, zones in zones_by_sentence.items():
            reasons.append(Reason(cause, f"{without(zones, len(showings))}, {sentence}.", {"zones": zones}))
    return reasons


def _already_down(
    state: ClusterState, census: Census, needed: int, down_zones: list[str], *, is_failing: bool
) -> Reason | None:
    is_short = census.ready < census.wanted
    if not is_short:
        return None
    its_zones = {state.snapshot.zone_of.get(node) for node in census.nodes}
    # Pods that have been evicted from a dead zone no longer show where they were.
    zones = [zone for zone in down_zones if zone in its_zones or len(census.nodes) < census.workload.replicas]
    if not census.serving_nodes:
        message = "No pod is ready."
    elif census.ready < needed or (is_failing and zones):
        message = f"Only {census.counted(census.ready)} ready now."
    else:
        return None
    if zones:
        message += f" Zone {wording.listed(zones)} is down."
    return Reason(Failure.ALREADY_DOWN, message, {"zones": zones})


def _doubts(state: ClusterState, census: Census, showings: list[Showing]) -> list[Reason]:
    if not showings:
        return [Reason(UNKNOWN, "No node is in an availability zone, so what fails together is unknown.")]
    zones_by_doubt: dict[str, list[str]] = defaultdict(list)
    for showing in showings:
        for doubt in showing.doubts:
            zones_by_doubt[doubt].append(showing.scenario.zone)
    reasons = []
    for doubt, zones in zones_by_doubt.items():
        reasons.append(Reason(UNKNOWN, f"{without(zones, len(showings))}, {doubt}.", {"zones": zones}))
    if any(node not in state.snapshot.zone_of for node in census.serving_nodes):
        reasons.append(Reason(UNKNOWN, "Some of its pods are on nodes that were not read, so their zone is unknown."))
    return reasons


def _blocked_recovery(census: Census, showings: list[Showing]) -> Iterator[Reason]:
    """Finds that the workload's own rules keep replacements Pending, where its objective does not fail for that."""
    # A StatefulSet's pods are replaced only once the dead Nodes are gone, so what holds until then does not matter.
    waits = census.workload.traits.replacement is Replacement.AFTER_DELETION
    zones, trapped = [], []
    for showing in showings:
        comeback = showing.comeback
        if comeback is None or not comeback.causes or Failure.BLOCKED_BY_RULE in showing.failures:
            continue
        causes = comeback.known_causes(nodes_deleted=waits)
        is_trapped = comeback.no_growth is not None and comeback.no_growth.code == NoGrowth.WAITS_FOR_ZONE
        if is_trapped and Failure.BLOCKED_BY_RULE in causes:
            trapped.append(showing.scenario.zone)
        elif Failure.BLOCKED_BY_RULE in causes and Failure.WAITS_FOR_ZONE not in causes:
            zones.append(showing.scenario.zone)
    # The members of a group are kept in their zones on purpose.
    if zones and not census.members:
        message = "its placement rules keep a replacement Pending, however much room there is"
        fields = {"zones": zones, "one_pod_a_zone": explain.allows_one_pod_a_zone(census.pods[0])}
        yield Reason(Risk.RECOVERY_BLOCKED, f"{without(zones, len(showings))}, {message}.", fields)
    elif trapped and not census.members:
        message = "its replacements need new nodes, and its hard spread rule keeps Karpenter waiting for the lost zone"
        fields = {"zones": trapped, "one_pod_a_zone": False, "autoscaler_waits": True}
        yield Reason(Risk.RECOVERY_BLOCKED, f"{without(trapped, len(showings))}, {message}.", fields)


def _notes(
    state: ClusterState, census: Census, judgement: Judgement, hit: list[Showing], *, is_timed: bool
) -> Iterator[str]:
    comebacks = [showing.comeback for showing in hit if showing.comeback]
    if judgement.unexempted is Result.PASS and judgement.left == 0:
        away = f"Without {what_is_lost(judgement.worst_zone)}, it is away"
        if judgement.back_after_seconds is not None:
            yield f"{away} for up to {wording.duration(judgement.back_after_seconds)}."
        elif judgement.needs_node_deletion:
            yield f"{away} until someone deletes the dead Nodes."
    if judgement.needs_new_nodes:
        yield _growth_note([zone for zone in judgement.zones if zone.needs_new_nodes])
    if Failure.TOO_FEW_LEFT in judgement.causes:
        yield from coming.beyond_placement(state, census, judgement.needed or 0)
    has_held_pods = any(Failure.WAITS_FOR_ZONE in comeback.causes_if_nodes_deleted for comeback in comebacks)
    if has_held_pods and Failure.WAITS_FOR_ZONE not in judgement.causes:
        yield "A lost pod waits for its disk, and so for its zone."
    if census.members and not all(groups.pinned_zone(member) for member in census.members):
        yield "Nothing keeps the group's members in zones of their own: not every one is pinned to a zone."
    start_is_unseen = any(comeback.start_seconds is None for comeback in comebacks)
    if is_timed and start_is_unseen and judgement.back_after_seconds is not None:
        yield "Its pods do not show how long they take to start, which comes on top."
    if not census.workload.replicas_known:
        yield "How many pods it wants is unknown, so some may be missing."


def _growth_note(zones: list[ZoneResult]) -> str:
    neediest = max(zones, key=lambda zone: sum(new.nodes for new in zone.new_nodes))
    needs = f"need {pools.describe(neediest.new_nodes)}" if neediest.new_nodes else "may need a new node"
    return f"Without {what_is_lost(neediest.zone)}, its replacements {needs}. The cloud may be short of machines then."
