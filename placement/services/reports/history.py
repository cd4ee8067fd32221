"""A workload's distribution over time, with the events that explain it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple

from django.db.models import Q

from placement.engine.cluster import wording
from placement.models import Change, Outage, Sample, Workload
from placement.services.base import audit
from placement.services.base.access import Actor

Cause = Literal["rollout", "scaling", "edit", "move", "outage"]
MOST_SAMPLES = 500
_MOST_EVENTS = 200
_SHORTEST = timedelta(minutes=1)


class Down(NamedTuple):
    zone: str
    since: datetime
    until: datetime


@dataclass
class Event:
    at: datetime
    cause: Cause
    text: str
    job: int | None = None
    # Where things stood when the next event came, or stand now.
    afterwards: Sample | None = None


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

    events = [*_of_samples(samples), *_of_changes(actor, workload, since)]
    downs = []
    outages = actor.visible(Outage).filter(Q(ended_at=None) | Q(ended_at__gt=since), cluster=workload.cluster_id)
    for outage in outages[:_MOST_EVENTS]:
        downs.append(Down(outage.zone, max(outage.began_at, since), outage.ended_at or now))
        events.append(Event(outage.began_at, "outage", f"Zone {outage.zone} failed."))
        if outage.ended_at:
            events.append(Event(outage.ended_at, "outage", f"Zone {outage.zone} came back."))
    in_span = [event for event in events if event.at >= since]
    shown = sorted(in_span, key=lambda event: event.at)[-_MOST_EVENTS:]
    for event in shown:
        event.afterwards = _sample_after(event, shown, samples)
    return Timeline(
        since=min(since, now - _SHORTEST), until=now, samples=samples, cut_short=cut_short, downs=downs, events=shown
    )


def _sample_after(event: Event, events: list[Event], samples: list[Sample]) -> Sample | None:
    """Returns the last sample before the next event. One poll may bring several events, and they share that sample."""
    next_event_at = next((later.at for later in events if later.at > event.at), None)
    for sample in reversed(samples):
        if next_event_at is None or sample.at < next_event_at:
            return sample
    return None


def _of_samples(samples: list[Sample]) -> list[Event]:
    events = []
    for before, after in pairwise(samples):
        if before.template_digest != after.template_digest:
            events.append(Event(after.at, "rollout", "A rollout began: the pod template changed."))
        if before.replicas != after.replicas:
            events.append(
                Event(after.at, "scaling", f"Scaled from {before.replicas} to {wording.plural(after.replicas, 'pod')}.")
            )
    return events


def _of_changes(actor: Actor, workload: Workload, since: datetime) -> list[Event]:
    causes: dict[str, Cause] = dict.fromkeys(audit.PLACEMENT_ACTIONS, "edit")
    causes |= {"evict": "move", "surge": "move"}
    changes = actor.visible(Change).filter(**workload.identity, action__in=causes, at__gte=since)
    return [
        Event(change.at, causes[change.action], f"{change.summary} ({change.actor})", job=change.job_id)
        for change in changes.exclude(state=Change.State.FAILED).defer("before", "after")[:_MOST_EVENTS]
    ]
