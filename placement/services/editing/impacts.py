"""Adds to a preview what its edit does to the objectives: the workload's own, and those of its dependants."""

import msgspec

from placement.engine.constraints import fields
from placement.engine.objectives import impact
from placement.engine.predict import borrowing, trying
from placement.engine.scheduler.state import ClusterState
from placement.models import Preview
from placement.services.mirroring import workloads


def add_to(preview: Preview, state: ClusterState) -> ClusterState:
    """Puts a warning of each broken objective before the preview's others. Returns the state after the rollout."""
    # An edit that restarts no pod moves none, so it changes no result.
    if not preview.restarts:
        return state
    workload = workloads.previewable_in(state.snapshot, preview.key)
    edited = fields.with_placement(workload, preview.after)
    after = ClusterState(trying.snapshot_after(state, workload, edited))
    changed = [rolled.key for rolled, _ in borrowing.rollouts_started(state.snapshot, workload, edited)]
    doubts = {}
    if unknown := preview.rollout["unknown"]:
        doubts = dict.fromkeys(changed, f"Where its new pods land is unknown: {'; '.join(unknown)}.")
    found = impact.compare(state, after, changed, doubts).told_to(preview.namespace)
    preview.objectives = msgspec.json.decode(msgspec.json.encode(found))
    preview.warnings = [*preview.objectives["warnings"], *preview.warnings]
    return after
