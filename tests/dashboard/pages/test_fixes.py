"""Fixes in the pages, the API and `verify`, on imported clusters."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from dashboard.views import fixes
from placement.engine.cluster import labels
from placement.engine.fixes import planning
from placement.models import FixPlan, Job, Role
from placement.sandbox import manifests as m
from placement.services.fixing import for_verify
from tests.support.actions import command
from tests.support.pages import Page, press
from tests.support.snapshots import available, deployment, moved, nodes, stateful_set

WEB = "/clusters/prod/workloads/shop/Deployment/web/"
PAGES = ["/clusters/prod/", "/clusters/prod/workloads/", "/clusters/prod/pending/", WEB]
SICK = [
    *nodes(),
    *deployment("a1 a2 -", rules=[m.spread("web", minDomains=9)], affinity=m.in_zones("a")),
    *moved(available("a1 a2", name="keys"), "vault"),
]


def post(client, route, **body):
    return client.post(f"/api/v1/{route}/", body, content_type="application/json")


def names(reply):
    return {row["remedy"].name for row in reply.context["rows"]}


@pytest.mark.parametrize(
    ("address", "button", "planned"),
    [
        ("/clusters/prod/", "Fix the cluster", {"web", "keys"}),
        ("/clusters/prod/workloads/?namespace=vault", "Fix namespace vault", {"keys"}),
        ("/clusters/prod/pending/", "Fix the cluster", {"web", "keys"}),
        (WEB, "Fix", {"web"}),
    ],
)
def test_each_button_leads_to_the_preview_of_its_scope(mirror, sign_in, address, button, planned):
    mirror(*SICK)
    reply = press(sign_in(), address, button)
    assert (names(reply), "so this is a preview only" in reply.text, "Start:" in reply.text) == (planned, True, False)


def test_no_page_searches_or_offers_an_untried_line(mirror, sign_in, monkeypatch):
    monkeypatch.setattr(planning, "plan", None)
    mirror(*SICK)
    client = sign_in()
    for address in PAGES:
        reply = client.get(address)
        assert "/clusters/prod/fix/" in [form.action for form in Page(reply).forms]
        assert ("Allow every zone" in reply.text, "Lower minDomains" in reply.text) == (False, False)


def test_no_command_offers_an_untried_line_and_the_api_marks_each_as_such(mirror, sign_in):
    mirror(*SICK, *deployment("a1 b1 c1", name="fine"))
    findings = sign_in().get("/api/v1/findings/").json()["results"]
    hints = [fix for finding in findings for fix in finding["fixes"] if fix["constraints"]]
    assert {fix["tried"] for fix in hints} == {False}
    report, pending = (command(name)[0] for name in ("report", "pending"))
    for text in (report, pending):
        assert "fix: zonewise fix shop/deployment/web --dry-run" in text
        assert [fix for fix in hints if fix["description"] in text] == []
    assert "fix: zonewise fix shop/deployment/fine --severity info --dry-run" in report


def test_a_viewer_is_told_who_can_fix(mirror, sign_in):
    mirror(*SICK)
    plan = press(sign_in(), WEB, "Fix").wsgi_request.path
    client = sign_in(Role.VIEWER)
    for address in (*PAGES, plan):
        reply = client.get(address)
        assert "/clusters/prod/fix/" not in [form.action for form in Page(reply).forms]
        assert address == plan or "operator" in reply.text


def test_an_operator_of_one_namespace_fixes_and_sees_only_that(mirror, sign_in):
    mirror(*SICK)
    everything = post(sign_in(), "fix-plans").json()
    client = sign_in(Role.OPERATOR, namespace="shop")
    reply = press(client, "/clusters/prod/", "Fix namespace shop")
    assert (names(reply), "vault" in reply.text) == ({"web"}, False)
    assert [post(client, "fix-plans", **scope).status_code for scope in ({}, {"namespace": "vault"})] == [403, 403]
    assert client.get(f"/api/v1/fix-plans/{everything['id']}/").status_code == 404
    assert client.get(f"/fix-plans/{everything['id']}/").status_code == 404
    assert [plan["namespace"] for plan in client.get("/api/v1/fix-plans/").json()["results"]] == ["shop"]


def test_the_api_plans_an_import_as_the_command_does_and_does_not_run_it(mirror, sign_in):
    mirror(*SICK)
    client = sign_in()
    made = post(client, "fix-plans", namespace="shop", kind="deployment", name="web")
    plan = made.json()
    assert (made.status_code, plan["kind"], plan["severity"], plan["expired"]) == (201, "Deployment", "warning", False)
    assert client.get(f"/api/v1/fix-plans/{plan['id']}/").json() == plan
    (row,) = json.loads(command("fix", "shop/deploy/web", "--dry-run", "-o", "json")[0])
    assert ([{**plan["workloads"][0], "job": None}], "restart-pending" in row["clears"]) == ([row], True)
    refused = post(client, f"fix-plans/{plan['id']}/run")
    assert (refused.status_code, "read-only" in refused.text, Job.objects.count()) == (422, True, 0)
    for bad in ({"name": "web"}, {"namespace": "shop", "kind": "Deployment"}, {"severity": "grave"}, {"dry_run": True}):
        assert post(client, "fix-plans", **bad).status_code == 400


def test_an_old_plan_says_so_and_can_be_searched_again(mirror, sign_in):
    mirror(*SICK)
    client = sign_in()
    address = press(client, WEB, "Fix").wsgi_request.path
    plan = FixPlan.objects.get()
    FixPlan.objects.update(at=timezone.now() - timedelta(hours=2))
    assert ("It cannot be run." in client.get(address).text, post(client, f"fix-plans/{plan.pk}/run").status_code) == (
        True,
        409,
    )
    again = press(client, address, "Search again")
    assert (names(again), again.context["refusal"]) == ({"web"}, "")


def test_a_large_plan_is_paged_and_says_so(mirror, sign_in, monkeypatch):
    monkeypatch.setattr(fixes, "WORKLOADS_ON_A_PAGE", 1)
    mirror(*SICK)
    client = sign_in()
    first = press(client, "/clusters/prod/", "Fix the cluster")
    assert "This page shows 1 of the plan's 2 workloads" in first.text
    assert names(first) | names(client.get(f"{first.wsgi_request.path}?page=2")) == {"web", "keys"}


def test_a_change_to_deliver_leads_to_its_preview_with_the_exports(mirror, sign_in):
    web = deployment("a1 b1 c1", rules=[m.spread("web")])
    web[0]["metadata"]["annotations"] = {labels.ARGO_TRACKING: "shop:apps/Deployment:shop/web"}
    mirror(*nodes(), *web)
    client = sign_in()
    plan = press(client, WEB, "Fix")
    assert "To deliver through Argo CD (shop)" in plan.text
    preview = press(client, plan.wsgi_request.path, "Get the change")
    assert (preview.context["preview"].refusals, "matchLabelKeys" in preview.context["exports"]["kustomize"]) == (
        [],
        True,
    )


def test_the_change_for_an_operator_is_not_headed_as_a_refusal(mirror, sign_in):
    queue = stateful_set("a1 a2 b1", name="queue-server")
    owner = {"apiVersion": "rabbitmq.com/v1beta1", "kind": "RabbitmqCluster", "name": "queue", "controller": True}
    queue[0]["metadata"]["ownerReferences"] = [owner]
    mirror(*nodes(), *queue)
    client = sign_in()
    plan = press(client, "/clusters/prod/", "Fix the cluster").wsgi_request.path
    text = press(client, plan, "Get the change").text
    assert ("kind: RabbitmqCluster" in text, "A change for its operator." in text) == (True, True)
    assert "Refused" not in text
    assert "Refused" in press(client, plan, "Get the change", constraints="zones=d").text


def test_verify_gives_a_viewer_tried_fixes_where_that_is_cheap_and_else_the_command(mirror, sign_in, monkeypatch):
    mirror(*SICK, *deployment("a1 b1 c1", name="fine"))
    client = sign_in(Role.VIEWER)

    def offered():
        return {row["name"]: row["fixes"] for row in post(client, "verifications").json()["workloads"]}

    tried = offered()
    assert (tried["fine"], tried["keys"][0]["rebalance"], "zones=all" in tried["web"][0]["constraints"]) == (
        [],
        True,
        True,
    )
    assert {(fix["tried"], fix["search"]) for fix in (*tried["keys"], *tried["web"])} == {(True, False)}
    assert not FixPlan.objects.exists()

    monkeypatch.setattr(for_verify, "_AFFORDABLE", ((500, 1),))
    (pointer,) = offered()["web"]
    assert (pointer["search"], pointer["description"].endswith("zonewise fix shop/deployment/web")) == (True, True)
