"""Default policies: which one governs a workload, and whether it is due to be applied there."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from placement.engine.cluster import labels, replicas, selectors
from placement.engine.cluster.kinds import DEPLOYMENT, ROLLOUT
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


def softened(policy: Policy) -> Policy:
    """A default reaches workloads and clusters that nobody has looked at, so it strands nothing unless told to."""
    return replace(policy, spread=policy.spread or "soft")


def standing(state: ClusterState, workload: Workload, defaults: Iterable[Default], history: History) -> Standing | None:
    if workload.template is None:
        return None
    own_labels = workload.template.labels | workload.labels
    covering = [
        each
        for each in defaults
        if each.namespace in ("", workload.namespace) and selectors.matches(each.selector, own_labels)
    ]
    if not covering:
        return None
    winner, *others = sorted(
        covering, key=lambda each: (not each.selector, not each.namespace, -len(each.selector), each.name)
    )
    why = f"It is for {winner.scope}"
    if others:
        tied = (bool(others[0].namespace), len(others[0].selector)) == (bool(winner.namespace), len(winner.selector))
        why += (
            f", and comes before {others[0].name} by name"
            if tied
            else f", which is more specific than {others[0].name} ({others[0].scope})"
        )
    return Standing(winner.name, f"{why}.", *_judge(state, workload, winner, history))


def _judge(state: ClusterState, workload: Workload, default: Default, history: History) -> tuple[Code, str, str]:
    assert workload.template is not None
    if history.reverted:
        return "gave-up", "The default was applied and then reverted, so Zonewise does not apply it again.", ""
    now, policy = present.policy_of(state, workload, workload.template), softened(default.policy)
    own = workload if history.original is None else fields.with_placement(workload, history.original)
    assert own.template is not None
    its = present.policy_of(state, own, own.template)
    if (
        its.spread != "off"
        or present.self_repelling_terms(own.template, labels.ZONE_KEYS)
        or workload.key in state.snapshot.groups
    ):
        return "own-rule", "The workload has a zone rule of its own, which a default never overrides.", ""
    if its.zones or its.regions or its.prefer_zones:
        policy = replace(policy, zones=None, regions=None, prefer_zones=None, min_domains=None)
    if its.hosts != "off":
        policy = replace(policy, hosts=None, host_skew=None)
    if workload.kind != DEPLOYMENT:
        policy = replace(policy, scale_down=None)
    if reason := _skip_reason(state, workload, default, history):
        return "skipped", reason, ""
    try:
        wanted = fields.with_placement(workload, edit(state, workload, policy).placement)
    except PolicyError as error:
        return "skipped", str(error), ""
    assert wanted.template is not None
    if present.policy_of(state, wanted, wanted.template) == now:
        return "compliant", "The default is in place.", ""
    if replicas.is_rolling(state.snapshot, workload) or workload.status.available < workload.replicas:
        return "waiting", "The default is due once every pod is available.", line.format_line(policy)
    return "due", "The default is not in place.", line.format_line(policy)


def _skip_reason(state: ClusterState, workload: Workload, default: Default, history: History) -> str:
    pods = state.snapshot.pods_of(workload.key)
    pinned = bool(pods) and all(volumes.pinned_zone(state, pod) for pod in pods)
    system = workload.namespace.startswith(_SYSTEM_PREFIXES) or workload.namespace.endswith("-system")
    for skipped, reason in (
        (history.through_git, "Its policy is delivered through Git."),
        (workload.owner is not None, "An operator owns it."),
        (pinned and history.original is None, "Volumes hold every pod in its zone, so a restart would move none."),
        (workload.kind == ROLLOUT, "A patch would start a canary."),
        (system and not (default.include_system or default.namespace), "It is in a system namespace."),
        (workload.replicas < 2 and not default.include_sole_replicas, "It has fewer than two replicas."),
        (workload.strategy.type == "Recreate" and not default.include_recreate, "Its strategy is Recreate."),
    ):
        if skipped:
            return reason
    return ""
