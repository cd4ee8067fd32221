"""Counts how jobs ended and how often their predictions held, each job once."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet

from placement.engine.predict.harm import ProblemCode
from placement.engine.rebalance.guards import ObstacleCode
from placement.models import CountedJob, Job, Preview, Step, Tally
from placement.models.job_data import ApplyArguments, ApplyResult, Failure, MoveData, RolloutData, StepAction
from placement.services.base.access import Actor
from placement.services.monitoring import alerts

_AT_ONCE = 200
# A move that failed otherwise, such as by a pod that never became ready, says nothing of where pods are placed.
_MISSED_MOVES = (ObstacleCode.LANDED_ELSEWHERE, ObstacleCode.REPLACEMENT_PENDING)


class Counted(NamedTuple):
    cluster: str
    namespace: str
    subject: str
    action: str
    outcome: str


def _uncounted(jobs: QuerySet[Job]) -> QuerySet[Job]:
    return jobs.filter(finished_at__isnull=False, counted__isnull=True).order_by("pk").prefetch_related("steps")


def _apply_result(job: Job) -> ApplyResult | None:
    """Returns None for a job that ended before it could compare zones: its result is empty, or only an error."""
    return None if job.result.keys() <= set(Failure.__struct_fields__) else ApplyResult.read(job.result)


def _move_prediction_held(step: Step) -> bool | None:
    """Returns whether the pod landed as predicted, or None if the move says nothing either way."""
    if step.state == Job.State.SUCCEEDED:
        return True
    return False if MoveData.read(step.data).code in _MISSED_MOVES else None


def _rollout_prediction_held(job: Job, step: Step, preview: Preview | None) -> bool | None:
    """Returns whether the rollout went as its preview was certain it would, or None if it says nothing either way."""
    if preview is None or not preview.rollout["certain"]:
        return None
    result = _apply_result(job)
    if result is None:
        return None
    held_back = any(warning["code"] == ProblemCode.HELD_BACK for warning in preview.warnings)
    if job.state == Job.State.SUCCEEDED and not held_back:
        return result.zones == result.predicted
    # Pods that were refused never reached the scheduler, which is all that the prediction is about.
    if result.rolled_back and RolloutData.read(step.data).refused_since is None:
        return bool(preview.rollout["stranded"])
    return None


def _previews_by_job(jobs: Sequence[Job]) -> dict[int, Preview | None]:
    """Returns the preview of each job that followed a rollout, or None where it has been deleted."""
    preview_ids = {}
    for job in jobs:
        if any(step.action == StepAction.ROLLOUT for step in job.steps.all()):
            preview_ids[job.pk] = ApplyArguments.read(job.arguments).preview
    previews = Preview.objects.only("rollout", "warnings").in_bulk(list(preview_ids.values()))
    return {job_id: previews.get(preview_id) for job_id, preview_id in preview_ids.items()}


def _counts(jobs: Sequence[Job]) -> Counter[Counted]:
    previews = _previews_by_job(jobs)
    counts: Counter[Counted] = Counter()
    for job in jobs:
        counts[Counted(job.cluster, job.namespace, subject="job", action=job.action, outcome=job.state)] += 1
        for step in job.steps.all():
            held = None
            if step.action == StepAction.MOVE:
                held = _move_prediction_held(step)
            elif step.action == StepAction.ROLLOUT:
                held = _rollout_prediction_held(job, step, previews[job.pk])
            if held is not None:
                prediction = Counted(
                    job.cluster,
                    step.namespace,
                    subject="prediction",
                    action=step.action,
                    outcome="hit" if held else "miss",
                )
                counts[prediction] += 1
    return counts


def count_ended_jobs() -> None:
    """Adds the jobs that have ended to the stored counts, and queues their news."""
    while jobs := list(_uncounted(Job.objects.all())[:_AT_ONCE]):
        counts = _counts(jobs)
        try:
            with transaction.atomic():
                CountedJob.objects.bulk_create(CountedJob(job=job) for job in jobs)
                for key, count in sorted(counts.items()):
                    tally, _ = Tally.objects.get_or_create(**key._asdict())
                    Tally.objects.filter(pk=tally.pk).update(count=F("count") + count)
                alerts.announce_failures(jobs)
                alerts.ask_for_approvals(jobs)
        except IntegrityError:
            # Another worker has marked one of them, and is counting the rest.
            return


def totals(actor: Actor) -> Counter[Counted]:
    """Returns the counts up to this moment, whether or not a worker is running. Call it inside a consistent read."""
    stored: Any = actor.visible(Tally).values_list(*Counted._fields, "count")
    counts = Counter({Counted(*key): count for *key, count in stored})
    return counts + _counts(list(_uncounted(actor.visible(Job))))
