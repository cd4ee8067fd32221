"""Which objective a workload is held to, where that comes from, and whether it is exempt."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from placement.engine.cluster import labels, selectors, wording
from placement.engine.cluster.declared import GROUP, DeclaredObjective, Exemption, Scope
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.constraints.policy import PolicyError
from placement.engine.objectives import line, quorums
from placement.engine.objectives.line import Objective
from placement.engine.scheduler.state import ClusterState

T = TypeVar("T", DeclaredObjective, Exemption)


class Source(StrEnum):
    """The first of these wins. The values are public."""

    WORKLOAD = "workload"
    GROUP = "group"
    ANNOTATION = "annotation"
    SELECTOR = "selector"
    NAMESPACE = "namespace"
    NAMESPACE_ANNOTATION = "namespace-annotation"
    DEFAULT = "default"


class Choice(NamedTuple):
    # With every key filled in. None if it cannot be known, and `why` then gives the cause.
    objective: Objective | None
    # Of `objective`, or else as it was written.
    line: str
    source: Source
    why: str
    # Whether `keep` is the default's, which follows the number of replicas.
    keep_is_default: bool = False


class _Scoped(Generic[T]):
    """Objectives or exemptions, looked up by what they cover."""

    def __init__(self, items: Iterable[T]) -> None:
        self._named: dict[Key, T] = {}
        self._wide: dict[str, list[T]] = defaultdict(list)
        for item in items:
            scope = item.scope
            if scope.kind:
                self._named[Key(scope.namespace, scope.kind, scope.name)] = item
            else:
                self._wide[scope.namespace].append(item)

    def named(self, key: Key | None) -> T | None:
        return self._named.get(key) if key else None

    def covering(self, namespace: str, own_labels: Mapping[str, str]) -> list[T]:
        """Those for a selector or a namespace, the most specific first."""
        if not self._wide:
            return []
        candidates = (*self._wide.get(namespace, ()), *self._wide.get("", ()))
        found = [item for item in candidates if selectors.matches(item.scope.selector, own_labels)]
        return sorted(found, key=lambda item: _breadth(item.scope))


def _breadth(scope: Scope) -> tuple[bool, bool, int]:
    return not scope.selector, not scope.namespace, -len(scope.selector)


def describe(scope: Scope) -> str:
    if scope.kind:
        return str(Key(scope.namespace, scope.kind, scope.name))
    where = f"namespace {scope.namespace}" if scope.namespace else "the whole cluster"
    return f"the labels {selectors.describe(scope.selector)} in {where}" if scope.selector else where


def has_objective(workload: Workload) -> bool:
    return workload.traits.keeps_replicas_running and (workload.replicas > 0 or not workload.replicas_known)


def default_keep(wanted: int) -> int:
    """What the default asks of so many replicas that are no quorum."""
    return max(wanted // 3, 1) if wanted > 1 else 0


class Chooser:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._objectives = _Scoped(state.snapshot.objectives)
        self._exemptions = _Scoped(state.snapshot.exemptions)

    def members(self, workload: Workload) -> list[Workload]:
        """The StatefulSets with replicas that stand or fall with this one, itself included. None if it is alone."""
        others = [sibling for sibling in self._state.snapshot.siblings(workload.key) if sibling.replicas]
        return sorted((workload, *others), key=lambda member: member.name) if others else []

    def labels_of(self, workload: Workload) -> Mapping[str, str]:
        """The labels by which a selector picks the workload: its own, and its pods'."""
        example = self._example(workload)
        return example.labels | workload.labels if example else workload.labels

    def annotation(self, workload: Workload) -> str | None:
        """The line on the workload itself, or else on its pods, which is all that some operators let one annotate."""
        if labels.OBJECTIVE in workload.annotations:
            return workload.annotations[labels.OBJECTIVE]
        example = self._example(workload)
        return example.annotations.get(labels.OBJECTIVE) if example else None

    def _example(self, workload: Workload) -> Pod | None:
        return workload.template or next(iter(self._state.snapshot.pods_of(workload.key)), None)

    def _group_key(self, workload: Workload) -> Key | None:
        group = self._state.snapshot.groups.get(workload.key)
        return Key(group.namespace, GROUP, group.name) if group else None

    def exemption(self, workload: Workload) -> Exemption | None:
        if not self._state.snapshot.exemptions:
            return None
        found = self._exemptions.named(workload.key) or self._exemptions.named(self._group_key(workload))
        return found or next(iter(self._exemptions.covering(workload.namespace, self.labels_of(workload))), None)

    def choose(self, workload: Workload) -> Choice:
        own_labels = self.labels_of(workload)
        default, why_default = self._default(workload, own_labels)
        stated = self._stated(workload, own_labels)
        if stated is None:
            return Choice(default, _format(default), Source.DEFAULT, why_default, keep_is_default=True)
        if isinstance(stated, Choice):
            return stated
        text, source, where = stated
        try:
            objective = _parse(text)
        except PolicyError as error:
            return Choice(None, wording.storable(text, 200), source, f"The objective {where} cannot be read: {error}")
        why = f"It is {where}."
        if objective.keep is None or objective.recover is None:
            why += f" The rest is the default: {why_default[0].lower()}{why_default[1:]}"
        filled = objective.over(default)
        return Choice(filled, _format(filled), source, why, keep_is_default=objective.keep is None)

    def _stated(self, workload: Workload, own_labels: Mapping[str, str]) -> tuple[str, Source, str] | Choice | None:
        """Returns the line that applies and where it stands, or the choice of none if that cannot be told."""
        snapshot = self._state.snapshot
        if declared := self._objectives.named(workload.key):
            return declared.line, Source.WORKLOAD, "set for this workload"
        if declared := self._objectives.named(self._group_key(workload)):
            return declared.line, Source.GROUP, f"set for the group {declared.scope.name}"
        if (annotated := self.annotation(workload)) is not None:
            return annotated, Source.ANNOTATION, f"in its {labels.OBJECTIVE} annotation"
        if covering := self._objectives.covering(workload.namespace, own_labels):
            return _most_specific(covering)
        where = f"in the {labels.OBJECTIVE} annotation of namespace {workload.namespace}"
        if unreadable := snapshot.unreadable_of("namespaces").get(("", workload.namespace)):
            return Choice(None, "", Source.NAMESPACE_ANNOTATION, f"Its objective may be {where}, but {unreadable}.")
        namespace = snapshot.namespaces.get(("", workload.namespace))
        if namespace and namespace.objective is not None:
            return namespace.objective, Source.NAMESPACE_ANNOTATION, where
        return None

    def _default(self, workload: Workload, own_labels: Mapping[str, str]) -> tuple[Objective, str]:
        members = len(self.members(workload))
        if members >= quorums.SMALLEST:
            return Objective(line.MAJORITY, line.NO), f"It is one of a group of {members}, which needs a majority."
        if members:
            return Objective(1, line.NO), "It is one of a group of two, of which one should be left."
        if why := quorums.why(self._state, workload, own_labels, self._example(workload)):
            return Objective(line.MAJORITY, line.NO), why
        if workload.replicas > 1:
            why = f"It has {workload.replicas} replicas, of which a third should be left, and at least one."
            return Objective(default_keep(workload.replicas), line.NO), why
        return Objective(0, line.EVENTUALLY), "It has one replica, which may go down but should come back."


def _most_specific(covering: list[DeclaredObjective]) -> tuple[str, Source, str] | Choice:
    winner, *others = covering
    source = Source.SELECTOR if winner.scope.selector else Source.NAMESPACE
    for other in others:
        if _breadth(other.scope) == _breadth(winner.scope) and other.line != winner.line:
            both = f"{winner.line} for {describe(winner.scope)}, and {other.line} for {describe(other.scope)}"
            return Choice(None, "", source, f"Two objectives cover it equally: {both}. Set one for the workload.")
    return winner.line, source, f"set for {describe(winner.scope)}"


# Thousands of workloads share a handful of lines.
_parse = lru_cache(maxsize=1024)(line.parse)
_format = lru_cache(maxsize=1024)(line.format_line)
