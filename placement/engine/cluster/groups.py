"""StatefulSets that are meant to be one to a zone, and together make one application."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key, UnreadableObject, Workload
from placement.engine.cluster.rules import Value

# Grafana's rollout-operator marks its per-zone StatefulSets with the second.
_GROUP_LABELS = (labels.GROUP, "rollout-group")


class Group(Value, frozen=True, omit_defaults=False):
    namespace: str
    name: str
    members: tuple[str, ...]


def pinned_zone(workload: Workload) -> str | None:
    """The zone that the workload's template pins its pods to, if it allows exactly one."""
    assert workload.template is not None
    rules = workload.template.spec.rules
    alternatives = [rules.node_selector + term for term in rules.node_terms or ()] or [rules.node_selector]
    zones: set[str] = set()
    for requirements in alternatives:
        named: set[str] = set()
        for requirement in requirements:
            if requirement.key in labels.ZONE_KEYS and requirement.operator == "In":
                named.update(requirement.values)
        if not named:
            return None
        zones |= named
    return zones.pop() if len(zones) == 1 else None


def _stem(name: str, zone: str) -> str | None:
    """The name without the part that says its zone: ingester-zone-a, kafka-eu-west-1a, db-b or es-az2."""
    endings = sorted({zone.lower(), zone.lower().rpartition("-")[2], zone.lower()[-1]}, key=len, reverse=True)
    pattern = rf"-(?:(?:zone-?|az-?)[a-z0-9]+|(?:zone-|az-)?(?:{'|'.join(map(re.escape, endings))}))(?=-|$)"
    parts = list(re.finditer(pattern, name))
    return name[: parts[-1].start()] + name[parts[-1].end() :] if parts else None


def _labelled_group(workload: Workload) -> str | None:
    return next((workload.labels[label] for label in _GROUP_LABELS if workload.labels.get(label)), None)


def _group_name(workload: Workload) -> str | None:
    """The name of the group that a StatefulSet seems to be part of, by its labels, or by its name and its pin."""
    if labelled := _labelled_group(workload):
        return labelled
    zone = pinned_zone(workload)
    return _stem(workload.name, zone) if zone else None


def may_join(workload: Workload, other: UnreadableObject, declared: Iterable[Group]) -> bool:
    """Whether a StatefulSet may be in one group with another, whose pin to a zone cannot be read."""
    if workload.namespace != other.namespace:
        return False
    for group in declared:
        if group.namespace == workload.namespace and {workload.name, other.name} <= set(group.members):
            return True
    name = _group_name(workload)
    if name is None:
        return False
    if other.labels is None or any(other.labels.get(label) == name for label in _GROUP_LABELS):
        return True
    return set(name.split("-")) <= set(other.name.split("-"))


def _grouped(namespace: str, name: str, members: list[Workload]) -> dict[Key, Group]:
    if len(members) < 2:
        return {}
    group = Group(namespace, name, tuple(sorted(member.name for member in members)))
    return {member.key: group for member in members}


def find(stateful_sets: Iterable[Workload], declared: Iterable[Group]) -> Mapping[Key, Group]:
    """The group of each StatefulSet that is in one. Declared groups come before recognised ones."""
    in_order = sorted(stateful_sets, key=lambda workload: workload.key)
    existing = {(workload.namespace, workload.name): workload for workload in in_order}
    found: dict[Key, Group] = {}
    for group in declared:
        names = [(group.namespace, member) for member in group.members]
        found |= _grouped(group.namespace, group.name, [existing[name] for name in names if name in existing])

    candidates: dict[tuple[str, str], list[Workload]] = defaultdict(list)
    for workload in in_order:
        if workload.key not in found and (group_name := _group_name(workload)):
            candidates[workload.namespace, group_name].append(workload)
    for (namespace, group_name), members in candidates.items():
        # Names alone may be alike by chance. A label says that they belong together, wherever they are.
        zones = {pinned_zone(member) for member in members}
        if len(zones) == len(members) or all(map(_labelled_group, members)):
            found |= _grouped(namespace, group_name, members)
    return found
