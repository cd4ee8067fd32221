"""The steps by which Argo Rollouts updates a Rollout. Each must be fully available before the next begins."""

import math
from typing import NamedTuple

from placement.engine.cluster.objects import Workload


class Step(NamedTuple):
    new_pods: int
    # No old pod stops that would leave fewer, whatever maxUnavailable allows.
    old_pods: int


def steps(workload: Workload, surge: int) -> list[Step]:
    """The last step is the whole rollout, and a Deployment has no other."""
    wanted = workload.replicas
    if workload.strategy.keeps_old_pods:
        return [Step(wanted, wanted), Step(wanted, 0)]
    weights = [weight for weight in workload.strategy.canary_weights if 0 < weight < 100 and wanted]
    return [*(_nearest(wanted, weight, surge) for weight in weights), Step(wanted, 0)]


def _nearest(wanted: int, weight: int, surge: int) -> Step:
    """Returns the split of the pods that comes nearest to the weight. It may take one pod more than is wanted."""
    above, below = math.ceil(wanted * weight / 100), wanted * weight // 100
    may_have_none = wanted == 1 and not surge
    splits = [(above, wanted)] if above < wanted or may_have_none else []
    for total in (wanted, wanted + 1) if surge else (wanted,):
        if total > wanted:
            splits.append((above, total))
        if total * weight % 100 != 50 and (below or may_have_none):
            splits.append((below, total))
    new_pods, total = min(splits, key=lambda split: abs(split[0] * 100 / split[1] - weight), default=(0, wanted))
    return Step(new_pods, total - new_pods)
