"""A refusal is shown where it was asked for, beside its field, and what was typed is kept."""

import pytest

from dashboard.forms.guards import GUARD_HELP
from placement.models import Batch, Cluster, DefaultPolicy, Mute, Plan, Role, Schedule
from placement.services.fleet import defaults
from tests.support.pages import Page, press

WEB = "/clusters/prod/workloads/shop/Deployment/web/"


@pytest.mark.parametrize("address", ["/clusters/prod/rebalance/", "/clusters/prod/drain/"])
def test_a_guards_bad_value_is_named_in_words_beside_its_field(sign_in, imported, address):
    client = sign_in()
    bad = {name: "-3000000000" for name in GUARD_HELP if name.startswith(("max", "min", "priority", "ready"))}
    bad |= {"namespaces": "a/b", "exclude_namespaces": "a/b", "selector": "a b"}
    for name, value in bad.items():
        reply = press(client, address, "lan", **{name: value})
        ((field, [message]),) = reply.context["form"].errors.items()
        assert (field, message.startswith("The "), "`" in message) == (name, True, False)
        assert Page(reply).find("lan")[0].values[name] == value


def test_a_bad_key_of_a_defaults_line_is_shown_beside_the_line(sign_in, imported):
    reply = press(sign_in(), "/clusters/prod/policies/new/", "Save", name="floor", constraints="max-skew=x")
    assert list(reply.context["form"].errors) == ["constraints"]


@pytest.mark.parametrize(("reason", "message"), [("  ", "Say why"), ("x" * 501, "at most 500")])
def test_a_bad_reason_is_shown_in_the_form_that_mutes(sign_in, imported, reason, message):
    client = sign_in()
    reply = press(client, WEB, "Mute", reason=reason)
    form, button = Page(reply).find("Mute")
    assert (reply.text.count(message), form.values["reason"], Mute.objects.count()) == (1, reason, 0)
    assert (client.post(*form.request(button, reason="known"))["Location"], Mute.objects.count()) == (WEB, 1)


def test_a_refused_button_returns_to_its_page_with_the_message(sign_in, imported):
    client = sign_in()
    page = Page(client.get(f"{WEB}?span=1h"))
    Cluster.objects.update(synced_at=None)
    reply = client.post(*page.request("Plan a rebalance"), follow=True)
    assert reply.redirect_chain == [(f"{WEB}?span=1h", 302)]
    assert 'role="alert">There is nothing to plan from.' in reply.text


@pytest.mark.parametrize("named_page", ["", "https://elsewhere.example/", "//elsewhere.example/"])
def test_a_post_that_names_no_page_of_ours_gets_the_status_and_the_navigation(sign_in, imported, named_page):
    reply = sign_in().post(f"{WEB}forget/", {"form_page": named_page})
    assert (reply.status_code, "holds no policy" in reply.text) == (404, True)
    assert "/clusters/prod/map/" in Page(reply).links


def test_a_missing_page_keeps_the_navigation_for_those_who_are_signed_in(client, sign_in, imported):
    assert "prod" not in client.get("/nowhere/").text
    assert "/clusters/prod/" in Page(sign_in().get("/nowhere/")).links


def test_the_forms_of_an_operator_of_one_namespace_begin_with_that_namespace(sign_in, imported):
    Cluster.objects.update(imported=False)
    client = sign_in(Role.OPERATOR, namespace="shop")
    press(client, "/clusters/prod/rebalance/", "Make a plan")
    press(client, "/clusters/prod/schedules/new/", "Save", name="nightly")
    press(client, "/clusters/prod/policies/new/", "Save", name="floor")
    assert [model.objects.get().namespace for model in (Plan, Schedule, DefaultPolicy)] == ["shop"] * 3


def test_previewing_a_default_keeps_unsaved_edits_and_saves_them_only_when_asked(sign_in, imported, admin):
    default = defaults.save(admin, DefaultPolicy(), name="floor", constraints="spread=soft")
    client, address = sign_in(), f"/clusters/prod/policies/{default.pk}/"
    assert "Save, then preview" not in press(client, address, "Preview it", mode="enforce").text
    kept = Page(press(client, address, "Preview it", constraints="max-skew=2"))
    assert (DefaultPolicy.objects.get().constraints, Batch.objects.count()) == (default.constraints, 0)
    client.post(*kept.request("Save, then preview"))
    assert ("max-skew=2" in DefaultPolicy.objects.get().constraints, Batch.objects.count()) == (True, 1)
    assert press(client, address, "Preview it").context["batch"].default == "floor"
