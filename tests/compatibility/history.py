"""What a release is made to do before the upgrade. It must use only what the oldest release offers."""

import threading

from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for
from tests.compatibility.installation import add_user, rows
from tests.compatibility.scene import LIVE, OUT_OF_ZONE_A, SAVED, TWIN

USER = "reader"
PASSWORD = "from before the upgrade"


def set_up(scene, kubeconfig):
    """Leaves the server running."""
    product = scene.product
    for name in (LIVE, TWIN):
        product.run("cluster", "add", name, "--kubeconfig", kubeconfig)
    product.run("cluster", "import", SAVED, scene.saved_file)
    add_user(product, USER, PASSWORD)
    product.serve()
    scene.post(f"clusters/{LIVE}/sync/", 200)


def keep_records(scene):
    namespace = scene.world.ns
    scene.product.api("PATCH", f"clusters/{LIVE}/", {"poll_seconds": 20})
    scene.post("users/", username="team", role="operator", cluster=LIVE, namespace=namespace)
    scene.post("tokens/", user="team", name="pipeline", role="viewer", days=30)
    scene.post("mutes/", workload=scene.workload("batch-1")["id"], code="single-zone", reason="Accepted für now")
    scene.post("groups/", 204, cluster=LIVE, namespace=namespace, name="pair", members=["left", "right"])
    when = {"cron": "0 3 29 2 *", "time_zone": "Europe/Paris", "windows": ["Mon-Fri 22:00-06:00"]}
    scene.post("schedules/", cluster=LIVE, name="leap-day", mode="approve", guards={"max_per_run": 3}, **when)
    preview = scene.post(f"workloads/{scene.workload('through-git')['id']}/preview/", constraints="spread=soft")
    scene.post(f"previews/{preview['id']}/through-git/", 204)
    scene.post("notifications/test/", 200)
    _record_an_outage(scene)


def _record_an_outage(scene):
    dead = m.node("f1", "f", taints=[{"key": "f", "effect": "NoSchedule"}])
    dead["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    scene.world.api.create(dead)
    scene.post(f"clusters/{LIVE}/sync/", 200)
    wait_for(lambda: rows(scene.product, "outages"), "the outage to be noted", interval=0.2)
    scene.world.api.delete("Node", "", "f1")


def finish_jobs(scene):
    """One of each kind. `edited` ends with one change that stands, and a later one that was undone."""
    scene.finish(
        scene.start_apply("edited", constraints="zones=a,b"),
        scene.start_plan(scene.plan("rebalanced")),
        scene.start_default("finished", "batch-1"),
        scene.start_drain("d"),
    )
    scene.finish(scene.start_restore("d"), scene.start_apply("edited", constraints="zones=c"))
    scene.finish(scene.start_apply("edited", undo=True))
    scene.fail_a_change_and_a_move("stalled-before")


def cut_off_jobs(scene, proxy):
    """Kills the server with four jobs halfway, and returns them."""
    cordoned, killed = threading.Event(), threading.Event()

    def lose_the_answer_to_the_cordon(method, path, body):
        if method == "PATCH" and "/nodes/" in path and b'"Failure"' not in body:
            cordoned.set()
            killed.wait()
            return None
        return body

    def await_message(job, message):
        def said():
            return message in scene.product.api("GET", f"jobs/{job['id']}/")["message"]

        wait_for(said, f"job {job['id']} to say {message!r}", interval=0.2)

    def await_rollout(name):
        def following():
            newest = scene.product.api("GET", f"jobs/?name={name}")["results"][:1]
            return any(step["action"] == "rollout" for job in newest for step in job["steps"])

        wait_for(following, f"the rollout of {name} to be followed", interval=0.2)

    with scene.without_scheduler():
        proxy.after = lose_the_answer_to_the_cordon
        try:
            applying = scene.start_apply("rolling", constraints=OUT_OF_ZONE_A)
            bulk = scene.start_default("cut-off", "batch-2", "batch-3")
            rebalancing = scene.start_plan(scene.plan("moving"))
            draining = scene.start_drain("e")
            await_rollout("rolling")
            await_rollout("batch-2")
            await_message(rebalancing, "0 of 2 planned moves done, 1 under way")
            wait_for(cordoned.is_set, "the drain to cordon its node")
            scene.product.processes.stop("server")
        finally:
            proxy.after = lambda method, path, body: body
            killed.set()
    return [applying, bulk, rebalancing, draining]
