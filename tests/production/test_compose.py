"""The processes of docker-compose.yml, run directly against real PostgreSQL and Redis."""

import sys
from pathlib import Path

import yaml

from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for
from tests.support.product import http

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())


def start_service(product, name, *more):
    program, *arguments = COMPOSE["services"][name]["command"].split()
    product.processes.start(name, [Path(sys.executable).parent / program, *arguments, *more], product.env)


def test_web_worker_and_beat_poll_apply_and_rebalance(world, production):
    world.nodes("ab")
    web, skewed = (
        world.deploy("web", 4, affinity=m.in_zones("a")),
        world.deploy("api", 4, rules=[m.sound_spread("api")]),
    )
    world.nodes("c")
    production.run("cluster", "add", "prod", "--kubeconfig", world.sandbox.kubeconfig)
    start_service(production, "web", "--host", "127.0.0.1", "--port", "0")
    start_service(production, "worker")
    start_service(production, "beat")
    production.url = production.output("web", r"Listening on (\S+)\n")[1]
    assert http("GET", f"{production.url}/readyz")[0] == 200

    (workload,) = wait_for(
        lambda: production.api("GET", "workloads/?name=web")["results"], "the first poll", interval=0.3
    )
    job = production.api("POST", workload["url"] + "apply/", {"constraints": "zones=b,c"}, 202)
    assert production.finished(job)["result"]["zones"] == world.zones(web) == {"b": 2, "c": 2}
    plan = production.api("POST", "plans/", {"namespace": world.ns, "kind": "Deployment", "name": "api"}, 201)
    assert production.finished(production.api("POST", f"plans/{plan['id']}/run/", {}, 202))["result"]["moved"] == 1
    assert world.zones(skewed)["c"] == 1
    assert not production.home.exists()
    assert not any("Traceback" in production.processes.log(name) for name in ("web", "worker", "beat"))


def test_production_refuses_to_start_without_a_secret_key(product):
    product.env["DATABASE_URL"] = "postgres://zonewise@127.0.0.1:1/zonewise"
    assert "SECRET_KEY must be set" in product.run("serve", status=1).stderr
