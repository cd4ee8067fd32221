"""A record of each kind, so that every page has something to show. None changes the cluster."""

from datetime import timedelta

from django.utils import timezone

from placement import models
from placement.engine.cluster.objects import Key
from placement.engine.rebalance.guards import Guards
from placement.services.base import access
from placement.services.editing import previews
from placement.services.fleet import batches, defaults
from placement.services.rebalance import plans
from placement.services.reports import history
from tests.support.addresses import largest_workload


def make(cluster):
    """The default, its batch and the plan cover the whole cluster, and the largest workload's history is full."""
    admin, now, workload = access.trusted("tester"), timezone.now(), largest_workload(cluster)
    keyed = workload.identity
    default = defaults.save(admin, models.DefaultPolicy(), cluster=cluster.name, name="all", constraints="spread=soft")
    batches.preview(admin, cluster, default)
    plans.make(admin, cluster, Key("", "", ""), Guards())
    previews.preview_edit(admin, cluster, workload.key, "spread=soft max-skew=2")
    models.Schedule.objects.create(name="rarely", cluster=cluster.name, cron="0 0 29 2 *", enabled=False)
    models.Mute.objects.create(**keyed, code="budget-blocks", reason="Known.")
    models.Objective.objects.create(**keyed, line="keep=1", author="tester")
    models.Exemption.objects.create(**keyed, reason="Known.", until=now + timedelta(days=1), author="tester")
    models.Backoff.objects.create(**keyed, failures=1, until=now, reason="A move failed.")
    models.AppliedPolicy.objects.create(**keyed, constraints="zones=all", generation=0)
    models.Outage.objects.create(cluster=cluster.name, zone=min(workload.zones), ended_at=now)
    models.Notification.objects.create(destination="Slack", title="News", state=models.Notification.State.SENT)
    models.Job.objects.create(**keyed, action="apply", state=models.Job.State.CANCELLED, finished_at=now)
    models.Sample.objects.bulk_create(
        models.Sample(
            **keyed,
            at=now - timedelta(minutes=20 * (number + 1)),
            replicas=workload.replicas + number // 10 % 2,
            zones={zone: pods + number % 3 for zone, pods in workload.zones.items()},
            pending=0,
            rolling=False,
        )
        for number in range(history.MOST_SAMPLES)
    )
