"""Prometheus metrics. All come from the database, so that every web process gives the same."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from django.db.models import Count, Min
from django.utils import timezone

from placement.models import Cluster, Finding, Forecast, Job, Notification, Role, Workload, Zone
from placement.services.base.access import Actor
from placement.services.base.database import consistent_read
from placement.services.monitoring import destinations, tallies

_WORKLOAD = ("cluster", "workload_namespace", "kind", "workload")
_JOB_ACTIONS = ("apply", "undo", "bulk-apply", "rebalance", "drain", "restore")
_ENDS = (Job.State.SUCCEEDED, Job.State.FAILED, Job.State.CANCELLED)


class Family(NamedTuple):
    """A counter if its name ends in _total, and otherwise a gauge."""

    name: str
    help: str
    labels: Sequence[str]
    # Each is the label values, then the number.
    samples: Iterable[Sequence[Any]]


def collect(actor: Actor) -> list[Family]:
    with consistent_read():
        clusters = list(actor.visible(Cluster))
        live = [each for each in clusters if not each.imported]
        return [
            *_of_mirrors(live),
            *_of_zones(actor),
            *_of_workloads(actor),
            *_of_findings(actor),
            *_of_jobs(actor, [each.name for each in live]),
            *(_of_notifications() if actor.can(Role.VIEWER) else ()),
        ]


def _of_mirrors(live: Sequence[Cluster]) -> Iterator[Family]:
    now = timezone.now()
    ages = [(each.name, round((now - each.synced_at).total_seconds(), 3)) for each in live if each.synced_at]
    yield Family("mirror_age_seconds", "Time since the last good sync began.", ["cluster"], ages)
    stale = [(each.name, each.stale) for each in live]
    yield Family("mirror_stale", "1 if the last poll failed or is overdue.", ["cluster"], stale)


def _of_zones(actor: Actor) -> Iterator[Family]:
    zones, labels = list(actor.visible(Zone)), ["cluster", "zone"]
    for name, description, field in (
        ("zone_nodes", "Nodes in the zone.", "nodes"),
        ("zone_ready_nodes", "Ready nodes in the zone.", "ready_nodes"),
    ):
        yield Family(name, description, labels, [(each.cluster_id, each.name, getattr(each, field)) for each in zones])
    forecasts: list[Any] = list(actor.visible(Forecast).values_list("cluster_id", "zone", "pending", "dark"))
    for name, description, column in (
        ("zone_loss_pending_pods", "Pods that would find no node if the zone were lost.", 2),
        ("zone_loss_dark_workloads", "Workloads with every ready pod in the zone.", 3),
    ):
        yield Family(name, description, labels, _summed((row[:2], row[column]) for row in forecasts))


def _of_workloads(actor: Actor) -> Iterator[Family]:
    columns = ("cluster_id", "namespace", "kind", "name", "zones", "pending", "skew", "rolling", "health")
    rows = list(actor.visible(Workload).order_by(*columns[:4]).values_list(*columns, named=True))
    labels = dict(Workload.Health.choices)
    health = Counter((row.cluster_id, labels[row.health]) for row in rows)
    every = [(cluster, each) for cluster in sorted({cluster for cluster, _ in health}) for each in labels.values()]
    yield Family("workloads", "Workloads by health.", ["cluster", "health"], [(*key, health[key]) for key in every])
    # Jobs and bare pods come and go under new names, and each name would be a new series for Prometheus to keep.
    rows = [row for row in rows if row.kind not in ("Job", "Pod")]
    yield Family(
        "workload_skew",
        "Skew under the workload's zone rule, if it has one.",
        _WORKLOAD,
        [(*row[:4], row.skew) for row in rows if row.skew is not None],
    )
    yield Family(
        "workload_pods",
        "The workload's pods in each zone that has some.",
        [*_WORKLOAD, "zone"],
        [(*row[:4], *each) for row in rows for each in sorted(row.zones.items())],
    )
    pending = [(*row[:4], row.pending) for row in rows if row.pending]
    yield Family("workload_pending_pods", "Pods with no node, for workloads that have some.", _WORKLOAD, pending)
    rolling = [(*row[:4], 1) for row in rows if row.rolling]
    yield Family("workload_rolling", "1 while a rollout is under way.", _WORKLOAD, rolling)


def _of_findings(actor: Actor) -> Iterator[Family]:
    columns = [f"workload__{name}" for name in ("cluster_id", "namespace", "kind", "name")] + ["code", "severity"]
    rows = sorted(set(actor.visible(Finding).filter(muted_reason="").order_by().values_list(*columns)))
    counts = _summed(((row[0], *row[4:]), 1) for row in rows)
    yield Family("findings", "Workloads with the finding, unmuted.", ["cluster", "code", "severity"], counts)
    yield Family(
        "workload_finding",
        "1 for each unmuted warning or critical finding.",
        [*_WORKLOAD, "code", "severity"],
        [(*row, 1) for row in rows if row[-1] != "info"],
    )


def _of_jobs(actor: Actor, clusters: Sequence[str]) -> Iterator[Family]:
    totals = tallies.totals(actor)

    def counter(subject: str, actions: Sequence[str], outcomes: Sequence[str]) -> list[tuple[Any, ...]]:
        # From zero, because increase() does not see a series' first value.
        zeros = [((cluster, action, str(end)), 0) for cluster in clusters for action in actions for end in outcomes]
        counts = [((key.cluster, key.action, key.outcome), n) for key, n in totals.items() if key.subject == subject]
        return _summed([*zeros, *counts])

    ended = counter("job", _JOB_ACTIONS, _ENDS)
    yield Family("jobs_total", "Jobs that have ended.", ["cluster", "action", "state"], ended)
    held = counter("prediction", ("move", "rollout"), ("hit", "miss"))
    yield Family("predictions_total", "Predictions held against the cluster.", ["cluster", "action", "outcome"], held)
    unended = actor.visible(Job).filter(state__in=Job.OPEN).order_by().values_list("cluster", "state")
    rows, now = list(unended.annotate(Count("pk"), Min("created_at"))), timezone.now()
    counts = [((cluster, str(state)), 0) for cluster in clusters for state in Job.OPEN]
    counts += [((cluster, state), count) for cluster, state, count, _ in rows]
    yield Family("jobs_open", "Jobs that are queued or running.", ["cluster", "state"], _summed(counts))
    ages = [(cluster, state, round((now - oldest).total_seconds())) for cluster, state, _, oldest in rows]
    yield Family("oldest_open_job_age_seconds", "Time since it was created.", ["cluster", "state"], ages)


def _of_notifications() -> Iterator[Family]:
    queued = Notification.objects.filter(state=Notification.State.QUEUED).order_by().values_list("destination")
    counts = [((each.label,), 0) for each in destinations.configured()]
    counts += [((label,), count) for label, count in queued.annotate(Count("pk"))]
    yield Family("notifications_queued", "Messages that have not been delivered yet.", ["destination"], _summed(counts))


def _summed(values: Iterable[tuple[tuple[Any, ...], int]]) -> list[tuple[Any, ...]]:
    sums: Counter[tuple[Any, ...]] = Counter()
    for labels, value in values:
        sums[labels] += value
    return [(*labels, value) for labels, value in sorted(sums.items())]
