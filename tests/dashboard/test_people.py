"""Users, grants and tokens: in the pages, by the API and on the command line."""

import io
import json
import re

import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

from placement.models import Change, Grant, Role, Token
from placement.services.accounts import people, tokens


def shown_secret(reply):
    return re.search(r'id="secret">([^<]+)', reply.text)[1]


def api(secret, method, path, body=None):
    headers = {"Authorization": f"Bearer {secret}"}
    return Client().generic(method, f"/api/v1/{path}", json.dumps(body or {}), "application/json", headers=headers)


def namespaces_seen(client):
    return {each["namespace"] for each in client.get("/api/v1/workloads/").json()["results"]}


@pytest.fixture
def run(db, capsys, monkeypatch):
    def command(line, stdin="", status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        try:
            call_command(*line.split())
            stopped = 0
        except SystemExit as stop:
            stopped = stop.code
        printed = capsys.readouterr()
        assert stopped == status, printed
        return printed.err if status else printed.out

    return command


def test_an_admin_invites_promotes_disables_and_removes_someone(sign_in, imported):
    boss, guest = sign_in(), Client()
    added = boss.post("/people/", {"username": "ana", "role": 1, "cluster": "prod", "namespace": "shop"}, follow=True)
    page = added.redirect_chain[0][0]
    assert guest.get(shown_secret(added))["Location"] == "/account/"
    assert 'id="secret"' not in boss.get(page).text
    assert namespaces_seen(guest) == {"shop"}
    boss.post(page, {"form": "grant", "role": 2, "cluster": "prod", "namespace": "shop"})
    boss.post(page, {"form": "grant", "role": 1, "namespace": "vault"})
    assert namespaces_seen(guest) == {"shop", "vault"}
    boss.post(f"/grants/{Grant.objects.get(namespace='shop').pk}/revoke/")
    assert namespaces_seen(guest) == {"vault"}

    token = shown_secret(boss.post(page, {"form": "token", "name": "ci", "role": 1, "days": 5}, follow=True))
    link = shown_secret(boss.post(f"{page}link/", follow=True))
    boss.post(f"{page}switch/")
    assert (guest.get("/account/").status_code, api(token, "GET", "zones/").status_code) == (302, 401)
    boss.post(f"{page}switch/", {"enable": ""})
    assert (api(token, "GET", "zones/").status_code, Client().get(link).status_code) == (401, 403)
    boss.post(f"{page}remove/")
    assert (api(token, "GET", "zones/").status_code, boss.get(page).status_code) == (401, 404)

    log = Change.objects.filter(cluster="").order_by("pk")
    assert " ".join(each.action for each in log) == (
        "add-user create-link grant grant revoke-grant create-token create-link disable-user enable-user remove-user"
    )
    assert ({each.actor for each in log}, "zw_" in str(list(log.values()))) == ({"user0"}, False)
    assert log[2].summary == "Made ana operator of prod, shop, instead of viewer."


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"username": "USER0"}, "already"),
        ({"username": "<b>"}, "cannot be a user name"),
        ({"username": "zonewise"}, "Choose another name"),
        ({"namespace": "shop,vault"}, "is not a namespace"),
        ({"cluster": "gone"}, "valid choice"),
    ],
)
def test_a_bad_new_user_is_explained_and_nothing_is_added(sign_in, fields, cause):
    reply = sign_in().post("/people/", {"username": "ana", "role": 1, **fields})
    assert (cause in reply.text, "<b>" in reply.text, User.objects.count()) == (True, False, 1)


@pytest.mark.parametrize(("others", "cause"), [([], "the last admin"), (["ci"], "lock you out")])
def test_an_admin_cannot_lock_themselves_out(sign_in, admin, others, cause):
    client, me = sign_in(), User.objects.get()
    people.set_enabled(admin, people.add(admin, "disabled", Role.ADMIN), False)
    people.add(admin, "narrow", Role.ADMIN, namespace="shop")
    for name in others:
        tokens.create(admin, name)
    for path, fields in (
        (f"/people/{me.pk}/", {"form": "grant", "role": 1}),
        (f"/people/{me.pk}/switch/", {}),
        (f"/people/{me.pk}/remove/", {}),
        (f"/grants/{me.grants.get().pk}/revoke/", {}),
    ):
        assert cause in client.post(path, fields).text
        assert client.get("/people/").status_code == 200


def test_anyone_keeps_their_own_tokens_but_a_token_cannot_better_itself(sign_in, imported, admin):
    others = tokens.find(tokens.create(admin, "ci"))
    client = sign_in(Role.OPERATOR, namespace="shop")
    created = client.post("/account/", {"form": "token", "name": "<i>", "role": 3, "days": 1}, follow=True)
    secret = shown_secret(created)
    assert ("&lt;i&gt;" in created.text, "<i>" in created.text) == (True, False)
    assert [each["name"] for each in api(secret, "GET", "workloads/").json()["results"]] == ["web"]
    (own,) = api(secret, "GET", "tokens/").json()["results"]
    assert (own["name"], bool(own["used_at"])) == ("<i>", True)
    assert api(secret, "POST", "tokens/", {"role": "viewer"}).status_code == 403
    assert api(tokens.create(admin, "ci", Role.OPERATOR), "POST", "tokens/", {"role": "admin"}).status_code == 403
    assert client.post(f"/tokens/{others.pk}/revoke/").status_code == 404
    assert client.post(f"/tokens/{own['id']}/revoke/")["Location"] == "/account/"
    assert api(secret, "GET", "workloads/").status_code == 401


def test_the_api_manages_users_grants_and_tokens(imported, admin):
    boss = tokens.create(admin, "ci")
    user = api(boss, "POST", "users/", {"username": "ana", "role": "viewer", "namespace": "shop"}).json()
    mistyped = api(boss, "POST", "grants/", {"user": "ana", "role": "admin", "cluster": "prdo"}).json()
    assert "Did you mean prod" in mistyped["error"]["message"]
    grant = api(boss, "POST", "grants/", {"user": "ana", "role": "admin", "cluster": "prod"}).json()
    token = api(boss, "POST", "tokens/", {"user": "ana", "role": "admin", "days": 1}).json()
    (seen,) = api(token["token"], "GET", "users/").json()["results"]
    assert [each["role"] for each in seen["grants"]] == ["viewer", "admin"]
    assert api(token["token"], "POST", "grants/", {"user": "ana", "role": "admin"}).status_code == 403
    assert api(token["token"], "DELETE", f"grants/{grant['id']}/").status_code == 403
    assert Client().get(api(boss, "POST", f"users/{user['id']}/link/").json()["link"]).status_code == 302
    assert [api(boss, "DELETE", f"tokens/{token['id']}/").status_code for _ in range(2)] == [204, 404]
    assert api(boss, "PATCH", f"users/{user['id']}/", {"enabled": False}).json()["enabled"] is False
    for path in (f"grants/{grant['id']}/", f"users/{user['id']}/"):
        assert [api(boss, "DELETE", path).status_code for _ in range(2)] == [204, 404]


def test_the_commands_manage_users_grants_and_tokens(run, imported, settings):
    settings.PUBLIC_URL = "https://zonewise.example.com"
    assert run("user add ana -n shop").startswith("https://zonewise.example.com/sign-in/zw_")
    assert "at least 12" in run("user add root --role admin --password-stdin", "short\n", status=1)
    run("user add root --role admin --password-stdin", "a horse with batteries\n")
    run("user password ana", " spaces are kept \r\n")
    assert authenticate(username="root", password="a horse with batteries")
    assert authenticate(username="ana", password=" spaces are kept ")
    run("user grant ana --role operator --cluster prod")
    assert "Their roles: viewer of all clusters, shop; operator" in run("user revoke ana", status=1)
    run("user revoke ana -n shop")
    assert "Did you mean ana" in run("user disable anna", status=1)
    run("token create ana --name deploys")
    assert [token["name"] for token in json.loads(run("token list -o json"))] == ["deploys"]
    run("user disable ana")
    assert "ana is disabled" in run("token link ana", status=1)
    assert run("user list").splitlines()[1].split()[:5] == ["ana", "disabled", "password", "operator", "of"]
    assert json.loads(run("token list -o json")) == []
    run("user remove ana")
    for action in ("remove", "disable", "revoke"):
        assert "the last admin" in run(f"user {action} root", status=1)
    assert ([each["username"] for each in json.loads(run("user list -o json"))], Token.objects.count()) == (["root"], 0)


def test_a_user_whom_another_process_adds_at_the_same_moment_is_found(db, admin, monkeypatch):
    add = people.add

    def lose_the_race(*arguments):
        add(*arguments)
        return add(*arguments)

    monkeypatch.setattr(people, "add", lose_the_race)
    assert tokens.redeem_link(tokens.create_link(admin, "racer")).username == "racer"
