"""The processes of docker-compose.yml, run directly against real PostgreSQL and Redis."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from platformdirs import site_cache_path

from placement.sandbox import manifests as m
from placement.sandbox import tools
from placement.sandbox.processes import free_port, wait_for
from tests.support.product import http

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())
PROGRAMS = ("initdb", "postgres", "pg_isready", "redis-server")


@pytest.fixture
def production(product, monkeypatch):
    # PostgreSQL refuses to run as root, and no other user can read root's own cache.
    user = "nobody" if os.geteuid() == 0 else None
    if user:
        monkeypatch.setenv("ZONEWISE_TOOLS", str(site_cache_path("zonewise") / "tools"))
    programs = tools.installed("services", ["postgresql", "redis-server"], PROGRAMS)
    group, database_port, redis_port = product.processes, free_port(), free_port()
    data = group.folder / "postgres"
    data.mkdir()
    if user:
        shutil.chown(data, user)
        group.folder.chmod(0o711)
    initdb = [programs["initdb"], "-D", data, "-U", "zonewise", "-A", "trust", "-E", "UTF8", "--no-sync"]
    subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd=data, user=user)
    postgres = [programs["postgres"], "-D", data, "-h", "127.0.0.1", "-p", database_port, "-k", "", "-F"]
    group.start("postgres", postgres, user=user)
    group.start("redis", [programs["redis-server"], "--bind", "127.0.0.1", "--port", redis_port, "--save", ""])
    ready = [programs["pg_isready"], "-q", "-h", "127.0.0.1", "-p", str(database_port)]
    wait_for(lambda: group.check() or subprocess.run(ready, check=False).returncode == 0, "PostgreSQL")
    product.env |= {
        "DATABASE_URL": f"postgres://zonewise@127.0.0.1:{database_port}/postgres",
        "REDIS_URL": f"redis://127.0.0.1:{redis_port}/0",
        "SECRET_KEY": "only-for-this-test",
    }
    return product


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
