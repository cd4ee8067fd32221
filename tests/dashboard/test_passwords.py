from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from placement.models import Role, SignInAttempt
from placement.services.accounts import passwords, people, tokens

RIGHT, NEW = "a horse with batteries", "another horse entirely"


@pytest.fixture
def ana(db, admin):
    user = people.add(admin, "ana", Role.VIEWER)
    passwords.choose(admin, user, RIGHT)
    return user


def try_password(password, name="ana", client=None, path="/sign-in/", **more):
    return (client or Client()).post(path, {"username": name, "password": password}, **more)


def change_password(client, **fields):
    return client.post("/account/", {"form": "password", "password": NEW, "again": NEW, **fields})


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/people/?page=2", "/people/?page=2"), ("//example.com", "/"), ("/\\example.com", "/"), ("people", "/")],
)
def test_signing_in_leads_to_the_wanted_page_if_it_is_ours(ana, wanted, reached):
    assert try_password(RIGHT, "Ana", query_params={"next": wanted})["Location"] == reached


def test_every_refusal_reads_the_same(ana, admin):
    people.add(admin, "no-password", Role.ADMIN)
    replies = [try_password("wrong"), try_password(RIGHT, "nobody"), try_password("!", "no-password")]
    people.set_enabled(admin, ana, False)
    replies.append(try_password(RIGHT))
    assert {(each.status_code, "The name or the password is wrong." in each.text) for each in replies} == {(400, True)}


def test_five_wrong_passwords_hold_a_name_for_five_minutes_from_any_address(ana, admin, caplog):
    assert [try_password("wrong", REMOTE_ADDR=f"10.0.0.{n}").status_code for n in range(7)] == [400] * 5 + [429] * 2
    refused = try_password(RIGHT, "ANA")
    assert (refused.status_code, 0 < int(refused["Retry-After"]) <= 300) == (429, True)
    assert Client().get(f"/sign-in/{tokens.issue_link(admin, ana)}/").status_code == 302
    assert try_password("x", RIGHT).status_code == 400
    assert "Wrong password for ana from 10.0.0.0." in caplog.text
    assert RIGHT not in caplog.text + str(list(SignInAttempt.objects.values()))
    SignInAttempt.objects.update(at=F("at") - timedelta(minutes=5))
    assert try_password(RIGHT).status_code == 302


def test_the_right_password_starts_the_count_again(ana):
    assert [try_password(each).status_code for each in (["wrong"] * 4 + [RIGHT]) * 2] == ([400] * 4 + [302]) * 2


@pytest.mark.parametrize(
    ("proxies", "forwarded", "elsewhere"),
    [
        (0, "10.0.0.{}", {"REMOTE_ADDR": "10.1.1.1"}),
        (1, "10.0.0.{}, 10.9.9.9", {"HTTP_X_FORWARDED_FOR": "10.9.9.9, 10.1.1.1"}),
        (1, "2001:db8::{}", {"HTTP_X_FORWARDED_FOR": "2001:db8:1::1"}),
    ],
)
def test_one_address_cannot_try_name_after_name(ana, settings, monkeypatch, proxies, forwarded, elsewhere):
    settings.TRUSTED_PROXIES = proxies
    monkeypatch.setitem(passwords.MOST_FAILURES, "address", 3)
    replies = [try_password("x", f"name{n}", HTTP_X_FORWARDED_FOR=forwarded.format(n)) for n in range(4)]
    assert [each.status_code for each in replies] == [400, 400, 400, 429]
    assert try_password(RIGHT, **elsewhere).status_code == 302


def test_changing_a_password_needs_the_present_one_and_ends_other_sessions(ana):
    here, elsewhere = Client(), Client()
    for client in (here, elsewhere):
        try_password(RIGHT, client=client)
    assert "not your present password" in change_password(here, present="wrong").text
    assert "differ" in change_password(here, present=RIGHT, again="other").text
    assert "at least 12" in change_password(here, present=RIGHT, password="short", again="short").text
    assert change_password(here, present=RIGHT).status_code == 302
    assert [each.get("/account/").status_code for each in (here, elsewhere)] == [200, 302]
    assert [try_password(each).status_code for each in (RIGHT, NEW)] == [400, 302]


def test_a_link_replaces_a_forgotten_password_once(ana, admin, client):
    client.get(f"/sign-in/{tokens.issue_link(admin, ana)}/")
    assert (change_password(client).status_code, try_password(NEW).status_code) == (302, 302)
    assert "required" in change_password(client).text


def test_passwords_can_be_switched_off(ana, settings, client):
    settings.OIDC_ONLY = True
    assert 'type="password"' not in client.get("/sign-in/").text
    assert try_password(RIGHT).status_code == 422
