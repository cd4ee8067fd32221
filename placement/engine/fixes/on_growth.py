"""What a fix may not owe to an autoscaler, and advice for pods that it gives no node."""

from collections.abc import Iterator, Mapping
from typing import Any

from placement.engine.cluster import wording
from placement.engine.cluster.reasons import Reason
from placement.engine.findings.subject import FindingCode
from placement.engine.fixes.looks import Look
from placement.engine.fixes.remedies import Advice, AdviceCode
from placement.engine.objectives import line
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.no_growth import NoGrowth

_CAPACITY = "`zonewise capacity` gives the nodes to add."
_CHANGES: dict[str, str] = {
    NoGrowth.AT_LIMIT: "Raise the limit on {resource} of pool {pool}",
    NoGrowth.ZONE_NOT_OFFERED: "Let pool {pool} offer more zones",
    NoGrowth.TOO_SMALL: "Give pool {pool} larger nodes",
    NoGrowth.PASSED_OVER: "Give its pods a priority of -10 or more",
}


def unearned(before: Look, after: Look, *, adds_nodes: bool) -> set[str]:
    """Returns the findings that a change only seems to mend.

    Pods that go to new nodes leave room behind, which the autoscaler soon takes away. Nor is an objective mended by
    a node that is in doubt.
    """
    if before.judgement is None or after.judgement is None:
        return set()
    codes: set[str] = set()
    if after.judgement.unexempted is Result.UNKNOWN and after.judgement.needs_new_nodes:
        codes.add(FindingCode.OBJECTIVE_MISSED)
    if adds_nodes and any(risk.fields.get("autoscaler_waits") for risk in before.judgement.risks):
        codes.add(FindingCode.RECOVERY_BLOCKED)
    for zone in before.judgement.zones if adds_nodes else ():
        is_short_of_room = Failure.NO_ROOM in zone.causes or zone.no_growth or zone.needs_new_nodes
        if is_short_of_room and zone.causes and Failure.TOO_FEW_LEFT not in before.judgement.causes:
            codes.add(FindingCode.OBJECTIVE_MISSED)
    return codes


def after_a_loss(judgement: Judgement) -> Iterator[Advice]:
    """Yields one piece of advice for each reason why its replacements get no new node after the loss of a zone."""
    zones_by_reason: dict[tuple[str, str], list[str]] = {}
    reasons = {}
    for zone in judgement.zones:
        if reason := zone.no_growth:
            sort = reason.code, reason.fields.get("pool", "")
            reasons[sort] = reason
            zones_by_reason.setdefault(sort, []).append(zone.zone)
    for sort, reason in reasons.items():
        zones = zones_by_reason[sort]
        if reason.code == NoGrowth.WAITS_FOR_ZONE:
            message = (
                f"Keep room standing for the pods of zone {wording.listed(zones)}, in zones that its rule allows: "
                f"{_CAPACITY} Otherwise someone must take the lost zone out of the NodePools during an outage, or "
                "the rule must be soft, for Karpenter to add nodes elsewhere."
            )
            yield Advice(AdviceCode.MORE_ROOM, message, {"zones": zones, "autoscaler_waits": True})
        elif reason.code == line.STANDING:
            message = f"Its objective counts only on nodes that exist. {_CAPACITY} To count on new ones, set room=any."
            yield Advice(AdviceCode.MORE_ROOM, message, {"zones": zones, "room": line.STANDING})
        else:
            yield from _change_of_pool(reason.code, reason.fields)


def instead_of_waiting(judgement: Judgement) -> Iterator[Advice]:
    if zones := [zone.zone for zone in judgement.zones if zone.needs_new_nodes]:
        message = f"Room that stands ready would spare its pods the wait for new nodes. {_CAPACITY}"
        yield Advice(AdviceCode.MORE_ROOM, message, {"zones": zones})


def for_a_move(obstacle: Reason) -> Iterator[Advice]:
    for reason in obstacle.fields.get("no_growth", ()):
        yield from _change_of_pool(reason["code"], reason)


def _change_of_pool(code: str, fields: Mapping[str, Any]) -> Iterator[Advice]:
    if code in _CHANGES:
        message = f"{_CHANGES[code].format_map(fields)}, and ask again."
        yield Advice(AdviceCode.GROW_POOL, message, {"pool": fields["pool"], "cause": str(code)})
