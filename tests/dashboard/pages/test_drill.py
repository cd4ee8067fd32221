"""A drill shows the one judgement, in the command, the API and the page."""

import json

from django.core.management import call_command

from placement.models import Role, Workload
from tests.support.judging import requiring, service, webhook
from tests.support.snapshots import NS, deployment, moved, nodes


def drilled(client, **outage):
    return client.post("/api/v1/drills/", outage, content_type="application/json").json()


def results(reply):
    return [(loss["name"], loss["judgement"]["result"], *loss["judgement"]["causes"]) for loss in reply["workloads"]]


def chain():
    api = requiring("needs=deployment/db", deployment("b1 c1", name="api"))
    front = requiring("needs=deployment/api", deployment("b1 c1", name="front"))
    return [
        *nodes(),
        *deployment("a1 b1"),
        *deployment("b1 c1", name="idle"),
        *deployment("a1", name="db"),
        *api,
        *front,
    ]


def test_those_that_lose_no_pod_fall_with_their_root(mirror, sign_in, capsys):
    mirror(*chain())
    client = sign_in()
    reply = drilled(client, zones=["a"])
    assert results(reply) == [
        ("db", "pass"),
        ("api", "fail", "dependency"),
        ("front", "fail", "dependency"),
        ("web", "pass"),
    ]
    assert [(root["workload"][2], root["failing"]) for root in reply["roots"]] == [("db", 2)]
    links = f"it needs {NS}/deployment/api, which needs {NS}/deployment/db, which has no pod left"
    page = client.get("/clusters/prod/drill/?zone=a").text
    call_command("drill", "a")
    for shown in (page, capsys.readouterr().out):
        assert "2 objectives fail" in shown
        assert links in shown
        assert shown.count("2 other objectives failing") == 1
        assert "2 pods ready again on other nodes" in shown
        assert "webhook configurations were not read" in shown
    call_command("drill", "a", "-o", "json")
    assert json.loads(capsys.readouterr().out) == reply["workloads"]


def test_a_zones_drill_agrees_with_the_stored_judgement(mirror, sign_in):
    mirror(*chain())
    in_drill = {loss["name"]: loss["judgement"]["zones"] for loss in drilled(sign_in(), zones=["a"])["workloads"]}
    for row in Workload.objects.filter(name__in=in_drill):
        assert in_drill.pop(row.name) == row.judgement["zones"][:1]
    assert not in_drill


def test_part_of_a_zone_is_judged_and_says_that_evictions_stop(mirror, sign_in):
    mirror(*nodes(per_zone=4), *deployment("a1 a2"), *deployment("b1 -", name="half"), *deployment("- -", name="zero"))
    client = sign_in()
    reply = drilled(client, nodes=["a1", "a2", "a3"])
    assert results(reply) == [("zero", "fail", "already-down", "too-few-left"), ("web", "fail", "too-few-left")]
    assert reply["workloads"][1]["judgement"]["reasons"][0]["message"].startswith("Without these nodes, 0 of 2")
    page = client.get("/clusters/prod/drill/?nodes=a1,a2,a3").text
    assert page.index("Evictions stop altogether") < page.index("Timeline")


def test_a_viewer_of_one_namespace_learns_no_name_from_another(mirror, sign_in):
    hook = webhook("gate")
    hook["webhooks"][0]["clientConfig"]["service"]["namespace"] = "other"
    backend = moved([*deployment("a1", name="hidden", pod_labels={"app": "gate"}), service("gate")], "other")
    dns = moved(deployment("a2", name="hidden-dns", pod_labels={"k8s-app": "kube-dns"}), "kube-system")
    unread = webhook("second", clientConfig={"service": {"namespace": "other", "name": "hidden-service"}})
    mirror(*nodes(), *requiring("recover=10m", deployment("a1 b1")), *backend, *dns, hook, unread)
    everything = json.dumps(drilled(sign_in(), zones=["a"], namespace=NS))
    assert all(name in everything for name in ('"hidden"', "hidden-dns", "hidden-service"))
    client = sign_in(Role.VIEWER, namespace=NS)
    reply = drilled(client, zones=["a"])
    assert [root["workload"] for root in reply["roots"]] == [None, None]
    assert "hidden" not in json.dumps(reply)
    page = client.get("/clusters/prod/drill/?zone=a").text
    assert "deployment/hidden" not in page and "hidden-service" not in page
