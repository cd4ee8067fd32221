"""Ends an apply by looking at where the pods are, and holding that against what the preview predicted."""

from placement.engine.cluster import wording
from placement.models import Preview
from placement.models.job_data import ApplyResult
from placement.models.jobs import JobState
from placement.services.base.jobs import Outcome, Run
from placement.services.editing import previews
from placement.services.mirroring import sync, upkeep


def outcome(handle: Run, preview: Preview, state: JobState, message: str, *, rolled_back: bool = False) -> Outcome:
    """Builds the job's outcome: `message`, then the pods by zone, then the prediction if a certain one was wrong."""
    snapshot = sync.fresh(handle.cluster)
    upkeep.do_within(handle, snapshot)
    pods = snapshot.pods_of(preview.key)
    zones = snapshot.distribution(pods)
    pending = sum(not pod.node for pod in pods)
    prediction = previews.prediction_of(preview)

    message += f" Pods by zone: {wording.counts(zones)}"
    message += f"; {pending} Pending." if pending else "."
    rolled_out = state == JobState.SUCCEEDED and preview.restarts
    if rolled_out and prediction.certain and zones != prediction.after:
        message += f" The prediction was {wording.counts(prediction.after)}."

    result = ApplyResult(
        zones=zones, pending=pending, predicted=prediction.after, changed=preview.changed, rolled_back=rolled_back
    )
    return Outcome(state, message, result.stored())
