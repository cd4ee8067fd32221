"""Gives a manifest's pods what the API server would: a priority, and tolerations of a node that fails."""

from functools import cached_property

from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.objects import SYSTEM_PRIORITY, Toleration, Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.gate import proposal as proposals
from placement.engine.gate.proposal import PriorityClass, Proposal

_BUILT_IN = (
    PriorityClass("", "system-cluster-critical", SYSTEM_PRIORITY),
    PriorityClass("", "system-node-critical", SYSTEM_PRIORITY + 1000),
)
_TOLERATED_SECONDS = 300


class Admission:
    def __init__(self, snapshot: Snapshot, proposal: Proposal) -> None:
        self._snapshot = snapshot
        self._proposal = proposal
        # The priority classes that were asked for, and whose values are not known.
        self.unknown_classes: set[str] = set()

    @cached_property
    def _classes(self) -> dict[str, PriorityClass]:
        """Priority classes are not mirrored, but every pod carries its own class's values."""
        found = {built_in.name: built_in for built_in in _BUILT_IN}
        for spec in {pod.spec for pod in self._snapshot.pods.values() if pod.spec.priority_class}:
            found[spec.priority_class] = PriorityClass("", spec.priority_class, spec.priority, spec.preempts)
        for stated in proposals.values(self._proposal, proposals.PRIORITY_CLASSES):
            assert isinstance(stated, PriorityClass)
            found[stated.name] = stated
            if stated.default:
                found[""] = stated
        return found

    def admitted(self, workload: Workload) -> Workload:
        if workload.template is None:
            return workload
        spec = workload.template.spec
        if known := self._classes.get(spec.priority_class):
            spec = replace(spec, priority=known.priority, preempts=known.preempts)
        elif spec.priority_class:
            self.unknown_classes.add(spec.priority_class)
        for key in (labels.NOT_READY_TAINT, labels.UNREACHABLE_TAINT):
            if not any(own.key in ("", key) and own.effect in ("", "NoExecute") for own in spec.tolerations):
                added = Toleration(key, "Exists", effect="NoExecute", toleration_seconds=_TOLERATED_SECONDS)
                spec = replace(spec, tolerations=(*spec.tolerations, added))
        return replace(workload, template=replace(workload.template, spec=spec))
