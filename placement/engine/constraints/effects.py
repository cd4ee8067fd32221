"""Compares placements by what they do, so that another order or spelling of the same rules is no difference."""

from collections.abc import Collection

from msgspec.structs import replace

from placement.engine.cluster import rules
from placement.engine.cluster.rules import Document
from placement.engine.cluster.selectors import Requirement, Selector
from placement.engine.constraints import fields


def are_equal(first: Document, second: Document) -> bool:
    return first == second or _effect(first) == _effect(second)


def without(placement: Document, dropped: Collection[str]) -> Document:
    """Returns the placement as an API server that drops these fields keeps it."""
    kept = {name: value for name, value in placement.items() if name not in dropped}
    if fields.CONSTRAINTS in kept:
        constraints = []
        for constraint in kept[fields.CONSTRAINTS]:
            constraints.append({name: value for name, value in constraint.items() if name not in dropped})
        kept[fields.CONSTRAINTS] = constraints
    return kept


def _effect(placement: Document) -> tuple[object, ...]:
    parsed = rules.from_manifest(placement)
    # The node selector holds beside whichever of the terms a node meets.
    terms = [term for term in parsed.node_terms or () if term] or [()]
    spread = {
        replace(rule, selector=_ordered(rule.selector), match_label_keys=tuple(sorted(rule.match_label_keys)))
        for rule in parsed.spread
    }
    return (
        {_ordered(parsed.node_selector + term) for term in terms},
        {(weight, _ordered(term)) for weight, term in parsed.preferred_nodes},
        {replace(term, selector=_ordered(term.selector)) for term in parsed.pod_terms},
        spread,
        {name: value for name, value in placement.items() if name not in fields.TEMPLATE_FIELDS},
    )


def _ordered(selector: Selector | None) -> Selector | None:
    if selector is None:
        return None
    distinct = {(part.key, part.operator, tuple(sorted(set(part.values)))) for part in selector}
    return tuple(Requirement(*part) for part in sorted(distinct))
