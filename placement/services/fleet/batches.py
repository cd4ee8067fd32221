"""A default over many workloads: one preview, then a job that rolls a few at a time and halts at the first failure."""

import threading
from collections.abc import Callable, Collection
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.scheduler.state import ClusterState
from placement.models import Batch, Cluster, DefaultPolicy, Job, Preview, Role, Workload
from placement.services.base import access, audit, jobs, timetable
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterDown, Conflict, Invalid, Refused, ServiceError
from placement.services.base.jobs import Outcome, Run
from placement.services.editing import applying, previews
from placement.services.mirroring import sync
from placement.services.mirroring.connections import require_live
from placement.services.rebalance import schedules

AT_ONCE = 3
MOST_AT_ONCE = 10
LARGEST_BATCH = 200
# How long enforcement leaves a workload alone after its preview was refused.
_REFUSAL_HOLDS = timedelta(minutes=30)


def _governed(default: DefaultPolicy) -> list[Workload]:
    return list(
        Workload.objects.filter(cluster=default.cluster, standing__default=default.name).defer("value", "pending_pods")
    )


def preview(actor: Actor, cluster: Cluster, default: DefaultPolicy, leave_out: Collection[Key] = ()) -> Batch:
    actor.require(Role.OPERATOR, default.cluster, default.namespace)
    state = ClusterState(sync.fresh(cluster))
    ready: list[Preview] = []
    skipped = []
    for row in sorted(_governed(default), key=lambda each: each.key):
        standing = row.standing or {}
        code, reason = standing["code"], standing["reason"]
        if code == "due" and (len(ready) == LARGEST_BATCH or row.key in leave_out):
            code, reason = "waiting", "It is left for a later batch."
        elif code == "due":
            try:
                one = previews.previewed(actor, cluster, state, row.key, standing["constraints"])
                if one.refusals:
                    raise Refused(one.refusals[0]["message"])
                if not one.changed:
                    raise Refused("The API server drops the fields that are still missing.")
            except ClusterDown:
                raise
            except ServiceError as error:
                code, reason = "refused", str(error)
            else:
                ready.append(one)
                continue
        if code != "compliant":
            skipped.append({**row.key._asdict(), "code": code, "reason": reason})
    with transaction.atomic():
        batch = Batch.objects.create(
            cluster=cluster.name, namespace=default.namespace, default=default.name, actor=actor.name, skipped=skipped
        )
        for one in ready:
            one.batch = batch
            one.save()
    return batch


def start(actor: Actor, batch: Batch, at_once: int = AT_ONCE) -> Job:
    actor.require(Role.OPERATOR, batch.cluster, batch.namespace)
    if not 1 <= at_once <= MOST_AT_ONCE:
        raise Invalid(f"From 1 to {MOST_AT_ONCE} workloads can roll at once.", "at_once")
    cluster = Cluster.objects.filter(name=batch.cluster).first()
    if cluster is None or timezone.now() - batch.at > applying.PREVIEW_LIFETIME:
        raise Conflict("This preview is out of date. Preview again.")
    require_live(cluster)
    with transaction.atomic():
        job = jobs.create(actor, "bulk-apply", batch.cluster, batch.key, {"at_once": at_once})
        if not Batch.objects.filter(pk=batch.pk, job=None).update(job=job):
            raise Conflict("This preview has been applied already.")
    return job


def _reason_not_to_enforce(cluster: Cluster, default: DefaultPolicy | None) -> str:
    if default is None or default.mode != DefaultPolicy.Mode.ENFORCE or default.halted:
        return "The default is no longer enforced."
    if not timetable.is_open(default.windows, default.time_zone, timezone.now()):
        return "The maintenance window is closed."
    return "The cluster is paused." if cluster.paused else schedules.automatic_pause(cluster)


def _recently_refused(default: DefaultPolicy) -> set[Key]:
    recent = Batch.objects.filter(cluster=default.cluster, default=default.name, at__gt=timezone.now() - _REFUSAL_HOLDS)
    return {
        Key(each["namespace"], each["kind"], each["name"])
        for batch in recent
        for each in batch.skipped
        if each["code"] == "refused"
    }


def enforce_due(cluster_name: str) -> Job | None:
    """After a poll: the job for one default that has workloads to bring in line, if none is running."""
    for default in DefaultPolicy.objects.filter(cluster=cluster_name, mode=DefaultPolicy.Mode.ENFORCE, halted=""):
        due = {row.key for row in _governed(default) if row.standing and row.standing["code"] == "due"}
        if not due or not due - _recently_refused(default):
            continue
        with transaction.atomic():
            cluster = Cluster.objects.select_for_update().filter(name=cluster_name, analysis_due=False).first()
            if (
                cluster is None
                or Job.objects.filter(cluster=cluster_name, action="bulk-apply", state__in=Job.OPEN).exists()
            ):
                return None
            if not _reason_not_to_enforce(cluster, default):
                arguments = {"at_once": AT_ONCE, "enforces": default.pk}
                return jobs.create(
                    access.trusted(f"default {default.name}"),
                    "bulk-apply",
                    cluster_name,
                    Key(default.namespace, "", ""),
                    arguments,
                )
    return None


def run(handle: Run, run_job: Callable[[int], None]) -> Outcome:
    """Each workload is an ordinary apply job, with its own conflict check, audit row and rollback."""
    job, actor = handle.job, access.trusted(handle.job.actor)
    enforced = DefaultPolicy.objects.filter(pk=job.arguments.get("enforces"))
    batch = Batch.objects.filter(job=job).first()
    try:
        if batch is None:
            if (default := enforced.first()) is None:
                return Outcome(Job.State.CANCELLED, "The default was deleted.", {})
            batch = preview(actor, handle.cluster, default, _recently_refused(default))
            batch.job = job
            with transaction.atomic():
                handle.lease.update()
                batch.save()
        outcome = _roll(handle, actor, batch, run_job)
    except ClusterDown:
        raise
    except ServiceError as error:
        outcome = Outcome(Job.State.FAILED, str(error), {})
    if outcome.state == Job.State.FAILED or handle.cancelled:
        with transaction.atomic():
            if enforced.update(halted=f"Job {job.pk}: {outcome.message}"):
                audit.record("zonewise", "halt-enforcement", job.cluster, job.key, outcome.message, job=job)
    return outcome


def _roll(handle: Run, actor: Actor, batch: Batch, run_job: Callable[[int], None]) -> Outcome:
    job, wanted = handle.job, list(batch.previews.order_by("pk"))
    threads: dict[int, threading.Thread] = {}

    def work(job_id: int) -> None:
        try:
            run_job(job_id)
        finally:
            connection.close()

    stopped = ""
    while True:
        children = {each.pk: each for each in Job.objects.filter(arguments__parent=job.pk).order_by("pk")}
        steps = list(job.steps.all())
        for step in steps:
            child = children[step.data["job"]]
            if step.state == Job.State.RUNNING and not child.is_open:
                handle.end(step, child.state, f"{step.key}: {child.message}")
            elif child.is_open and not (child.pk in threads and threads[child.pk].is_alive()):
                # Here rather than through the broker, so that a command needs no worker.
                threads[child.pk] = threading.Thread(target=work, args=(child.pk,), daemon=True)
                threads[child.pk].start()
        done = sum(step.state == Job.State.SUCCEEDED for step in steps)
        rolling = sum(step.state == Job.State.RUNNING for step in steps)
        failed = next((step for step in steps if step.state in (Job.State.FAILED, Job.State.CANCELLED)), None)
        stopped = stopped or _reason_to_stop(handle)
        if not (failed or stopped) and len(steps) < len(wanted) and rolling < job.arguments["at_once"]:
            if _start_next(handle, actor, wanted[len(steps)], may_wait=bool(rolling)):
                continue
        elif not rolling:
            break
        handle.say(f"{done} of {wording.plural(len(wanted), 'workload')} done, {rolling} rolling.", done, len(wanted))
        handle.pause(0.3)
    summary = f"Applied {batch.default or 'the line'} to {done} of {wording.plural(len(wanted), 'workload')}."
    result = {"batch": batch.pk, "applied": done, "not_started": len(wanted) - len(steps), "skipped": batch.skipped}
    if failed:
        return Outcome(Job.State.FAILED, f"{summary} Halted at {failed.message}", result)
    return (
        Outcome(Job.State.CANCELLED, f"{summary} {stopped}", result)
        if done < len(wanted)
        else Outcome(Job.State.SUCCEEDED, summary, result)
    )


def _reason_to_stop(handle: Run) -> str:
    if handle.cancelled:
        return "Cancelled."
    if "enforces" not in handle.job.arguments:
        return ""
    handle.cluster.refresh_from_db()
    return _reason_not_to_enforce(
        handle.cluster, DefaultPolicy.objects.filter(pk=handle.job.arguments["enforces"]).first()
    )


def _start_next(handle: Run, actor: Actor, one: Preview, *, may_wait: bool) -> bool:
    try:
        with transaction.atomic():
            child = applying.create_job(actor, handle.cluster, one, parent=handle.job.pk)
            handle.begin("apply", one.key, f"Applying {one.constraints} to {one.key}.", job=child.pk)
    except Conflict:
        if may_wait:
            return False
        raise
    return True
