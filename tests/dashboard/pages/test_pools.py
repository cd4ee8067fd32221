"""The Pools page and its API, and how the other answers tell standing room from new nodes."""

import json
import re

import pytest

from placement import models
from placement.engine.cluster.objects import Key
from placement.models import Role
from placement.services.editing import previews
from placement.services.reports import forecasts
from tests.support.actions import command
from tests.support.judging import requiring
from tests.support.pages import Page, press
from tests.support.snapshots import NS, deployment, karpenter_nodes, node_pool, nodes

POOLS = "/clusters/prod/pools/"
NEEDED = "1 new node in b, in about 3 min"


def text_of(reply):
    return " ".join(re.sub(r"<[^>]*>", " ", reply.text).split())


@pytest.fixture
def grouped(mirror):
    group = {"eks.amazonaws.com/nodegroup": "workers"}
    return mirror(*nodes(extra_labels=group), node_pool("burst"), *deployment("a1 b1 c1"))


@pytest.fixture
def growing(mirror):
    """Without any zone, web needs a new node, and small does not."""
    web = requiring("recover=20m", deployment("a1 b1 c1", cpu="3"))
    return mirror(*karpenter_nodes(), node_pool(), *web, *deployment("a1 b1", name="small", cpu="10m"))


def test_an_admin_states_a_pool_mends_a_refusal_and_withdraws_it(grouped, sign_in):
    viewed = sign_in(Role.VIEWER, namespace=NS).get(POOLS)
    assert ("does not grow EKS node group" in text_of(viewed), "pools/state" in viewed.text) == (True, False)

    client, form = sign_in(), f"{POOLS}state/?name=workers"
    assert form in Page(client.get(POOLS)).links
    refused = press(client, form, "Save", max_nodes="12", allocatable="cpu=4, memory=lots")
    assert "is not a quantity" in refused.context["form"].errors["allocatable"][0]
    saved = press(client, form, "Save", max_nodes="12", per_zone="False", allocatable="cpu=4, memory=15Gi")
    assert "Limits: 6 of 12 nodes." in text_of(saved)
    press(client, form, "Save")
    assert models.Change.objects.filter(action="state-pool").count() == 1
    assert "max_nodes" not in client.get(f"{POOLS}state/?name=burst").context["form"].fields

    press(client, f"{POOLS}workers/delete/", "Withdraw what is stated of pool workers")
    assert (models.Cluster.objects.get().stated_pools, client.get(f"{POOLS}workers/delete/").status_code) == ([], 404)


def test_the_api_states_shows_and_withdraws_a_pool(grouped, sign_in):
    def post(**body):
        return client.post("/api/v1/pools/", body, content_type="application/json")

    client = sign_in()
    assert "Did you mean max_nodes?" in post(name="workers", max_node=9).text
    created = post(name="workers", zones=["a", "north"], max_nodes=9)
    assert (created.status_code, created.json()["warnings"]) == (201, ["There is no zone north in prod."])
    shown = client.get("/api/v1/pools/workers/?cluster=prod").json()
    assert (shown["limits"], shown["used"], shown["autoscaler"]) == ({"nodes": 9}, {"nodes": 6}, "cluster-autoscaler")
    assert post(**shown["stated"]).json()["stated"] == shown["stated"]
    assert [pool["name"] for pool in client.get("/api/v1/pools/").json()["results"]] == ["burst", "workers"]
    assert client.get("/api/v1/pools/?cluster=other").json()["results"] == []
    assert [client.delete("/api/v1/pools/workers/").status_code for _ in range(2)] == [204, 404]


def test_verify_names_those_that_count_on_new_nodes(growing):
    text, _ = command("verify")
    assert "every workload meets its objective, and 1 counts on new nodes to recover." in text
    assert f"Count on new nodes\n  shop/deployment/web\n    Without zone a: needs {NEEDED}." in text
    rows = {row["name"]: row for row in json.loads(command("verify", "-o", "json")[0])}
    assert {name: row["needs_new_nodes"] for name, row in rows.items()} == {"web": True, "small": False}
    assert rows["web"]["zones"][0]["new_nodes"] == [{"pool": "general", "zone": "b", "nodes": 1, "seconds": 180}]


def test_a_drill_has_a_later_phase_for_the_pods_on_new_nodes(growing, sign_in):
    sentence = f"1 of 2 rescheduled pods waits for an autoscaler: the cluster needs {NEEDED}."
    assert sentence in command("drill", "a")[0]
    assert sentence in text_of(sign_in().get("/clusters/prod/drill/?zone=a"))
    drill = json.loads(command("drill", "a", "--full", "-o", "json")[0])
    phases = {phase["code"]: phase for phase in drill["timeline"]}
    standing, new = phases["back"], phases["back-on-new-nodes"]
    assert (standing["count"], new["count"], new["from_seconds"] - standing["from_seconds"]) == (1, 1, 180)


def test_pages_tell_room_that_exists_from_new_nodes(growing, sign_in, admin):
    def said(path):
        return text_of(client.get(path))

    client = sign_in()
    forecasts.refresh("prod")
    overview = client.get("/clusters/prod/")
    assert text_of(overview).count("1 workload counts on new nodes.") == 3
    listing = "/clusters/prod/matrix/?result=needs-nodes"
    assert listing in Page(overview).links
    assert [key.name for key, *_ in client.get(listing).context["rows"]] == ["web"]
    web, small = (said(f"/clusters/prod/workloads/shop/Deployment/{name}/") for name in ("web", "small"))
    assert [(f"needs {NEEDED}" in page, "on room that exists" in page) for page in (web, small)] == [(1, 0), (0, 1)]
    preview = previews.preview_edit(admin, growing, Key(NS, "Deployment", "web"), "zones=a,b")
    assert re.search(r"They wait for \d new nodes? in [ab]", said(f"/previews/{preview.pk}/"))
