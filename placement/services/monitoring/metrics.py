"""Prometheus metrics. All come from the database, so that every web process gives the same."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import product
from typing import Any, NamedTuple

from django.db.models import Count, Min
from django.utils import timezone

from placement.engine.cluster import kinds
from placement.engine.objectives.judgement import Result
from placement.models import Cluster, Finding, Forecast, Job, Notification, Role, ServiceTraffic, Workload, Zone
from placement.models.job_data import JobAction, StepAction
from placement.services.base.access import Actor
from placement.services.base.database import consistent_read, values
from placement.services.monitoring import destinations, tallies

_WORKLOAD = ("cluster", "workload_namespace", "kind", "workload")
_PREDICTED_STEPS = (StepAction.MOVE, StepAction.ROLLOUT)
_ENDS = (Job.State.SUCCEEDED, Job.State.FAILED, Job.State.CANCELLED)


class Family(NamedTuple):
    """One metric and its samples. It is a counter if its name ends in _total, and otherwise a gauge."""

    name: str
    help: str
    labels: Sequence[str]
    # Each is the label values, then the number.
    samples: Iterable[Sequence[Any]]


def collect(actor: Actor) -> list[Family]:
    """Returns every metric that the actor may see, all read at one moment."""
    with consistent_read():
        clusters = list(actor.visible(Cluster))
        live = [cluster for cluster in clusters if not cluster.imported]
        live_names = [cluster.name for cluster in live]
        return [
            *_of_mirrors(live),
            *_of_zones(actor),
            *_of_workloads(actor),
            *_of_objectives(actor),
            *_of_findings(actor),
            *_of_traffic(actor),
            *_of_ended_jobs(actor, live_names),
            *_of_open_jobs(actor, live_names),
            *(_of_notifications() if actor.can(Role.VIEWER) else ()),
        ]


def _of_mirrors(live: Sequence[Cluster]) -> Iterator[Family]:
    now = timezone.now()
    ages = []
    for cluster in live:
        if cluster.synced_at:
            ages.append((cluster.name, round((now - cluster.synced_at).total_seconds(), 3)))
    yield Family("mirror_age_seconds", "Time since the last good sync began.", ["cluster"], ages)
    stale = [(cluster.name, cluster.stale) for cluster in live]
    yield Family("mirror_stale", "1 if the last poll failed or is overdue.", ["cluster"], stale)


def _of_zones(actor: Actor) -> Iterator[Family]:
    labels = ["cluster", "zone"]
    zones = list(actor.visible(Zone))
    nodes = [(zone.cluster_id, zone.name, zone.nodes) for zone in zones]
    yield Family("zone_nodes", "Nodes in the zone.", labels, nodes)
    ready_nodes = [(zone.cluster_id, zone.name, zone.ready_nodes) for zone in zones]
    yield Family("zone_ready_nodes", "Ready nodes in the zone.", labels, ready_nodes)
    failing = [(zone.cluster_id, zone.name, zone.failing) for zone in zones]
    yield Family("zone_failing", "1 if a third of the zone's nodes have failed, or all are gone.", labels, failing)

    forecasts: list[Any] = list(actor.visible(Forecast).values_list("cluster_id", "zone", "pending", "dark"))
    pending = _summed(((cluster, zone), pods) for cluster, zone, pods, _ in forecasts)
    yield Family("zone_loss_pending_pods", "Pods that would find no node if the zone were lost.", labels, pending)
    dark = _summed(((cluster, zone), workloads) for cluster, zone, _, workloads in forecasts)
    yield Family("zone_loss_dark_workloads", "Workloads with every ready pod in the zone.", labels, dark)


def _of_workloads(actor: Actor) -> Iterator[Family]:
    identity = ("cluster_id", "namespace", "kind", "name")
    columns = (*identity, "zones", "pending", "skew", "rolling", "health")
    rows = list(actor.visible(Workload).order_by(*identity).values_list(*columns, named=True))
    yield Family("workloads", "Workloads by health.", ["cluster", "health"], _by_health(rows))

    skews = []
    pods = []
    pending = []
    rolling = []
    for row in rows:
        # Jobs and bare pods come and go under new names, and each name would be a new series for Prometheus to keep.
        if kinds.of(row.kind).has_fleeting_names:
            continue
        workload = (row.cluster_id, row.namespace, row.kind, row.name)
        if row.skew is not None:
            skews.append((*workload, row.skew))
        for zone, count in sorted(row.zones.items()):
            pods.append((*workload, zone, count))
        if row.pending:
            pending.append((*workload, row.pending))
        if row.rolling:
            rolling.append((*workload, 1))
    yield Family("workload_skew", "Skew under the workload's zone rule, if it has one.", _WORKLOAD, skews)
    yield Family("workload_pods", "The workload's pods in each zone that has some.", [*_WORKLOAD, "zone"], pods)
    yield Family("workload_pending_pods", "Pods with no node, for workloads that have some.", _WORKLOAD, pending)
    yield Family("workload_rolling", "1 while a rollout is under way.", _WORKLOAD, rolling)


def _by_health(workloads: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Returns a sample for every health in each cluster that has workloads, also where the count is zero."""
    health_names = dict(Workload.Health.choices)
    counts = Counter((workload.cluster_id, health_names[workload.health]) for workload in workloads)
    clusters = sorted({cluster for cluster, _ in counts})
    return [(cluster, health, counts[cluster, health]) for cluster, health in product(clusters, health_names.values())]


def _of_objectives(actor: Actor) -> Iterator[Family]:
    identity = ("cluster_id", "namespace", "kind", "name")
    rows = values(actor.visible(Workload).exclude(result="").order_by(*identity), *identity, "judgement")
    clusters = {row["cluster_id"] for row in rows}
    counts = [((cluster, result.value), 0) for cluster, result in product(clusters, Result)]
    results, left, needed, recovery, down, exemptions = [], [], [], [], [], []
    for row in rows:
        judgement = row["judgement"]
        counts.append(((row["cluster_id"], judgement["result"]), 1))
        if kinds.of(row["kind"]).has_fleeting_names:
            continue
        workload = [row[column] for column in identity]
        results.append((*workload, judgement["result"], 1))
        if judgement["left"] is not None:
            left.append((*workload, judgement["left"]))
        if judgement["needed"] is not None:
            needed.append((*workload, judgement["needed"]))
        if judgement["back_after_seconds"] is not None:
            recovery.append((*workload, judgement["back_after_seconds"]))
        if judgement["down"]:
            down.append((*workload, 1))
        if judgement["exemption"]:
            exemptions.append((*workload, int(datetime.fromisoformat(judgement["exemption"]["until"]).timestamp())))
    yield Family("objectives", "Workloads by their objective's result.", ["cluster", "result"], _summed(counts))
    yield Family("workload_objective", "1 for the objective's present result.", [*_WORKLOAD, "result"], results)
    yield Family("workload_objective_left", "Ready pods, or members, left without the worst zone.", _WORKLOAD, left)
    yield Family("workload_objective_needed", "How many the objective needs to be left.", _WORKLOAD, needed)
    yield Family("workload_recovery_seconds", "Time until lost pods are back, if all come back.", _WORKLOAD, recovery)
    yield Family("workload_down", "1 while it has no ready pod.", _WORKLOAD, down)
    yield Family("workload_exemption_end_timestamp_seconds", "When its exemption ends.", _WORKLOAD, exemptions)


def _of_findings(actor: Actor) -> Iterator[Family]:
    columns = ("workload__cluster_id", "workload__namespace", "workload__kind", "workload__name", "code", "severity")
    unmuted = actor.visible(Finding).filter(muted_reason="").order_by().values_list(*columns)
    counts = []
    serious = []
    for cluster, namespace, kind, name, code, severity in sorted(set(unmuted)):
        counts.append(((cluster, code, severity), 1))
        if severity != "info":
            serious.append((cluster, namespace, kind, name, code, severity, 1))
    yield Family("findings", "Workloads with the finding, unmuted.", ["cluster", "code", "severity"], _summed(counts))
    labels = [*_WORKLOAD, "code", "severity"]
    yield Family("workload_finding", "1 for each unmuted warning or critical finding.", labels, serious)


def _of_traffic(actor: Actor) -> Iterator[Family]:
    identity = ("cluster_id", "namespace", "name", "routing")
    known = actor.visible(ServiceTraffic).filter(peak_load__isnull=False).order_by(*identity)
    rows = list(known.values_list(*identity, "zone_local", "cross_zone_share", "peak_load"))
    labels = ["cluster", "service_namespace", "service", "routing"]
    local = [(*service, zone_local) for *service, zone_local, _, _ in rows]
    yield Family(
        "service_zone_local", "1 if its requests are kept in the caller's zone where they can be.", labels, local
    )
    crossing = [(*service, share) for *service, _, share, _ in rows]
    yield Family("service_cross_zone_ratio", "The modelled share of its requests that cross zones.", labels, crossing)
    peaks = [(*service, peak) for *service, _, _, peak in rows]
    yield Family("service_peak_load_ratio", "Its busiest pod's modelled requests over the mean.", labels, peaks)


def _of_ended_jobs(actor: Actor, clusters: Sequence[str]) -> Iterator[Family]:
    totals = tallies.totals(actor)

    def samples(subject: str, actions: Iterable[str], outcomes: Iterable[str]) -> list[tuple[Any, ...]]:
        # Every series starts from zero, because increase() does not see a series' first value.
        counts = [(labels, 0) for labels in product(clusters, map(str, actions), map(str, outcomes))]
        for counted, count in totals.items():
            if counted.subject == subject:
                counts.append(((counted.cluster, counted.action, counted.outcome), count))
        return _summed(counts)

    ended = samples("job", JobAction, _ENDS)
    yield Family("jobs_total", "Jobs that have ended.", ["cluster", "action", "state"], ended)
    held = samples("prediction", _PREDICTED_STEPS, ("hit", "miss"))
    yield Family("predictions_total", "Predictions held against the cluster.", ["cluster", "action", "outcome"], held)


def _of_open_jobs(actor: Actor, clusters: Sequence[str]) -> Iterator[Family]:
    open_jobs = actor.visible(Job).filter(state__in=Job.OPEN).order_by().values_list("cluster", "state")
    rows = list(open_jobs.annotate(Count("pk"), Min("created_at")))
    now = timezone.now()
    counts = [((cluster, str(state)), 0) for cluster, state in product(clusters, Job.OPEN)]
    ages = []
    for cluster, state, count, oldest in rows:
        counts.append(((cluster, state), count))
        ages.append((cluster, state, round((now - oldest).total_seconds())))
    yield Family("jobs_open", "Jobs that are queued or running.", ["cluster", "state"], _summed(counts))
    yield Family("oldest_open_job_age_seconds", "Time since it was created.", ["cluster", "state"], ages)


def _of_notifications() -> Iterator[Family]:
    queued = Notification.objects.filter(state=Notification.State.QUEUED).order_by().values_list("destination")
    counts = [((destination.label,), 0) for destination in destinations.configured()]
    counts += [((label,), count) for label, count in queued.annotate(Count("pk"))]
    yield Family("notifications_queued", "Messages that have not been delivered yet.", ["destination"], _summed(counts))


def _summed(values: Iterable[tuple[tuple[Any, ...], int]]) -> list[tuple[Any, ...]]:
    """Adds up the values that have the same labels, and returns them as samples in the order of their labels."""
    sums: Counter[tuple[Any, ...]] = Counter()
    for labels, value in values:
        sums[labels] += value
    return [(*labels, value) for labels, value in sorted(sums.items())]
