"""What a failure does to enforcement, and how a person has it tried again.

An error that may pass makes it back off. Any other failure, and a cancellation, halts it. A workload whose default was
taken back is given up on, which `mirroring.governing` works out from the audit rows.
"""

from datetime import datetime
from itertools import takewhile

import msgspec
from django.db import transaction
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.engine.constraints.defaults import Standing
from placement.models import AppliedPolicy, DefaultPolicy, Job, Role, Workload
from placement.models.job_data import BulkApplyArguments, JobAction
from placement.models.jobs import JobState
from placement.services.base import audit, retrying
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict
from placement.services.base.jobs import Outcome
from placement.services.mirroring import clusters, sync


class BackOff(msgspec.Struct, frozen=True):
    """Until when enforcement waits, and the job whose failure made it."""

    until: datetime
    job: int
    reason: str


def back_off_of(default: DefaultPolicy) -> BackOff | None:
    """Returns the wait that the default's latest failures call for, or None if there is none or it is over."""
    if default.halted or default.mode != DefaultPolicy.Mode.ENFORCE:
        return None
    ended = Job.objects.filter(cluster=default.cluster, action=JobAction.BULK_APPLY, finished_at__isnull=False)
    if default.retried_at:
        ended = ended.filter(created_at__gt=default.retried_at)
    latest = ended.filter(arguments__enforces=default.pk).defer("result")[: retrying.MOST_FAILURES_COUNTED]
    failed = list(takewhile(lambda job: job.state == JobState.FAILED, latest))
    if not failed:
        return None
    last = failed[0]
    assert last.finished_at is not None
    until = last.finished_at + retrying.back_off(len(failed))
    return BackOff(until=until, job=last.pk, reason=last.message) if until > timezone.now() else None


def halt_if_lasting(job: Job, outcome: Outcome) -> None:
    """Halts the default that a bulk apply enforced, if someone cancelled the job or its failure will not pass."""
    default_id = BulkApplyArguments.read(job.arguments).enforces
    was_cancelled = Job.objects.filter(pk=job.pk, cancel_requested=True).exists()
    is_lasting = outcome.state == JobState.FAILED and not retrying.may_pass(outcome.result)
    if default_id is None or not (was_cancelled or is_lasting):
        return
    if DefaultPolicy.objects.filter(pk=default_id).update(halted=f"Job {job.pk}: {outcome.message}"):
        audit.record("zonewise", "halt-enforcement", job.cluster, job.key, outcome.message, job=job)


@transaction.atomic
def retry(actor: Actor, default: DefaultPolicy) -> None:
    """Lifts a halt and a back-off. Workloads that the default has given up on stay so."""
    actor.require(Role.OPERATOR, default.cluster, default.namespace)
    before = {"halted": default.halted} if default.halted else {}
    default.halted = ""
    default.retried_at = timezone.now()
    default.save(update_fields=["halted", "retried_at"])
    summary = f"Let enforcement of default {default.name} go on."
    audit.record(
        actor.name, audit.RETRY_DEFAULT, default.cluster, Key(default.namespace, "", ""), summary, before=before
    )


def retry_workload(actor: Actor, default: DefaultPolicy, key: Key) -> None:
    """Lets the default be applied again to a workload that it has given up on."""
    actor.require(Role.OPERATOR, default.cluster, key.namespace)
    cluster = clusters.find(actor, default.cluster)
    identity = {"cluster": cluster.name, **key._asdict()}
    stored = Workload.objects.filter(**identity).values_list("standing", flat=True).first()
    standing = msgspec.convert(stored, Standing) if stored else None
    if standing is None or (standing.default, standing.code) != (default.name, "gave-up"):
        raise Conflict(f"Default {default.name} has not given up on {key}.")
    with transaction.atomic():
        # What the workload has now counts as its own from here on, and no longer as drift.
        AppliedPolicy.objects.filter(**identity).exclude(default="").delete()
        summary = f"Let default {default.name} be applied again."
        before = {"gave_up": standing.reason}
        audit.record(actor.name, audit.RETRY_DEFAULT, cluster.name, key, summary, default=default.name, before=before)
    sync.reanalyse(cluster)
