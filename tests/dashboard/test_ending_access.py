"""Links, sessions and tokens end when access is taken away, and do not come back."""

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from placement.models import Role
from placement.services.accounts import passwords, people, tokens
from tests.support.product import http

PASSWORD = "a horse with batteries"


@pytest.fixture
def ana(db, admin):
    user = people.add(admin, "ana", Role.VIEWER)
    passwords.choose(admin, user, PASSWORD)
    return user


def browser_that_opened(link):
    client = Client()
    client.get(f"/sign-in/{link}/")
    return client


def is_signed_in(client):
    return client.get("/account/").status_code == 200


def token_works(secret):
    return Client().get("/api/v1/zones/", headers={"Authorization": f"Bearer {secret}"}).status_code == 200


@pytest.mark.parametrize(
    "change",
    [
        tokens.issue_link,
        lambda admin, user: tokens.create_link(admin, user.username),
        lambda admin, user: passwords.choose(admin, user, "another horse entirely"),
    ],
    ids=["a new link", "a server's link", "a password"],
)
def test_an_old_link_ends_and_nothing_else_does(ana, admin, change):
    old, token = tokens.issue_link(admin, ana), tokens.create(admin, "ana")
    someone_elses = tokens.create_link(admin, "bo")
    change(admin, ana)
    assert not is_signed_in(browser_that_opened(old))
    assert (is_signed_in(browser_that_opened(someone_elses)), token_works(token)) == (True, True)


def test_servers_that_start_together_keep_each_others_links(ana, admin):
    earlier = tokens.create_link(admin, "ana")
    started = timezone.now()
    links = [tokens.create_link(admin, "ana", keep_since=started) for _ in range(2)]
    assert [is_signed_in(browser_that_opened(link)) for link in (earlier, *links)] == [False, True, True]


def test_a_restart_ends_the_last_link_and_open_spares_the_printed_one(product):
    product.env["BROWSER"] = "true"
    product.serve()
    old_path = product.link.removeprefix(product.url)
    product.processes.stop("server")
    product.serve("--open")
    assert http("GET", product.url + old_path)[0] == 403
    assert http("GET", product.link)[0] == 200


def test_enabling_brings_back_no_session_token_link_or_password_reset(ana, admin, settings):
    by_link, by_password = browser_that_opened(tokens.issue_link(admin, ana)), Client()
    by_password.post("/sign-in/", {"username": "ana", "password": PASSWORD})
    bystander = browser_that_opened(tokens.create_link(admin, "bo"))
    link, token = tokens.issue_link(admin, ana), tokens.create(admin, "ana")
    assert (is_signed_in(by_link), is_signed_in(by_password), token_works(token)) == (True, True, True)

    # A command may be run without the server's key.
    servers_key, settings.SECRET_KEY = settings.SECRET_KEY, "another key"
    people.set_enabled(admin, ana, False)
    people.set_enabled(admin, ana, True)
    settings.SECRET_KEY = servers_key

    by_link.post("/account/", {"form": "password", "password": "a thief's own choice", "again": "a thief's own choice"})
    assert [is_signed_in(client) for client in (by_link, by_password, browser_that_opened(link))] == [False] * 3
    assert (token_works(token), is_signed_in(bystander)) == (False, True)
    by_password.post("/sign-in/", {"username": "ana", "password": PASSWORD})
    people.set_enabled(admin, ana, True)
    assert is_signed_in(by_password), "Enabling a user who is enabled changes nothing."


def test_someone_whom_an_earlier_release_disabled_gets_nothing_back_either(ana, admin):
    client, token = browser_that_opened(tokens.issue_link(admin, ana)), tokens.create(admin, "ana")
    User.objects.filter(pk=ana.pk).update(is_active=False)
    people.set_enabled(admin, ana, True)
    assert (is_signed_in(client), token_works(token)) == (False, False)


def test_a_new_user_of_the_same_name_inherits_nothing(ana, admin):
    client = browser_that_opened(tokens.issue_link(admin, ana))
    link, token = tokens.issue_link(admin, ana), tokens.create(admin, "ana")
    people.remove(admin, ana)
    passwords.choose(admin, people.add(admin, "ana", Role.ADMIN), PASSWORD)
    assert (is_signed_in(client), is_signed_in(browser_that_opened(link)), token_works(token)) == (False,) * 3


def test_a_revoked_role_is_gone_from_sessions_and_tokens_at_once(ana, admin, imported):
    client, token = browser_that_opened(tokens.issue_link(admin, ana)), tokens.create(admin, "ana")

    def workloads_seen():
        by_token = Client().get("/api/v1/workloads/", headers={"Authorization": f"Bearer {token}"})
        return by_token.json()["count"], client.get("/api/v1/workloads/").json()["count"]

    assert workloads_seen() == (2, 2)
    people.revoke(admin, ana.grants.get())
    assert workloads_seen() == (0, 0)
