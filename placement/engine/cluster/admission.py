"""What admission does to a pod's placement rules, as far as a template and a pod that was made from it tell.

Webhooks and admission plugins cannot be read, so they are assumed to do to the next pod what they did to the last.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from itertools import product
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from placement.engine.cluster.objects import Pod, PodSpec
from placement.engine.cluster.rules import PodTerm, Rules, Spread
from placement.engine.cluster.selectors import Requirement, Selector

T = TypeVar("T")
Counting = TypeVar("Counting", Spread, PodTerm)
Terms = tuple[Selector, ...] | None

_FIELD_NAMES = {
    "node_selector": "node selector",
    "node_terms": "required node affinity",
    "preferred_nodes": "preferred node affinity",
    "pod_terms": "pod affinity",
    "spread": "spread rules",
}
# Kubernetes itself gives every pod tolerations of these taints.
_OWN_TAINTS = "node.kubernetes.io/"


class Admitted(NamedTuple):
    rules: Rules
    # The names of the fields for which `rules` is only a guess.
    guessed: list[str]


class _Field(NamedTuple, Generic[T]):
    value: T
    guessed: bool = False


def as_written(rules: Rules) -> Rules:
    """Returns the rules without what the API server merges into their selectors for `matchLabelKeys`."""
    spread = tuple(_unmerged(rule, rule.match_label_keys) for rule in rules.spread)
    terms = tuple(_unmerged(term, term.match_label_keys + term.mismatch_label_keys) for term in rules.pod_terms)
    return replace(rules, spread=spread, pod_terms=terms)


def _unmerged(rule: Counting, keys: tuple[str, ...]) -> Counting:
    if not keys or not rule.selector:
        return rule
    return replace(rule, selector=tuple(requirement for requirement in rule.selector if requirement.key not in keys))


def differences(template: Pod, pod: Pod) -> list[str]:
    """Names the placement fields in which a pod differs from the template that it was made from."""
    written, seen = as_written(template.spec.rules), as_written(pod.spec.rules)
    names = [name for field, name in _FIELD_NAMES.items() if getattr(written, field) != getattr(seen, field)]
    tolerations = set(pod.spec.tolerations) ^ set(template.spec.tolerations)
    if any(not toleration.key.startswith(_OWN_TAINTS) for toleration in tolerations):
        names.append("tolerations")
    return names


def predict(wanted: Rules, *, template: Rules, seen: Rules) -> Admitted:
    """Returns what admission would make of the rules `wanted`, given that it made `seen` of `template`."""
    template, seen = as_written(template), as_written(seen)
    if template == seen:
        return Admitted(wanted, [])
    wanted = as_written(wanted)
    fields: dict[str, _Field[Any]] = {
        "node_selector": _items(wanted.node_selector, template.node_selector, seen.node_selector),
        "node_terms": _node_terms(wanted.node_terms, template.node_terms, seen.node_terms),
        "preferred_nodes": _items(wanted.preferred_nodes, template.preferred_nodes, seen.preferred_nodes),
        "pod_terms": _items(wanted.pod_terms, template.pod_terms, seen.pod_terms),
        # The API server allows one hard and one soft rule on a key.
        "spread": _items(wanted.spread, template.spread, seen.spread, slot=lambda rule: (rule.key, rule.hard)),
    }
    rules = replace(wanted, **{name: field.value for name, field in fields.items()})
    return Admitted(rules, [_FIELD_NAMES[name] for name, field in fields.items() if field.guessed])


def predict_spec(wanted: PodSpec, *, template: PodSpec, seen: PodSpec) -> PodSpec:
    """Does the same for all of a pod's spec but its rules. What admission added, such as a sidecar, it adds again."""
    if wanted is template or replace(wanted, rules=template.rules) == template:
        return seen
    names = [name for name in PodSpec.__struct_fields__ if getattr(wanted, name) != getattr(template, name)]
    changed = {name: getattr(wanted, name) for name in names if name not in ("rules", "priority", "preempts")}
    if "priority_class" in changed:
        changed |= {"priority": wanted.priority, "preempts": wanted.preempts}
    requests = Counter(dict(wanted.requests)) + (Counter(dict(seen.requests)) - Counter(dict(template.requests)))
    scored = zip(wanted.scored_requests, seen.scored_requests, template.scored_requests, strict=True)
    keys = {toleration.key for toleration in wanted.tolerations}
    added = [each for each in seen.tolerations if each not in template.tolerations and each.key not in keys]
    changed["requests"] = tuple(sorted(requests.items()))
    changed["scored_requests"] = tuple(own + max(theirs - old, 0) for own, theirs, old in scored)
    changed["tolerations"] = (*wanted.tolerations, *added)
    return replace(seen, **changed)


def _items(
    wanted: tuple[T, ...],
    template: tuple[T, ...],
    seen: tuple[T, ...],
    slot: Callable[[T], Hashable] = lambda item: item,
) -> _Field[tuple[T, ...]]:
    """Predicts a list whose items all apply. Two items with the same `slot` cannot stand together."""
    if wanted == template:
        return _Field(seen)
    added = [item for item in seen if item not in template and item not in wanted]
    taken = {slot(item) for item in wanted}
    carried = tuple(item for item in added if slot(item) not in taken)
    rewrites = any(item not in seen for item in template)
    return _Field(wanted + carried, guessed=rewrites or len(carried) < len(added))


def _node_terms(wanted: Terms, template: Terms, seen: Terms) -> _Field[Terms]:
    """Predicts the required node affinity, whose terms are alternatives."""
    if wanted == template:
        return _Field(seen)
    if template == seen:
        return _Field(wanted)
    if not template:
        # Nothing shows whether admission narrows a pod's own terms, replaces them or leaves them alone.
        return _Field(_both(wanted, seen), guessed=True)
    if not seen:
        return _Field(wanted, guessed=True)
    narrowing = tuple(requirement for requirement in seen[0] if requirement not in template[0])
    if [set(term) for term in seen] == [{*term, *narrowing} for term in template]:
        return _Field(_both(wanted, (narrowing,)) if narrowing else wanted)
    added = tuple(term for term in seen if term not in template)
    if all(term in seen for term in template):
        return _Field((wanted or ()) + added, guessed=not wanted)
    return _Field(_both(wanted, added or None), guessed=True)


def _both(first: Terms, second: Terms) -> Terms:
    """Returns the terms that admit the nodes which both admit."""
    if first is None or second is None:
        return first or second
    return tuple(one + other for one, other in product(first, second))


def relabelled(rules: Rules, label: str, old: Mapping[str, str], new: Mapping[str, str]) -> Rules:
    """Returns the rules of a pod labelled `old` for one labelled `new`, where they select the pod's own `label`."""
    if label not in old or label not in new:
        return rules
    own = Requirement(label, "In", (old[label],))
    successor = Requirement(label, "In", (new[label],))

    def follow(rule: Counting) -> Counting:
        if not rule.selector or own not in rule.selector:
            return rule
        return replace(rule, selector=tuple(successor if part == own else part for part in rule.selector))

    return replace(rules, spread=tuple(map(follow, rules.spread)), pod_terms=tuple(map(follow, rules.pod_terms)))
