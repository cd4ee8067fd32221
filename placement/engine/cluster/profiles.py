"""The scheduler profiles that are modelled, and the values of `schedulerName` that are known to mean each."""

from enum import StrEnum

from placement.engine.cluster.objects import DEFAULT_SCHEDULER


class Profile(StrEnum):
    """All have the same filters and the same preemption. The values are public."""

    DEFAULT = "default"
    # Prefers the fuller node. GKE does not publish its weights, so the scores are a guess.
    OPTIMIZE_UTILIZATION = "optimize-utilization"


BUILT_IN = {
    DEFAULT_SCHEDULER: Profile.DEFAULT,
    "gke.io/optimize-utilization-scheduler": Profile.OPTIMIZE_UTILIZATION,
}
