"""A workload's distribution over time, with the events that explain it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet

from placement.models import Change, Outage, Sample, Workload
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.reports import events
from placement.services.reports.events import Cause as Cause
from placement.services.reports.events import Event as Event

MOST_SAMPLES = 500
_MOST_EVENTS = 200
_SHORTEST = timedelta(minutes=1)


class Down(NamedTuple):
    zone: str
    since: datetime
    until: datetime


@dataclass
class Timeline:
    """Everything is oldest first. The first sample may be from before `since`."""

    since: datetime
    until: datetime
    samples: list[Sample]
    # Whether the span holds more samples than are shown.
    cut_short: bool
    downs: list[Down] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


def timeline(actor: Actor, workload: Workload, now: datetime, span: timedelta | None = None) -> Timeline | None:
    """Returns the workload's history over `span`, or as far back as its samples go. With no samples it is None."""
    newest = list(actor.visible(Sample).filter(**workload.identity)[: MOST_SAMPLES + 1])
    if not newest:
        return None
    samples = newest[:MOST_SAMPLES][::-1]
    since = max(samples[0].at, now - span) if span else samples[0].at
    # The last sample from before the span says where things stood when it began.
    before_span = sum(sample.at <= since for sample in samples)
    samples = samples[max(before_span - 1, 0) :]
    cut_short = len(newest) > MOST_SAMPLES and len(samples) == MOST_SAMPLES

    outages = actor.visible(Outage).filter(Q(ended_at=None) | Q(ended_at__gt=since), cluster=workload.cluster_id)
    happened = [*events.of_samples(samples), *map(events.of_change, _changes(actor, workload, since))]
    downs = []
    for outage in outages[:_MOST_EVENTS]:
        downs.append(Down(outage.zone, max(outage.began_at, since), outage.ended_at or now))
        happened += events.of_outage(outage)
    in_span = [event for event in happened if event.at >= since]
    shown = sorted(in_span, key=lambda event: event.order)[-_MOST_EVENTS:]
    results = events.Results(workload.cluster, shown, samples)
    for event in shown:
        results.fill_in(event)
    return Timeline(
        since=min(since, now - _SHORTEST), until=now, samples=samples, cut_short=cut_short, downs=downs, events=shown
    )


def _changes(actor: Actor, workload: Workload, since: datetime) -> QuerySet[Change]:
    actions = [*audit.PLACEMENT_ACTIONS, *events.MOVES]
    changes = actor.visible(Change).filter(**workload.identity, action__in=actions, at__gte=since)
    return changes.exclude(state=Change.State.FAILED)[:_MOST_EVENTS]
