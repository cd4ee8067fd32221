"""A pod's placement rules: the part of its spec that Zonewise edits."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from placement.engine.cluster import labels, selectors
from placement.engine.cluster.selectors import Requirement, Selector

Document = dict[str, Any]
# Checked when a value is decoded, which is how an imported file is held to what the API server allows.
Natural = Annotated[int, Meta(ge=0, le=2**31 - 1)]

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Value(Struct, frozen=True, omit_defaults=True, gc=False):
    """Base of the engine's values, which never form reference cycles."""


class Spread(Value, frozen=True):
    """One topology spread constraint."""

    key: str
    max_skew: Annotated[int, Meta(ge=1, le=2**31 - 1)] = 1
    hard: bool = True
    selector: Selector | None = None
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False
    match_label_keys: tuple[str, ...] = ()

    def selector_for(self, pod_labels: Mapping[str, str]) -> Selector | None:
        """The selector by which the rule counts pods, for a pod with these labels."""
        if not self.match_label_keys:
            return self.selector
        return selectors.narrowed(self.selector, self.match_label_keys, pod_labels)


class PodTerm(Value, frozen=True):
    """A pod affinity or anti-affinity term. Weight 0 means required."""

    key: str
    selector: Selector | None = None
    anti: bool = False
    weight: Natural = 0
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def scopes(self, holder_namespace: str) -> set[str | None]:
        """The namespaces whose pods the term looks at. None stands for any, when it picks them by label."""
        return {None} if self.namespace_selector is not None else set(self.namespaces or [holder_namespace])

    def admitted(self, pod_labels: Mapping[str, str]) -> "PodTerm":
        """The term as the API server stores it on a new pod with these labels."""
        selector = selectors.narrowed(self.selector, self.match_label_keys, pod_labels)
        selector = selectors.narrowed(selector, self.mismatch_label_keys, pod_labels, "NotIn")
        return replace(self, selector=selector)


class Rules(Value, frozen=True):
    node_selector: Selector = ()
    node_terms: tuple[Selector, ...] | None = None
    preferred_nodes: tuple[tuple[Natural, Selector], ...] = ()
    pod_terms: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()


def node_term(term: Mapping[str, Any]) -> Selector:
    """One node selector term as a selector, in which the node's name stands as a label."""
    by_name = selectors.from_expressions(term.get("matchFields"))
    return selectors.from_expressions(term.get("matchExpressions")) + tuple(
        Requirement(labels.NODE_NAME, field.operator, field.values) for field in by_name
    )


def node_terms(required: Mapping[str, Any] | None) -> tuple[Selector, ...] | None:
    """The alternatives of a required node affinity, or None if there is no such affinity."""
    return None if required is None else tuple(map(node_term, required.get("nodeSelectorTerms") or ()))


def from_manifest(pod_spec: Mapping[str, Any]) -> Rules:
    affinity = pod_spec.get("affinity") or {}
    node_affinity = affinity.get("nodeAffinity") or {}
    return Rules(
        node_selector=selectors.equal_to(pod_spec.get("nodeSelector") or {}),
        node_terms=node_terms(node_affinity.get(REQUIRED)),
        preferred_nodes=tuple(
            (preferred["weight"], node_term(preferred["preference"]))
            for preferred in node_affinity.get(PREFERRED) or ()
        ),
        pod_terms=tuple(_pod_terms(affinity)),
        spread=tuple(map(spread_from_manifest, pod_spec.get("topologySpreadConstraints") or ())),
    )


def spread_from_manifest(constraint: Mapping[str, Any]) -> Spread:
    return Spread(
        key=constraint["topologyKey"],
        max_skew=constraint["maxSkew"],
        hard=constraint.get("whenUnsatisfiable") != "ScheduleAnyway",
        selector=selectors.from_manifest(constraint.get("labelSelector")),
        min_domains=constraint.get("minDomains") or 1,
        honor_affinity=constraint.get("nodeAffinityPolicy") != "Ignore",
        honor_taints=constraint.get("nodeTaintsPolicy") == "Honor",
        match_label_keys=tuple(constraint.get("matchLabelKeys") or ()),
    )


def _pod_terms(affinity: Mapping[str, Any]) -> Iterator[PodTerm]:
    for field, anti in (("podAffinity", False), ("podAntiAffinity", True)):
        section = affinity.get(field) or {}
        weighted = [(0, term) for term in section.get(REQUIRED) or ()]
        weighted += [(preferred["weight"], preferred["podAffinityTerm"]) for preferred in section.get(PREFERRED) or ()]
        for weight, term in weighted:
            yield PodTerm(
                key=term["topologyKey"],
                selector=selectors.from_manifest(term.get("labelSelector")),
                anti=anti,
                weight=weight,
                namespaces=tuple(term.get("namespaces") or ()),
                namespace_selector=selectors.from_manifest(term.get("namespaceSelector")),
                match_label_keys=tuple(term.get("matchLabelKeys") or ()),
                mismatch_label_keys=tuple(term.get("mismatchLabelKeys") or ()),
            )
