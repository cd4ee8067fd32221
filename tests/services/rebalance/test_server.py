"""Through the real beat and worker of `zonewise serve`."""

import sqlite3
from contextlib import closing

from placement.sandbox import manifests
from placement.sandbox.processes import wait_for
from tests.services.rebalance.scene import Gate, Witness, app, arrange, nodes


def make_schedules_due(zonewise):
    """Cron's shortest step is a minute, which no test should wait for."""
    with closing(sqlite3.connect(next(zonewise.home.glob("*.sqlite3")), timeout=60)) as database, database:
        database.execute("UPDATE placement_schedule SET next_run_at = '2020-01-01 00:00:00'")


def test_a_schedule_waits_out_an_outage_and_heals_the_returned_zone_across_a_kill_9(world, zonewise):
    def ended_jobs():
        return [job for job in zonewise.api("GET", "jobs/")["results"] if job["finished_at"]]

    [web] = arrange(world, nodes(), app(world, "web", "a1 a1 b1 b1 c1 c1", rules=[manifests.sound_spread("web")]))
    zonewise.serve()
    world.sandbox.kill(["c1"])
    wait_for(lambda: world.zones(web) == {"a": 3, "b": 3}, "the lost pods to be replaced")
    world.settle(web)
    yearly = {"name": "heal", "cron": "0 0 29 2 *", "mode": "automatic", "guards": {"min_pod_age_seconds": 0}}
    zonewise.api("POST", "schedules/", yearly, 201)
    with Witness(world) as seen:
        make_schedules_due(zonewise)
        [paused] = wait_for(ended_jobs, "the first run", interval=0.2)
        assert paused["message"] == "Paused while zone c is unhealthy."
        world.sandbox.revive(["c1"])
        gate = Gate(world)
        make_schedules_due(zonewise)
        gate.waiting()
        zonewise.processes.stop("server")
        gate.open()
        zonewise.serve()
        healing, _ = zonewise.api("GET", "jobs/")["results"]
        assert zonewise.finished(healing)["result"]["moved"] == 2
    assert (world.zones(web), len(seen.evicted), min(seen.ready("web"))) == ({"a": 2, "b": 2, "c": 2}, 2, 5)
    assert len(ended_jobs()) == 2
