"""Zones die as they do in life, and polls come as seldom as they do by default."""

from django.utils import timezone

from placement import tasks
from placement.engine.cluster import labels
from placement.models import Outage, Sample, Workload
from placement.models.clusters import DEFAULT_POLL_SECONDS
from placement.sandbox import heartbeats
from placement.sandbox import manifests as m
from placement.sandbox.cluster import is_ready
from placement.sandbox.processes import wait_for
from placement.services.rebalance import schedules
from placement.services.reports import forecasts, history, outages, safety
from tests.support.actions import apply

ZONE_C = ["c1", "c2"]
# Its pods linger on a dead node for longer than any test takes.
PATIENT = [{"key": labels.UNREACHABLE_TAINT, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 900}]


def poll(cluster):
    """One poll as the worker makes it, and the drill that follows. Nothing looks at the cluster between two of them."""
    tasks.poll(cluster.name)
    forecasts.refresh(cluster.name)
    cluster.refresh_from_db()
    assert (cluster.error, cluster.poll_seconds) == ("", DEFAULT_POLL_SECONDS)


def await_ready(world, key, zones):
    def ready_zones():
        ready = [pod["spec"]["nodeName"][0] for pod in world.sandbox.pods(world.ns, key.name) if is_ready(pod)]
        return {zone: ready.count(zone) for zone in ready}

    wait_for(lambda: ready_zones() == zones, f"{key.name} to be ready in {zones}", interval=0.2)


def compared(admin):
    rows = outages.compare(admin, Outage.objects.get()).rows
    return {row.key.name: (row.predicted, row.actual, row.still_in_zone, row.set_aside or row.outcome) for row in rows}


def results(admin, key):
    events = history.timeline(admin, Workload.objects.get(**key._asdict()), timezone.now()).events
    return [(event.cause, event.afterwards and event.afterwards.zones) for event in events]


def test_a_silent_node_keeps_its_pods_and_a_revived_one_catches_up(world):
    sandbox = world.sandbox
    world.nodes("ac", 1)
    world.sandbox.create(m.pod(world.ns, "evicted", nodeName="c1"))
    world.sandbox.create(m.pod(world.ns, "patient", nodeName="c1", tolerations=PATIENT))
    wait_for(lambda: sum(map(is_ready, sandbox.pods_on(["c1"]))) == 2, "the pods to start")

    def states():
        return {
            pod["metadata"]["name"]: (pod["status"]["phase"], is_ready(pod), "deletionTimestamp" in pod["metadata"])
            for pod in sandbox.pods_on(["c1"])
        }

    sandbox.silence(["c1"])
    sandbox.create(m.pod(world.ns, "late", nodeName="c1", tolerations=PATIENT))
    sandbox.await_unreachable(["c1"])
    wait_for(lambda: states()["evicted"][2], "the eviction")
    assert states() == {
        "evicted": ("Running", False, True),
        "patient": ("Running", False, False),
        "late": ("Pending", False, False),
    }
    assert not heartbeats.is_unreachable(world.api.get("Node", "", "a1"))

    sandbox.revive(["c1"])
    running = dict.fromkeys(("patient", "late"), ("Running", True, False))
    wait_for(lambda: states() == running, "the kubelet to catch up")


def test_the_comparison_follows_an_outage_through_its_stages_and_outlives_it(world, cluster, admin, admin_client):
    sandbox = world.sandbox
    world.nodes()
    web = world.deploy("web", 6, rules=[m.sound_spread("web")])
    fixed = world.deploy("fixed", 3, affinity=m.apart("fixed"))
    strict = world.deploy("strict", 6, rules=[m.spread("strict")], tolerations=PATIENT)
    database = world.stateful("db", 3, rules=[m.spread("db", nodeTaintsPolicy="Honor")])
    poll(cluster)

    sandbox.silence(ZONE_C)
    await_ready(world, web, {"a": 3, "b": 3})
    wait_for(lambda: len(sandbox.pods(world.ns, "db")) == 2, "the StatefulSet's pod to be Terminating")
    wait_for(lambda: world.zones(fixed) == {"a": 1, "b": 1}, "the third pod to be evicted")
    poll(cluster)
    assert compared(admin) == {
        "web": (0, 0, 0, "as predicted"),
        "fixed": (1, 1, 0, "as predicted"),
        "strict": (2, 2, 2, "not replaced yet"),
        "db": (0, 1, 1, "not replaced yet"),
    }
    assert Outage.objects.get().began_at == Sample.objects.filter(name="web").first().at
    assert (results(admin, web), results(admin, strict)) == ([("outage", {"a": 3, "b": 3})], [("outage", None)])

    # The pods outlive their Nodes, and with the Nodes goes the empty zone that held the strict rule back.
    sandbox.delete_nodes(ZONE_C)
    world.patch_pod_spec(fixed, affinity=None)
    poll(cluster)
    assert safety.of(admin, cluster).headline == "Zone c is failing"
    assert compared(admin)["strict"] == (0, 2, 2, "not replaced yet")
    assert results(admin, strict) == [("outage", None)]

    sandbox.remove_pods(ZONE_C)
    for key in (strict, database):
        world.settle(key)
    sandbox.scale(web.kind, web.namespace, web.name, 4)
    poll(cluster)
    at_the_end = {
        "web": (0, 0, 0, "scaled"),
        "fixed": (1, 1, 0, "edited"),
        "strict": (0, 0, 0, "as predicted"),
        "db": (0, 0, 0, "as predicted"),
    }
    assert compared(admin) == at_the_end
    assert results(admin, strict) == [("outage", {"a": 3, "b": 3})]

    sandbox.revive(ZONE_C)
    sandbox.scale(strict.kind, strict.namespace, strict.name, 3)
    poll(cluster)
    assert (outages.ongoing(admin, cluster), schedules.automatic_pause(cluster)) == ([], "")
    assert compared(admin) == at_the_end
    page = " ".join(admin_client.get("/clusters/test/drill/").text.split())
    assert "Zone c failed: the drill" in page
    assert "2 of 2 workloads came out as predicted" in page
    assert "edited since the drill" in page
    kept = admin_client.get(f"/api/v1/outages/{Outage.objects.get().pk}/").json()["workloads"]
    assert {row["name"]: row["set_aside"] for row in kept if row["outcome"] == "set aside"} == {
        "web": "scaled",
        "fixed": "edited",
    }


def test_each_event_shows_what_it_led_to(world, cluster, admin):
    sandbox = world.sandbox
    world.nodes()
    web = world.deploy("web", 6, rules=[m.sound_spread("web")])
    poll(cluster)
    sandbox.restart(web.kind, web.namespace, web.name)
    world.settle(web)
    poll(cluster)
    sandbox.silence(ZONE_C)
    sandbox.await_evictions(ZONE_C)
    await_ready(world, web, {"a": 3, "b": 3})
    poll(cluster)
    sandbox.revive(ZONE_C)
    world.settle(web)
    poll(cluster)
    apply(admin, cluster, web, "zones=b,c")
    world.settle(web)
    poll(cluster)
    assert results(admin, web) == [
        ("rollout", {"a": 2, "b": 2, "c": 2}),
        ("outage", {"a": 3, "b": 3}),
        ("outage", {"a": 3, "b": 3}),
        ("edit", {"b": 3, "c": 3}),
        ("rollout", {"b": 3, "c": 3}),
    ]


def test_the_real_beat_keeps_a_deleted_zone_down_until_it_is_retired(world, account, product):
    world.nodes()
    web = world.deploy("web", 6, rules=[m.sound_spread("web")])
    product.run("cluster", "add", "test", "--kubeconfig", account.kubeconfig)
    product.serve()
    assert product.api("GET", "clusters/test/")["poll_seconds"] == 15
    wait_for(lambda: product.api("GET", "safety/test/")["answer"] == "safe", "the first drill", interval=0.3)

    world.sandbox.delete_nodes(ZONE_C)
    world.sandbox.remove_pods(ZONE_C)
    world.settle(web)

    def outcomes():
        comparisons = product.api("GET", "safety/test/")["comparisons"]
        return [row["outcome"] for comparison in comparisons for row in comparison["workloads"]]

    wait_for(lambda: outcomes() == ["as predicted"], "a poll to see the outage", interval=0.3)
    (outage,) = product.api("GET", "outages/")["results"]
    assert outage["began_at"] in [sample["at"] for sample in product.api("GET", "history/")["results"]]
    assert product.api("GET", "safety/test/")["answer"] == "down"

    assert "is not down" in product.run("cluster", "retire-zone", "test", "a", status=1).stderr
    assert product.run("cluster", "retire-zone", "test", "c").stdout == "Retired zone c of cluster test.\n"
    assert [zone["name"] for zone in product.api("GET", "zones/")["results"]] == ["a", "b"]
    assert product.api("GET", "safety/test/")["answer"] != "down"


def test_a_living_node_that_is_taken_for_dead_says_otherwise(world):
    world.nodes("a", 1)
    heartbeats.post_readiness(world.api, "a1", "Unknown")
    wait_for(lambda: not heartbeats.is_unreachable(world.api.get("Node", "", "a1")), "the node to post Ready")
