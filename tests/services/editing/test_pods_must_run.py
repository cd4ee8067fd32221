"""An apply succeeds only if the workload's pods run afterwards, also if some were Pending before."""

from placement.sandbox import manifests as m
from tests.support.actions import apply


def test_a_job_that_leaves_a_pod_pending_fails_and_one_that_frees_it_waits_until_it_runs(world, cluster, admin):
    world.nodes("ab", 2)
    key = world.deploy("gateway", 3, pending=1, affinity=m.apart("gateway"))
    for constraints in ("max-unavailable=2", "max-unavailable=2", "spread=soft"):
        job = apply(admin, cluster, key, constraints)
        assert (job.state, job.result["pending"], job.result["rolled_back"]) == ("failed", 1, False), job.message
        assert "But 1 pod cannot run" in job.message
    job = apply(admin, cluster, key, "zone-anti-affinity=remove")
    assert (job.state, job.result["pending"], sum(world.zones(key).values())) == ("succeeded", 0, 3), job.message
