"""`zonewise serve`, with its real Celery worker and beat."""

import threading

from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for


def polled(zonewise, name, zones, cluster="test"):
    def found():
        rows = zonewise.api("GET", f"workloads/?cluster={cluster}&name={name}")["results"]
        return rows[0] if rows and rows[0]["zones"] == zones else None

    return wait_for(found, f"a poll to show {name} at {zones}", interval=0.2)


def test_a_stateful_set_is_brought_to_2_2_and_back_through_the_api(world, account, product):
    world.nodes()
    key = world.stateful("db", 4, affinity=m.in_zones("c"))
    product.serve("--kubeconfig", account.kubeconfig)
    workload = polled(product, "db", {"c": 4}, "sandbox")
    preview = product.api("POST", workload["url"] + "preview/", {"constraints": "zones=a,b"}, 201)
    assert (preview["restarts"], preview["rollout"]["after"], preview["refusals"]) == (True, {"a": 2, "b": 2}, [])

    job = product.finished(product.api("POST", f"previews/{preview['id']}/apply/", {}, 202))
    assert (job["state"], job["result"]["zones"], world.zones(key)) == ("succeeded", {"a": 2, "b": 2}, {"a": 2, "b": 2})
    (change,) = product.api("GET", "changes/?name=db")["results"]
    assert (change["actor"], change["before"], change["after"]) == ("tester", preview["before"], preview["after"])
    assert product.api("POST", f"previews/{preview['id']}/apply/", {}, 409)["error"]["code"] == "conflict"

    assert product.finished(product.api("POST", workload["url"] + "apply/", {"undo": True}, 202))["result"][
        "zones"
    ] == {"c": 4}
    assert product.api("GET", "history/?name=db")["count"] >= 3
    assert product.processes.log("server").count("\n") == 1
    assert {each.name for each in product.processes.folder.iterdir()} == {"home", "server.log"}


def test_a_command_and_a_server_sync_at_once(world, zonewise):
    world.nodes("a")
    key = world.deploy("web", 1)
    zonewise.serve()
    for replicas in (6, 2, 5):
        commands = [zonewise.start(f"sync{replicas}{n}", "sync") for n in range(2)]
        world.sandbox.scale(key.kind, key.namespace, key.name, replicas)
        world.settle(key)
        assert [each.wait(120) for each in commands] == [0, 0]
        polled(zonewise, "web", {"a": replicas})
    stored = {each["name"] for each in zonewise.api("GET", "pods/")["results"] if each["status"] != "Terminating"}
    assert stored == {pod["metadata"]["name"] for pod in world.sandbox.pods(world.ns)}
    assert "Traceback" not in zonewise.processes.log("server")


def test_a_cluster_that_hangs_delays_no_other(world, zonewise, proxy):
    world.nodes("a")
    key = world.deploy("web", 1)
    zonewise.run("cluster", "add", "hanging", "--kubeconfig", proxy.kubeconfig)
    hanging, released = threading.Event(), threading.Event()
    proxy.before = lambda *_: hanging.set() or (released.wait(300) and None)
    zonewise.env["ZONEWISE_CLUSTER_TIMEOUT"] = "300"
    zonewise.serve()
    assert hanging.wait(60)
    for replicas in (2, 3):
        world.sandbox.scale(key.kind, key.namespace, key.name, replicas)
        polled(zonewise, "web", {"a": replicas})
    assert zonewise.api("GET", "clusters/hanging/")["stale"]
    released.set()
    polled(zonewise, "web", {"a": 3}, "hanging")


def test_a_restarted_server_resumes_its_job_without_patching_again(world, zonewise):
    world.nodes()
    key = world.deploy("web", 4, affinity=m.in_zones("c"))
    zonewise.serve()
    url = polled(zonewise, "web", {"c": 4})["url"]
    with world.sandbox.scheduler_held():
        job = zonewise.api("POST", url + "apply/", {"constraints": "zones=a,b"}, 202)
        wait_for(lambda: world.get(key)["metadata"]["generation"] == 2, "the patch")
        zonewise.processes.stop("server")
    zonewise.serve()
    assert zonewise.finished(job)["result"]["zones"] == {"a": 2, "b": 2}
    assert (world.get(key)["metadata"]["generation"], zonewise.api("GET", "changes/?action=apply")["count"]) == (2, 1)
