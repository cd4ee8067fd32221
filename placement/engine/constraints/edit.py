"""Turns a policy into a workload's new placement fields, changing only what the policy concerns."""

from copy import deepcopy
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import labels, rules, selectors
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.rules import Document, Spread
from placement.engine.cluster.selectors import Requirement
from placement.engine.constraints import affinity_edits, fields, present, zone_info
from placement.engine.constraints.policy import HostMode, Policy, PolicyError
from placement.engine.scheduler.state import ClusterState


class Edit(NamedTuple):
    placement: Document
    notices: list[str]


def edit(state: ClusterState, workload: Workload, policy: Policy) -> Edit:
    """Returns the workload's placement fields under the policy, or raises PolicyError if it cannot have it."""
    return _Editor(state, workload).apply(policy)


class _Editor:
    def __init__(self, state: ClusterState, workload: Workload) -> None:
        assert workload.template is not None
        self.state = state
        self.workload = workload
        self.template = workload.template
        self.selector = workload.selector or {}
        self.placement = deepcopy(workload.placement)
        self.constraints: list[Document] = self.placement.setdefault(fields.CONSTRAINTS, [])
        self.notices: list[str] = []

    def apply(self, policy: Policy) -> Edit:
        if policy.topology_key == labels.HOSTNAME:
            policy = _as_host_rule(policy)
        self._limit_nodes(policy)
        created = policy.concerns_zone_rule and self._zone_rule(policy)
        self._host_rule(policy, by_default=created)
        self._pod_terms(policy)
        self._strategy(policy)
        self._zone_info(policy)
        return Edit(self._finished_placement(), self.notices)

    def _finished_placement(self) -> Document:
        before = self.workload.placement
        after = affinity_edits.pruned(self.placement)
        # Where only an empty section differs, such as a chart's `affinity: {}`, pods must not restart for it.
        unchanged = affinity_edits.pruned(before)
        after |= {name: value for name, value in before.items() if unchanged.get(name) == after.get(name)}
        return after

    def _limit_nodes(self, policy: Policy) -> None:
        snapshot = self.state.snapshot
        if policy.zones is not None:
            affinity_edits.limit_nodes(self.placement, labels.ZONE_KEYS, snapshot.zone_label, policy.zones)
        if policy.regions is not None:
            affinity_edits.limit_nodes(self.placement, labels.REGION_KEYS, snapshot.region_label, policy.regions)
        if policy.prefer_zones is not None:
            affinity_edits.prefer_zones(self.placement, snapshot.zone_label, policy.prefer_zones)
        for tag in policy.node_tags or ():
            self._require_tag(tag)

    def _require_tag(self, tag: Requirement) -> None:
        affinity_edits.require_nodes(
            self.placement, lambda old: (old.key, old.operator) == (tag.key, tag.operator), tag
        )

    def _zone_rule(self, policy: Policy) -> bool:
        """Writes or removes the zone rule, and returns whether it has created one."""
        own_rules = self.template.spec.rules
        zone_label = self.state.snapshot.zone_label
        rule = present.rule_on(own_rules, policy.topology_key or "")
        rule = rule or present.zone_rule(self.state, self.workload, own_rules)
        if policy.spread == "off":
            if policy.max_skew or policy.min_domains:
                raise PolicyError("spread=off leaves no rule for max-skew or min-domains to apply to.", "spread")
            self._remove_constraints(rule.key if rule else "")
            self.placement.pop(labels.TOPOLOGY_KEY, None)
            return False
        key = policy.topology_key or (rule.key if rule else zone_label)
        hard = _is_hard(policy, rule)
        if policy.min_domains and not hard:
            raise PolicyError("min-domains works only with spread=hard.", "min-domains")
        constraint = self._write_constraint(rule.key if rule else key, key, hard, policy.max_skew)
        if policy.min_domains:
            constraint["minDomains"] = policy.min_domains
        elif policy.min_domains == 0:
            constraint.pop("minDomains", None)
        if key in (zone_label, *labels.ZONE_KEYS):
            self.placement.pop(labels.TOPOLOGY_KEY, None)
        elif policy.topology_key:
            # Nothing else tells a rack rule that stands for the zone rule from one that stands beside it.
            self.placement[labels.TOPOLOGY_KEY] = key
        return rule is None

    def _remove_constraints(self, key: str) -> None:
        self.constraints[:] = [constraint for constraint in self.constraints if constraint["topologyKey"] != key]

    def _write_constraint(self, old_key: str, key: str, hard: bool, max_skew: int | None) -> Document:
        """Rewrites the spread constraint on `old_key` as one on `key`, or adds one, and returns it."""
        mode = "DoNotSchedule" if hard else "ScheduleAnyway"
        on_key = [existing for existing in self.constraints if existing["topologyKey"] == old_key]
        if on_key:
            constraint = next((existing for existing in on_key if existing["whenUnsatisfiable"] == mode), on_key[0])
        else:
            constraint = {}
            self.constraints.append(constraint)
        if len(on_key) > 1 and not hard:
            self.notices.append(
                f"The hard rule on {old_key} stays beside the soft one; turning the rule off removes both."
            )
        if on_key and rules.spread_from_manifest(constraint).selector != selectors.from_manifest(self.selector):
            self.notices.append(f"The rule on {key} will count the workload's own pods, by its own selector.")
        if not hard and constraint.pop("minDomains", None):
            self.notices.append("minDomains is removed: a soft rule cannot have it.")
        if constraint.get("nodeAffinityPolicy") == "Ignore":
            del constraint["nodeAffinityPolicy"]
        constraint.update(
            maxSkew=max_skew or constraint.get("maxSkew", 1),
            topologyKey=key,
            whenUnsatisfiable=mode,
            labelSelector=deepcopy(self.selector),
            nodeTaintsPolicy="Honor",
        )
        self._count_by_revision(constraint)
        return constraint

    def _count_by_revision(self, constraint: Document) -> None:
        keys = list(constraint.pop("matchLabelKeys", []))
        # The scheduler ignores a key that a pod lacks, so one rule serves every workload that runs the template.
        for runner in (self.workload, *self.state.snapshot.borrowers.get(self.workload.key, ())):
            if revision_label := runner.traits.template_hash_label:
                keys.append(revision_label)
        # The API server refuses a key that is in both the selector and matchLabelKeys.
        selected = {requirement.key for requirement in selectors.from_manifest(self.selector) or ()}
        keys = [key for key in dict.fromkeys(keys) if key not in selected]
        if keys:
            constraint["matchLabelKeys"] = keys

    def _host_rule(self, policy: Policy, *, by_default: bool) -> None:
        current = present.host_mode(self.template)
        mode: HostMode | None = policy.hosts
        if mode is None and policy.host_skew:
            mode = current if current in ("soft", "hard", "anti-affinity") else "soft"
        if mode is None and by_default and current == "off" and self.state.index.carrying(labels.HOSTNAME):
            # A pod's first constraint turns the scheduler's default host spreading off.
            mode = "soft"
        if mode is None:
            return
        if policy.host_skew and mode not in ("soft", "hard"):
            raise PolicyError("host-skew works only with hosts=soft or hosts=hard.", "host-skew")
        if mode in ("soft", "hard"):
            self._write_constraint(labels.HOSTNAME, labels.HOSTNAME, mode == "hard", policy.host_skew)
        else:
            self._remove_constraints(labels.HOSTNAME)
        if mode != current and (current == "anti-affinity" or mode in ("off", "anti-affinity")):
            affinity_edits.remove_anti_affinity(
                self.placement,
                lambda term: bool(term.weight) and present.repels_itself(term, self.template, [labels.HOSTNAME]),
            )
            if mode == "anti-affinity":
                affinity_edits.prefer_apart(self.placement, deepcopy(self.selector), labels.HOSTNAME)

    def _pod_terms(self, policy: Policy) -> None:
        if policy.zone_anti_affinity == "remove":
            affinity_edits.remove_anti_affinity(
                self.placement, lambda term: present.repels_itself(term, self.template, labels.ZONE_KEYS)
            )
        for section, term in (("podAffinity", policy.pod_tags), ("podAntiAffinity", policy.anti_pod_tags)):
            if term is not None:
                expressions = [affinity_edits.expression(requirement) for requirement in term.selector]
                selector = {"matchExpressions": expressions} if expressions else deepcopy(self.selector)
                affinity_edits.require_term(self.placement, section, selector, term.topology_key, labels.HOSTNAME)

    def _zone_info(self, policy: Policy) -> None:
        if policy.expose_zone == "off":
            for name in fields.TEMPLATE_ANNOTATIONS:
                self.placement.pop(name, None)
        elif policy.expose_zone or policy.expose_zone_image:
            if not self.workload.traits.takes_strategic_merge:
                raise PolicyError("expose-zone is for Deployments and StatefulSets.", "expose-zone")
            image = policy.expose_zone_image or self.placement.get(labels.EXPOSE_ZONE, zone_info.DEFAULT_IMAGE)
            self.placement[labels.EXPOSE_ZONE] = image
            if zone_info.inherits_user(self.state.snapshot, self.workload):
                self.placement[labels.EXPOSE_ZONE_USER] = zone_info.INHERITED_USER
            else:
                self.placement.pop(labels.EXPOSE_ZONE_USER, None)
            self.notices.append("New pods wait for Zonewise to tell them their zone, so none starts while it is down.")

    def _strategy(self, policy: Policy) -> None:
        if policy.max_unavailable is not None:
            if self.workload.strategy.type != "RollingUpdate":
                raise PolicyError(
                    f"max-unavailable is for rolling updates, and this workload uses {self.workload.strategy.type}.",
                    "max-unavailable",
                )
            self.placement[fields.MAX_UNAVAILABLE] = policy.max_unavailable
        if policy.scale_down == "even":
            if not self.workload.traits.scales_down_by_cost:
                raise PolicyError("scale-down=even is for Deployments: a StatefulSet shrinks by ordinal.", "scale-down")
            self.placement[labels.SCALE_DOWN] = "even"
        elif policy.scale_down == "default":
            self.placement.pop(labels.SCALE_DOWN, None)


def _is_hard(policy: Policy, existing: Spread | None) -> bool:
    """Whether the zone rule is to be hard. A new one is, unless that would defeat the policy's preferred zones."""
    if policy.spread:
        return policy.spread == "hard"
    if existing:
        return existing.hard
    return not policy.prefer_zones


def _as_host_rule(policy: Policy) -> Policy:
    """Restates a spread over hostnames as the host rule, which it is however it was asked for."""
    if policy.min_domains or policy.hosts or policy.host_skew:
        raise PolicyError(
            f"A rule on {labels.HOSTNAME} is the host rule: use hosts and host-skew alone.", "topology-key"
        )
    hosts = policy.spread or "hard"
    return replace(policy, topology_key=None, spread=None, max_skew=None, hosts=hosts, host_skew=policy.max_skew)
