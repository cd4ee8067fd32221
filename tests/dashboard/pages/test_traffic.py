"""Traffic is the same in the command, the API, the pages and the metrics."""

import json

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command

from placement.engine.cluster import labels
from placement.models import Role
from placement.services.accounts import tokens
from placement.services.base import access
from tests.support.routing import auto, close, placed, plain
from tests.support.snapshots import NS, deployment, moved, nodes

PAGE = "/clusters/prod/traffic/"
CONTRACT = ("namespace", "name", "routing", "endpoints", "zone_local", "cross_zone_share", "peak_load")


def routed():
    return [
        *nodes(),
        *deployment(placed(3, 1, 0)),
        close(),
        *deployment(placed(2, 2, 2), "cart"),
        plain("cart"),
        *moved([*deployment(placed(4, 4, 3), "covert-api"), auto("covert-api")], "covert"),
    ]


def printed(capsys, *arguments):
    call_command("traffic", *arguments, "-o", "json")
    return json.loads(capsys.readouterr().out)


def scraped(client):
    user = User.objects.get(pk=client.session["_auth_user_id"])
    _, secret = tokens.issue(access.trusted("tester"), user, Role.VIEWER)
    return client.get("/metrics", headers={"Authorization": f"Bearer {secret}"})


def asked(client, **question):
    return client.post("/api/v1/traffic/", question, content_type="application/json")


def test_the_command_the_api_the_pages_and_the_metrics_agree(mirror, sign_in, capsys):
    mirror(*routed())
    client = sign_in(Role.VIEWER)
    rows = printed(capsys)
    assert [[row[name] for name in CONTRACT] for row in rows] == [
        ["covert", "covert-api", "Auto", {"a": 4, "b": 4, "c": 3}, False, 0.6667, 1],
        [NS, "web", "PreferClose", {"a": 3, "b": 1}, True, 0.3333, 1.6667],
        [NS, "cart", "none", {"a": 2, "b": 2, "c": 2}, False, 0.6667, 1],
    ]
    listed = client.get("/api/v1/traffic/").json()["results"]
    assert [{name: row[name] for name in rows[0]} for row in listed] == rows == asked(client).json()
    assert [row["name"] for row in printed(capsys, "-n", "covert")] == ["covert-api"]
    call_command("traffic")
    text = capsys.readouterr().out
    assert "2 of 3 Services ask for routing by zone: 1 overloaded, 1 with hints off." in text
    for page in (f"{PAGE}?service={NS}/web", f"/clusters/prod/workloads/{NS}/Deployment/web/"):
        for shown in (client.get(page).text, text):
            assert all(words in shown for words in ("1.67x", "33%", "overloaded", "not measured bytes"))
    samples = [line for line in scraped(client).text.splitlines() if 'service="web"' in line]
    assert [line.split()[1] for line in samples] == ["1.0", "0.3333", "1.6667"]


def test_the_what_if_ranks_and_takes_a_caller(mirror, sign_in, capsys):
    mirror(*routed())
    client = sign_in(Role.VIEWER)
    ranked = printed(capsys, "--routing", "preferclose")
    assert [(row["name"], row["safe"], row["saves"]) for row in ranked] == [
        ("covert-api", True, 0.6667),
        ("cart", True, 0.6667),
    ]
    assert asked(client, routing="PreferClose").json() == ranked
    called = printed(capsys, "--routing", "PreferClose", "-n", NS, "--caller", "deploy/web")
    assert [(row["name"], row["safe"], row["peak_load"]) for row in called] == [("cart", False, 2.25)]
    page = client.get(f"{PAGE}?routing=PreferClose&caller={NS}/deploy/web&q=cart").text
    assert "0 of 1 Service could switch safely" in page
    assert "A pod in a would carry 2.25x the mean." in page


def test_a_tenant_sees_only_its_own_services_and_names_no_other_caller(mirror, sign_in):
    mirror(*routed())
    client = sign_in(Role.VIEWER, cluster="prod", namespace=NS)
    replies = [client.get(address) for address in (PAGE, f"{PAGE}?routing=none", "/api/v1/traffic/")]
    replies += [scraped(client), asked(client, routing="PreferClose"), client.get("/clusters/prod/drill/?zone=a")]
    assert all(reply.status_code == 200 and "covert" not in reply.text for reply in replies)
    assert "2.00x" not in replies[-1].text and "1.00x with 1 pod" in replies[-1].text
    assert asked(client, caller="covert/deploy/covert-api").status_code == 403


@pytest.mark.parametrize(
    ("question", "status", "cause"),
    [
        ({"routing": "PreferClos"}, 400, "Did you mean PreferClose?"),
        ({"caller": "deploy/web"}, 400, "NAMESPACE/KIND/NAME"),
        ({"caller": "shop/deploy/wev"}, 404, "Did you mean deployment/web?"),
    ],
)
def test_a_bad_what_if_names_its_cause(mirror, sign_in, question, status, cause):
    mirror(*routed())
    client = sign_in()
    for reply in (asked(client, **question), client.get(PAGE, question)):
        assert (reply.status_code, cause in reply.text) == (status, True)


def test_services_that_were_not_read_are_unknown_and_not_none(mirror, sign_in, capsys):
    mirror(*nodes(), *deployment("a1"))
    with pytest.raises(SystemExit, match="1"):
        call_command("traffic")
    assert "Traffic is unknown" in capsys.readouterr().err
    assert "Traffic is unknown" in sign_in().get(PAGE).text


def test_text_from_the_cluster_stays_text(mirror, sign_in):
    mirror(*nodes(), *deployment("a1"), close(annotations={labels.CALLER: "<b>x</b>/<i>"}))
    page = sign_in().get(PAGE).text
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page
