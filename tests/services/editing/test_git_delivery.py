"""Delivery through Git, on imports: a new file stands for what Git has brought about."""

import json

import pytest

from placement.models import AppliedPolicy, Change, Role
from placement.sandbox import manifests as m
from placement.services.base.errors import Refused
from placement.services.editing import policies, previews
from tests.support.actions import command
from tests.support.imports import WEB, imported, stored_findings
from tests.support.snapshots import NS, deployment, nodes, stateful_set

pytestmark = pytest.mark.django_db
NODES = nodes(extra_labels={"disk": "ssd"})


def web(placement):
    rules = placement.get("topologySpreadConstraints", [])
    others = {name: placement[name] for name in ("affinity", "nodeSelector") if placement.get(name)}
    return [*NODES, *deployment("a1 b1", rules=rules, **others)]


def deliver(admin, cluster, constraints):
    preview = previews.preview_edit(admin, cluster, WEB, constraints)
    policies.deliver_through_git(admin, cluster, preview)
    return preview


def status():
    return policies.stored("saved", WEB).status


def patch_offered(admin, cluster):
    (fix,) = stored_findings()["policy-drift"].fixes
    return previews.preview_edit(admin, cluster, WEB, fix["constraints"]).sent


@pytest.mark.parametrize(
    ("before", "constraints"),
    [
        ({"topologySpreadConstraints": [m.spread("web")]}, "tags=disk=ssd"),
        ({"topologySpreadConstraints": [m.spread("other")]}, "spread=hard"),
        ({"topologySpreadConstraints": [m.spread("web", minDomains=2)]}, "min-domains=unset"),
    ],
    ids=["tags", "a selector's repair", "a lifted key"],
)
def test_a_change_is_awaited_until_it_has_effect_and_is_drift_when_reverted(admin, before, constraints):
    cluster = imported(admin, *web(before))
    sent = deliver(admin, cluster, constraints).sent
    assert (status(), patch_offered(admin, cluster)) == ("awaited", sent)
    imported(admin, *web(sent))
    assert (status(), "policy-drift" in stored_findings()) == ("in-place", False)
    cluster = imported(admin, *web(before))
    assert (status(), stored_findings()["policy-drift"].severity) == ("drifted", "warning")
    assert patch_offered(admin, cluster) == sent


@pytest.mark.parametrize("previewed_together", [False, True])
def test_a_second_change_is_added_to_one_that_has_not_arrived(admin, previewed_together):
    cluster = imported(admin, *web({}))
    second = previews.preview_edit(admin, cluster, WEB, "max-skew=2")
    first = deliver(admin, cluster, "zones=a,b tags=disk=ssd")
    if not previewed_together:
        second = previews.preview_edit(admin, cluster, WEB, "max-skew=2")
        assert second.sent["affinity"] == first.sent["affinity"]
        breaks, notice, *_ = second.warnings
        assert (breaks["code"], "still awaited" in notice["message"]) == ("breaks-objective", True)
    policies.deliver_through_git(admin, cluster, second)
    both = patch_offered(admin, cluster)
    assert (both["affinity"], both["topologySpreadConstraints"][0]["maxSkew"]) == (first.sent["affinity"], 2)
    imported(admin, *web(first.sent))
    assert status() == "awaited"
    imported(admin, *web(both))
    assert status() == "in-place"


def test_two_changes_that_are_harmless_only_apart_are_refused_together(admin):
    cluster = imported(admin, *nodes("ab", extra_labels={"disk": "ssd"}), *nodes("c"), *deployment("a1 b1"))
    second = previews.preview_edit(admin, cluster, WEB, "zones=c")
    deliver(admin, cluster, "tags=disk=ssd")
    with pytest.raises(Refused, match="Pending"):
        policies.deliver_through_git(admin, cluster, second)


def test_a_refused_edit_is_neither_exported_nor_delivered_unless_forced(admin):
    imported(admin, *nodes(), *stateful_set("a1 a2 b1", storage="zonal"))
    export = ("export", "sts/web", "-n", NS, "--constraints", "spread=hard", "--as", "helm", "--through-git")
    printed, errors = command(*export, status=1)
    assert (printed, "add --force" in errors, AppliedPolicy.objects.count()) == ("", True, 0)
    assert json.loads(command(*export, "-o", "json", status=1)[0])["refusals"]
    assert "topologySpreadConstraints" in command(*export, "--force")[0]
    assert Change.objects.get(action="deliver-through-git").forced


def test_the_page_and_the_api_deliver_a_refused_edit_only_when_forced(admin, client, django_user_model):
    cluster = imported(admin, *nodes(), *deployment("a1 b1"))
    preview = previews.preview_edit(admin, cluster, WEB, "zones=nowhere")
    user = django_user_model.objects.create(username="keeper")
    user.grants.create(role=Role.OPERATOR)
    client.force_login(user)
    page, route = f"/previews/{preview.pk}/", f"/api/v1/previews/{preview.pk}/through-git/"
    for address, body in ((page, {"git": ""}), (route, {})):
        content_type = {"content_type": "application/json"} if address == route else {}
        assert "There is no zone nowhere" in (reply := client.post(address, body, **content_type)).text
        assert (reply.status_code >= 400, AppliedPolicy.objects.count()) == (True, 0)
        assert client.post(address, body | {"force": True}, **content_type).status_code in (204, 302)
        assert AppliedPolicy.objects.all().delete()[0] == 1


def test_an_operators_workload_is_exported_since_that_is_how_it_is_changed(admin):
    objects = deployment("a1 a2")
    objects[0]["metadata"]["ownerReferences"] = [{"kind": "Postgres", "name": "main", "controller": True}]
    imported(admin, *nodes(), *objects)
    command("export", "deploy/web", "-n", NS, "--constraints", "spread=hard", "--through-git")
    assert (status(), Change.objects.get(action="deliver-through-git").forced) == ("awaited", False)
