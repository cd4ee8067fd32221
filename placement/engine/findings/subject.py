"""What a finding is, and the facts about one workload that all checks share."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

from placement.engine.cluster import replicas
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import Spread, Value
from placement.engine.constraints import present
from placement.engine.predict.explain import Fix, mode_line
from placement.engine.scheduler import spread
from placement.engine.scheduler.spread import Count
from placement.engine.scheduler.state import ClusterState

Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")
REBALANCE = Fix("Rebalance: Kubernetes never moves a running pod", rebalance=True)


class FindingCode(StrEnum):
    """Mutes, metrics and alerts name findings by these."""

    SINGLE_ZONE = "single-zone"
    NO_SPREAD = "no-spread"
    NO_HOST_SPREAD = "no-host-spread"
    SKEW_EXCEEDED = "skew-exceeded"
    SELECTOR_MISMATCH = "selector-mismatch"
    SELECTOR_SHARED = "selector-shared"
    TOPOLOGY_KEY_MISSING = "topology-key-missing"
    DEAD_DOMAIN = "dead-domain"
    MIN_DOMAINS_UNREACHABLE = "min-domains-unreachable"
    RESTART_PENDING = "restart-pending"
    ROLLOUT_SKEW = "rollout-skew"
    ROLLOUT_DEADLOCK = "rollout-deadlock"
    VOLUME_PINNED = "volume-pinned"
    VOLUME_BINDING_IMMEDIATE = "volume-binding-immediate"
    BUDGET_BLOCKS = "budget-blocks"
    BUDGET_OVERLAP = "budget-overlap"
    UNSUPPORTED_FIELD = "unsupported-field"
    POLICY_DRIFT = "policy-drift"
    FOREIGN_MARK = "foreign-mark"
    OBJECTIVE_MISSED = "objective-missed"
    RECOVERY_BLOCKED = "recovery-blocked"
    TEMPLATE_SINGLE_ZONE = "template-single-zone"
    AUTOSCALER_FLOOR = "autoscaler-floor"
    DEPENDENCY_FRAGILE = "dependency-fragile"
    TRAFFIC_OVERLOAD = "traffic-overload"
    TRAFFIC_HINTS_OFF = "traffic-hints-off"


CODES = tuple(code.value for code in FindingCode)
OF_TRAFFIC = (FindingCode.TRAFFIC_OVERLOAD, FindingCode.TRAFFIC_HINTS_OFF)


class Finding(Value, frozen=True, omit_defaults=False):
    """One thing that is wrong with a workload's placement. Its code is a FindingCode."""

    code: str
    severity: Severity
    message: str
    fixes: tuple[Fix, ...] = ()
    # The names and numbers that identify and measure it, as JSON values.
    fields: dict[str, Any] = {}


class Muting(NamedTuple):
    reason: str
    # The worst severity that it covers. Blank covers any.
    severity: str

    def covers(self, severity: Severity) -> bool:
        return self.severity not in SEVERITIES[SEVERITIES.index(severity) + 1 :]


@dataclass
class Subject:
    """The workload under assessment, with the facts about it that several checks need."""

    state: ClusterState
    workload: Workload

    def __post_init__(self) -> None:
        snapshot = self.state.snapshot
        self.pods = snapshot.pods_of(self.workload.key)
        self.bound = [pod for pod in self.pods if pod.node]
        self.distribution = snapshot.distribution(self.pods)
        # Stands for the next pod that the workload would create.
        self.pod: Pod = replicas.specimen(snapshot, self.workload)
        self.rules = self.pod.spec.rules
        self.zone_rule = present.zone_rule(self.state, self.workload, self.rules)
        self.open_nodes = self.state.index.open_to(self.pod.spec)
        self.siblings = snapshot.siblings(self.workload.key)
        # What a zone's loss is judged on: a group stands or falls as one.
        self.together = list(self.bound)
        for sibling in self.siblings:
            self.together += [pod for pod in snapshot.pods_of(sibling.key) if pod.node]
        self.replicated = self.workload.replicas > 1
        # One for each spread rule that has an effect.
        self.counts: list[Count] = [
            spread.count(self.state, self.pod, rule)
            for rule in self.rules.spread
            if spread.is_effective(self.state, self.pod, rule)
        ]

    @cached_property
    def rolling(self) -> bool:
        return replicas.is_rolling(self.state.snapshot, self.workload)

    @property
    def zone_count(self) -> Count | None:
        """The zone rule's count, or None if there is no zone rule that has an effect."""
        return next((count for count in self.counts if count.rule is self.zone_rule), None)

    def rewrite(self, rule: Spread, description: str) -> Fix:
        """Returns a fix that states the rule's mode again, which makes Zonewise write the rule in its sound form."""
        return Fix(description, mode_line(rule, self.zone_rule, hard=rule.hard))

    def closed_domains(self, tally: Count) -> list[str]:
        """Returns the domains that the rule counts although none of their nodes would take the pod."""
        if not tally.eligible & ~self.open_nodes:
            return []
        open_domains = set(self.state.index.domains_within(tally.rule.key, tally.eligible & self.open_nodes))
        return [domain for domain in tally.domains if domain not in open_domains]

    def skew(self, tally: Count) -> int:
        """Returns how many more pods the rule's fullest domain holds than its emptiest.

        A soft rule cannot be blamed for a domain that no pod may enter; a hard one is held to it.
        """
        highest = max(tally.occupied.values(), default=0)
        if tally.rule.hard:
            return highest - tally.lowest
        index = self.state.index
        key = tally.rule.key
        open_nodes = tally.eligible & self.open_nodes
        occupied_and_open = sum(bool(index.domains(key)[domain] & open_nodes) for domain in tally.occupied)
        some_open_domain_is_empty = occupied_and_open < len(index.domains_within(key, open_nodes))
        lowest = 0 if some_open_domain_is_empty else min(tally.occupied.values(), default=0)
        return highest - lowest
