"""What a disruption budget allows, worked out from the snapshot."""

from typing import NamedTuple

from placement.engine.cluster.objects import Budget, Key, scaled
from placement.engine.scheduler.state import ClusterState


class BudgetStatus(NamedTuple):
    workloads: tuple[Key, ...]
    expected: int
    required: int
    # Whether it has neither minAvailable nor maxUnavailable. The disruption controller then allows no eviction at all.
    sets_no_limit: bool = False
    # False if some workload's wanted count is unknown, so that `expected` may be too low.
    expected_known: bool = True

    @property
    def never_allows(self) -> bool:
        return self.sets_no_limit or (self.expected_known and 0 < self.expected <= self.required)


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
    return BudgetStatus(
        workloads=keys,
        expected=expected,
        required=required,
        sets_no_limit=budget.min_available is None and budget.max_unavailable is None,
        expected_known=all(snapshot.workloads[key].replicas_known for key in keys),
    )


def describe(budget: Budget) -> str:
    if budget.max_unavailable is not None:
        return f"{budget.name} (maxUnavailable {budget.max_unavailable})"
    if budget.min_available is None:
        return f"{budget.name} (neither minAvailable nor maxUnavailable)"
    return f"{budget.name} (minAvailable {budget.min_available})"
