"""What a disruption budget allows, worked out from the snapshot."""

from typing import NamedTuple

from placement.engine.cluster.objects import Budget, Key, scaled
from placement.engine.scheduler.state import ClusterState


class BudgetStatus(NamedTuple):
    workloads: tuple[Key, ...]
    expected: int
    required: int

    @property
    def never_allows(self) -> bool:
        return 0 < self.expected <= self.required


def status(state: ClusterState, budget: Budget, extra_replicas: int = 0) -> BudgetStatus:
    """Returns how many pods the budget covers when all are up, and how many of them it needs healthy."""
    snapshot = state.snapshot
    groups = state.groups(budget.namespace, budget.selector)
    owners = {snapshot.top_owner(group.example) for group in groups if group.counted}
    keys = tuple(sorted(key for key in owners if key in snapshot.workloads))
    expected = sum(snapshot.workloads[key].replicas for key in keys) + extra_replicas
    if budget.max_unavailable is not None:
        required = max(expected - scaled(budget.max_unavailable, expected, round_up=True), 0)
    else:
        required = scaled(budget.min_available or 0, expected, round_up=True)
    return BudgetStatus(keys, expected, required)


def describe(budget: Budget) -> str:
    if budget.max_unavailable is not None:
        return f"{budget.name} (maxUnavailable {budget.max_unavailable})"
    return f"{budget.name} (minAvailable {budget.min_available or 0})"
