"""A drill's word on Jobs, held against the Job controller."""

from placement.sandbox import manifests as m
from placement.sandbox.cluster import is_ready
from placement.sandbox.processes import wait_for
from placement.services.mirroring import sync
from placement.services.reports import drills

IGNORE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]}
JOBS = {
    "no-retry": {"backoffLimit": 0},
    "one-retry": {"backoffLimit": 1},
    "ignores": {"backoffLimit": 0, "podFailurePolicy": IGNORE},
    "no-index-retry": {"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 0},
}


def test_the_jobs_that_a_drill_gives_up_on_are_those_that_fail(world, cluster, admin):
    world.nodes("a", 1)
    for name, spec in JOBS.items():
        job = m.job(world.ns, name)
        job["spec"] |= spec
        world.api.create(job)
    wait_for(lambda: sum(map(is_ready, world.sandbox.pods(world.ns))) == len(JOBS), "the Jobs to run")
    world.nodes("b", 1)
    sync.fresh(cluster)
    predicted = {loss.name: not loss.rescheduled for loss in drills.drill(admin, cluster, ["a"]).workloads}

    # The pod garbage collector does this to the pods of a Node that is gone.
    lost = {"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True"}]}
    for pod in world.sandbox.pods(world.ns):
        world.api.patch("Pod", world.ns, f"{pod['metadata']['name']}/status", {"status": lost})

    def fates():
        fails = {}
        for job in world.api.items("Job", world.ns):
            name, status = job["metadata"]["name"], job["status"]
            fails[name] = any(condition["type"] == "Failed" for condition in status.get("conditions", []))
            retried = len(world.sandbox.pods(world.ns, name)) > 1
            if not fails[name] and not retried:
                return None
        return fails

    assert wait_for(fates, "each Job to fail or to retry") == predicted
    assert sum(predicted.values()) == 2
