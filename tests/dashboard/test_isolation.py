"""Totals and verdicts, in which another namespace could show without being named."""

import csv
import json

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from placement.models import Role
from placement.sandbox import manifests as m
from placement.services.accounts import tokens
from placement.services.base import access
from placement.services.mirroring import sync
from placement.services.reports import forecasts, outages, safety, zone_map
from tests.support.prometheus import Scrape


def test_another_namespace_moves_no_verdict_total_or_explanation(world, cluster, sign_in, admin):
    world.nodes("ab", 1)
    hidden = world.namespace("covert")
    world.deploy("web", 2, rules=[m.sound_spread("web")])
    world.run(m.deployment(hidden, "covert-web", 3, affinity=m.in_zones("a")))
    client = sign_in(Role.OPERATOR, namespace=world.ns)
    user = client.get("/account/").wsgi_request.user
    actor, token = access.actor_for(user), tokens.issue(admin, user, Role.VIEWER)[1]
    sync.fresh(cluster)
    forecasts.refresh(cluster.name)
    cluster.refresh_from_db()

    mine, everyones = safety.of(actor, cluster), safety.of(admin, cluster)
    assert (mine.answer, everyones.answer) == ("safe", "unsafe")
    assert [(each.costs["a"]["lost"], each.costs["a"]["dark"]) for each in (mine, everyones)] == [(1, 0), (4, 1)]
    for page in ("/clusters/", "/clusters/test/"):
        assert "Not safe" not in client.get(page).text
    assert "Safe if a zone goes" in client.get("/clusters/test/").text
    assert [len(column.shown[0].tiles) for column in zone_map.draw(actor, cluster, None).columns] == [1, 1]
    assert [row["name"] for row in csv.DictReader(client.get("/clusters/test/report.csv").text.splitlines())] == ["web"]
    scrape = Scrape(token)
    assert (sum(scrape.values("workloads")), sum(scrape.values("workload_pods"))) == (1, 2)
    assert (scrape.values("zone_loss_dark_workloads"), scrape.values("findings", code="single-zone")) == ([0, 0], [])
    drill = client.post("/api/v1/drills/", {"zones": ["a"]}, content_type="application/json")
    assert ([each["name"] for each in drill.json()["workloads"]], "covert" in drill.text) == (["web"], False)

    world.sandbox.kill(["a1"])
    sync.fresh(cluster)
    assert [outages.ongoing(each, cluster)[0].predicted for each in (actor, admin)] == [0, 3]
    assert "covert" not in client.get("/clusters/test/drill/").text
    outage = client.get("/api/v1/outages/").json()["results"][0]
    assert [row["name"] for row in client.get(f"/api/v1/outages/{outage['id']}/").json()["workloads"]] == ["web"]

    term = {"labelSelector": {"matchLabels": {"app": "late"}}, "namespaces": [world.ns], "topologyKey": labels.ZONE}
    repelling = m.deployment(hidden, "covert-guard", 1, affinity={"podAntiAffinity": {REQUIRED: [term]}})
    world.run(repelling)
    world.deploy("late", 1, pending=1)
    sync.fresh(cluster)
    report = client.get("/clusters/test/report.json").text
    assert ("a running pod's anti-affinity" in report, "covert" in report) == (True, False)
    assert safety.of(actor, cluster).pending == sum(row["pending"] for row in json.loads(report)) < 3


def test_a_policy_file_cannot_find_out_whose_a_default_is(imported, sign_in):
    def put(client, namespace):
        default = {"name": "floor", "namespace": namespace, "constraints": "spread=soft"}
        file = {"apiVersion": "zonewise.io/v1", "kind": "Policies", "defaults": [default]}
        return client.put("/api/v1/policy-files/prod/", json.dumps(file))

    assert put(sign_in(), "vault").status_code == 200
    refused = put(sign_in(Role.OPERATOR, namespace="shop"), "shop")
    assert (refused.status_code, "called floor already" in refused.text, "vault" in refused.text) == (400, True, False)
