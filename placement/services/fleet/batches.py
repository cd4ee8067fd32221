"""Applies a default to many workloads: one preview, then one job, which a person starts or enforcement does."""

from collections.abc import Callable, Collection
from datetime import timedelta

import msgspec
from django.db import transaction
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.engine.constraints.defaults import Standing
from placement.engine.scheduler.state import ClusterState
from placement.models import Batch, Cluster, DefaultPolicy, Job, Lock, Role, Workload
from placement.models.job_data import BulkApplyArguments, JobAction
from placement.models.jobs import JobState
from placement.services.base import access, authors, jobs, timetable
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, Invalid
from placement.services.base.jobs import Outcome, Run
from placement.services.editing import applying, policies
from placement.services.fleet import drafts, setbacks
from placement.services.fleet.rolling import BatchRoller
from placement.services.mirroring import identity, sync
from placement.services.mirroring.connections import require_live
from placement.services.rebalance import schedules

AT_ONCE = 3
MOST_AT_ONCE = 10
LARGEST_BATCH = 200
# How long enforcement leaves a workload alone after its preview was refused.
_REFUSAL_HOLDS = timedelta(minutes=30)


def preview(
    actor: Actor, cluster: Cluster, default: DefaultPolicy, leave_out: Collection[Key] = (), *, unattended: bool = False
) -> Batch:
    """Previews the default on each workload that is due for it, and saves the previews as a batch."""
    actor.require(Role.OPERATOR, default.cluster, default.namespace)
    draft = drafts.BatchDraft(actor, cluster, ClusterState(sync.fresh(cluster)), unattended=unattended)
    standings = _standings_under(default)
    holders = _holders(cluster.name)
    for key in sorted(standings):
        standing = standings[key]
        if standing.code == "compliant":
            continue
        if standing.code != "due":
            draft.skip(key, standing.code, standing.reason)
        elif key in holders:
            draft.skip(key, "waiting", f"Job {holders[key]} is working on it.")
        elif len(draft.ready) == LARGEST_BATCH or key in leave_out:
            draft.skip(key, "waiting", "It is left for a later batch.")
        else:
            reason = "The API server drops the fields that are still missing."
            draft.add(key, standing.constraints, reason_if_unchanged=reason)
    return draft.save(namespace=default.namespace, default=default.name)


def _holders(cluster: str) -> dict[Key, int]:
    """Returns the id of the job that has each locked workload."""
    return {lock.key: lock.job_id for lock in Lock.objects.filter(cluster=cluster)}


def _governed(default: DefaultPolicy) -> list[Workload]:
    rows = Workload.objects.filter(cluster=default.cluster, standing__default=default.name)
    return list(rows.defer("value", "pending_pods"))


def _standings_under(default: DefaultPolicy) -> dict[Key, Standing]:
    """Returns the standing of each workload that the default governs, as of the last analysis."""
    return {row.key: msgspec.convert(row.standing, Standing) for row in _governed(default)}


def unsettled_under(default: DefaultPolicy) -> set[Key]:
    """Returns the workloads for which the default is due, or will be once their pods are available."""
    return {key for key, standing in _standings_under(default).items() if standing.code in ("due", "waiting")}


def start(actor: Actor, batch: Batch, at_once: int = AT_ONCE) -> Job:
    """Queues the job that applies a previewed batch. A batch can be applied only once."""
    actor.require(Role.OPERATOR, batch.cluster, batch.namespace)
    if not 1 <= at_once <= MOST_AT_ONCE:
        raise Invalid(f"From 1 to {MOST_AT_ONCE} workloads can roll at once.", "at_once")
    cluster = identity.same_cluster(batch.cluster, batch.at)
    if timezone.now() - batch.at > applying.PREVIEW_LIFETIME:
        raise Conflict("This preview is out of date. Preview again.")
    require_live(cluster)
    if not Batch.objects.filter(pk=batch.pk, job__isnull=False).exists():
        _require_same_default(batch)
    arguments = BulkApplyArguments(at_once=at_once)
    with transaction.atomic():
        job = jobs.create(actor, JobAction.BULK_APPLY, batch.cluster, batch.key, arguments.stored())
        if not Batch.objects.filter(pk=batch.pk, job=None).update(job=job):
            raise Conflict("This preview has been applied already.")
    return job


def _require_same_default(batch: Batch) -> None:
    """Raises Conflict if the batch's default no longer asks for what was previewed."""
    if batch.default and not DefaultPolicy.objects.filter(cluster=batch.cluster, name=batch.default).exists():
        raise Conflict(f"The default {batch.default} was deleted since this preview. Nothing was applied.")
    for preview in batch.previews.all():
        if Workload.objects.filter(cluster=batch.cluster, **preview.key._asdict()).exists():
            policies.require_same_default(preview)


def enforce_due(cluster_name: str) -> Job | None:
    """Queues a job for the first enforced default that has workloads due, unless a bulk apply is open already."""
    for default in DefaultPolicy.objects.filter(cluster=cluster_name, mode=DefaultPolicy.Mode.ENFORCE, halted=""):
        if not _has_workloads_due(default) or setbacks.back_off_of(default):
            continue
        with transaction.atomic():
            live = Cluster.objects.filter(name=cluster_name, imported=False, analysis_due=False)
            cluster = live.select_for_update().first()
            open_jobs = Job.objects.filter(cluster=cluster_name, action=JobAction.BULK_APPLY, state__in=Job.OPEN)
            if cluster is None or open_jobs.exists():
                return None
            if _reason_not_to_enforce(cluster, default):
                continue
            actor = access.trusted(f"default {default.name}")
            scope = Key(default.namespace, "", "")
            arguments = BulkApplyArguments(at_once=AT_ONCE, enforces=default.pk)
            return jobs.create(actor, JobAction.BULK_APPLY, cluster_name, scope, arguments.stored())
    return None


def _has_workloads_due(default: DefaultPolicy) -> bool:
    due = {key for key, standing in _standings_under(default).items() if standing.code == "due"}
    if not due:
        return False
    return not due.issubset(_recently_refused(default) | _holders(default.cluster).keys())


def _recently_refused(default: DefaultPolicy) -> set[Key]:
    recent = Batch.objects.filter(cluster=default.cluster, default=default.name, at__gt=timezone.now() - _REFUSAL_HOLDS)
    if default.retried_at:
        recent = recent.filter(at__gt=default.retried_at)
    refused: set[Key] = set()
    for batch in recent:
        refused.update(skip.key for skip in drafts.skipped_in(batch) if skip.code == drafts.REFUSED)
    return refused


def _reason_not_to_enforce(cluster: Cluster, default: DefaultPolicy | None) -> str:
    """Says why the default may not be enforced at this moment. Returns blank if it may."""
    if default is None or default.mode != DefaultPolicy.Mode.ENFORCE or default.halted:
        return "The default is no longer enforced."
    if not timetable.is_open(default.windows, default.time_zone, timezone.now()):
        return "The maintenance window is closed."
    if cluster.paused:
        return "The cluster is paused."
    lapse = authors.lapse(default)
    return lapse.message if lapse else schedules.automatic_pause(cluster)


def run(handle: Run, run_job: Callable[[int], None]) -> Outcome:
    """Runs a bulk apply. `run_job` is given the id of each workload's own apply job, and runs it to its end."""
    actor = access.trusted(handle.job.actor)
    enforced_id = BulkApplyArguments.read(handle.job.arguments).enforces
    batch = Batch.objects.filter(job=handle.job).first()
    # A job that enforcement started has no batch until it previews one.
    if batch is None:
        default = _find_default(enforced_id)
        if default is None:
            return Outcome(JobState.CANCELLED, "The default was deleted.", {})
        batch = _preview_for_job(handle, actor, default)
    return BatchRoller(handle, actor, batch, run_job).roll(lambda: _reason_to_stop(handle, enforced_id))


def _find_default(default_id: int | None) -> DefaultPolicy | None:
    return None if default_id is None else DefaultPolicy.objects.filter(pk=default_id).first()


def _preview_for_job(handle: Run, actor: Actor, default: DefaultPolicy) -> Batch:
    batch = preview(actor, handle.cluster, default, leave_out=_recently_refused(default), unattended=True)
    batch.job = handle.job
    with transaction.atomic():
        handle.lease.update()
        batch.save()
    return batch


def _reason_to_stop(handle: Run, enforced_id: int | None) -> str:
    """Says why the job must start no more workloads. Returns blank if it may go on."""
    if handle.cancelled:
        return "Cancelled."
    if enforced_id is None:
        return ""
    handle.cluster.refresh_from_db()
    return _reason_not_to_enforce(handle.cluster, _find_default(enforced_id))
