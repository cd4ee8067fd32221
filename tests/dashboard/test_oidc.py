from datetime import timedelta
from importlib import import_module
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from django.apps import apps
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from placement import migrations
from placement.models import Change, Role
from placement.services.accounts import passwords, people, tokens
from placement.services.base.errors import Invalid, Refused
from tests.support.oidc_provider import CLIENT_ID, CLIENT_SECRET, Provider

ANA = {"sub": "1", "preferred_username": "ana", "groups": ["shop", "other"]}


@pytest.fixture
def provider(settings, db):
    running = Provider()
    settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = running.url, CLIENT_ID, CLIENT_SECRET
    settings.OIDC_GROUP_GRANTS = [
        ("platform", "admin", "", ""),
        ("shop", "operator", "prod", "shop"),
        ("interns", "viewer", "prod", "shop"),
    ]
    yield running
    running.close()


def way_back(client, start="/sign-in/oidc/"):
    with requests.Session() as direct:
        direct.trust_env = False
        return direct.post(client.get(start)["Location"], allow_redirects=False).headers["Location"]


def sign_in_as(provider, claims, **options):
    provider.claims, client = claims, Client()
    return client, client.get(way_back(client, **options))


def roles(name):
    return [str(each) for each in User.objects.get(username=name).grants.all()]


def is_signed_in(client):
    return client.get("/account/").status_code == 200


def test_groups_give_roles_that_are_worked_out_again_at_each_sign_in(provider, imported):
    first, reply = sign_in_as(provider, ANA | {"groups": ["shop", "interns"]}, start="/sign-in/oidc/?next=/account/")
    assert (reply["Location"], roles("ana")) == ("/account/", ["operator of prod, shop"])
    assert [each["name"] for each in first.get("/api/v1/workloads/").json()["results"]] == ["web"]
    assert Session.objects.get().expire_date <= timezone.now() + timedelta(hours=12)

    sign_in_as(provider, ANA | {"groups": "platform", "preferred_username": "renamed"})
    assert roles("ana") == ["admin of all clusters, all namespaces"]

    last, reply = sign_in_as(provider, ANA | {"groups": ["<b>sales"]})
    assert (reply.status_code, is_signed_in(last), roles("ana")) == (403, False, [])
    assert "lists &lt;b&gt;sales" in reply.text
    assert not is_signed_in(first)
    assert Change.objects.first().summary == "By their groups, ana is now without a role."


def test_a_role_from_an_admin_outlasts_the_groups_and_theirs_cannot_be_revoked(provider, admin):
    sign_in_as(provider, ANA)
    ana = people.find(admin, "ana")
    with pytest.raises(Refused, match="next sign-in"):
        people.revoke(admin, ana.grants.get())
    people.grant(admin, ana, Role.VIEWER)
    client, _ = sign_in_as(provider, ANA | {"groups": []})
    assert (is_signed_in(client), roles("ana")) == (True, ["viewer of all clusters, all namespaces"])


@pytest.mark.parametrize(
    ("name", "given"), [("root", "root-2"), ("ROOT", "ROOT-2"), ("admin", "admin-2"), ("a b/", "a-b")]
)
def test_a_matching_name_takes_over_no_account(provider, admin, name, given):
    people.add(admin, "root", Role.ADMIN)
    client, _ = sign_in_as(provider, ANA | {"preferred_username": name, "email": "root"})
    other, _ = sign_in_as(provider, ANA | {"preferred_username": given, "sub": "2"})
    assert [each.get("/account/").wsgi_request.user.username for each in (client, other)] == [given, f"{given}-2"]
    assert client.get("/people/").status_code == 403


def test_someone_in_no_known_group_gets_no_account_unless_everyone_has_a_role(provider, settings):
    _, reply = sign_in_as(provider, {"sub": "1", "email": "bo@example.com"})
    assert (reply.status_code, "sent no groups claim" in reply.text, User.objects.count()) == (403, True, 0)
    settings.OIDC_GROUP_GRANTS = [("*", "viewer", "", "")]
    assert is_signed_in(sign_in_as(provider, {"sub": "1", "email": "bo@example.com"})[0])


def test_groups_can_be_nested_and_come_from_userinfo_with_the_secret_sent_by_post(provider, settings):
    settings.OIDC_GROUPS_CLAIM = "realm_access.roles"
    provider.discovery = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    provider.method = "client_secret_post"
    provider.userinfo = {"preferred_username": "ana", "realm_access": {"roles": ["interns"]}}
    sign_in_as(provider, {"sub": "1"})
    assert roles("ana") == ["viewer of prod, shop"]


@pytest.mark.parametrize(
    ("claims", "faults"),
    [
        ({"aud": "another-client"}, {}),
        ({"aud": "another-client", "azp": CLIENT_ID}, {}),
        ({"iss": "http://127.0.0.1/other"}, {}),
        ({"exp": 1}, {}),
        ({"nonce": "replayed"}, {}),
        ({"sub": ""}, {}),
        ({}, {"signer": "stranger"}),
        ({}, {"token_reply": {"id_token": "garbage"}}),
        ({}, {"token_reply": {"id_token": None, "userinfo": ANA | {"iss": "x"}}}),
        ({"groups": None}, {"userinfo": {"sub": "2", "groups": ["platform"]}}),
    ],
    ids=str,
)
def test_a_token_that_does_not_check_out_signs_nobody_in(provider, claims, faults):
    vars(provider).update(faults)
    client, reply = sign_in_as(provider, ANA | claims)
    assert (reply.status_code in (400, 403, 424), is_signed_in(client), User.objects.count()) == (True, False, 0)


def test_the_way_back_works_once_and_only_in_the_browser_that_set_out(provider):
    provider.claims, client, other = ANA, Client(), Client()
    back = way_back(client)
    assert "began in another browser" in other.get(back).text
    assert client.get(back).status_code == 302
    client.logout()
    assert (client.get(back).status_code, is_signed_in(client), is_signed_in(other)) == (400, False, False)


def test_a_provider_that_refuses_is_misnamed_or_is_down_is_explained(provider, settings, client):
    refusal = client.get("/sign-in/oidc/callback/?error=access_denied&error_description=Call+this+number")
    assert ("access_denied" in refusal.text, "Call this" in refusal.text) == (True, False)
    settings.OIDC_CLIENT_SECRET = "wrong"
    assert "invalid_client" in sign_in_as(provider, ANA)[1].text
    settings.OIDC_ISSUER = f"{provider.url}/realm"
    assert "check ZONEWISE_OIDC_ISSUER" in client.get("/sign-in/oidc/").text
    settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID = provider.url, "asks-again"
    provider.close()
    reply = client.get("/sign-in/oidc/")
    assert (reply.status_code, "check ZONEWISE_OIDC_ISSUER" in reply.text) == (424, True)


def test_the_public_address_and_extra_scopes_are_sent(provider, settings, client):
    settings.PUBLIC_URL, settings.OIDC_SCOPES = "https://zonewise.example.com", ["groups"]
    asked = parse_qs(urlsplit(client.get("/sign-in/oidc/")["Location"]).query)
    assert asked["redirect_uri"] == ["https://zonewise.example.com/sign-in/oidc/callback/"]
    assert asked["scope"] == ["openid profile email groups"]


def test_nothing_lets_a_user_in_past_the_provider_or_once_disabled(provider, admin):
    sign_in_as(provider, ANA)
    ana = people.find(admin, "ana")
    with pytest.raises(Refused, match="cannot have a password"):
        passwords.choose(admin, ana, "a long enough password")
    with pytest.raises(Refused, match="identity provider"):
        tokens.issue_link(admin, ana)
    with pytest.raises(Invalid, match="90 days"):
        tokens.issue(admin, ana, Role.VIEWER, days=91)
    people.set_enabled(admin, ana, False)
    assert "has been disabled" in sign_in_as(provider, ANA)[1].text


BASIC, POST = "client_secret_basic", "client_secret_post"
ADMIN = ["admin of all clusters, all namespaces"]


@pytest.mark.parametrize(
    ("listed", "setting", "tried"),
    [
        (None, "auto", [BASIC]),
        ([POST, BASIC], "auto", [BASIC]),
        ([POST, BASIC], "auto", [BASIC, POST]),
        ([POST], "auto", [POST]),
        ([BASIC], POST, [POST]),
        ([POST], BASIC, [BASIC]),
    ],
)
def test_the_secret_is_sent_in_the_way_that_the_client_is_registered_for(provider, settings, listed, setting, tried):
    provider.secret = settings.OIDC_CLIENT_SECRET = "a+b c:d%2F/é="
    provider.method, settings.OIDC_AUTH_METHOD = tried[-1], setting
    provider.discovery = {"token_endpoint_auth_methods_supported": listed} if listed else {}
    client, _ = sign_in_as(provider, ANA)
    assert (is_signed_in(client), provider.methods_tried) == (True, tried)


@pytest.mark.parametrize(
    ("claims", "faults", "advice"),
    [
        ({"_claim_names": {"groups": "src1"}}, {}, "too many groups"),
        ({"hasgroups": True}, {}, "too many groups"),
        ({}, {"userinfo_status": 500}, "put the groups claim in the ID token"),
        ({}, {"userinfo": {"sub": "2", "groups": ["platform"]}}, "put the groups claim in the ID token"),
    ],
    ids=str,
)
def test_groups_that_are_not_known_neither_give_nor_take_a_role(provider, settings, claims, faults, advice):
    settings.OIDC_GROUP_GRANTS = [*settings.OIDC_GROUP_GRANTS, ("*", "viewer", "staging", "")]
    earlier, _ = sign_in_as(provider, ANA)
    before = roles("ana")
    vars(provider).update(faults)
    client, reply = sign_in_as(provider, {"sub": "1", "preferred_username": "ana"} | claims)
    assert (is_signed_in(client), advice in reply.text) == (False, True)
    assert (roles("ana"), is_signed_in(earlier)) == (before, True)
    sign_in_as(provider, {"sub": "3", "preferred_username": "bo"} | claims)
    assert User.objects.count() == 1

    settings.OIDC_GROUP_GRANTS = [("*", "viewer", "staging", "")]
    assert is_signed_in(sign_in_as(provider, {"sub": "1"} | claims)[0]), "No rule depends on groups."


def test_a_failing_userinfo_call_or_an_overage_does_not_matter_when_the_token_has_the_roles(provider, settings):
    provider.userinfo_status, settings.OIDC_GROUPS_CLAIM = 500, "roles"
    sign_in_as(provider, {"sub": "1", "roles": ["platform"], "hasgroups": True, "_claim_names": {"groups": "src1"}})
    assert roles("1") == ADMIN


BOSS = {"email": "boss@example.com"}
VERIFIED = {"email_verified": True}


@pytest.mark.parametrize(
    ("claim", "in_token", "in_userinfo", "admitted"),
    [
        ("email", BOSS | VERIFIED, {}, True),
        ("email", {}, BOSS | {"email_verified": "true"}, True),
        ("email", BOSS, BOSS | VERIFIED, True),
        ("email", BOSS, {}, False),
        ("email", BOSS | {"email_verified": False}, {}, False),
        ("email", BOSS | {"email_verified": "false"}, {}, False),
        ("email", BOSS, {"email": "eve@example.com"} | VERIFIED, False),
        ("email", VERIFIED, BOSS, False),
        ("emails", {"emails": ["boss@example.com"], "email": "eve@example.org"} | VERIFIED, {}, False),
        ("preferred_username", {"preferred_username": "boss@example.com", "email": "Boss@example.com"}, {}, False),
        ("preferred_username", {"preferred_username": "boss@example.com"}, BOSS, False),
        ("domain", BOSS | {"domain": "example.com"}, {}, False),
        ("domain", BOSS | {"domain": "example.com"} | VERIFIED, {}, True),
        ("groups", {"groups": ["boss@example.com"], "email": "eve@example.org"}, {}, True),
    ],
    ids=str,
)
def test_an_address_gives_a_role_only_if_it_is_verified(provider, settings, claim, in_token, in_userinfo, admitted):
    settings.OIDC_GROUP_GRANTS = [("boss@example.com", "admin", "", ""), ("example.com", "admin", "", "")]
    settings.OIDC_GROUPS_CLAIM, provider.userinfo = claim, in_userinfo
    client, reply = sign_in_as(provider, {"sub": "1"} | in_token)
    assert (is_signed_in(client), User.objects.exists()) == (admitted, admitted)
    assert ("has not verified" in reply.text) != admitted


def test_someone_left_without_a_role_loses_their_sessions_and_tokens_for_good(provider, settings, admin):
    settings.OIDC_GROUPS_CLAIM, settings.OIDC_GROUP_GRANTS = "email", [("boss@example.com", "admin", "", "")]
    earlier, _ = sign_in_as(provider, {"sub": "1"} | BOSS | VERIFIED)
    token = tokens.create(admin, "boss@example.com")
    sign_in_as(provider, {"sub": "1"} | BOSS)
    assert roles("boss@example.com") == []
    sign_in_as(provider, {"sub": "1"} | BOSS | VERIFIED)
    assert (roles("boss@example.com"), is_signed_in(earlier), tokens.find(token)) == (ADMIN, False, None)


def test_an_upgrade_withdraws_the_roles_that_addresses_gave_unchecked(provider, settings, admin):
    (file,) = Path(migrations.__file__).parent.glob("*_withdraw_roles_from_addresses.py")
    withdraw = import_module(f"placement.migrations.{file.stem}").withdraw
    sign_in_as(provider, ANA | {"groups": ["platform"]})
    withdraw(apps, None)
    assert roles("ana") == ADMIN
    people.grant(admin, people.find(admin, "ana"), Role.VIEWER)
    settings.OIDC_GROUPS_CLAIM = "email"
    withdraw(apps, None)
    assert roles("ana") == ["viewer of all clusters, all namespaces"]
    assert "ana" in Change.objects.filter(action="revoke-grant").get().summary
