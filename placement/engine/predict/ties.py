"""Displaced workloads whose hard rules look at each other's pods, so that one's return depends on the other's."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from placement.engine.cluster.objects import Key, Pod
from placement.engine.predict.recovery import Recovery
from placement.engine.scheduler.state import ClusterState, PodGroup


@dataclass
class Ties:
    # Where these land can decide whether another of them finds a node, however much room there is.
    entangled: set[Key] = field(default_factory=set)
    # For a workload whose pod affinity puts it beside the replacements of others, those others.
    _leaders: dict[Key, set[Key]] = field(default_factory=lambda: defaultdict(set))

    def follow(self, key: Key, leaders: set[Key]) -> None:
        self._leaders[key] |= leaders

    def leaders_of(self, key: Key) -> list[Key]:
        """The workloads that must be placed before this one, directly or through others."""
        found, unvisited = {key}, [key]
        while unvisited:
            further = self._leaders.get(unvisited.pop(), set()) - found
            found |= further
            unvisited += further
        return sorted(found - {key})


def of(before: ClusterState, recoveries: Mapping[Key, Recovery], dying: Collection[str]) -> Ties:
    """`before` is the state from before the outage."""
    ties = Ties()
    for key, recovery in recoveries.items():
        if not recovery.created:
            continue
        pod = recovery.created[0]
        counted: list[PodGroup] = []
        for rule in pod.spec.rules.spread:
            if rule.hard:
                counted += before.groups(pod.namespace, rule.selector_for(pod.labels))
        for term in pod.spec.rules.pod_terms:
            if term.weight:
                continue
            groups = before.groups_for_term(term, pod.namespace)
            counted += groups
            if not term.anti and not _are_beside_survivors(before, recovery.placed, term.key, groups, dying):
                ties.follow(key, _owners_among(before, groups, recoveries))
        if others := _owners_among(before, counted, recoveries) - {key}:
            ties.entangled |= {key, *others}
    return ties


def _owners_among(state: ClusterState, groups: list[PodGroup], keys: Collection[Key]) -> set[Key]:
    owners = {state.snapshot.top_owner(group.example) for group in groups}
    return {owner for owner in owners if owner in keys}


def _are_beside_survivors(
    state: ClusterState, placed: list[Pod], topology_key: str, partners: list[PodGroup], dying: Collection[str]
) -> bool:
    index = state.index
    surviving: list[int] = []
    for group in partners:
        surviving += [position for position in group.present if index.nodes[position].name not in dying]
    return not index.named(pod.node for pod in placed) & ~index.sharing_domain(topology_key, surviving)
