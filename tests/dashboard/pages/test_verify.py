"""`verify`, as a command and in the API, on imported clusters."""

import io
import json
from types import SimpleNamespace

import pytest
from django.core.management import call_command

from placement.models import Cluster, Role
from placement.services.base.errors import ClusterError
from placement.services.mirroring import sync
from tests.support.judging import labelled, requiring, webhook
from tests.support.snapshots import deployment, down, moved, nodes, stateful_set

SPREAD = deployment("a1 b1 c1")
ETCD = stateful_set("a1 a2 b1", name="etcd")
COREDNS = moved(deployment("a1 a2", name="coredns", pod_labels={"k8s-app": "kube-dns"}), "kube-system")


def verify(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    try:
        call_command("verify", *arguments, stdout=out, stderr=err)
    except SystemExit as stop:
        status = stop.code
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


def test_the_rows_are_those_of_the_contract_and_the_filters_narrow_them(mirror):
    mirror(*nodes(), *labelled(deployment("a1 b1 c1"), tier="front"), *moved(ETCD, "data"))
    ran = verify("-o", "json")
    etcd, web = json.loads(ran.out)
    expected = {
        "cluster": "prod",
        "kind": "StatefulSet",
        "namespace": "data",
        "name": "etcd",
        "source": "default",
        "objective": "keep=majority recover=no",
        "result": "fail",
        "worst_zone": "a",
        "left": 1,
        "needed": 2,
        "back_after_seconds": None,
        "causes": ["too-few-left"],
    }
    assert (ran.status, {field: etcd[field] for field in expected}) == (1, expected)
    assert (bool(etcd["fixes"]), web["result"], web["fixes"], web["back_after_seconds"] > 300) == (
        True,
        "pass",
        [],
        True,
    )
    for narrowed in (["-n", "shop"], ["-l", "tier=front"], ["-l", "app!=etcd", "-n", "shop,data"]):
        ran = verify(*narrowed, "-o", "json")
        assert (ran.status, json.loads(ran.out)) == (0, [web])


def test_workloads_that_are_left_out_still_take_room(mirror):
    small = requiring("recover=10m", deployment("a1", cpu="3"))
    mirror(*nodes("ab", 1), *small, name="alone")
    mirror(*nodes("ab", 1), *small, *moved(deployment("b1", name="big", cpu="3"), "data"), name="shared")
    rows = json.loads(verify("--all-clusters", "-n", "shop", "-o", "json").out)
    assert [(row["cluster"], row["causes"]) for row in rows] == [("alone", []), ("shared", ["no-room"])]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["-l", "app=nothing", "--allow-unknown"], 1, "nothing was verified"),
        (["-n", "shpo"], 1, "Did you mean shop?"),
        (["-l", "a b c"], 1, "selector"),
        (["--all-clusters", "--cluster", "prod"], 2, "not both"),
    ],
)
def test_a_question_about_nothing_is_not_a_pass(mirror, arguments, status, words):
    mirror(*nodes(), *SPREAD)
    ran = verify(*arguments)
    assert (ran.status, words in ran.err, "Safe" in ran.out) == (status, True, False)


def test_unknown_passes_only_when_allowed_and_never_for_want_of_data(mirror):
    mirror(*nodes(), *requiring("keep=most", deployment("a1 b1")))
    assert (verify().status, verify("--allow-unknown").status) == (1, 0)
    assert "keep takes a number" in verify().out
    mirror(*nodes(), SPREAD[0])
    assert verify("--allow-unknown").status == 1


def test_a_zone_that_is_down_fails_though_every_objective_is_met(mirror):
    mirror(*nodes(), *map(down, nodes("d")), *SPREAD)
    ran = verify("--allow-unknown")
    assert (ran.status, ran.out.partition(":")[0]) == (1, "Zone d was failing when this was saved")


def test_while_a_zone_is_down_the_workload_with_no_ready_pod_is_named_first(mirror, sign_in):
    mirror(*nodes(), *map(down, nodes("d")), *ETCD, *SPREAD, *deployment("d1 d2", name="zombie"))
    headline, section, first, *_ = filter(None, verify().out.splitlines())
    assert (headline.startswith("Zone d was failing"), section) == (True, "Down now")
    assert first.split()[0] == "shop/deployment/zombie"
    rows = json.loads(verify("-o", "json").out)
    assert [(row["name"], row["down"]) for row in rows] == [("zombie", True), ("etcd", False), ("web", False)]
    troubled = sign_in().get("/clusters/prod/").context["troubled"]
    assert [row["workload"].name for row in troubled][:2] == ["zombie", "etcd"]


@pytest.mark.parametrize("was_ever_read", [True, False])
def test_a_cluster_that_cannot_be_read_fails_and_the_others_are_still_told(mirror, monkeypatch, was_ever_read):
    mirror(*nodes(), *SPREAD, name="alpha")
    mirror(*nodes(), *moved(SPREAD, "data"), name="omega")
    assert verify("--all-clusters", "-n", "data").status == 0
    if not was_ever_read:
        Cluster.objects.filter(name="alpha").update(synced_at=None)

    def fresh(cluster):
        if cluster.name == "alpha":
            raise ClusterError("No answer.")

    monkeypatch.setattr(sync, "fresh", fresh)
    ran = verify("--all-clusters", "--allow-unknown")
    assert (ran.status, "No answer." in ran.err, ran.out.count("Safe if"), "omega" in ran.out) == (1, True, 1, True)


def test_the_text_leads_with_what_is_down_and_tells_each_cause_once(mirror):
    members = []
    for member, node in zip("abc", ("a1", "a2", "b1"), strict=True):
        members += labelled(stateful_set(node, name=f"ingester-zone-{member}"), rollout_group="ingester")
    dependants = []
    for number in range(4):
        dependants += deployment("a1 b1 c1", name=f"app{number}")
    mirror(*nodes(), *COREDNS, *dependants, *members, *deployment("- -", name="zombie"))
    lines = verify().out.splitlines()
    assert lines[0] == "Not safe if a zone goes: 9 of 9 workloads miss their objective, and 1 is down."
    assert lines[-3].startswith("`zonewise fix --all --dry-run` shows")
    assert [line.split(" (")[0] for line in lines[1:-3] if line and not line.startswith("    ")] == [
        "Down now",
        "  shop/deployment/zombie",
        "Others fall with these",
        "  kube-system/deployment/coredns",
        "Miss their objective",
        "  shop/group/ingester, 3 StatefulSets",
    ]
    (falling,) = [line for line in lines if "fall with it" in line]
    assert ("8 workloads fall with it, 4 for no other cause" in falling, falling.endswith("5 more.")) == (True, True)
    assert "app3" in verify("--full").out


def test_a_long_section_says_that_it_is_cut(mirror):
    lopsided = []
    for number in range(12):
        lopsided += deployment("a1 a2", name=f"app{number}", cpu="1m")
    mirror(*nodes(), *lopsided)
    assert "and 2 more, which --full lists" in verify().out
    assert verify("--full").out.count("too-few-left") == 12


def test_it_says_which_webhook_configurations_were_not_read(mirror):
    hooks = [
        webhook("hook", kind, rules=[]) for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
    ]
    mirror(*nodes(), *SPREAD, hooks[0])
    assert "\nMutating webhook configurations are not in the file" in verify().out
    mirror(*nodes(), *SPREAD, *hooks)
    assert "webhook" not in verify().out


def test_the_api_gives_the_commands_rows_and_the_stored_judgement_agrees(mirror, sign_in):
    mirror(*nodes(), *SPREAD, *ETCD)
    client = sign_in(Role.VIEWER)

    def post(**body):
        return client.post("/api/v1/verifications/", body, "application/json")

    whole = post().json()
    assert (whole["passed"], whole["answer"]) == (False, "unsafe")
    assert whole["workloads"] == json.loads(verify("-o", "json").out)
    assert whole["sentence"] == client.get("/api/v1/safety/prod/").json()["sentence"]
    (stored,) = client.get("/api/v1/workloads/?result=fail&result=down").json()["results"]
    assert (stored["result"], stored["judgement"].items() <= whole["workloads"][0].items()) == ("fail", True)
    assert [post(selector=f"app={app}", allow_unknown=True).json()["passed"] for app in ("web", "x")] == [True, False]
    assert (post(selector="a b c").status_code, post(namespaces=["shpo"]).status_code) == (400, 404)
