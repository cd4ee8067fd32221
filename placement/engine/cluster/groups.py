"""StatefulSets that are pinned one to a zone on purpose, and together make one application."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Value

# Grafana's rollout-operator marks its per-zone StatefulSets with the second.
_GROUP_LABELS = (labels.GROUP, "rollout-group")


class Group(Value, frozen=True, omit_defaults=False):
    namespace: str
    name: str
    members: tuple[str, ...]


def _only_zone(workload: Workload) -> str | None:
    assert workload.template is not None
    rules = workload.template.spec.rules
    terms = [rules.node_selector + term for term in rules.node_terms or ()] or [rules.node_selector]
    pins = [
        {value for each in term if each.key in labels.ZONE_KEYS and each.operator == "In" for value in each.values}
        for term in terms
    ]
    zones = set().union(*pins)
    return zones.pop() if len(zones) == 1 and all(pins) else None


def _stem(name: str, zone: str) -> str | None:
    """The name without the part that says its zone: ingester-zone-a, kafka-eu-west-1a, db-b or es-az2."""
    endings = sorted({zone.lower(), zone.lower().rpartition("-")[2], zone.lower()[-1]}, key=len, reverse=True)
    pattern = rf"-(?:(?:zone-?|az-?)[a-z0-9]+|(?:zone-|az-)?(?:{'|'.join(map(re.escape, endings))}))(?=-|$)"
    parts = list(re.finditer(pattern, name))
    return name[: parts[-1].start()] + name[parts[-1].end() :] if parts else None


def find(stateful_sets: Iterable[Workload], declared: Iterable[Group]) -> Mapping[Key, Group]:
    existing = {(each.namespace, each.name): each for each in sorted(stateful_sets, key=lambda each: each.key)}
    found: dict[Key, Group] = {}

    def add(namespace: str, name: str, members: list[Workload]) -> None:
        if len(members) > 1:
            group = Group(namespace, name, tuple(sorted(each.name for each in members)))
            found.update(dict.fromkeys((each.key for each in members), group))

    for group in declared:
        add(
            group.namespace,
            group.name,
            [existing[group.namespace, each] for each in group.members if (group.namespace, each) in existing],
        )
    alike: dict[tuple[str, str], list[Workload]] = defaultdict(list)
    for workload in existing.values():
        if workload.key not in found and (zone := _only_zone(workload)):
            name = next(filter(None, map(workload.labels.get, _GROUP_LABELS)), None) or _stem(workload.name, zone)
            if name:
                alike[workload.namespace, name].append(workload)
    for (namespace, name), members in alike.items():
        if len(set(map(_only_zone, members))) == len(members):
            add(namespace, name, members)
    return found
