"""The last step of an apply whose new pods cannot run: take the patch back, and wait for the pods to return."""

from contextlib import nullcontext
from dataclasses import replace

from django.conf import settings
from django.db import transaction

from placement.engine.cluster.rules import Document
from placement.engine.constraints import fields
from placement.models import Change, Preview, Step
from placement.models.job_data import RolloutData, StepAction
from placement.models.jobs import JobState
from placement.services.base import audit, jobs
from placement.services.base.jobs import Outcome, Run
from placement.services.editing import patching, policies, verifying
from placement.services.editing.following import End, Followed, Patience, follow


def roll_back(handle: Run, preview: Preview, change: Change, patience: Patience, *, cause: str) -> Outcome:
    """Takes the change back in two patches: first its rules, and once the pods are back, its maxUnavailable."""
    step = handle.step(StepAction.ROLLBACK) or handle.begin(StepAction.ROLLBACK, change.key, "Rolling back.")
    halfway = _halfway_back(change)
    if not RolloutData.read(step.data).whole:
        _restore_rules(handle, step, preview, change, halfway, cause)
        # Pods get as long to come back as a healthy rollout would, however short the change's own deadline was.
        seconds = max(patience.unschedulable_seconds, settings.ROLLBACK_SECONDS)
        followed = follow(handle, step, change.workload_uid, halfway, replace(patience, unschedulable_seconds=seconds))
        if followed.end is End.NOT_CREATED:
            return _end_without_pods(handle, preview, change, followed, cause)
        if followed.end is not End.WHOLE:
            message = f"{cause} The change was rolled back, but the workload is not whole yet. {followed.detail}"
            return verifying.outcome(handle, preview, JobState.FAILED, message, rolled_back=True)
        _record_whole(handle, step)
    patching.send_once(handle.cluster, change, before=halfway, sent=change.before, after=change.before)
    handle.end(step, JobState.SUCCEEDED, "Rolled back.")
    message = f"{cause} The change was rolled back, and the workload is whole again."
    return verifying.outcome(handle, preview, JobState.FAILED, message, rolled_back=True)


def _end_without_pods(handle: Run, preview: Preview, change: Change, followed: Followed, cause: str) -> Outcome:
    """Finishes a rollback whose own pods are refused too. They may return later, but no patch of ours can help."""
    patching.send_once(handle.cluster, change, before=_halfway_back(change), sent=change.before, after=change.before)
    ready = sum(pod.ready for pod in followed.snapshot.pods_of(change.key))
    message = (
        f"{cause} The change was rolled back, but the pods have not come back: {ready} of {followed.workload.replicas} "
        f"pods are ready. With the previous template too, {followed.detail}"
    )
    return verifying.outcome(handle, preview, JobState.FAILED, message, rolled_back=True)


def _halfway_back(change: Change) -> Document:
    """Returns the old placement with the change's maxUnavailable, which the way back may need as the way there did."""
    halfway = dict(change.before)
    if fields.MAX_UNAVAILABLE in change.after:
        halfway[fields.MAX_UNAVAILABLE] = change.after[fields.MAX_UNAVAILABLE]
    return halfway


def _restore_rules(handle: Run, step: Step, preview: Preview, change: Change, halfway: Document, cause: str) -> None:
    """Sends the first patch of the rollback, and records it unless an earlier worker did."""
    already_recorded = change.state == Change.State.ROLLED_BACK
    with nullcontext() if already_recorded else handle.calling(step, "rollback", cause):
        restored = patching.send_once(handle.cluster, change, before=change.after, sent=halfway, after=halfway)
    with transaction.atomic():
        if not Change.objects.filter(pk=change.pk, state=Change.State.DONE).update(state=Change.State.ROLLED_BACK):
            return
        handle.note(step, **jobs.ANSWERED)
        audit.record(
            "zonewise",
            "rollback",
            change.cluster,
            change.key,
            cause,
            before=change.after,
            after=change.before,
            job=handle.job,
        )
        if preview.undoes_id:
            # Rolling back an undo puts the change that it undid in force again.
            Change.objects.filter(pk=preview.undoes_id).update(state=Change.State.DONE)
        policies.bring_back(change, restored)


def _record_whole(handle: Run, step: Step) -> None:
    data = RolloutData.read(step.data)
    data.whole = True
    handle.record(step, data)
