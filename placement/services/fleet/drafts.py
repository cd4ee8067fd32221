"""Collects the previews of a batch, and the workloads that are left out of it, whichever way they were picked."""

from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from django.db import transaction

from placement.engine.cluster import replicas
from placement.engine.cluster.objects import Key, Pod
from placement.engine.cluster.reasons import Reason
from placement.engine.predict import harm, rollout
from placement.engine.predict.harm import Problem, ProblemCode
from placement.engine.rebalance.plan import Skip
from placement.engine.scheduler.state import ClusterState
from placement.models import Batch, Cluster, Preview
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterDown, ServiceError
from placement.services.editing import impacts, previews

# The code of a workload that was left out because its preview cannot be applied.
REFUSED = "refused"
_LACK_OF_PLACE = {ProblemCode.STRANDS_PODS, ProblemCode.ROLLOUT_DEADLOCK}
_WAITS_ITS_TURN = Problem(
    ProblemCode.WAITS_ITS_TURN,
    "The workloads before it in this batch change where it has room, so it starts once they have finished.",
)


@dataclass
class BatchDraft:
    """A batch that is being put together. Nothing is stored before `save`.

    Each workload that joins it has its pods moved in `state`, so that no room is promised twice.
    """

    actor: Actor
    cluster: Cluster
    state: ClusterState
    ready: list[Preview] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    # Nobody will read the warnings, so an edit that breaks an objective is left out.
    unattended: bool = False
    # The cluster after the workloads that have joined. Unlike `state`, it shows their new pods in its snapshot too.
    _after_earlier: ClusterState | None = None

    def add(self, key: Key, constraints: str, *, reason_if_unchanged: str) -> None:
        """Previews the line on one workload, which is skipped if the edit fails, does harm or changes nothing."""
        try:
            preview = previews.previewed(self.actor, self.cluster, self.state, key, constraints)
        except ClusterDown:
            raise
        except ServiceError as error:
            self.skip(key, REFUSED, str(error))
            return
        if refusals := previews.refusals_of(preview):
            when = "After the workloads before it in this batch: " if self._is_refused_by_turn(preview) else ""
            self.skip(key, REFUSED, when + refusals[0].message)
        elif not preview.changed:
            self.skip(key, REFUSED, reason_if_unchanged)
        else:
            self._accept(preview)

    @cached_property
    def _state_at_start(self) -> ClusterState:
        return ClusterState(self.state.snapshot)

    def _is_refused_alone(self, preview: Preview) -> bool:
        return bool(harm.judge(self._state_at_start, *previews.edit_in(self.state.snapshot, preview), None).refusals)

    def _is_refused_by_turn(self, preview: Preview) -> bool:
        """Whether a refused preview would pass if it came first."""
        codes = {refusal.code for refusal in previews.refusals_of(preview)}
        return bool(self.ready) and codes <= _LACK_OF_PLACE and not self._is_refused_alone(preview)

    def _accept(self, preview: Preview) -> None:
        after = impacts.add_to(preview, self._after_earlier or self._state_at_start)
        if self.unattended and preview.objectives and (broken := preview.objectives["warnings"]):
            self.skip(preview.key, REFUSED, f"{broken[0]['message']} Only a person may apply that.")
            return
        self._after_earlier = after
        if preview.restarts and self.ready and self._must_wait(preview):
            preview.warnings.append(msgspec.to_builtins(_WAITS_ITS_TURN))
        rollout.carry_out(self.state, *previews.edit_in(self.state.snapshot, preview))
        self.ready.append(preview)

    def _must_wait(self, preview: Preview) -> bool:
        """Whether rolling beside earlier workloads, it could miss room that they free, or take room that they need."""
        workload, edited = previews.edit_in(self.state.snapshot, preview)
        pod = replicas.new_pod(self.state.snapshot, workload, edited=edited)
        room_differs = _zones_with_room(self.state, pod) != _zones_with_room(self._state_at_start, pod)
        return room_differs or self._is_refused_alone(preview)

    def skip(self, key: Key, code: str, reason: str) -> None:
        self.skipped.append(Skip.of(key, Reason(code, reason)))

    @transaction.atomic
    def save(self, *, namespace: str, default: str = "") -> Batch:
        batch = Batch.objects.create(
            cluster=self.cluster.name,
            namespace=namespace,
            default=default,
            actor=self.actor.name,
            skipped=msgspec.to_builtins(self.skipped),
        )
        for preview in self.ready:
            preview.batch = batch
            preview.save()
        return batch


def _zones_with_room(state: ClusterState, pod: Pod) -> set[str]:
    nodes = state.index.open_to(pod.spec)
    for _, _, too_full in state.without_room(pod):
        nodes &= ~too_full
    return set(state.index.zones_within(nodes))


def waits_its_turn(preview: Preview) -> bool:
    """Whether the preview holds only once the workloads before it in its batch have finished rolling."""
    return any(warning.code == ProblemCode.WAITS_ITS_TURN for warning in previews.warnings_of(preview))


def skipped_in(batch: Batch) -> list[Skip]:
    """Returns the workloads that were left out of a stored batch."""
    return msgspec.convert(batch.skipped, list[Skip])
