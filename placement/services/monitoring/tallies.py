"""Counts how jobs ended and how often their predictions held, each job once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet

from placement.models import CountedJob, Job, Preview, Step, Tally
from placement.services.base.access import Actor
from placement.services.monitoring import alerts

_AT_ONCE = 200
# A move that failed otherwise, such as by a pod that never became ready, says nothing of where pods are placed.
_MISSED_MOVES = ("landed-elsewhere", "replacement-pending")


class Counted(NamedTuple):
    cluster: str
    namespace: str
    subject: str
    action: str
    outcome: str


def _uncounted(jobs: QuerySet[Job]) -> QuerySet[Job]:
    return jobs.filter(finished_at__isnull=False, counted__isnull=True).order_by("pk").prefetch_related("steps")


def _predictions(job: Job, step: Step, preview: Preview | None) -> Iterator[tuple[str, str]]:
    if step.action == "move" and step.state == Job.State.SUCCEEDED:
        yield "move", "hit"
    elif step.action == "move" and step.data.get("code") in _MISSED_MOVES:
        yield "move", "miss"
    elif step.action == "rollout" and preview and preview.rollout["certain"]:
        held_back = any(each["code"] == "held-back" for each in preview.warnings)
        if job.state == Job.State.SUCCEEDED and not held_back:
            yield "rollout", "hit" if job.result["zones"] == job.result["predicted"] else "miss"
        elif job.result.get("rolled_back"):
            yield "rollout", "hit" if preview.rollout["stranded"] else "miss"


def _counts(jobs: Sequence[Job]) -> Counter[Counted]:
    previews = Preview.objects.only("rollout", "warnings").in_bulk(
        [job.arguments["preview"] for job in jobs if "preview" in job.arguments]
    )
    counts: Counter[Counted] = Counter()
    for job in jobs:
        counts[Counted(job.cluster, job.namespace, "job", job.action, job.state)] += 1
        for step in job.steps.all():
            for action, outcome in _predictions(job, step, previews.get(job.arguments.get("preview"))):
                counts[Counted(job.cluster, step.namespace, "prediction", action, outcome)] += 1
    return counts


def count_ended_jobs() -> None:
    """Also queues the news of those that failed."""
    while jobs := list(_uncounted(Job.objects.all())[:_AT_ONCE]):
        counts = _counts(jobs)
        try:
            with transaction.atomic():
                CountedJob.objects.bulk_create(CountedJob(job=job) for job in jobs)
                for key, count in sorted(counts.items()):
                    tally, _ = Tally.objects.get_or_create(**key._asdict())
                    Tally.objects.filter(pk=tally.pk).update(count=F("count") + count)
                alerts.announce_failures(jobs)
        except IntegrityError:
            # Another worker has marked one of them, and is counting the rest.
            return


def totals(actor: Actor) -> Counter[Counted]:
    """Up to this moment, whether or not a worker is running. Call it inside a consistent read."""
    stored: Any = actor.visible(Tally).values_list(*Counted._fields, "count")
    counts = Counter({Counted(*key): count for *key, count in stored})
    return counts + _counts(list(_uncounted(actor.visible(Job))))
