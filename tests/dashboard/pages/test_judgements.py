"""The one judgement on the overview, the lists, the matrix and a workload's page."""

import csv
import io
import json
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone
from django.utils.html import strip_tags

from dashboard.views import overview
from placement.models import Cluster, Exemption, Role, Workload
from placement.services.mirroring import sync
from placement.services.reports import exposure, forecasts
from tests.support.judging import requiring
from tests.support.pages import Page
from tests.support.snapshots import deployment, moved, nodes, stateful_set

HOME = "/clusters/prod/"


@pytest.fixture
def mixed(mirror):
    """`cart` needs `api`, which needs a workload of another namespace that is all in zone b."""
    cluster = mirror(
        *nodes(),
        *deployment("a1 b1 c1"),
        *stateful_set("a1 a2 b1", name="etcd"),
        *deployment("- -", name="zombie"),
        *deployment("c1 c2", name="legacy"),
        *requiring("keep=most", deployment("a1 b1", name="typo")),
        *requiring("needs=deployment/api", deployment("a1 b1 c1", name="cart")),
        *requiring("needs=vault/deployment/front", deployment("a1 b1 c1", name="api")),
        *moved(requiring("needs=deployment/covert", deployment("a1 b1 c1", name="front")), "vault"),
        *moved(deployment("b1 b2", name="covert"), "vault"),
    )
    scope = {"cluster": "prod", "namespace": "shop", "kind": "Deployment", "name": "legacy"}
    Exemption.objects.create(**scope, author="ann", reason="<b>retiring</b>", until=timezone.now() + timedelta(days=9))
    Cluster.objects.update(analysis_due=True)
    sync.fresh(cluster)
    forecasts.refresh(cluster.name)
    return cluster


def words(reply):
    return " ".join(strip_tags(reply.text).split())


def in_matrix(client, query):
    return " ".join(key.name for key, _, _ in client.get(f"{HOME}matrix/?{query}").context["rows"])


def test_the_overview_names_all_that_it_counts_and_each_count_leads_to_them(mixed, sign_in, monkeypatch):
    client = sign_in()
    reply = client.get(HOME)
    assert (
        "Not safe if a zone goes: 6 of 9 workloads miss their objective, 1 is down, 1 could not be judged, "
        "and 1 is exempt."
    ) in words(reply)
    assert [row["workload"].name for row in reply.context["troubled"]][:4] == ["zombie", "covert", "etcd", "typo"]
    also = {listed["result"]: [key.name for key in listed["keys"]] for listed in reply.context["also_counted"]}
    assert also == {"fail": ["api", "cart", "front"], "exempt": ["legacy"]}
    assert "3 workloads fall with it" in words(reply)
    queries = [link.partition("?")[2] for link in Page(reply).links if "matrix/?" in link]
    assert {query: in_matrix(client, query) for query in queries} == {
        "result=fail": "zombie covert etcd api cart front",
        "result=down": "zombie",
        "result=unknown": "typo",
        "result=exempt": "legacy",
        "zone=a": "zombie etcd",
        "zone=b": "zombie covert api cart front",
        "zone=c": "zombie",
        "root=vault/deployment/covert": "api cart front",
    }
    assert reply.context["failing_by_zone"] == {"a": 2, "b": 5, "c": 1}

    monkeypatch.setattr(overview, "_MOST_ROWS", 2)
    monkeypatch.setattr(overview, "_MOST_NAMES", 1)
    cut = words(client.get(HOME))
    assert ("The table shows 2." in cut, "shop/etcd and 3 more" in cut) == (True, True)


def test_every_form_of_the_list_shows_the_result_and_filters_on_it(mixed, sign_in):
    client, printed = sign_in(), io.StringIO()
    call_command("report", "--result", "down", "-o", "json", stdout=printed, stderr=io.StringIO())
    lists = [
        json.loads(printed.getvalue()),
        client.get("/api/v1/workloads/?result=down").json()["results"],
        csv.DictReader(client.get(f"{HOME}report.csv?result=down").text.splitlines()),
        map(vars, client.get(f"{HOME}workloads/?result=down").context["workloads"]),
    ]
    assert [[(row["name"], row["result"]) for row in rows] for rows in lists] == [[("zombie", "fail")]] * 4
    assert client.get("/api/v1/workloads/?result=failed").status_code == 400


def test_the_matrix_says_in_words_how_each_zone_ends(mixed, sign_in):
    client = sign_in()
    etcd = words(client.get(f"{HOME}matrix/?q=etcd"))
    assert "needs 2 of 3 pods ✖ fail ✖ fail 1 left too few left ✓ pass 2 left" in etcd
    assert "✓ pass 3 left loses no pod" in etcd
    assert in_matrix(client, "namespace=vault&page=99") == "covert front"
    assert "keep takes a number" in words(client.get(f"{HOME}matrix/"))


def test_a_workloads_page_tells_its_objective_chain_time_and_exemption(mixed, sign_in):
    client = sign_in()
    cart, web, legacy = (client.get(f"{HOME}workloads/shop/Deployment/{name}/") for name in ("cart", "web", "legacy"))
    assert "Objective: keep=1 recover=no needs=deployment/api Source: annotation." in words(cart)
    assert "shop/deployment/api, which needs vault/deployment/front, which needs vault/deployment/covert" in words(cart)
    assert f"{HOME}workloads/vault/Deployment/covert/" in Page(cart).links
    assert "Outcome a ✓ pass 2 back in 6 min" in words(web)
    assert "by ann: &lt;b&gt;retiring&lt;/b&gt; Without the exemption: ✖ fail" in words(legacy)


def test_a_chain_names_no_workload_that_the_viewer_may_not_see(mixed, sign_in):
    client = sign_in(Role.VIEWER, namespace="shop")
    cart = client.get(f"{HOME}workloads/shop/Deployment/cart/")
    assert "it needs shop/deployment/api, which needs a workload in another namespace, which needs" in words(cart)
    addresses = [HOME + page for page in ("", "matrix/", "workloads/", "report.json", "report.csv")]
    replies = [cart, *map(client.get, [*addresses, "/api/v1/workloads/", "/api/v1/findings/"])]
    replies.append(client.post("/api/v1/verifications/", {}, "application/json"))
    assert [(reply.status_code, "covert" in reply.text) for reply in replies] == [(200, False)] * len(replies)
    assert in_matrix(client, "root=vault/deployment/covert") == ""
    assert {"api", "cart"} <= {row["workload"].name for row in client.get(HOME).context["troubled"]}


def test_the_first_releases_exposure_still_counts(mixed):
    found = exposure.of(Workload.objects.all())
    assert (found.dark, found.replicated, found.lone, found.unknown, found.pending) == ({"b": 1, "c": 1}, 2, 0, 1, 2)
