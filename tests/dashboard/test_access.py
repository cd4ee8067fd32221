from datetime import timedelta

from django.test import Client
from django.urls import reverse
from django.utils import timezone

from placement import models
from placement.models import Role
from placement.services.accounts import tokens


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
