"""The fixes in `verify`'s rows: tried ones where the search is cheap, and else the command that searches."""

from collections.abc import Iterator

from placement.engine.cluster.objects import Key
from placement.engine.fixes.remedies import Action, AdviceCode, Remedy
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict.explain import Fix
from placement.services.fixing import fix_plans
from placement.services.mirroring import outlooks
from placement.services.reports.verifying import Verification

# Up to this many pods in the cluster, up to this many workloads are searched.
_AFFORDABLE = ((outlooks.MOST_PODS_DRILLED_IN_A_POLL, 25), (5000, 5))


def fixes(verification: Verification) -> dict[Key, list[Fix]]:
    """Returns the fixes of each workload that fails, is unknown or has a risk. It asks the cluster nothing."""
    troubled = {}
    for key, judgement in verification.judged.items():
        if judgement.result in (Result.FAIL, Result.UNKNOWN) or judgement.risks:
            troubled[key] = judgement
    # One that only falls with another has nothing of its own to search for.
    keys = [key for key, judgement in troubled.items() if not judgement.fails_only_by_dependency]
    is_cheap = any(verification.pods <= pods and len(keys) <= most for pods, most in _AFFORDABLE)
    remedies = {}
    if keys and is_cheap and not verification.is_unusable:
        remedies = {remedy.key: remedy for remedy in fix_plans.on_the_model(verification.cluster, keys)}
    found = {}
    for key, judgement in troubled.items():
        tried = list(dict.fromkeys(_as_fixes(remedies[key]))) if key in remedies else []
        found[key] = tried or _pointers(key, judgement)
    return found


def _as_fixes(remedy: Remedy) -> Iterator[Fix]:
    for step in remedy.steps:
        yield Fix(step.description, step.constraints, rebalance=step.action is Action.MOVE, tried=True)
    if delivery := remedy.delivery:
        yield Fix(f"Deliver {delivery.constraints} through {delivery.to}", delivery.constraints, tried=True)
    for remainder in remedy.remains:
        for advice in remainder.advice:
            if advice.code is not AdviceCode.DELIVER:
                yield Fix(advice.message.removesuffix("."), manifest=advice.fields.get("manifest", ""))


def _pointers(key: Key, judgement: Judgement) -> list[Fix]:
    if judgement.fails_only_by_dependency and judgement.roots:
        return [Fix(f"Mend what it depends on: zonewise fix {root}", search=True) for root in judgement.roots]
    return [Fix(f"Let Zonewise try the edits and moves that could mend it: zonewise fix {key}", search=True)]
