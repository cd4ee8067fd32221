"""Edits to the node selector and affinity of a placement document, made in place."""

from collections.abc import Callable

from placement.engine.cluster import rules
from placement.engine.cluster.rules import PREFERRED, REQUIRED, Document, PodTerm
from placement.engine.cluster.selectors import Requirement
from placement.engine.constraints import fields, present


def expression(requirement: Requirement) -> Document:
    return {"key": requirement.key, "operator": requirement.operator, "values": sorted(requirement.values)}


def _section(placement: Document, name: str) -> Document:
    section: Document = placement.setdefault(fields.AFFINITY, {}).setdefault(name, {})
    return section


def require_nodes(placement: Document, replaces: Callable[[Requirement], bool], wanted: Requirement | None) -> None:
    """Puts `wanted` into every node selector term, in the place of the requirements that it replaces.

    Terms are alternatives, so one without the limit would void it; and an old limit left anywhere could
    never be widened.
    """
    selector = placement.get(fields.NODE_SELECTOR) or {}
    placement[fields.NODE_SELECTOR] = {
        key: value for key, value in selector.items() if not replaces(Requirement(key, "In", (value,)))
    }
    node_affinity = _section(placement, "nodeAffinity")
    # An empty term matches no node. Given a requirement, it would start to.
    terms = [term for term in node_affinity.get(REQUIRED, {}).get("nodeSelectorTerms", []) if term] or [{}]
    rewritten: list[Document] = []
    for term in terms:
        term = _with_requirement(term, replaces, wanted)
        if term not in rewritten:
            rewritten.append(term)
    # A term left with no requirement admitted every node but for the limit, so nothing is required now.
    node_affinity[REQUIRED] = {"nodeSelectorTerms": rewritten} if all(rewritten) else {}


def _with_requirement(term: Document, replaces: Callable[[Requirement], bool], wanted: Requirement | None) -> Document:
    expressions = term.get("matchExpressions", [])
    parsed = rules.node_term({"matchExpressions": expressions})
    old = [expression(requirement) for requirement in parsed if replaces(requirement)]
    new = [expression(wanted)] if wanted else []
    if old != new:
        kept = [raw for raw, requirement in zip(expressions, parsed, strict=True) if not replaces(requirement)]
        expressions = kept + new
    term = {**term, "matchExpressions": expressions}
    return {name: value for name, value in term.items() if value}


def limit_nodes(placement: Document, keys: tuple[str, ...], label: str, values: tuple[str, ...]) -> None:
    """Replaces any limit on `keys` with one that `label` has one of `values`. No values lift the limit."""
    wanted = Requirement(label, "In", values) if values else None
    require_nodes(placement, lambda old: old.key in keys and old.operator in ("In", "NotIn"), wanted)


def prefer_zones(placement: Document, label: str, zones: tuple[str, ...]) -> None:
    """Makes these the only preferred zones, and keeps every preference that is about something else."""
    node_affinity = _section(placement, "nodeAffinity")
    preferred_now: set[str] = set()
    terms = []
    for term in node_affinity.get(PREFERRED, []):
        if present.is_zone_preference(rules.node_term(term["preference"])):
            preferred_now.update(term["preference"]["matchExpressions"][0]["values"])
        else:
            terms.append(term)
    if preferred_now == set(zones):
        return
    if zones:
        terms.append({"weight": 100, "preference": {"matchExpressions": [expression(Requirement(label, "In", zones))]}})
    node_affinity[PREFERRED] = terms


def remove_anti_affinity(placement: Document, unwanted: Callable[[PodTerm], bool]) -> None:
    section = _section(placement, "podAntiAffinity")
    for strength in (REQUIRED, PREFERRED):
        terms = section.get(strength, [])
        parsed = rules.from_manifest({fields.AFFINITY: {"podAntiAffinity": {strength: terms}}}).pod_terms
        section[strength] = [raw for raw, term in zip(terms, parsed, strict=True) if not unwanted(term)]


def prefer_apart(placement: Document, selector: Document, key: str) -> None:
    term = {"weight": 100, "podAffinityTerm": {"labelSelector": selector, "topologyKey": key}}
    _section(placement, "podAntiAffinity").setdefault(PREFERRED, []).append(term)


def require_term(placement: Document, section: str, selector: Document, key: str | None, default_key: str) -> None:
    """Adds a required term, or gives `key` to the one that already has this selector."""
    terms = _section(placement, section).setdefault(REQUIRED, [])
    same = [term for term in terms if term.get("labelSelector") == selector]
    if not same:
        terms.append({"labelSelector": selector, "topologyKey": key or default_key})
    elif key and all(term["topologyKey"] != key for term in same):
        same[0]["topologyKey"] = key


def pruned(value: Document, depth: int = 2) -> Document:
    """Returns a copy without empty sections. It stops above the terms, in which an empty selector has a meaning."""
    kept = {}
    for key, section in value.items():
        if depth and isinstance(section, dict):
            section = pruned(section, depth - 1)
        if section not in ({}, []):
            kept[key] = section
    return kept
