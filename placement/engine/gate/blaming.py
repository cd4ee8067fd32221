"""Finds the manifest to which a regression belongs. For harm that comes through shared room, that is a best guess."""

from collections.abc import Iterator
from functools import cached_property

from placement.engine.cluster import pools, selectors
from placement.engine.cluster.objects import Budget, HorizontalPodAutoscaler, Key, Service
from placement.engine.findings.subject import OF_TRAFFIC, FindingCode
from placement.engine.gate.applying import Applied
from placement.engine.gate.proposal import DAEMON_SETS, Manifest
from placement.engine.objectives.judgement import Judgement
from placement.engine.predict.providers import WEBHOOK_KINDS
from placement.engine.predict.stranding import Failure

_OF_BUDGETS = (FindingCode.BUDGET_BLOCKS, FindingCode.BUDGET_OVERLAP)


class Blame:
    def __init__(self, applied: Applied) -> None:
        self._applied = applied
        self._changed = applied.changed
        self._by_field: dict[tuple[str, str], list[Manifest]] = {}
        for manifest in applied.changed.values():
            self._by_field.setdefault((manifest.field, manifest.key.namespace), []).append(manifest)

    def of(self, key: Key, code: str, judgement: Judgement | None) -> Manifest:
        return next(self._suspects(key, code, judgement))

    def _suspects(self, key: Key, code: str, judgement: Judgement | None) -> Iterator[Manifest]:
        snapshot = self._applied.snapshot
        if code in _OF_BUDGETS:
            yield from self._selecting("budgets", key)
        if code in OF_TRAFFIC:
            yield from self._selecting("services", key)
        if code in (FindingCode.AUTOSCALER_FLOOR, *OF_TRAFFIC):
            yield from self._scaling(key)
        roots = judgement.roots if judgement else ()
        if code == FindingCode.OBJECTIVE_MISSED and judgement and judgement.fails_only_by_dependency:
            yield from self._among(*roots)
        yield from self._among(key, snapshot.template_holder(key), *(other.key for other in snapshot.siblings(key)))
        yield from self._scaling(key)
        yield from self._among(*roots, Key("", "Namespace", key.namespace))
        if code == FindingCode.DEPENDENCY_FRAGILE or (judgement and Failure.DEPENDENCY in judgement.causes):
            for kind in WEBHOOK_KINDS:
                yield from self._by_field.get((kind, ""), ())
            yield from self._selecting("services", key)
        yield from self._selecting("budgets", key)
        yield self._taking_most_room

    def _among(self, *keys: Key) -> Iterator[Manifest]:
        return (self._changed[key] for key in keys if key in self._changed)

    def _scaling(self, key: Key) -> Iterator[Manifest]:
        for manifest in self._by_field.get(("autoscalers", key.namespace), ()):
            scaler = manifest.value
            if isinstance(scaler, HorizontalPodAutoscaler) and (scaler.target.kind, scaler.target.name) == key[1:]:
                yield manifest

    def _selecting(self, field: str, key: Key) -> Iterator[Manifest]:
        for pod in self._applied.snapshot.pods_of(key)[:1]:
            for manifest in self._by_field.get((field, key.namespace), ()):
                value = manifest.value
                if isinstance(value, Budget | Service) and selectors.matches(value.selector, pod.labels):
                    yield manifest

    @cached_property
    def _taking_most_room(self) -> Manifest:
        applied = self._applied

        def taken(manifest: Manifest) -> tuple[bool, bool, int]:
            start = applied.starts.get(manifest.key)
            before = sum(pod.spec.scored_requests[0] for pod in start.pods) if start else 0
            after = sum(pod.spec.scored_requests[0] for pod in applied.snapshot.pods_of(manifest.key))
            return manifest.field == pools.NODE_POOLS, bool(start) or manifest.field == DAEMON_SETS, after - before

        return max(self._changed.values(), key=taken)
