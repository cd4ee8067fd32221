"""A cluster that never answers holds up only the requests that need it, and only for a while."""

import threading
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from placement.models import Cluster
from placement.sandbox.processes import wait_for
from placement.services.base.errors import ClusterDown
from placement.services.base.leases import Lease
from placement.services.mirroring import sync, waiting
from tests.support.product import http

REQUESTS = 24


def test_requests_for_it_leave_the_probes_and_other_clusters_their_threads(zonewise, proxy):
    zonewise.run("cluster", "add", "silent", "--kubeconfig", proxy.kubeconfig)
    released = threading.Event()
    proxy.before = lambda *_: released.wait(300) and (503, {"message": "Back, but unwell."})
    zonewise.env["ZONEWISE_CLUSTER_TIMEOUT"] = "300"
    zonewise.serve()

    def ask_for_sync():
        return http(
            "POST", f"{zonewise.url}/api/v1/clusters/silent/sync/", {}, Authorization=f"Bearer {zonewise.token}"
        )

    with ThreadPoolExecutor(REQUESTS) as pool:
        try:
            asked = [pool.submit(ask_for_sync) for _ in range(REQUESTS)]
            turned_away = REQUESTS - waiting.THREADS // 2
            wait_for(lambda: sum(request.done() for request in asked) == turned_away, "the refusals", timeout=40)
            assert [http("GET", zonewise.url + probe)[0] for probe in ("/healthz", "/readyz")] == [200, 200]
            assert not zonewise.api("POST", "clusters/test/sync/", {})["stale"]
        finally:
            released.set()
    answers = Counter((status, body["error"]["message"][:17]) for status, body in map(Future.result, asked))
    assert answers == {(424, "Too many requests"): turned_away, (424, "Back, but unwell."): REQUESTS - turned_away}
    assert ask_for_sync()[1]["error"]["message"] == "Back, but unwell."


def test_a_request_gives_up_on_anothers_sync_and_a_job_does_not(cluster, settings):
    settings.CLUSTER_TIMEOUT_SECONDS = 0.3
    with ThreadPoolExecutor(1) as pool:
        with Lease.take(Cluster.objects.get()):
            job = pool.submit(sync.fresh, Cluster.objects.get())
            for _ in range(2):
                with waiting.limited(), pytest.raises(ClusterDown, match="A sync of test did not finish"):
                    sync.fresh(cluster)
            assert (job.done(), Cluster.objects.get().error) == (False, "")
            settings.CLUSTER_TIMEOUT_SECONDS = 30
        assert ("", "kube-system") in job.result().namespaces


def test_several_silent_clusters_leave_room_for_one_that_answers(monkeypatch):
    monkeypatch.setattr(waiting, "_QUEUE_SECONDS", 0)
    admitted = []
    with ExitStack() as requests:
        for name in ["a"] * 10 + ["b"] * 10 + ["c"] * 10 + ["healthy"]:
            requests.enter_context(waiting.limited())
            with suppress(ClusterDown):
                waiting.admit(name)
                admitted.append(name)
    assert Counter(admitted) == {"a": 6, "b": 3, "c": 2, "healthy": 1}


def test_a_request_stops_calling_a_slow_cluster_in_the_end(settings):
    with waiting.limited():
        waiting.admit("slow")
        settings.CLUSTER_TIMEOUT_SECONDS = 0
        with pytest.raises(ClusterDown, match="slow answers too slowly"):
            waiting.admit("slow")
