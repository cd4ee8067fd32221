"""Where a poll gets its drills from, and that it judges anew whatever they reach."""

from datetime import timedelta

from django.utils import timezone

from placement.models import Cluster
from placement.services.base.leases import Lease
from placement.services.mirroring import mirror, outlooks, sync
from placement.services.reports import forecasts
from tests.support.imports import imported, row_of
from tests.support.judging import requiring
from tests.support.snapshots import deployment, moved, nodes, state_of


def test_a_large_cluster_is_unknown_without_a_forecast_and_judged_on_one(db, admin, settings, monkeypatch):
    cluster = imported(admin, *nodes(), *deployment("a1"))
    monkeypatch.setattr(outlooks, "MOST_PODS_DRILLED_IN_A_POLL", 0)
    Cluster.objects.update(imported=False)

    def result():
        sync.reanalyse(cluster)
        return row_of().result

    assert result() == "pass"
    settings.LARGE_CLUSTER_PODS = 0
    assert result() == "unknown"
    forecasts.refresh(cluster.name)
    assert Cluster.objects.get().analysis_due
    assert result() == "pass"
    long_ago = timezone.now() - timedelta(days=1)
    Cluster.objects.update(forecast_at=long_ago, next_forecast_at=long_ago)
    assert result() == "unknown"


def test_an_untouched_workload_is_judged_anew_when_what_it_rests_on_changes(db, admin):
    cluster = imported(admin, *nodes(per_zone=1), *deployment("a1"))

    def result(*, dns="a1 b1", db="a1 b1", filler="c1"):
        coredns = moved(deployment(dns, name="coredns", pod_labels={"k8s-app": "kube-dns"}), "kube-system")
        others = [*moved(deployment(db, name="db"), "data"), *moved(deployment(filler, name="big", cpu="2"), "batch")]
        web = requiring("needs=data/deploy/db", deployment("a1", cpu="3"))
        after = state_of(*nodes(per_zone=1), *coredns, *others, *web).snapshot
        mirror.reread(cluster)
        with Lease.take(cluster) as lease:
            sync.store(cluster, lease, mirror.load(cluster), after)
        return row_of().judged.causes

    assert result() == ()
    for change, cause in (
        ({"dns": "b1 b1"}, "dependency"),
        ({"db": "b1 b1"}, "dependency"),
        ({"filler": "b1 c1"}, "no-room"),
    ):
        assert result(**change) == (cause,)
        assert result() == ()
