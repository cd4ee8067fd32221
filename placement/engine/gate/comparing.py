"""Tells what has got worse for one workload, and what better."""

from collections.abc import Iterator
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.engine.findings.subject import SEVERITIES, FindingCode, Severity
from placement.engine.fixes.looks import Look
from placement.engine.gate import weakening
from placement.engine.gate.answer import GateCode
from placement.engine.objectives.choosing import Choice
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict.rollout import RolloutPrediction
from placement.engine.predict.stranding import Failure

OF_STRANDING = (FindingCode.ROLLOUT_DEADLOCK, GateCode.STRANDS_PODS)
_SAID_BY_STRANDING = (FindingCode.RESTART_PENDING, FindingCode.ROLLOUT_DEADLOCK)
_ABSENT = len(SEVERITIES)
# A longer message is cut after its first sentence, and the rest becomes the detail.
_LONGEST_MESSAGE = 170
_OUTAGES = {Failure.ALREADY_DOWN, Failure.TOO_FEW_LEFT, Failure.DEPENDENCY}


class Reading(NamedTuple):
    """A workload's findings and judgement, with the objective that they rest on, if it has one."""

    look: Look
    choice: Choice | None


class Worsening(NamedTuple):
    code: str
    severity: Severity
    message: str
    detail: str = ""


def worsenings(old: Reading | None, new: Reading, rollout: RolloutPrediction | None) -> list[Worsening]:
    """`old` is None for a new workload. Each code comes once."""
    found: dict[str, Worsening] = {}
    stranding = _stranding(old, new, rollout)
    for worse in (
        *stranding,
        *_of_objective(old, new),
        *_of_its_rule(old, new),
        *_of_findings(old, new),
        *_of_doubts(old, rollout),
    ):
        # That pods would stay Pending has been said, and with it that the next rollout would not get far.
        if not (stranding and worse not in stranding and worse.code in _SAID_BY_STRANDING):
            found.setdefault(worse.code, worse)
    return list(found.values())


def with_stacking(found: list[Worsening], old: Reading | None, new: Reading, *, has_base: bool) -> list[Worsening]:
    """The end that was judged is the worst for the zones. This adds that another end stacks pods on a node."""
    code, info = FindingCode.NO_HOST_SPREAD, SEVERITIES.index("info")
    old_rank = old.look.ranks.get(code, _ABSENT) if old else _ABSENT
    # A plain restart of a base that lacks a host rule could do the same.
    is_old = old_rank < info or (has_base and old_rank == info)
    if is_old or new.look.ranks.get(code) != info:
        return found
    message = "It has no host rule, so its rollout can leave pods on one node while another in that zone has none."
    return [*(worse for worse in found if worse.code != code), Worsening(code, "warning", message)]


def _stranding(old: Reading | None, new: Reading, rollout: RolloutPrediction | None) -> list[Worsening]:
    pending, were_pending = new.look.assessment.pending, old.look.assessment.pending if old else 0
    if rollout and rollout.stuck and (rollout.restarted or pending > were_pending or not _was_rolling(old)):
        left = wording.plural(rollout.stuck, "old pod")
        message = f"The rollout would hang with {wording.plural(rollout.stranded, 'pod')} Pending and {left} left."
        return [Worsening(FindingCode.ROLLOUT_DEADLOCK, "critical", message, f"{rollout.cause}.")]
    if pending <= were_pending:
        return []
    explained = new.look.assessment.pending_pods
    cause = f"{rollout.cause}." if rollout and rollout.cause else explained[0].summary if explained else ""
    return [Worsening(GateCode.STRANDS_PODS, "critical", f"{wording.plural(pending, 'pod')} would be Pending.", cause)]


def _was_rolling(old: Reading | None) -> bool:
    return old is not None and old.look.assessment.rolling


def _of_objective(old: Reading | None, new: Reading) -> Iterator[Worsening]:
    before, after = old.look.judgement if old else None, new.look.judgement
    if old and old.choice and before and (lost := weakening.of(old.choice, before.wanted, new.choice, after)):
        yield Worsening(lost.code, "critical", lost.message)
    if after is None:
        return
    if after.unexempted is Result.FAIL and _fails_worse(before, after):
        causes = [cause for cause in after.causes if not before or cause not in before.causes] or after.causes
        first = next((reason for reason in after.reasons if reason.code in causes), after.reasons[0])
        detail = " ".join([*(reason.message for reason in after.reasons if reason is not first), *after.notes[:1]])
        severity: Severity = "warning" if _OUTAGES.isdisjoint(after.causes) else "critical"
        detail = f"Its objective is {after.objective}. {detail}".strip()
        yield Worsening(FindingCode.OBJECTIVE_MISSED, severity, first.message, detail)
    elif after.unexempted is Result.UNKNOWN and (before is None or before.unexempted is Result.PASS):
        message = "Whether it survives the loss of a zone would be unknown."
        yield Worsening(GateCode.OBJECTIVE_UNKNOWN, "warning", message, after.summary)


def _fails_worse(before: Judgement | None, after: Judgement) -> bool:
    if before is None or before.unexempted is not Result.FAIL:
        return True
    # Of a workload that was down, whatever is found once it runs is no worse.
    if before.down:
        return False
    return not set(after.causes) <= set(before.causes) or _shortfall(after) > _shortfall(before)


def _shortfall(judgement: Judgement) -> tuple[int, int]:
    """How many pods it lacks at worst, and for how many zones' loss it fails."""
    failing = sum(bool(zone.causes) for zone in judgement.zones)
    return max((judgement.needed or 0) - (judgement.left or 0), 0), failing


def _of_its_rule(old: Reading | None, new: Reading) -> Iterator[Worsening]:
    """That no rule keeps well spread pods apart is only information. To take the rule away is more."""
    if old and old.look.assessment.skew is not None and FindingCode.NO_SPREAD in new.look.ranks:
        finding = new.look.finding(FindingCode.NO_SPREAD)
        yield Worsening(finding.code, "warning", f"It loses its zone rule. {finding.message}")


def _of_findings(old: Reading | None, new: Reading) -> Iterator[Worsening]:
    old_ranks = old.look.ranks if old else {}
    for code, rank in new.look.ranks.items():
        if code != FindingCode.OBJECTIVE_MISSED and rank < old_ranks.get(code, _ABSENT):
            message = new.look.finding(code).message
            first, _, rest = message.partition(". ") if len(message) > _LONGEST_MESSAGE else (message, "", "")
            yield Worsening(code, SEVERITIES[rank], f"{first}." if rest else first, rest)


def _of_doubts(old: Reading | None, rollout: RolloutPrediction | None) -> Iterator[Worsening]:
    if rollout and rollout.unknown:
        was_unknown = old is not None and old.look.assessment.verdicts.reschedulable.answer == "unknown"
        message = f"Whether its pods would run is unknown, because {rollout.unknown[0]}."
        yield Worsening(GateCode.ROLLOUT_UNKNOWN, "info" if was_unknown else "warning", message)


def improvements(old: Reading, new: Reading, worse: list[Worsening]) -> Iterator[tuple[str, str]]:
    """Yields a code and a message for each. A finding that goes because the bar is lower, or unknown, is none."""
    before, after = old.look.judgement, new.look.judgement
    if after is None or after.unexempted is Result.UNKNOWN or any(each.code in weakening.CODES for each in worse):
        return
    if before and before.unexempted is not Result.PASS is after.unexempted:
        yield FindingCode.OBJECTIVE_MISSED, f"It would meet {after.objective}. {after.summary}"
    new_ranks = new.look.ranks
    for code, rank in old.look.ranks.items():
        is_better = rank < new_ranks.get(code, _ABSENT) and all(each.code != code for each in worse)
        if is_better and code != FindingCode.OBJECTIVE_MISSED and not new.look.assessment.pending:
            if code in new_ranks:
                yield code, f"Only {SEVERITIES[new_ranks[code]]} now: {new.look.finding(code).message}"
            else:
                yield code, f"No longer so: {old.look.finding(code).message}"
