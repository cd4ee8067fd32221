"""Rate and size limits, the content policy, and the routes that probes call."""

import pytest
from django.core.cache import cache
from django.db import OperationalError, connection
from django.test import Client

from placement.models import Role
from placement.services.accounts import tokens


def test_the_api_is_limited_for_each_user_and_pages_and_metrics_are_not(sign_in, admin, settings):
    settings.API_REQUESTS_A_MINUTE = 3
    cache.clear()
    client, other = sign_in(), Client(headers={"Authorization": f"Bearer {tokens.create(admin, 'ci')}"})
    replies = [client.get("/api/v1/jobs/") for _ in range(4)]
    assert [each.status_code for each in replies] == [200, 200, 200, 429]
    assert replies[-1].json()["error"]["code"] == "throttled"
    assert "3 requests a minute" in replies[-1].json()["error"]["message"]
    assert 0 < int(replies[-1]["Retry-After"]) <= 60
    assert {client.get("/clusters/").status_code for _ in range(4)} == {200}
    assert {other.get("/metrics").status_code for _ in range(4)} == {other.get("/api/v1/jobs/").status_code} == {200}


@pytest.mark.parametrize("path", ["/sign-in/", "/people/", "/api/v1/tokens/"])
def test_a_large_body_is_refused_before_anyone_is_asked_who_they_are(client, path):
    reply = client.post(path, b"x" * (2**20 + 1), content_type="application/json")
    assert (reply.status_code, "1 MiB" in reply.text) == (413, True)


def test_a_nul_character_in_a_form_never_reaches_the_database(sign_in, imported):
    reply = sign_in().post("/clusters/prod/workloads/shop/Deployment/web/mute/", {"code": "a\0"})
    assert (reply.status_code, "NUL character" in reply.text) == (400, True)


@pytest.mark.parametrize("path", ["/sign-in/", "/people/", "/api/v1/docs/", "/nothing/"])
def test_the_content_policy_allows_nothing_inline_or_foreign(sign_in, path):
    policy = sign_in().get(path)["Content-Security-Policy"]
    sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
    assert (policy.startswith("default-src 'self';"), sources) == (True, {"'self'", "'none'", "data:"})


def test_probes_and_scrapes_pass_the_host_check_and_the_https_redirect(db, admin, settings):
    settings.SECURE_SSL_REDIRECT = True
    headers = {"Host": "10.1.2.3:8470", "Authorization": f"Bearer {tokens.create(admin, 'prometheus', Role.VIEWER)}"}
    kubelet = Client(headers=headers)
    assert [kubelet.get(path).status_code for path in ("/healthz", "/readyz", "/metrics", "/")] == [200, 200, 200, 400]
    assert kubelet.get("/", headers={"Host": "localhost"})["Location"] == "https://localhost/"


def test_without_its_database_zonewise_is_alive_and_not_ready(db, client):
    client.raise_request_exception = False

    def away(*_):
        raise OperationalError("connection refused")

    with connection.execute_wrapper(away):
        assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert client.get("/metrics", headers={"Authorization": "Bearer x"}).status_code == 503
        reply = client.get("/api/v1/jobs/", headers={"Authorization": "Bearer x"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "unavailable")
