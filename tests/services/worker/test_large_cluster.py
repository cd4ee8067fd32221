"""Jobs on a cluster so large that they watch its pods while they list its other kinds, each at a moment of its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

from placement.engine.cluster import labels
from placement.engine.rebalance.guards import Guards
from placement.kube import read
from placement.sandbox import manifests
from placement.sandbox.stand_ins import START_DELAY
from placement.services.mirroring import sync
from placement.services.rebalance import plans
from tests.services.rebalance.scene import Witness, app, arrange, nodes
from tests.support.actions import apply, finish

FILLER_PODS = read.PAGE_SIZE // 2 + 10
EVEN = {"a": 2, "b": 2, "c": 2}


def fill(world):
    """The pods are bound from the start and never get ready, which spares the control plane all further work."""
    namespace = world.namespace("filler")
    closed = [{"key": "test/filler", "effect": "NoSchedule"}]
    world.api.create(manifests.node("filler", "a", cpu="100", memory="100Gi", pods=FILLER_PODS, taints=closed))
    options = {"nodeName": "filler", "annotations": {START_DELAY: "inf"}}
    pods = [manifests.pod(namespace, f"filler-{number}", "filler", **options) for number in range(FILLER_PODS)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(world.api.create, pods))


def ways_of_reading(proxy, collection):
    ways = set()
    for _, url in proxy.requests:
        parts = urlsplit(url)
        query = parse_qs(parts.query)
        # A list of one item only asks for the present version.
        if parts.path == collection and query.get("limit") != ["1"]:
            ways.add("watch" if "watch" in query else "list")
    return ways


@contextmanager
def watching_pods(proxy):
    proxy.requests.clear()
    yield
    assert ways_of_reading(proxy, "/api/v1/pods") == {"watch"}
    assert "list" in ways_of_reading(proxy, "/apis/apps/v1/deployments")


def check_apply(world, admin, cluster, key):
    before = world.uids(key)
    job = apply(admin, cluster, key, "zones=a,b")
    assert (job.state, job.result["zones"], job.result["pending"]) == ("succeeded", {"a": 1, "b": 1}, 0), job.message
    assert world.zones(key) == {"a": 1, "b": 1}
    assert not before & world.uids(key)


def check_rollback(world, admin, cluster, key):
    spec, before = world.get(key)["spec"], world.uids(key)
    job = apply(admin, cluster, key, "spread=hard", force=True, deadline=1)
    assert (job.state, job.result["rolled_back"], job.result["pending"]) == ("failed", True, 0), job.message
    assert "whole again" in job.message
    assert (world.get(key)["spec"], world.uids(key)) == (spec, before)


def check_rebalance(world, admin, cluster, key, *, surge):
    plan = plans.make(admin, cluster, key, Guards(surge=surge))
    with Witness(world) as seen:
        job = finish(plans.start(admin, plan, reviewed=False))
    assert (job.state, job.result["moved"], seen.removed) == ("succeeded", 2, {key.name: 2}), job.message
    assert job.result["workloads"][0]["zones"] == world.zones(key) == EVEN
    assert (set(seen.ready(key.name)), len(seen.evicted)) == (({6, 7}, 0) if surge else ({5, 6}, 2))
    workload = world.get(key)
    assert (workload["spec"]["replicas"], workload["metadata"]["annotations"].get(labels.SURGE)) == (6, None)


def test_each_kind_of_job_ends_rightly_while_pods_are_watched(world, admin, proxied, proxy):
    """One test, because filling and emptying the cluster is dear."""
    applied, deadlocked, evicted, surged = arrange(
        world,
        nodes(),
        app(world, "applied", "c1 c1", rules=[]),
        app(world, "deadlocked", "a1 b1 c1", rules=[], affinity=manifests.apart("deadlocked")),
        app(world, "evicted", "a1 a1 a1 b1 b1 b1"),
        app(world, "surged", "a1 a1 a1 b1 b1 b1"),
    )
    fill(world)
    assert len(sync.fresh(proxied).pods) > FILLER_PODS
    with watching_pods(proxy):
        check_apply(world, admin, proxied, applied)
    with watching_pods(proxy):
        check_rollback(world, admin, proxied, deadlocked)
    with watching_pods(proxy):
        check_rebalance(world, admin, proxied, evicted, surge=False)
    with watching_pods(proxy):
        check_rebalance(world, admin, proxied, surged, surge=True)
