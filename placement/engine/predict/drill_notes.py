"""Says in sentences what a drill assumes, and what it could not take into account."""

from collections.abc import Collection, Mapping

from placement.engine.cluster import kinds, pools, wording
from placement.engine.cluster.kinds import Replacement
from placement.engine.cluster.objects import Key
from placement.engine.cluster.pools import NODE_POOLS
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.predict import providers, timing
from placement.engine.predict.autoscaler_pods import Halt
from placement.engine.predict.losses import Loss
from placement.engine.predict.recovery import Recovery


def contention_notes(recovered: dict[Key, Recovery]) -> list[str]:
    if len(recovered) > 1 and any(recovery.short_of_room for recovery in recovered.values()):
        return ["Room runs out, so which workload's pods get the last of it depends on timing."]
    return []


def preemption_notes(losses: list[Loss]) -> list[str]:
    if preempted := sum(loss.preempted for loss in losses):
        return [
            f"The replacements preempt {wording.plural(preempted, 'running pod')}. Which pods are the victims depends "
            "on timing, so others of as low a priority may be hit instead."
        ]
    return []


def growth_notes(new_nodes: Collection[pools.NewNodes], halt: Halt) -> list[str]:
    lines = [f"No node is added: {halt.reason}."] if halt.certain else []
    if new_nodes:
        lines.append(
            f"The replacements need {pools.describe(new_nodes)}. That assumes that the cloud has machines to give, "
            "which it may not while everyone flees the same zone, and that it refuses those for the lost zone at once."
        )
    return lines


def notes(snapshot: Snapshot, losses: list[Loss], needed_for: Mapping[str, str] | None = None) -> list[str]:
    """Says how long replacement takes for these workloads, and what deleting the dead Nodes changes.

    `needed_for` maps a kind that may be missing from the snapshot to what cannot be judged without it.
    """
    lines = [*_timing_notes(snapshot, losses), _node_deletion_note(losses), *_missing_kind_notes(snapshot, needed_for)]
    if any(loss.is_refused for loss in losses):
        lines.append("Pods that a webhook refuses are never created, so they are not counted as Pending.")
    if "jobs" in snapshot.missing and any(kinds.of(loss.kind).runs_to_completion for loss in losses):
        lines.append("Whether a Job retries a lost pod is unknown without the Jobs. The counts assume that it does.")
    if unread := [kind.removesuffix("_webhooks") for kind in providers.WEBHOOK_KINDS if kind in snapshot.missing]:
        lines.append(
            f"The {' and '.join(unread)} webhook configurations were not read. "
            "The drill assumes that no such webhook goes dark and refuses the replacements."
        )
    if snapshot.fault_domains:
        lines.append(f"{wording.one_place(snapshot.fault_domains)} A drill of one takes them all.")
    return lines


def _timing_notes(snapshot: Snapshot, losses: list[Loss]) -> list[str]:
    delays = []
    # How the workloads without a delay replace their pods, which tells what they are waiting for.
    waiting: set[Replacement] = set()
    for loss in losses:
        if loss.replaced_after_seconds is not None:
            delays.append(loss.replaced_after_seconds)
        elif loss.lost > loss.unreplaced:
            waiting.add(kinds.of(loss.kind).replacement)
    lines = []
    if delays:
        lines.append(
            f"Replacements are created from {min(delays)} s after the failure: about "
            f"{timing.detection_seconds(snapshot):g} s to notice it, plus the time that each pod tolerates an "
            "unreachable node. The node controller takes one node at a time, and start-up time comes on top."
        )
    if Replacement.AFTER_DELETION in waiting:
        lines.append(
            "StatefulSet pods are replaced only once the dead Nodes or the pods are deleted; the counts assume that."
        )
    if Replacement.AT_ONCE in waiting:
        lines.append(
            "Some pods are replaced only once they or the dead Nodes are deleted: they tolerate an unreachable node "
            "for ever, their Job waits for them to end, or evictions have stopped."
        )
    return lines


def _node_deletion_note(losses: list[Loss]) -> str:
    pending = sum(loss.pending for loss in losses)
    pending_if_deleted = sum(loss.pending_if_nodes_deleted for loss in losses)
    if pending == pending_if_deleted:
        return "Deleting the dead Nodes starts replacement at once, and leaves as many pods Pending."
    return (
        f"If the dead Nodes are deleted, spread rules stop counting them: {wording.plural(pending_if_deleted, 'pod')} "
        f"left Pending instead of {pending}."
    )


def _missing_kind_notes(snapshot: Snapshot, needed_for: Mapping[str, str] | None) -> list[str]:
    lines = []
    for kind in sorted(snapshot.missing.difference(providers.WEBHOOK_KINDS, [NODE_POOLS])):
        not_judged = f"Not judged, because {kind.replace('_', ' ')} were not read"
        if needed_for is None:
            lines.append(f"{not_judged}.")
        elif kind in needed_for:
            lines.append(f"{not_judged}: {needed_for[kind]}.")
    return lines
