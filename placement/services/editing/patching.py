"""The first step of an apply: record the intent, send the patch exactly once, and record that it was made."""

from django.db import transaction

from placement.engine.cluster.objects import Workload
from placement.engine.cluster.rules import Document
from placement.engine.scheduler.state import ClusterState
from placement.models import Change, Cluster, Preview, Step
from placement.models.job_data import PatchData, StepAction
from placement.models.jobs import JobState
from placement.services.base import audit
from placement.services.base.errors import ClusterDown, Conflict, NotFound, Refused, ServiceError
from placement.services.base.jobs import Run
from placement.services.editing import judging, policies, previews
from placement.services.mirroring import mirror, sync, workloads


def patch(handle: Run, preview: Preview, *, force: bool) -> tuple[Step, Change]:
    """Carries the patch step to its end, from wherever an earlier worker left it. Returns it with its audit row."""
    earlier_step = handle.step(StepAction.PATCH)
    step = earlier_step or _record_intent(handle, preview, force=force)
    change = Change.objects.get(pk=PatchData.read(step.data).change)
    # A job that was cancelled while it had no worker must not go on to patch.
    if step.state == JobState.RUNNING and handle.cancelled and _is_unsent(handle.cluster, change):
        _record_not_made(handle, step, change, JobState.CANCELLED, "Cancelled before it changed anything.")
    if step.state == JobState.RUNNING:
        patched = _send(handle, step, change, preview, resumed=earlier_step is not None)
        _record_made(handle, step, change, preview, patched)
    return step, change


def _record_intent(handle: Run, preview: Preview, *, force: bool) -> Step:
    """Checks the preview against the cluster as it is now, then writes the audit row and the step."""
    policies.require_own_delivery(preview.cluster, preview.key)
    snapshot = sync.fresh(handle.cluster)
    workload = workloads.in_snapshot(snapshot, preview.key)
    if workload.placement != preview.before:
        raise previews.conflict(preview.key, "the preview")
    policies.require_same_default(preview)
    if not force:
        edited = previews.send(handle.cluster, workload, preview.before, preview.sent, dry_run=True)
        if refusals := judging.judge(handle.cluster, ClusterState(snapshot), workload, edited, None).refusals:
            raise Refused(f"The cluster has changed since the preview, and nothing was patched. {refusals[0].message}")
    previews.require_upkeep(handle.cluster, workload, preview.sent)
    with transaction.atomic():
        change = audit.record(
            handle.job.actor,
            handle.job.action,
            preview.cluster,
            preview.key,
            f"Undid change {preview.undoes_id}." if preview.undoes_id else preview.constraints,
            state=Change.State.INTENDED,
            before=preview.before,
            after=preview.after,
            default=policies.default_of(preview),
            forced=bool(preview.refusals),
            workload_uid=preview.workload_uid,
            job=handle.job,
            **policies.as_previous(preview.cluster, preview.key),
        )
        already_pending = sum(not pod.node for pod in snapshot.pods_of(preview.key))
        data = PatchData(change=change.pk, tolerated=already_pending)
        return handle.begin(StepAction.PATCH, preview.key, "Patching.", **data.stored())


def _is_unsent(cluster: Cluster, change: Change) -> bool:
    """Whether the cluster shows that the patch was never made."""
    try:
        live = previews.read_live(cluster, change.key).workload
    except NotFound:
        return False
    return live.uid == change.workload_uid and live.placement == change.before


def _send(handle: Run, step: Step, change: Change, preview: Preview, *, resumed: bool) -> Workload:
    """Sends the patch and returns the patched workload. If the patch is turned down, that is recorded and raised."""
    try:
        return send_once(handle.cluster, change, before=preview.before, sent=preview.sent, after=preview.after)
    except ClusterDown:
        raise
    except ServiceError as error:
        if resumed and isinstance(error, Conflict | NotFound):
            # What would have told whether an earlier attempt was made is gone, so the audit row stays at "intended".
            raise Conflict(
                f"Someone changed or deleted {change.key} before the answer to its patch was recorded, so it is "
                "unknown whether the patch was made. The workload was left as they set it; preview again."
            ) from error
        _record_not_made(handle, step, change, JobState.FAILED, str(error))
        raise


def send_once(cluster: Cluster, change: Change, *, before: Document, sent: Document, after: Document) -> Workload:
    """Patches the workload's placement from `before` to `sent`, unless it is `after` already.

    After a crash or a lost answer, only the cluster itself can tell whether the patch was made.
    """
    live = previews.read_live(cluster, change.key).workload
    if live.uid != change.workload_uid:
        raise previews.recreated(change.key)
    if live.placement == after:
        return live
    return previews.send(cluster, live, before, sent, dry_run=False)


@transaction.atomic
def _record_not_made(handle: Run, step: Step, change: Change, state: JobState, message: str) -> None:
    Change.objects.filter(pk=change.pk).update(state=Change.State.FAILED)
    handle.end(step, state, message)


def _record_made(handle: Run, step: Step, change: Change, preview: Preview, patched: Workload) -> None:
    """Marks the audit row as done, stores the workload's new policy and ends the step, in one transaction."""
    state = ClusterState(mirror.load(handle.cluster))
    with transaction.atomic():
        change.state = Change.State.DONE
        change.after = patched.placement
        change.save()
        if preview.undoes:
            Change.objects.filter(pk=preview.undoes.pk).update(state=Change.State.UNDONE)
            policies.bring_back(preview.undoes, patched)
        else:
            policies.remember_edit(state, preview, patched)
        handle.end(step, JobState.SUCCEEDED, f"Patched {preview.key}.")


def remember_without_patching(handle: Run, preview: Preview) -> None:
    """Stores the policy of a workload that has the previewed placement already."""
    snapshot = sync.fresh(handle.cluster)
    workload = workloads.editable_in(snapshot, preview.key)
    state = ClusterState(snapshot)
    with transaction.atomic():
        handle.lease.update()
        before = policies.as_audited(preview.cluster, preview.key)
        policies.remember_edit(state, preview, workload)
        after = policies.as_audited(preview.cluster, preview.key)
        # Though nothing is patched, spread=off now keeps a default away.
        if after != before:
            summary = preview.constraints
            audit.record(
                handle.job.actor,
                "expect",
                preview.cluster,
                preview.key,
                summary,
                before=before,
                after=after,
                job=handle.job,
            )
    sync.request_analysis(preview.cluster)
