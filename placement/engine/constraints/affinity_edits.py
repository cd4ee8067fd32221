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
        expressions = term.get("matchExpressions", [])
        parsed = rules.node_term({"matchExpressions": expressions})
        old = [expression(each) for each in parsed if replaces(each)]
        if old != ([expression(wanted)] if wanted else []):
            expressions = [raw for raw, each in zip(expressions, parsed, strict=True) if not replaces(each)]
            expressions += [expression(wanted)] if wanted else []
        term = {name: value for name, value in {**term, "matchExpressions": expressions}.items() if value}
        if term not in rewritten:
            rewritten.append(term)
    # A term left with no requirement admitted every node but for the limit, so nothing is required now.
    node_affinity[REQUIRED] = {"nodeSelectorTerms": rewritten} if all(rewritten) else {}


def limit_nodes(placement: Document, keys: tuple[str, ...], label: str, values: tuple[str, ...]) -> None:
    wanted = Requirement(label, "In", values) if values else None
    require_nodes(placement, lambda each: each.key in keys and each.operator in ("In", "NotIn"), wanted)


def prefer_zones(placement: Document, label: str, zones: tuple[str, ...]) -> None:
    node_affinity = _section(placement, "nodeAffinity")
    terms = node_affinity.get(PREFERRED, [])
    own = [term for term in terms if present.is_zone_preference(rules.node_term(term["preference"]))]
    if {zone for term in own for zone in term["preference"]["matchExpressions"][0]["values"]} != set(zones):
        wanted = {
            "weight": 100,
            "preference": {"matchExpressions": [expression(Requirement(label, "In", zones))]},
        }
        node_affinity[PREFERRED] = [term for term in terms if term not in own] + ([wanted] if zones else [])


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
    """Without empty sections. It stops above the terms, in which an empty selector has a meaning."""
    inner = {key: pruned(each, depth - 1) if depth and isinstance(each, dict) else each for key, each in value.items()}
    return {key: each for key, each in inner.items() if each not in ({}, [])}
