"""What to do about a skew that a rebalance leaves. A flag lifts one obstacle, and another may stand behind it."""

from placement.engine.rebalance.guards import Obstacle, ObstacleCode

_ASK_FIX = "`zonewise fix` tries the edits that could help, and says what else would."
_BY_CODE: dict[str, str] = {
    ObstacleCode.OPERATOR_OWNED: (
        "To have evictions tried under their budget, add --move-operator-owned, or run `zonewise fix`."
    ),
    ObstacleCode.LOCAL_STORAGE: "If their files may go, add --move-local-storage.",
    ObstacleCode.SOLE_REPLICA: "To move it with no downtime, add --move-sole-replica --surge.",
    ObstacleCode.CANNOT_SURGE: f"Leave out --surge to evict instead. {_ASK_FIX}",
    ObstacleCode.BUDGET_BLOCKS: "Let the budget allow one eviction, or add --surge for a Deployment.",
    ObstacleCode.BUDGET_OVERLAP: "Delete or narrow all but one of the budgets.",
    ObstacleCode.NO_ROOM: _ASK_FIX,
    ObstacleCode.WOULD_NOT_HELP: _ASK_FIX,
    ObstacleCode.TOO_FEW_DOMAINS: _ASK_FIX,
    ObstacleCode.VOLUME_PINNED: _ASK_FIX,
}


def after(obstacle: Obstacle) -> str:
    """Returns a blank if no skew is left, or if the obstacle's own message says what to do."""
    if obstacle.code == ObstacleCode.NEVER_MOVES and "priority" in obstacle.fields:
        return "To move a Deployment's pods, add --surge --move-system-critical, or run `zonewise fix`."
    if obstacle.code in (ObstacleCode.NO_RULE, ObstacleCode.WITHIN_RULES) and obstacle.fields.get("uneven"):
        return "Its zones are uneven all the same. To have moves tried, add --toward-objective, or run `zonewise fix`."
    return _BY_CODE.get(obstacle.code, "")
