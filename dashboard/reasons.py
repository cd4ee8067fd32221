"""Decides what to show of a preview's problems and a plan's skips, for both pages and commands."""

from collections.abc import Iterable
from typing import Any

from placement.engine.predict.harm import ProblemCode
from placement.engine.rebalance.guards import ObstacleCode
from placement.engine.rebalance.plan import NOTHING_TO_DO
from placement.models import Preview

# A Skip as plans, batches and jobs store it.
StoredSkip = dict[str, Any]

_OWNED = (ProblemCode.OPERATOR_OWNED, ProblemCode.MANAGED)


def is_about_owned_workload(preview: Preview) -> bool:
    """Whether an operator or a deployment tool owns the workload, so that the change belongs in its manifest."""
    return any(problem["code"] in _OWNED for problem in (*preview.refusals, *preview.warnings))


def split_skips(
    skips: Iterable[StoredSkip], *, draining: bool, show_all: bool = False
) -> tuple[list[StoredSkip], list[StoredSkip]]:
    """Returns the skips that are worth showing, and then those that only say that there was nothing to do."""
    shown = []
    settled = []
    for skip in skips:
        # A pod that never moves is no news in a rebalance, but a drain leaves it behind in the zone.
        left_behind = draining and skip["code"] == ObstacleCode.NEVER_MOVES
        if show_all or left_behind or skip["code"] not in NOTHING_TO_DO or skip.get("next_step"):
            shown.append(skip)
        else:
            settled.append(skip)
    return shown, settled


def split_remaining(pods: Iterable[StoredSkip]) -> tuple[list[StoredSkip], list[StoredSkip]]:
    """Returns the pods that a drain leaves behind, and then those that belong to their nodes."""
    left_behind = []
    of_nodes = []
    for pod in pods:
        if pod["belongs_to_node"]:
            of_nodes.append(pod)
        else:
            left_behind.append(pod)
    return left_behind, of_nodes
