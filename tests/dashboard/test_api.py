import json

import pytest
from django.core.management import call_command

from placement.models import Workload


@pytest.fixture
def api(sign_in, imported):
    client = sign_in()

    def call(method, path, body=None, status=200):
        web = Workload.objects.get(cluster="prod", name="web").pk
        data = body if isinstance(body, str | bytes) else json.dumps(body or {})
        reply = client.generic(method, f"/api/v1/{path.replace('WEB', str(web))}", data, "application/json")
        assert reply.status_code == status, reply.content
        return reply.json() if reply.content else None

    return call


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("", ["web", "keys"]),
        ("namespace=vault", ["keys"]),
        ("cluster=other", []),
        ("health=critical", ["web"]),
        ("finding=single-zone", ["web"]),
        ("pending=false&kind=deployment", ["keys"]),
        ("page_size=1&page=2", ["keys"]),
    ],
)
def test_workloads_come_worst_first_filtered_and_paged(api, query, names):
    assert [each["name"] for each in api("GET", f"workloads/?{query}")["results"]] == names


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code", "cause"),
    [
        ("GET", "nothing/", None, 404, "not-found", "nothing at this address"),
        ("GET", "workloads/999/", None, 404, "not-found", "No Workload"),
        ("GET", "workloads/?health=fine", None, 400, "invalid", "health"),
        ("GET", "workloads/?name=%00", None, 400, "invalid", "NUL"),
        ("POST", "clusters/", {"kubeconfig": "/etc/passwd"}, 405, "method-not-allowed", "POST"),
        ("PATCH", "clusters/prod/", {"kubeconfig": "/etc/passwd"}, 400, "invalid", "kubeconfig: Unknown field"),
        ("PATCH", "clusters/prod/", {"poll_seconds": 0}, 400, "invalid", "from 1"),
        ("POST", "workloads/WEB/preview/", "{", 400, "invalid", "JSON parse error"),
        ("POST", "workloads/WEB/preview/", "[" * 100_000, 400, "invalid", "nested"),
        ("POST", "workloads/WEB/preview/", [1], 400, "invalid", "Expected a dictionary"),
        ("POST", "workloads/WEB/preview/", " " * (2**20 + 1), 413, "too-large", "1 MiB"),
        ("POST", "workloads/WEB/preview/", {"constraints": "zone=a"}, 400, "invalid", "Did you mean zones"),
        (
            "POST",
            "workloads/WEB/preview/",
            {"policy": {"zones": ["a spread=off"]}},
            400,
            "invalid",
            "may not hold a space",
        ),
        (
            "POST",
            "workloads/WEB/apply/",
            {"constraints": "zones=a", "dry_run": True},
            400,
            "invalid",
            "dry_run: Unknown field",
        ),
        ("POST", "workloads/WEB/apply/", {"constraints": "spread=soft"}, 422, "refused", "read-only"),
        ("POST", "drills/", {"zones": ["z"]}, 400, "invalid", "no zone z"),
        ("POST", "drills/", {"zones": ["a"], "namespace": "shpo"}, 404, "not-found", "Did you mean shop"),
        ("POST", "imports/?name=x", "hello", 400, "invalid", "not a Kubernetes object"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_error_has_one_shape_and_names_its_cause(api, method, path, body, status, code, cause):
    error = api(method, path, body, status)["error"]
    assert (error.keys(), error["code"], cause in error["message"]) == ({"code", "message", "fields"}, code, True)


def test_a_policy_object_and_a_line_give_the_same_preview(api):
    by_line = api("POST", "workloads/WEB/preview/", {"constraints": "zones=a,b min-domains=2"}, 201)
    by_object = api("POST", "workloads/WEB/preview/", {"policy": {"zones": ["a", "b"], "min_domains": 2}}, 201)
    assert by_line["diff"] == by_object["diff"] != ""
    assert (by_object["constraints"], by_object["rollout"]["stranded"]) == ("zones=a,b min-domains=2", 0)


def test_mutes_drills_and_imports(api, saved_file):
    web = api("GET", "workloads/WEB/")
    assert "minDomains 9" in web["pending_pods"][0]["zones"][0]["arithmetic"][0]
    mute = api("POST", "mutes/", {"workload": web["id"], "code": "single-zone", "reason": "known"}, 201)
    assert api("GET", "findings/?code=single-zone")["results"][0]["muted_reason"] == "known"
    api("DELETE", f"mutes/{mute['id']}/", status=204)
    assert [each["action"] for each in api("GET", "changes/?name=web")["results"]] == ["unmute", "mute"]
    assert [(each["name"], each["lost"]) for each in api("POST", "drills/", {"nodes": ["b1"]})["workloads"]] == [
        ("keys", 1)
    ]
    assert "1 ConfigMap" in api("POST", "imports/?name=copy", saved_file.read_bytes(), 201)["notes"][0]
    assert "several clusters" in api("POST", "drills/", {"zones": ["a"]}, 400)["error"]["message"]


def test_the_schema_is_valid_and_the_migrations_are_complete(db, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/workloads/{id}/preview/" in (tmp_path / "schema.yaml").read_text()
    call_command("makemigrations", "--check", "--dry-run")
