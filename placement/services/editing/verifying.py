"""Ends an apply by looking at where the pods are, and holding that against what the preview predicted."""

from placement.engine.cluster import wording
from placement.engine.predict.harm import ProblemCode
from placement.models import Preview
from placement.models.job_data import ApplyResult
from placement.models.jobs import JobState
from placement.services.base.jobs import Outcome, Run
from placement.services.editing import following, previews
from placement.services.mirroring import sync, upkeep


def outcome(handle: Run, preview: Preview, state: JobState, message: str, *, rolled_back: bool = False) -> Outcome:
    """Builds the job's outcome: `message`, then the pods by zone, then the prediction if a certain one was wrong.

    A job that would have succeeded fails if a pod has no node, unless Argo Rollouts has yet to replace the pods.
    """
    snapshot = sync.fresh(handle.cluster)
    upkeep.do_within(handle, snapshot)
    pods = snapshot.pods_of_template(preview.key)
    zones = snapshot.distribution(pods)
    pending = sum(not pod.node for pod in pods)
    prediction = previews.prediction_of(preview)
    is_canary = any(warning.code == ProblemCode.STARTS_CANARY for warning in previews.warnings_of(preview))
    own_pods = snapshot.pods_of(preview.key) if preview.key in snapshot.borrowers else []
    stranded = [pod for pod in (own_pods if is_canary else pods) if pod.unschedulable and not pod.node]

    if is_canary and state == JobState.SUCCEEDED:
        message += " Argo Rollouts takes the update from here."
    if stranded and state == JobState.SUCCEEDED:
        state = JobState.FAILED
        message += (
            f" But {wording.plural(len(stranded), 'pod')} cannot run. {following.cause_of(snapshot, stranded[0])}"
        )
        message += " The patch stays; undo takes it back." if preview.changed else ""
    message += f" Pods by zone: {wording.counts(zones)}"
    message += f"; {pending} Pending." if pending else "."
    rolled_out = state == JobState.SUCCEEDED and preview.restarts and not is_canary
    if rolled_out and prediction.certain and zones != prediction.after:
        message += f" The prediction was {wording.counts(prediction.after)}."

    result = ApplyResult(
        zones=zones, pending=pending, predicted=prediction.after, changed=preview.changed, rolled_back=rolled_back
    )
    return Outcome(state, message, result.stored())
