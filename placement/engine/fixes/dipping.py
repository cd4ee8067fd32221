"""Whether a workload that meets its objective could keep too few pods, were a zone lost in the middle of a step."""

from collections import Counter
from collections.abc import Iterable

from placement.engine.cluster.objects import Workload
from placement.engine.fixes.looks import Look
from placement.engine.objectives.judgement import Result
from placement.engine.predict import rollout
from placement.engine.predict.rollout import RolloutPrediction
from placement.engine.rebalance.plan import Move


def _must_keep(look: Look) -> int:
    judgement = look.judgement
    return (judgement.needed or 0) if judgement and judgement.result is Result.PASS else 0


def has_none_to_spare(look: Look) -> bool:
    return look.judgement is not None and 0 < _must_keep(look) == look.judgement.left


def during_evictions(look: Look, moves: Iterable[Move], zone_of: dict[str, str]) -> bool:
    """Each evicted pod is away until its replacement is ready."""
    if look.judgement and look.judgement.group:
        return has_none_to_spare(look)
    zones = Counter(look.assessment.zones)
    for move in moves:
        zones[move.from_zone] -= 1
        if zones.total() - max(zones.values()) < _must_keep(look):
            return True
        zones[zone_of[move.to_node]] += 1
    return False


def during_rollout(look: Look, edited: Workload, prediction: RolloutPrediction) -> bool:
    """Takes the worst order, since the controllers stop old pods without regard to their zones."""
    if not prediction.restarted or not _must_keep(look):
        return False
    if look.judgement and look.judgement.group:
        return has_none_to_spare(look)
    old, new = max(prediction.before.values(), default=0), max(prediction.after.values(), default=0)
    if edited.traits.has_ordinals:
        away = rollout.replaced_at_once(edited)
        # Where the end is certain, a disk or a rule that counts old and new pods alike places each.
        fullest = max(old, new) if prediction.certain else old + new
    else:
        away = rollout.surge_and_unavailable(edited)[1] if edited.traits.mirrored_as else 1
        fullest = old + new
    return edited.strategy.type == "Recreate" or edited.replicas - away - fullest < _must_keep(look)
