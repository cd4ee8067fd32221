"""The job that sends a preview's patch, follows the rollout, and takes the patch back if pods are stranded."""

from contextlib import nullcontext, suppress
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from placement.engine.cluster import wording
from placement.engine.cluster.kinds import ROLLOUT
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.rules import Document
from placement.engine.constraints import fields
from placement.engine.predict import harm
from placement.engine.scheduler.state import ClusterState
from placement.models import Change, Cluster, Job, Preview, Role, Step
from placement.models import Workload as WorkloadRow
from placement.services.base import audit, jobs
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterDown, Conflict, Invalid, NotFound, Refused, ServiceError
from placement.services.base.jobs import Outcome, Run
from placement.services.editing import policies, previews
from placement.services.editing.following import End, Followed, Patience, follow
from placement.services.mirroring import mirror, sync, workloads
from placement.services.mirroring.connections import require_live

PREVIEW_LIFETIME = timedelta(hours=1)
LONGEST_DEADLINE = 86400


def refusal(preview: Preview) -> Refused:
    ways_out = "".join(f" {each['description']}: {each['constraints']}." for each in preview.ways_out)
    return Refused(
        " ".join(each["message"] for each in preview.refusals) + (f" Ways out:{ways_out}" if ways_out else "")
    )


def start(
    actor: Actor, preview: Preview, *, force: bool = False, rollback: bool = True, deadline: int | None = None
) -> Job:
    """`deadline` is how many seconds a new pod may be unschedulable before the change counts as failed."""
    actor.require(Role.OPERATOR, preview.cluster, preview.namespace)
    cluster = Cluster.objects.filter(name=preview.cluster).first()
    if cluster is None or timezone.now() - preview.at > PREVIEW_LIFETIME:
        raise Conflict("This preview is out of date. Preview again.")
    require_live(cluster)
    if deadline is not None and not 1 <= deadline <= LONGEST_DEADLINE:
        raise Invalid(f"The deadline is from 1 to {LONGEST_DEADLINE} seconds.", "deadline")
    if preview.refusals and not force:
        raise refusal(preview)
    if previews.read_live(cluster, preview.key).workload.placement != preview.before:
        raise previews.conflict(preview.key, "the preview")
    return create_job(actor, cluster, preview, force=force, rollback=rollback, deadline=deadline)


@transaction.atomic
def create_job(
    actor: Actor, cluster: Cluster, preview: Preview, *, deadline: int | None = None, **options: object
) -> Job:
    _require_own_delivery(preview)
    usual = settings.GROWING_ROLLBACK_SECONDS if cluster.can_grow else settings.ROLLBACK_SECONDS
    arguments = {"preview": preview.pk, "force": False, "rollback": True, "deadline": deadline or usual, **options}
    job = jobs.create(
        actor, "undo" if preview.undoes_id else "apply", cluster.name, preview.key, arguments, exclusive=True
    )
    # Holding the whole group keeps every other job away from its other zones.
    group = WorkloadRow.objects.filter(cluster=cluster, **preview.key._asdict()).values_list("group", flat=True).first()
    for name in group["members"] if group else ():
        if (holder := jobs.lock(job, preview.key._replace(name=name))) != job:
            raise Conflict(f"Job {holder.pk} is working on {name}, and a group is disrupted one zone at a time.")
    return job


def _require_own_delivery(preview: Preview) -> None:
    policy = policies.stored(preview.cluster, preview.key)
    if policy and policy.through_git:
        raise Refused(
            f"The policy of {preview.key} is delivered through Git, "
            "so Zonewise never patches it. Forget the policy first."
        )


def run(handle: Run) -> Outcome:
    preview = Preview.objects.get(pk=handle.job.arguments["preview"])
    if not preview.changed:
        return _unchanged(handle, preview)
    begun = handle.step("patch")
    patching = begun or _intend(handle, preview)
    change = Change.objects.get(pk=patching.data["change"])
    if patching.state == Job.State.RUNNING and handle.cancelled:
        _withdraw_if_unsent(handle, patching, change)
    if patching.state == Job.State.RUNNING:
        _patch(handle, patching, change, preview, resumed=begun is not None)
    patience = Patience(patching.data["tolerated"], handle.job.arguments["deadline"], settings.STALLED_ROLLOUT_SECONDS)
    if patching.state != Job.State.SUCCEEDED:
        return Outcome(patching.state, patching.message, {})
    if not preview.restarts:
        return _outcome(handle, Job.State.SUCCEEDED, "Applied; no pod restarts.", preview)
    if preview.kind == ROLLOUT:
        return _outcome(handle, Job.State.SUCCEEDED, "Applied. Argo Rollouts takes the update from here.", preview)
    rollout = handle.step("rollout") or handle.begin("rollout", preview.key, "Following the rollout.")
    if rollout.state != Job.State.FAILED:
        followed = follow(handle, rollout, preview.workload_uid, change.after, patience)
        if outcome := _ending(handle, rollout, followed, preview):
            return outcome
    return _roll_back(handle, change, preview, rollout.message, patience)


def _default(preview: Preview) -> str:
    return preview.batch.default if preview.batch else ""


def _unchanged(handle: Run, preview: Preview) -> Outcome:
    snapshot = sync.fresh(handle.cluster)
    workload = workloads.in_snapshot(snapshot, preview.key)
    stated = preview.constraints, policies.applied_line(preview.cluster, workload)
    line = policies.resulting_line(ClusterState(snapshot), workload, *stated)
    with transaction.atomic():
        handle.lease.update()
        policies.remember(
            preview.cluster,
            workload,
            line,
            dropped_fields=fields.dropped(preview.sent, preview.after),
            default=_default(preview),
        )
    return _outcome(handle, Job.State.SUCCEEDED, "Already in place: no patch, no rollout.", preview)


def _intend(handle: Run, preview: Preview) -> Step:
    _require_own_delivery(preview)
    snapshot = sync.fresh(handle.cluster)
    workload = workloads.in_snapshot(snapshot, preview.key)
    if workload.placement != preview.before:
        raise previews.conflict(preview.key, "the preview")
    if not handle.job.arguments["force"]:
        edited = previews.send(handle.cluster, workload, preview.before, preview.sent, dry_run=True)
        if refusals := harm.judge(ClusterState(snapshot), workload, edited, None).refusals:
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
            default=_default(preview),
            forced=bool(preview.refusals),
            workload_uid=preview.workload_uid,
            previous_policy=policies.applied_line(preview.cluster, workload),
            job=handle.job,
        )
        tolerated = sum(not pod.node for pod in snapshot.pods_of(preview.key))
        return handle.begin("patch", preview.key, "Patching.", change=change.pk, tolerated=tolerated)


def _withdraw_if_unsent(handle: Run, step: Step, change: Change) -> None:
    """A job that was cancelled while it had no worker must not go on to patch."""
    with suppress(NotFound):
        live = previews.read_live(handle.cluster, change.key).workload
        if (live.uid, live.placement) == (change.workload_uid, change.before):
            with transaction.atomic():
                Change.objects.filter(pk=change.pk).update(state=Change.State.FAILED)
                handle.end(step, Job.State.CANCELLED, "Cancelled before it changed anything.")


def _send_once(handle: Run, change: Change, before: Document, sent: Document, after: Document) -> Workload:
    """After a crash or a lost answer, the cluster itself tells whether the patch was made."""
    live = previews.read_live(handle.cluster, change.key).workload
    if live.uid != change.workload_uid:
        raise Conflict(f"{change.key} was deleted and created again. Nothing was changed; preview again.")
    return live if live.placement == after else previews.send(handle.cluster, live, before, sent, dry_run=False)


def _patch(handle: Run, step: Step, change: Change, preview: Preview, *, resumed: bool) -> None:
    try:
        patched = _send_once(handle, change, preview.before, preview.sent, preview.after)
    except ClusterDown:
        raise
    except ServiceError as error:
        if resumed and isinstance(error, Conflict | NotFound):
            # What would have told whether an earlier attempt was made is gone, so the audit row stays at "intended".
            raise Conflict(
                f"Someone changed or deleted {change.key} before the answer to its patch was recorded, so it is "
                "unknown whether the patch was made. The workload was left as they set it; preview again."
            ) from error
        with transaction.atomic():
            Change.objects.filter(pk=change.pk).update(state=Change.State.FAILED)
            handle.end(step, Job.State.FAILED, str(error))
        raise
    if preview.undoes:
        line = preview.undoes.previous_policy
    else:
        line = policies.resulting_line(
            ClusterState(mirror.load(handle.cluster)), patched, preview.constraints, change.previous_policy
        )
    with transaction.atomic():
        change.state, change.after = Change.State.DONE, patched.placement
        change.save()
        if preview.undoes:
            Change.objects.filter(pk=preview.undoes.pk).update(state=Change.State.UNDONE)
        policies.remember(
            preview.cluster,
            patched,
            line,
            dropped_fields=fields.dropped(preview.sent, patched.placement),
            default=change.default,
        )
        handle.end(step, Job.State.SUCCEEDED, f"Patched {preview.key}.")


def _ending(handle: Run, step: Step, followed: Followed, preview: Preview) -> Outcome | None:
    """None when the change is to be rolled back."""
    if followed.end is End.CANCELLED:
        return _outcome(
            handle,
            Job.State.CANCELLED,
            "Stopped following the rollout. The patch stays; undo takes it back.",
            preview,
        )
    if followed.end is End.WHOLE:
        held = [each["message"] for each in preview.warnings if each["code"] == "held-back"]
        handle.end(step, Job.State.SUCCEEDED, held[0] if held else "The rollout has finished.")
        return _outcome(handle, Job.State.SUCCEEDED, " ".join(["Applied.", *held]), preview)
    if followed.end is End.UNSCHEDULABLE and handle.job.arguments["rollback"]:
        handle.end(step, Job.State.FAILED, followed.detail)
        return None
    return _outcome(handle, Job.State.FAILED, f"{followed.detail} The patch stays; undo takes it back.", preview)


def _roll_back(handle: Run, change: Change, preview: Preview, cause: str, patience: Patience) -> Outcome:
    step = handle.step("rollback") or handle.begin("rollback", change.key, "Rolling back.")
    # The way back may need the change's own maxUnavailable as much as the way there did, so that goes last.
    halfway = change.before | {name: change.after[name] for name in [fields.MAX_UNAVAILABLE] if name in change.after}
    if not step.data.get("whole"):
        recorded = change.state == Change.State.ROLLED_BACK
        with nullcontext() if recorded else handle.calling(step, "rollback", cause):
            restored = _send_once(handle, change, change.after, halfway, halfway)
        with transaction.atomic():
            if Change.objects.filter(pk=change.pk, state=Change.State.DONE).update(state=Change.State.ROLLED_BACK):
                handle.note(step, **jobs.ANSWERED)
                states = {"before": change.after, "after": change.before, "job": handle.job}
                audit.record("zonewise", "rollback", change.cluster, change.key, cause, **states)
                Change.objects.filter(pk=preview.undoes_id or 0).update(state=Change.State.DONE)
                policies.remember(change.cluster, restored, change.previous_policy)
        # Pods get as long to come back as a healthy rollout would, however short the change's own deadline was.
        patience.unschedulable_seconds = max(patience.unschedulable_seconds, settings.ROLLBACK_SECONDS)
        followed = follow(handle, step, change.workload_uid, halfway, patience)
        if followed.end is not End.WHOLE:
            message = f"{cause} The change was rolled back, but the workload is not whole yet. {followed.detail}"
            return _outcome(handle, Job.State.FAILED, message, preview, rolled_back=True)
        handle.note(step, whole=True)
    _send_once(handle, change, halfway, change.before, change.before)
    handle.end(step, Job.State.SUCCEEDED, "Rolled back.")
    message = f"{cause} The change was rolled back, and the workload is whole again."
    return _outcome(handle, Job.State.FAILED, message, preview, rolled_back=True)


def _outcome(handle: Run, state: str, message: str, preview: Preview, *, rolled_back: bool = False) -> Outcome:
    snapshot = sync.fresh(handle.cluster, maintain=True)
    pods = snapshot.pods_of(preview.key)
    zones, pending = snapshot.distribution(pods), sum(not pod.node for pod in pods)
    predicted = preview.rollout["after"]
    message += f" Pods by zone: {wording.counts(zones)}" + (f"; {pending} Pending." if pending else ".")
    if state == Job.State.SUCCEEDED and preview.restarts and preview.rollout["certain"] and zones != predicted:
        message += f" The prediction was {wording.counts(predicted)}."
    result = {
        "zones": zones,
        "pending": pending,
        "predicted": predicted,
        "changed": preview.changed,
        "rolled_back": rolled_back,
    }
    return Outcome(state, message, result)
