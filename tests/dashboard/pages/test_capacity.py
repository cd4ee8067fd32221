"""Capacity is the same in the command, the API and the page."""

import json

import pytest
from django.core.management import call_command

from placement.engine.capacity.what_if import Change, WhatIf
from placement.models import Cluster, Role
from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for
from placement.services.base.errors import Invalid
from placement.services.reports import capacity
from tests.support.snapshots import NS, deployment, moved, nodes

PAGE = "/clusters/prod/capacity/"
ROW = "pool=other-nodes&in=a&nodes="


def tight():
    return [
        *nodes(per_zone=1),
        *deployment("a1", cpu="3"),
        *moved(deployment("b1 c1", "covert-api", cpu="3"), "covert"),
        *moved(deployment("a1", "covert-pinned", affinity=m.in_zones("a")), "covert"),
    ]


def asked(client, **question):
    return client.post("/api/v1/capacity/", question, content_type="application/json")


def test_the_command_the_api_and_the_page_agree(mirror, sign_in, capsys):
    mirror(*tight())
    client = sign_in(Role.VIEWER)
    call_command("capacity", "-o", "json")
    printed = json.loads(capsys.readouterr().out)
    assert printed == asked(client).json()
    assert [(each["pool"], each["nodes"], each["like"][0] == each["zone"]) for each in printed["add"]] == [
        ("other-nodes", 1, True)
    ] * 2
    assert [[each[name] for name in ("kind", "namespace", "name", "causes")] for each in printed["unfixable"]] == [
        ["Deployment", "covert", "covert-pinned", ["blocked-by-rule"]]
    ]
    call_command("capacity")
    for shown in (client.get(PAGE).text, capsys.readouterr().out):
        assert "Add 2 nodes" in shown
        assert shown.count("1 pod without room") == 3
        assert "covert-pinned" in shown
    call_command("capacity", "--zone", "a")
    assert "Add 1 node, and no pod lacks only room after the loss of zone a." in capsys.readouterr().out


def test_a_lack_of_room_leads_to_the_page(mirror, sign_in):
    mirror(*tight())
    client = sign_in()
    for address in ("drill/?zone=a", f"workloads/{NS}/Deployment/web/"):
        assert f'<a href="{PAGE}">See which nodes to add</a>' in client.get(f"/clusters/prod/{address}").text


def test_a_tenant_sees_the_nodes_and_only_its_own_workloads(mirror, sign_in):
    mirror(*tight())
    client = sign_in(Role.VIEWER, cluster="prod", namespace=NS)
    reply, page = asked(client), client.get(PAGE)
    assert sum(each["nodes"] for each in reply.json()["add"]) == 2
    assert [[each["name"] for each in loss["short"]] for loss in reply.json()["losses"]] == [["web"], [], []]
    assert "covert" not in reply.text + page.text
    assert asked(sign_in(Role.VIEWER, cluster="other"), cluster="prod").status_code == 404


def test_the_what_if_is_in_the_address(mirror, sign_in):
    mirror(*tight())
    client = sign_in()
    page = client.get(f"{PAGE}?{ROW}1&pool=other-nodes&in=d&nodes=1&further=d&pool=other-nodes&in=&nodes=")
    assert "No node needs adding" in page.text
    call = page.context["call"]
    assert (len(call["changes"]), asked(client, **call).json()["add"]) == (2, [])


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("zone=z", "prod has no zone z"),
        (f"{ROW}x", "a whole number"),
        (f"{ROW}1001", "at most 1,000 nodes"),
        (f"{ROW}-2", "has 1 node in zone a"),
        ("&".join([f"{ROW}1"] * 21), "at most 20 changes"),
        ("pool=<b>&in=a&nodes=1", "There is no pool &lt;b&gt;"),
        ("nodes=1", "Name a pool and a zone"),
        ("further=a", "has zone a already"),
        ("further=a+b", "up to 63 letters"),
        ("max=on", "at most 150,000"),
    ],
)
def test_bad_input_is_refused_with_its_cause(mirror, sign_in, query, message):
    mirror(*tight(), m.autoscaler(NS, "web", 10**6))
    reply = sign_in().get(f"{PAGE}?{query}")
    assert (reply.status_code, message in reply.text) == (400, True)


class _Child:
    """Stands in for the child process, which could not see this test's database. The browser test has the real one."""

    replies = {}

    def __init__(self, *_):
        pass

    def call_unless_busy(self, question):
        return self.replies[question]

    def close(self):
        pass


def test_a_large_clusters_answer_is_kept_until_it_changes(mirror, sign_in, admin, settings, monkeypatch):
    cluster, settings.LARGE_CLUSTER_PODS = mirror(*tight()), 1
    impossible = WhatIf((Change("none", "a", 1),))
    for what_if in (WhatIf(), impossible):
        question = capacity.mirror.encode(capacity.Question("prod", what_if=what_if))
        monkeypatch.setitem(_Child.replies, question, capacity.reply_to(question))
    monkeypatch.setattr(capacity, "SideProcess", _Child)
    client = sign_in(Role.VIEWER, cluster="prod", namespace=NS)
    first = asked(client)
    assert (first.status_code, first.headers["Retry-After"]) == (202, "5")
    wait_for(lambda: asked(client).status_code == 200, "the answer")
    assert "covert" not in asked(client).text
    with pytest.raises(Invalid, match="no pool none"):
        wait_for(lambda: capacity.ask(admin, cluster, what_if=impossible).capacity, "the refusal")
    monkeypatch.setattr(capacity, "_working", capacity.threading.Lock())
    with capacity._working:
        Cluster.objects.update(can_grow=True)
        assert "the cluster has changed since" in asked(client).json()["notes"][0]
