"""Starts and runs the job that applies a preview, be it an edit or an undo.

The job has up to three steps, each in a module of its own: `patching` sends the patch, `following` watches the rollout,
and `rolling_back` takes the patch back if new pods find no node or cannot be created.
"""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from placement.engine.cluster import kinds
from placement.engine.predict.harm import ProblemCode
from placement.models import Change, Cluster, Job, Preview, Role, Step
from placement.models import Workload as WorkloadRow
from placement.models.job_data import ApplyArguments, JobAction, PatchData, StepAction
from placement.models.jobs import JobState
from placement.services.base import jobs, node_arrival
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, Invalid, Refused
from placement.services.base.jobs import Outcome, Run
from placement.services.editing import operator_patches, patching, policies, previews, rolling_back, verifying
from placement.services.editing.following import End, Patience, follow
from placement.services.mirroring import identity
from placement.services.mirroring.connections import require_live

PREVIEW_LIFETIME = timedelta(hours=1)
LONGEST_DEADLINE = 86400


def refusal(preview: Preview) -> Refused:
    """Builds the error that says why the preview was refused, and which other lines would work."""
    sentences = [problem.message for problem in previews.refusals_of(preview)]
    if ways_out := previews.ways_out_of(preview):
        sentences.append("Ways out:")
        sentences += [f"{fix.description}: {fix.constraints}." for fix in ways_out]
    return Refused(" ".join(sentences))


def start(
    actor: Actor, preview: Preview, *, force: bool = False, rollback: bool = True, deadline: int | None = None
) -> Job:
    """Checks that the preview can still be applied, and queues the job that applies it.

    `deadline` is how many seconds a new pod may be unschedulable before the change counts as failed.
    """
    actor.require(Role.OPERATOR, preview.cluster, preview.namespace)
    cluster = identity.same_cluster(preview.cluster, preview.at)
    if timezone.now() - preview.at > PREVIEW_LIFETIME:
        raise Conflict("This preview is out of date. Preview again.")
    require_live(cluster)
    if deadline is not None and not 1 <= deadline <= LONGEST_DEADLINE:
        raise Invalid(f"The deadline is from 1 to {LONGEST_DEADLINE} seconds.", "deadline")
    if not preview.patchable and not preview.refusals:
        raise Refused(f"{preview.key} already has this placement, and only its operator changes it.")
    if preview.refusals and not (force and preview.patchable):
        raise Refused(f"{refusal(preview)} {operator_patches.next_step(preview)}".rstrip())
    if previews.read_live(cluster, preview.key).workload.placement != preview.before:
        raise previews.conflict(preview.key, "the preview")
    policies.require_same_default(preview)
    return create_job(actor, cluster, preview, force=force, rollback=rollback, deadline=deadline)


@transaction.atomic
def create_job(actor: Actor, cluster: Cluster, preview: Preview, *, deadline: int | None = None, **options: Any) -> Job:
    """Queues the job and locks its workload, without the checks of `start`. `options` are ApplyArguments' fields."""
    policies.require_own_delivery(preview.cluster, preview.key)
    arguments = ApplyArguments(preview=preview.pk, deadline=deadline or _usual_deadline(cluster, preview), **options)
    action = JobAction.UNDO if preview.undoes_id else JobAction.APPLY
    job = jobs.create(actor, action, cluster.name, preview.key, arguments.stored(), exclusive=True)
    _lock_group(job, cluster)
    return job


def _usual_deadline(cluster: Cluster, preview: Preview) -> float:
    needs_nodes = any(warning.code == ProblemCode.NEEDS_NODES for warning in previews.warnings_of(preview))
    least: float = settings.GROWING_ROLLBACK_SECONDS if cluster.can_grow or needs_nodes else settings.ROLLBACK_SECONDS
    return max([least, *(node_arrival.deadline(new.seconds) for new in previews.prediction_of(preview).new_nodes)])


def _lock_group(job: Job, cluster: Cluster) -> None:
    """Locks every member of the workload's group, which keeps other jobs away from the group's other zones."""
    group = WorkloadRow.objects.filter(cluster=cluster, **job.key._asdict()).values_list("group", flat=True).first()
    if not group:
        return
    for member in group["members"]:
        holder = jobs.lock(job, job.key._replace(name=member))
        if holder != job:
            raise Conflict(f"Job {holder.pk} is working on {member}, and a group is disrupted one zone at a time.")


def run(handle: Run) -> Outcome:
    """Runs an apply or an undo. After a crash it is called again, and goes on from the steps that were recorded."""
    arguments = ApplyArguments.read(handle.job.arguments)
    preview = Preview.objects.get(pk=arguments.preview)
    if not preview.changed:
        patching.remember_without_patching(handle, preview)
        return verifying.outcome(handle, preview, JobState.SUCCEEDED, "Already in place: no patch, no rollout.")

    patch_step, change = patching.patch(handle, preview, force=arguments.force)
    if patch_step.state != JobState.SUCCEEDED:
        return Outcome(JobState(patch_step.state), patch_step.message, {})
    already_pending = PatchData.read(patch_step.data).tolerated
    is_canary = kinds.of(preview.kind).update is kinds.Update.BY_CANARY
    # An edit that restarts nothing, such as max-unavailable=1, can set a rollout that hangs going again.
    frees_pods = already_pending > previews.prediction_of(preview).stranded
    if not preview.restarts and (is_canary or not frees_pods):
        return verifying.outcome(handle, preview, JobState.SUCCEEDED, "Applied; no pod restarts.")
    if is_canary:
        return verifying.outcome(handle, preview, JobState.SUCCEEDED, "Applied.")

    patience = Patience(
        tolerated=already_pending,
        unschedulable_seconds=arguments.deadline,
        stalled_seconds=settings.STALLED_ROLLOUT_SECONDS,
    )
    return _roll_out(handle, preview, change, patience, may_roll_back=arguments.rollback and preview.restarts)


def _roll_out(handle: Run, preview: Preview, change: Change, patience: Patience, *, may_roll_back: bool) -> Outcome:
    """Follows the rollout that the patch began, and rolls the patch back if new pods cannot run."""
    step = handle.step(StepAction.ROLLOUT) or handle.begin(StepAction.ROLLOUT, preview.key, "Following the rollout.")
    if step.state == JobState.FAILED:
        # The job was interrupted after it had decided to roll back.
        return rolling_back.roll_back(handle, preview, change, patience, cause=step.message)

    followed = follow(handle, step, preview.workload_uid, change.after, patience)
    may_yet_run = handle.cluster.can_grow or not previews.prediction_of(preview).stranded
    if followed.end is End.WHOLE and patience.tolerated and may_yet_run:
        # As many pods were Pending before, so these are waited for, but are no reason to roll back.
        followed = follow(handle, step, preview.workload_uid, change.after, replace(patience, tolerated=0))
        may_roll_back = False
    if followed.end is End.WHOLE:
        return _succeed(handle, step, preview)
    if followed.end is End.CANCELLED:
        message = "Stopped following the rollout. The patch stays; undo takes it back."
        return verifying.outcome(handle, preview, JobState.CANCELLED, message)
    if followed.end in (End.UNSCHEDULABLE, End.NOT_CREATED) and may_roll_back:
        handle.end(step, JobState.FAILED, followed.detail)
        return rolling_back.roll_back(handle, preview, change, patience, cause=followed.detail)
    message = f"{followed.detail} The patch stays; undo takes it back."
    return verifying.outcome(handle, preview, JobState.FAILED, message)


def _succeed(handle: Run, step: Step, preview: Preview) -> Outcome:
    """Ends the rollout's step, and repeats the preview's warning if the workload holds some of its pods back."""
    held_back = [warning.message for warning in previews.warnings_of(preview) if warning.code == ProblemCode.HELD_BACK]
    handle.end(step, JobState.SUCCEEDED, held_back[0] if held_back else "The rollout has finished.")
    return verifying.outcome(handle, preview, JobState.SUCCEEDED, " ".join(["Applied.", *held_back]))
