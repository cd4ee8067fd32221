"""Default policies: which one governs a workload, and whether it is due to be applied there."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas, selectors
from placement.engine.cluster.kinds import Update
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.rules import Document, Value
from placement.engine.cluster.selectors import Selector
from placement.engine.constraints import fields, line, present
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.scheduler import volumes
from placement.engine.scheduler.state import ClusterState

Code = Literal["due", "compliant", "own-rule", "skipped", "waiting", "gave-up"]
_SYSTEM_PREFIXES = ("kube-", "openshift-", "gke-")


class Default(Value, frozen=True):
    name: str
    policy: Policy
    namespace: str = ""
    selector: Selector = ()
    include_system: bool = False
    include_sole_replicas: bool = False
    include_recreate: bool = False

    @property
    def scope(self) -> str:
        where = f"namespace {self.namespace}" if self.namespace else "the whole cluster"
        return f"the labels {selectors.describe(self.selector)} in {where}" if self.selector else where


class Standing(Value, frozen=True, omit_defaults=False):
    default: str
    why: str
    code: Code
    reason: str
    # The part of the default that applies to this workload.
    constraints: str = ""


class History(Value, frozen=True):
    """What has happened to a workload, which its manifest does not show."""

    # The placement that it had of its own, if a default has been applied over it.
    original: Document | None = None
    reverted: bool = False
    through_git: bool = False
    # A sentence on how the default was taken back, if it was.
    how_reverted: str = "The default was applied and then reverted."
    # Its own policy asks for no zone rule.
    spread_turned_off: bool = False


def softened(policy: Policy) -> Policy:
    """Makes the spread soft unless the policy says otherwise.

    A default reaches workloads and clusters that nobody has looked at, so it strands nothing unless told to.
    """
    return replace(policy, spread=policy.spread or "soft")


def standing(state: ClusterState, workload: Workload, defaults: Iterable[Default], history: History) -> Standing | None:
    """Returns which default governs the workload and whether it is due there, or None if no default covers it."""
    if workload.template is None:
        return None
    own_labels = workload.template.labels | workload.labels
    in_namespace = [default for default in defaults if default.namespace in ("", workload.namespace)]
    covering = [default for default in in_namespace if selectors.matches(default.selector, own_labels)]
    if not covering:
        return None
    winner, *others = sorted(covering, key=lambda default: (_breadth(default), default.name))
    code, reason, constraints = _judge(state, workload, winner, history)
    return Standing(default=winner.name, why=_why(winner, others), code=code, reason=reason, constraints=constraints)


def _breadth(default: Default) -> tuple[bool, bool, int]:
    """Sorts the most specific default first: one with a selector, then with a namespace, then the longer selector."""
    return not default.selector, not default.namespace, -len(default.selector)


def _why(winner: Default, others: list[Default]) -> str:
    if not others:
        return f"It is for {winner.scope}."
    runner_up = others[0]
    if _breadth(runner_up) == _breadth(winner):
        return f"It is for {winner.scope}, and comes before {runner_up.name} by name."
    return f"It is for {winner.scope}, which is more specific than {runner_up.name} ({runner_up.scope})."


def _judge(state: ClusterState, workload: Workload, default: Default, history: History) -> tuple[Code, str, str]:
    """Returns the code, the reason and the constraint line of the workload's standing."""
    assert workload.template is not None
    current_policy = present.policy_of(state, workload, workload.template)
    original = workload if history.original is None else fields.with_placement(workload, history.original)
    assert original.template is not None
    own_policy = present.policy_of(state, original, original.template)
    has_zone_rule = own_policy.spread != "off" or present.self_repelling_terms(original.template, labels.ZONE_KEYS)
    if has_zone_rule:
        return "own-rule", "The workload has a zone rule of its own, which a default never overrides.", ""
    if workload.key in state.snapshot.groups:
        return "own-rule", "The workload is one zone's member of a group, so a default does not spread it.", ""
    if reason := _skip_reason(state, workload, default, history):
        return "skipped", reason, ""
    if history.spread_turned_off:
        return "own-rule", "Its own policy is spread=off, which a default never overrides.", ""
    policy = _applicable_part(softened(default.policy), workload, own_policy)
    try:
        wanted = fields.with_placement(workload, edit(state, workload, policy).placement)
    except PolicyError as error:
        return "skipped", str(error), ""
    assert wanted.template is not None
    if present.policy_of(state, wanted, wanted.template) == current_policy:
        return "compliant", "The default is in place.", ""
    if history.reverted:
        return "gave-up", f"{history.how_reverted} Zonewise does not apply it again unless it is told to.", ""
    if replicas.is_rolling(state.snapshot, workload) or workload.status.available < workload.replicas:
        return "waiting", "The default is due once every pod is available.", line.format_line(policy)
    return "due", "The default is not in place.", line.format_line(policy)


def _applicable_part(policy: Policy, workload: Workload, own_policy: Policy) -> Policy:
    """Leaves out of a default what the workload has decided for itself, and what its kind cannot do."""
    if own_policy.zones or own_policy.regions or own_policy.prefer_zones:
        policy = replace(policy, zones=None, regions=None, prefer_zones=None, min_domains=None)
    if own_policy.hosts != "off":
        policy = replace(policy, hosts=None, host_skew=None)
    if not workload.traits.scales_down_by_cost:
        policy = replace(policy, scale_down=None)
    return policy


def _skip_reason(state: ClusterState, workload: Workload, default: Default, history: History) -> str:
    pods = state.snapshot.pods_of(workload.key)
    pinned = bool(pods) and all(volumes.pinned_zone(state, pod) for pod in pods)
    system = workload.namespace.startswith(_SYSTEM_PREFIXES) or workload.namespace.endswith("-system")
    starts_canary = workload.traits.update is Update.BY_CANARY or workload.key in state.snapshot.borrowers
    for skipped, reason in (
        (history.through_git, "Its policy is delivered through Git."),
        (workload.owner is not None, "An operator owns it."),
        (pinned and history.original is None, "Volumes hold every pod in its zone, so a restart would move none."),
        (starts_canary, "A patch would start a canary."),
        (system and not (default.include_system or default.namespace), "It is in a system namespace."),
        (workload.replicas < 2 and not default.include_sole_replicas, "It has fewer than two replicas."),
        (workload.strategy.type == "Recreate" and not default.include_recreate, "Its strategy is Recreate."),
    ):
        if skipped:
            return reason
    return ""
