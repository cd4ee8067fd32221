"""Which pods are on each node, and what those of each priority hold there. Only preemption asks."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from placement.engine.cluster.objects import Pod
from placement.engine.scheduler.nodeset import Numbers


def amounts_of(pod: Pod) -> tuple[tuple[str, int], ...]:
    return ("pods", 1), *pod.spec.requests


class Tenants:
    def __init__(self, nodes: int, bound: Iterable[tuple[Pod, int]]) -> None:
        """`bound` holds each pod with the position of its node."""
        self._pods_on: list[list[Pod]] = [[] for _ in range(nodes)]
        self._held: dict[int, dict[str, Numbers]] = {}
        # By namespace, the pods that are neither ready nor terminating.
        self.unready: dict[str, list[Pod]] = defaultdict(list)
        # For each node, answers of the module `preemption`, which hold until a pod comes or goes there.
        self.answers: list[dict[Hashable, Any]] = [{} for _ in range(nodes)]
        # The same for each namespace.
        self.answers_in: dict[str, dict[Hashable, Any]] = defaultdict(dict)
        by_sort: dict[tuple[int, tuple[tuple[str, int], ...]], list[int]] = defaultdict(list)
        for pod, position in bound:
            self._list(pod, position)
            by_sort[pod.spec.priority, pod.spec.requests].append(position)
        for (priority, requests), positions in by_sort.items():
            for resource, amount in (("pods", 1), *requests):
                np.add.at(self.held_at(priority, resource), positions, amount)

    def _list(self, pod: Pod, position: int) -> None:
        self._pods_on[position].append(pod)
        if not pod.ready and not pod.terminating:
            self.unready[pod.namespace].append(pod)

    def change(self, pod: Pod, position: int, pods: int) -> None:
        """Adds the pod to the node at the position, or with -1 takes it away."""
        if pods > 0:
            self._list(pod, position)
        else:
            _drop(self._pods_on[position], pod)
            if not pod.ready:
                _drop(self.unready[pod.namespace], pod)
        for resource, amount in amounts_of(pod):
            self.held_at(pod.spec.priority, resource)[position] += pods * amount
        self.answers[position].clear()
        self.answers_in.pop(pod.namespace, None)

    def resize(self, nodes: int) -> None:
        """Adds an empty node at the end, or takes one off it."""
        self._pods_on = [*self._pods_on, []][:nodes]
        self.answers = [*self.answers, {}][:nodes]
        for by_resource in self._held.values():
            for resource, held in by_resource.items():
                by_resource[resource] = np.append(held, 0)[:nodes]

    def held_at(self, priority: int, resource: str) -> Numbers:
        """Returns what the pods of just this priority request on each node."""
        by_resource = self._held.setdefault(priority, {})
        if resource not in by_resource:
            by_resource[resource] = np.zeros(len(self._pods_on), dtype=np.int64)
        return by_resource[resource]

    def priorities_below(self, priority: int) -> list[int]:
        """Returns the lower priorities that bound pods have, from the lowest."""
        return sorted(level for level in self._held if level < priority and self.held_at(level, "pods").any())

    def pods_below(self, priority: int, position: int) -> list[Pod]:
        return [pod for pod in self._pods_on[position] if pod.spec.priority < priority]


def _drop(pods: list[Pod], pod: Pod) -> None:
    """Simulated replicas can be equal, and callers tell them apart by identity."""
    for at, listed in enumerate(pods):
        if listed is pod:
            del pods[at]
            return
    if pod in pods:
        pods.remove(pod)
