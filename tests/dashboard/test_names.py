"""A name that matches nothing is refused if plainly misspelt, and otherwise kept with a warning, by every way in."""

import json
from io import StringIO

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from placement.models import Cluster, DefaultPolicy, Grant, Plan, Role, Schedule
from placement.services.accounts import people
from tests.support.pages import Page, press

# A slip, the hint that it gets, and a name that may be yet to come.
NAMESPACE = ("vualt", "Did you mean vault?", "billing")
ZONE = ("zones=a,bb", "Did you mean b?", "zones=a,d")
LABEL_VALUE = ("app!=kyes", "Did you mean keys?", "app=queue")
LABEL_KEY = ("apq=web,pap", "Did you mean app?", "tier")
WARNING = ("There is no ", "No workload has the label")
DEFAULT = {"name": "floor", "constraints": "spread=soft"}
SCHEDULE = {"name": "nightly", "cron": "0 3 * * *"}


@pytest.fixture
def boss(sign_in, imported, admin):
    """An admin's browser. The cluster counts as live, so that it takes schedules, but nothing here reaches it."""
    Cluster.objects.update(imported=False)
    people.add(admin, "dana", Role.VIEWER)
    return sign_in()


def policy_file(**default):
    return json.dumps({"apiVersion": "zonewise.io/v1", "kind": "Policies", "defaults": [DEFAULT | default]})


def stored():
    return sum(model.objects.count() for model in (DefaultPolicy, Grant, Plan, Schedule))


@pytest.mark.parametrize(
    ("address", "button", "others", "field", "names"),
    [
        ("/clusters/prod/rebalance/", "Make a plan", {}, "exclude_namespaces", NAMESPACE),
        ("/clusters/prod/rebalance/", "Make a plan", {}, "selector", LABEL_VALUE),
        ("/clusters/prod/drain/", "Plan a drain of b", {}, "namespaces", NAMESPACE),
        ("/clusters/prod/schedules/new/", "Save", SCHEDULE, "exclude_namespaces", NAMESPACE),
        ("/clusters/prod/policies/new/", "Save", DEFAULT, "constraints", ZONE),
        ("/clusters/prod/policies/new/", "Save", DEFAULT, "namespace", NAMESPACE),
        ("/clusters/prod/policies/new/", "Save", DEFAULT, "selector", LABEL_KEY),
        ("/people/", "Add", {"username": "erin"}, "namespace", NAMESPACE),
    ],
)
@pytest.mark.parametrize("insisting", [True, False])
def test_a_form_shows_a_slip_beside_its_field_and_warns_of_what_it_keeps(
    boss, address, button, others, field, names, insisting
):
    slip, hint, coming = names
    before = stored()
    refused = press(boss, address, button, **others | {field: slip})
    assert (hint in str(refused.context["form"].errors[field]), stored()) == (True, before)
    form, pressed = Page(refused).find(button)
    assert (form.values[field], "insist" in form.inputs) == (slip, True)
    kept = boss.post(*form.request(pressed, **{"insist": "on"} if insisting else {field: coming}), follow=True)
    assert stored() == before + 1
    assert any(warning in kept.text.partition('class="notice warn"')[2] for warning in WARNING)


@pytest.mark.parametrize(
    ("resource", "body", "names"),
    [
        ("plans", lambda name: {"guards": {"exclude_namespaces": [name]}}, NAMESPACE),
        ("drains", lambda name: {"zone": "b", "guards": {"selector": name}}, LABEL_VALUE),
        ("schedules", lambda name: SCHEDULE | {"guards": {"namespaces": [name]}}, NAMESPACE),
        ("defaults", lambda name: {"name": name[-1], "constraints": name}, ZONE),
        ("grants", lambda name: {"user": "dana", "role": "viewer", "cluster": "prod", "namespace": name}, NAMESPACE),
        ("users", lambda name: {"username": name, "role": "viewer", "namespace": name}, NAMESPACE),
    ],
)
def test_the_api_refuses_a_slip_unless_insisted_on_and_warns_of_the_rest(boss, resource, body, names):
    slip, hint, coming = names
    refused, insisted, kept = (
        boss.post(f"/api/v1/{resource}/", sent, "application/json")
        for sent in (body(slip), body(slip) | {"insist": True}, body(coming))
    )
    assert (refused.status_code, refused.json()["error"]["code"], hint in refused.text) == (400, "misspelt", True)
    assert (insisted.status_code, kept.status_code) == (201, 201)
    assert hint in insisted.json()["warnings"][0]
    assert kept.json()["warnings"][0].startswith(WARNING)


@pytest.mark.parametrize(
    "command",
    [
        "rebalance --all --dry-run --exclude-namespaces vualt",
        "drain b --dry-run --namespaces vualt",
        "policy set floor --constraints spread=soft -n vualt",
        "policy import FILE",
        "user add erin -n vualt",
        "user grant dana --role viewer -n vualt",
    ],
)
def test_a_command_refuses_a_slip_unless_insisted_on(imported, admin, tmp_path, command):
    people.add(admin, "dana", Role.VIEWER)
    (tmp_path / "policies.yaml").write_text(policy_file(namespace="vualt"))
    arguments = command.replace("FILE", str(tmp_path / "policies.yaml")).split()
    refusal, warning = StringIO(), StringIO()
    with pytest.raises(SystemExit):
        call_command(*arguments, stderr=refusal)
    assert ("Did you mean vault?" in refusal.getvalue(), "--insist" in refusal.getvalue(), stored()) == (True, True, 1)
    call_command(*arguments, "--insist", stdout=StringIO(), stderr=warning)
    assert ("Warning: There is no namespace vualt" in warning.getvalue(), stored()) == (True, 2)


def test_a_policy_file_is_checked_and_once_stored_imports_again_without_insisting(boss):
    address, slip = "/api/v1/policy-files/prod/", policy_file(constraints="zones=bb")
    upload = SimpleUploadedFile("policies.yaml", slip.encode())
    page = press(boss, "/clusters/prod/policies/", "Import", file=upload)
    assert "In default floor: There is no zone bb" in page.context["file_form"].errors["file"][0]
    assert 'name="insist"' in page.text
    replies = [boss.put(url, slip) for url in (address, f"{address}?insist=true", address)]
    assert [reply.status_code for reply in replies] == [400, 200, 200]
    assert replies[-1].json() == {"changes": [], "warnings": ["There is no zone bb in prod. Did you mean b?"]}
    entry = {"namespace": "shop", "kind": "Deployment", "name": "web", "constraints": "zones=aa"}
    of_workload = json.dumps({"apiVersion": "zonewise.io/v1", "kind": "Policies", "workloads": [entry]})
    assert "Did you mean a?" in boss.put(address, of_workload).json()["error"]["message"]


def test_a_stored_schedule_with_a_slip_can_still_be_changed(boss):
    schedule = Schedule.objects.create(cluster="prod", guards={"exclude_namespaces": ["vualt"]}, **SCHEDULE)
    reply = boss.patch(f"/api/v1/schedules/{schedule.pk}/", {"enabled": False}, "application/json")
    assert (reply.status_code, len(reply.json()["warnings"])) == (200, 1)


def test_no_name_is_given_away_to_an_operator_of_another_namespace(sign_in, imported):
    client = sign_in(Role.OPERATOR, namespace="shop")

    def warnings(namespace, app):
        guards = {"exclude_namespaces": [namespace], "selector": f"app={app}"}
        reply = client.post("/api/v1/plans/", {"namespace": "shop", "guards": guards}, "application/json")
        return " ".join(reply.json()["warnings"]).replace(namespace, "NS").replace(app, "APP")

    assert warnings("vault", "keys") == warnings("vualt", "kyes") == warnings("zzzzz", "qqqq") != ""


def test_a_plans_page_shows_its_guards_and_warns_of_none_that_match(boss):
    page = press(boss, "/clusters/prod/rebalance/", "Make a plan", exclude_namespaces="vault", max_per_run=3).text
    assert "Never these namespaces: <strong>vault</strong>" in page
    assert "Most moves in one run: <strong>3</strong>" in page
    assert not any(warning in page for warning in WARNING)
