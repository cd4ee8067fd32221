"""The events in a workload's history, and the distribution that each led to.

Polls see only moments. Where none saw an event's result before the next event came, no counts are given.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from itertools import pairwise
from typing import Literal

from placement.engine.cluster import labels, wording
from placement.engine.constraints import fields
from placement.models import Change, Cluster, Outage, Sample

Cause = Literal["rollout", "scaling", "edit", "move", "outage"]


class Effect(Enum):
    """How an event acts on the pods, which decides where its result is to be found."""

    NONE = auto()
    # The controller works towards a new template or replica count.
    RECONCILES = auto()
    # Through the rollout, or the scaling up and down, that polls see next.
    STARTS_ROLLOUT = auto()
    SURGES = auto()
    EVICTS = auto()
    ZONE_FAILS = auto()
    ZONE_RETURNS = auto()


# The audited actions that move a pod.
MOVES = {"evict": Effect.EVICTS, "surge": Effect.SURGES}
# One poll does not tell the order of what it finds. Its sample goes to the event that moves the most pods.
_ORDER_WITHIN_A_POLL = {Effect.ZONE_RETURNS: -1, Effect.ZONE_FAILS: 1}


@dataclass
class Event:
    at: datetime
    cause: Cause
    text: str
    job: int | None = None
    # What it led to. None if that is still open, or was never seen.
    afterwards: Sample | None = None
    # Whether another event came after it, so that a result which has not been seen never will be.
    overtaken: bool = False
    effect: Effect = Effect.NONE
    outage: Outage | None = field(default=None, repr=False)

    @property
    def order(self) -> tuple[datetime, int]:
        return self.at, _ORDER_WITHIN_A_POLL.get(self.effect, 0)


def of_samples(samples: list[Sample]) -> list[Event]:
    events = []
    for before, after in pairwise(samples):
        if before.template_digest != after.template_digest:
            text = "A rollout began: the pod template changed."
            events.append(Event(after.at, "rollout", text, effect=Effect.RECONCILES))
        if before.replicas != after.replicas:
            text = f"Scaled from {before.replicas} to {wording.plural(after.replicas, 'pod')}."
            events.append(Event(after.at, "scaling", text, effect=Effect.RECONCILES))
    return events


def of_change(change: Change) -> Event:
    text = f"{change.summary} ({change.actor})"
    if change.action in MOVES:
        return Event(change.at, "move", text, job=change.job_id, effect=MOVES[change.action])
    effect = Effect.STARTS_ROLLOUT if fields.restarts_pods(change.before, change.after) else Effect.NONE
    return Event(change.at, "edit", text, job=change.job_id, effect=effect)


def of_outage(outage: Outage) -> Iterable[Event]:
    zone = f"Zone {outage.zone}"
    yield Event(outage.began_at, "outage", f"{zone} failed.", effect=Effect.ZONE_FAILS, outage=outage)
    if outage.ended_at and outage.retired:
        yield Event(outage.ended_at, "outage", f"{zone} was retired.")
    elif outage.ended_at:
        yield Event(outage.ended_at, "outage", f"{zone} came back.", effect=Effect.ZONE_RETURNS, outage=outage)


class Results:
    """Finds what each event led to. Events and samples are in order, and no event is older than the first sample."""

    def __init__(self, cluster: Cluster, events: list[Event], samples: list[Sample]) -> None:
        self._moving = [event for event in events if event.effect is not Effect.NONE]
        self._samples = samples
        self._polled_until = cluster.synced_at or samples[-1].at
        # A state that lasts this long has been seen by more than one poll.
        self._lasting = timedelta(seconds=2 * cluster.poll_seconds)

    def fill_in(self, event: Event) -> None:
        event.afterwards = self._result(event)
        later = self._after(event)
        event.overtaken = len(later) > len(self._own_steps(event, later))

    def _after(self, event: Event) -> list[Event]:
        return [later for later in self._moving if later.order > event.order]

    def _own_steps(self, event: Event, later: list[Event]) -> list[Event]:
        """Returns the later events that are this one's own doing, as polls saw it."""
        if event.effect is Effect.STARTS_ROLLOUT:
            return [step for step in later if step.at == later[0].at and step.cause == "rollout"]
        if event.effect is Effect.SURGES and all(step.cause == "scaling" for step in later[:2]):
            return later[:2]
        return []

    def _result(self, event: Event) -> Sample | None:
        if event.effect is Effect.NONE:
            return self._in_force(event.at)
        later = self._after(event)
        steps = self._own_steps(event, later)
        if event.effect is Effect.STARTS_ROLLOUT:
            return self._result(steps[0]) if steps else None
        if steps:
            # Until a surge has scaled down again, the pod has not moved.
            return self._result(steps[1]) if steps[1:] else None

        until = later[0].at if later else None
        if until == event.at:
            return None
        seen = [sample for sample in self._samples if event.at < sample.at and (until is None or sample.at < until)]
        if event.effect in (Effect.EVICTS, Effect.SURGES):
            return self._after_move(event, seen, until)
        seen.insert(0, self._in_force(event.at))
        if event.effect is Effect.ZONE_FAILS:
            return self._after_failure(event, seen[-1], later)
        # Pods that waited for a zone are still Pending for a moment when it is back.
        return self._settled(event, seen, until, pending_is_final=event.effect is Effect.RECONCILES)

    def _in_force(self, at: datetime) -> Sample:
        return next((sample for sample in reversed(self._samples) if sample.at <= at), self._samples[0])

    def _has_lasted(self, since: datetime, until: datetime | None) -> bool:
        return (until or self._polled_until) - since > self._lasting

    def _settled(
        self, event: Event, seen: list[Sample], until: datetime | None, *, pending_is_final: bool
    ) -> Sample | None:
        """Returns the first sample with every pod placed once any rollout is over, or else a last one that is stuck."""
        rolled_until = max((sample.at for sample in seen if sample.rolling), default=None)
        for sample in seen:
            placed = not sample.pending and sum(sample.zones.values()) == sample.replicas
            if placed and (rolled_until is None or sample.at > rolled_until):
                return sample
        last = seen[-1]
        if pending_is_final and last.pending and not last.rolling:
            return last
        # A rollout that is slow also stands still between polls, but it leaves no pod Pending.
        is_stuck = bool(last.pending or not last.rolling) and self._has_lasted(max(last.at, event.at), until)
        return last if is_stuck else None

    def _after_move(self, event: Event, seen: list[Sample], until: datetime | None) -> Sample | None:
        if seen:
            return self._settled(event, seen, until, pending_is_final=False)
        # A move within one zone leaves no sample, and neither does one that no poll has seen yet.
        was_polled = self._has_lasted(event.at, until) if until else self._polled_until > event.at
        return self._in_force(event.at) if was_polled else None

    def _after_failure(self, event: Event, last: Sample, later: list[Event]) -> Sample | None:
        """Returns the last sample of the outage, unless its pods had yet to be evicted from the dead nodes."""
        outage = event.outage
        assert outage is not None
        # The pods of a deleted Node are in no zone until Kubernetes collects them.
        earlier = self._in_force(event.at - timedelta.resolution)
        orphaned = last.zones.get(labels.NO_ZONE, 0) > earlier.zones.get(labels.NO_ZONE, 0)
        if not outage.whole_zone or not (orphaned or last.zones.get(outage.zone)):
            return last
        # A zone's return takes no pod away, so the poll that saw it also tells whether they were evicted.
        next_poll = [other for other in later if other.at == later[0].at]
        if next_poll and all(other.effect is Effect.ZONE_RETURNS for other in next_poll):
            return self._in_force(next_poll[0].at)
        return None
