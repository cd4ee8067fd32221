"""A large cluster's polls and forecasts run in child processes of the server."""

import os
import signal
import subprocess
from contextlib import closing

import pytest

from placement.models import Cluster
from placement.sandbox.processes import wait_for
from placement.services.mirroring import clusters, sync
from placement.services.reports import forecasts
from placement.services.worker import background
from tests.benchmarks.fleet import Fleet
from tests.benchmarks.recorded import Recorded


@pytest.fixture
def recorded():
    with closing(Recorded(Fleet(6, 30, 300))) as replies:
        yield replies


def running(*selection):
    listed = subprocess.run(["pgrep", "-r", "R,S,D", *map(str, selection)], capture_output=True, check=False)
    return set(map(int, listed.stdout.split()))


def test_a_poller_is_replaced_when_it_dies_and_ends_with_the_server(product, recorded):
    product.env["ZONEWISE_LARGE_CLUSTER"] = "0"
    product.serve("--kubeconfig", recorded.kubeconfig)
    product.api("PATCH", "clusters/r/", {"poll_seconds": 1})

    def pollers():
        return running("-P", product.processes.running["server"].pid, "-f", "sync.poll")

    def synced_at():
        return product.api("GET", "clusters/r/")["synced_at"]

    wait_for(lambda: product.api("GET", "safety/r/")["zones"], "a forecast", interval=0.2)
    [first] = wait_for(pollers, "a poller")
    os.kill(first, signal.SIGKILL)
    [second] = wait_for(lambda: pollers() - {first}, "another poller")
    before = synced_at()
    wait_for(lambda: synced_at() != before, "a poll", interval=0.2)
    assert pollers() == {second}
    product.processes.stop("server")
    wait_for(lambda: second not in running("-f", "sync.poll"), "the poller to end")


def test_a_cluster_s_size_is_known_before_its_first_sync(transactional_db, admin, recorded):
    clusters.add(admin, "r", str(recorded.kubeconfig))
    assert not sync.poll("r", most_pods=299)
    assert Cluster.objects.get().synced_at is None
    assert sync.poll("r", most_pods=300)
    assert Cluster.objects.get().sizes["pods"] == 300
    assert not sync.poll("r", most_pods=299)


def test_a_forecast_that_finds_another_under_way_is_due_again(db):
    Cluster.objects.create(name="c", imported=True, revision="new")
    assert (forecasts.claim_due(), forecasts.claim_due()) == (["c"], [])
    with background._forecasting:
        background.forecast("c")
    assert forecasts.claim_due() == ["c"]
    background.forecast("c")
    assert Cluster.objects.get().forecast_revision == "new"
