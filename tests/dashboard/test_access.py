import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import get_resolver, reverse
from django.utils import timezone

from placement import models
from placement.engine.objects import Key
from placement.engine.rebalance.guards import Guards
from placement.models import Role
from placement.services import defaults, jobs, mutes, people, plans, previews, tokens

KEYS = Key("vault", "Deployment", "keys")
OPEN_TO_ALL = {"sign-in", "sign-in-link", "oidc", "oidc-callback", "alive", "ready"}
# They store nothing, or end only the caller's own session.
HARMLESS_POSTS = {"api-drill-list", "sign-out"}


@pytest.fixture
def routes(imported, admin):
    """Every named route, pointed at records of the vault namespace."""
    workload = models.Workload.objects.get(name="keys")
    keyed = workload.identity
    keeper = people.add(admin, "vault-keeper", Role.OPERATOR, "prod", "vault")
    rows = {
        "workload": workload,
        "preview": previews.preview_edit(admin, imported, KEYS, "zones=a,b"),
        "plan": plans.make(admin, imported, KEYS, Guards()),
        "job": jobs.create(admin, "apply", "prod", KEYS, {}),
        "mute": mutes.mute(admin, workload, "no-spread", "the vault's own reason"),
        "backoff": models.Backoff.objects.create(**keyed, failures=1, until=timezone.now(), reason="vault"),
        "schedule": models.Schedule.objects.create(name="vault", cluster="prod", namespace="vault", cron="0 3 * * *"),
        "default": defaults.save(
            admin, models.DefaultPolicy(), name="vault", namespace="vault", constraints="spread=soft"
        ),
        "batch": models.Batch.objects.create(cluster="prod", namespace="vault", default="vault"),
        "policy": models.AppliedPolicy.objects.create(**keyed, constraints="zones=all", generation=0),
        "finding": models.Workload.objects.get(name="keys").findings.first(),
        "change": models.Change.objects.filter(**keyed).first(),
        "sample": models.Sample.objects.filter(**keyed).first(),
        "pod": models.Pod.objects.filter(namespace="vault").first(),
        "node": models.Node.objects.first(),
        "zone": models.Zone.objects.first(),
        "region": models.Region.objects.create(cluster=imported, name="north"),
        "cluster": imported,
        "user": keeper,
        "person": keeper,
        "grant": keeper.grants.get(),
        "token": tokens.issue(admin, keeper, Role.VIEWER, name="vault")[0],
        "notification": models.Notification.objects.create(destination="Slack", title="vault", body="vault"),
    }
    found = {}
    for name in (each for each in get_resolver().reverse_dict if isinstance(each, str)):
        parameters = get_resolver().reverse_dict[name][0][0][1]
        row = next((rows[word] for word in name.split("-") if word in rows), None)
        values = {**keyed, "secret": "wrong", "pk": row and row.pk}
        found[name] = reverse(name, kwargs={each: values[each] for each in parameters})
    return found


def snapshot_of_records():
    return [
        list(model.objects.values())
        for model in (
            models.Change,
            models.Job,
            models.Plan,
            models.Preview,
            models.Mute,
            models.Backoff,
            models.Schedule,
            models.Cluster,
            models.DefaultPolicy,
            models.AppliedPolicy,
            models.Batch,
            User,
            models.Grant,
            models.Token,
            models.Notification,
        )
    ]


def try_every_write(client, routes):
    body = {
        "constraints": "zones=a",
        "code": "no-spread",
        "zone": "a",
        "git": "",
        "reason": "x",
        "namespace": "vault",
        "name": "x",
        "cron": "0 3 * * *",
        "time_zone": "UTC",
        "mode": "report",
        "poll_seconds": 5,
        "username": "x",
        "role": 3,
        "form": "grant",
    }
    bodies = [
        {},
        {"constraints": "zones=a"},
        {"paused": True},
        {"zone": "a"},
        {"name": "x", "constraints": "spread=soft"},
        {"name": "x", "namespace": "vault", "members": []},
        {"namespace": "vault"},
        {"name": "x", "cron": "0 3 * * *"},
        {"username": "x", "role": "admin"},
        {"user": "vault-keeper", "role": "admin"},
        {"enabled": False},
    ]
    for name, url in routes.items():
        if name in HARMLESS_POSTS:
            continue
        if url.startswith("/api/"):
            for method in (client.post, client.patch, client.delete):
                assert all(
                    method(url, each, content_type="application/json").status_code in range(400, 500) for each in bodies
                ), url
        else:
            assert client.post(url, body).status_code < 500, url


def test_only_health_checks_and_sign_in_are_open_to_strangers(client, routes):
    before = snapshot_of_records()
    for name, url in routes.items():
        reply = client.get(url)
        turned_away = reply.status_code == 401 or reply.headers.get("Location", "").startswith("/sign-in/")
        assert turned_away == (name not in OPEN_TO_ALL), url
    try_every_write(client, routes)
    assert snapshot_of_records() == before


def test_an_admin_can_open_every_page_and_collection(sign_in, routes):
    client = sign_in()
    statuses = {name: client.get(url).status_code for name, url in routes.items()}
    assert {name: status for name, status in statuses.items() if status not in (200, 302, 405)} == {
        "oidc": 404,
        "oidc-callback": 404,
        "metrics": 401,
    }


def test_a_viewer_changes_nothing(sign_in, routes):
    client, before = sign_in(Role.VIEWER), snapshot_of_records()
    try_every_write(client, routes)
    assert snapshot_of_records() == before


@pytest.mark.parametrize(
    "grant", [{"role": Role.OPERATOR, "namespace": "shop"}, {"role": Role.ADMIN, "cluster": "other"}, {"role": None}]
)
def test_nothing_of_another_namespace_is_seen_or_changed(sign_in, routes, grant):
    client, before = sign_in(**grant), snapshot_of_records()
    for url in (*routes.values(), "/clusters/prod/drill/?zone=a"):
        assert not re.search(r"vault|keys-\d", client.get(url).content.decode()), url
    assert b"vault" not in client.post("/api/v1/drills/", {"zones": ["a"]}, content_type="application/json").content
    try_every_write(client, routes)
    assert snapshot_of_records() == before


def test_a_token_is_stored_hashed_capped_by_its_role_and_ends_when_it_expires_or_is_revoked(client, imported, admin):
    full, limited = tokens.create(admin, "ci"), tokens.create(admin, "ci", Role.VIEWER)

    def status(secret, method=client.get):
        return method("/api/v1/clusters/prod/", headers={"Authorization": f"Bearer {secret}"}).status_code

    assert full not in str(list(models.Token.objects.values()))
    assert (status(full), status(limited), status(limited, client.delete), status(full + "x")) == (200, 200, 403, 401)
    assert status(tokens.create_link(admin, "ci")) == 401
    tokens.revoke(admin, tokens.find(limited).pk)
    assert (status(full), status(limited)) == (200, 401)
    models.Token.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert status(full) == 401


def test_a_sign_in_link_works_once_and_no_user_has_a_password(db, admin):
    link = reverse("sign-in-link", args=[tokens.create_link(admin, "admin")])
    first, second = Client(), Client()
    assert (first.get(link).status_code, second.get(link).status_code) == (302, 403)
    assert (first.get("/clusters/").status_code, second.get("/clusters/").status_code) == (200, 302)
    assert not first.get("/clusters/").wsgi_request.user.has_usable_password()


def test_a_session_needs_a_csrf_token_to_write(sign_in, imported):
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = sign_in().cookies
    assert strict.post("/clusters/prod/rebalance/pause/").status_code == 403
    assert strict.delete("/api/v1/clusters/prod/").status_code == 403
    assert not models.Cluster.objects.get().paused
