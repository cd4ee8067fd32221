"""A rebalance says why it leaves a skew and what to do next, and doing that moves the pods. On imported clusters."""

import json

import pytest
from django.contrib.auth.models import User

from placement.engine.cluster import labels
from placement.engine.cluster.objects import SYSTEM_PRIORITY, Key
from placement.engine.cluster.rules import PREFERRED
from placement.engine.rebalance.guards import SCHEDULED
from placement.models import Plan
from placement.sandbox import manifests as m
from placement.services.rebalance import holds, plans
from tests.support.actions import command
from tests.support.imports import imported
from tests.support.pages import press
from tests.support.snapshots import available, nodes

pytestmark = pytest.mark.usefixtures("db")
SKEWED = "a1 a1 a2 b1 b1 b2"
RULE = [m.sound_spread("web")]
TERM = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": labels.ZONE}
PREFERS_APART = {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": TERM}]}}


def of_an_operator(objects):
    owner = {"apiVersion": "example.com/v1", "kind": "Shop", "name": "main", "controller": True}
    objects[0]["metadata"]["ownerReferences"] = [owner]
    return objects


CASES = {
    "an operator's": (of_an_operator(available(SKEWED, rules=RULE)), "operator-owned", "--move-operator-owned"),
    "system-critical": (
        available(SKEWED, rules=RULE, priority=SYSTEM_PRIORITY),
        "never-moves",
        "--surge --move-system-critical",
    ),
    "preferred zone anti-affinity": (available(SKEWED, affinity=PREFERS_APART), "no-rule", "--toward-objective"),
    "the scheduler's default constraints": (available(SKEWED), "no-rule", "--toward-objective"),
    "only a host rule": (
        available(SKEWED, rules=[m.sound_spread("web", labels.HOSTNAME, hard=False, max_skew=2)]),
        "within-rules",
        "--toward-objective",
    ),
}


def planned(*flags):
    return json.loads(command("rebalance", "--all", "--dry-run", "-o", "json", *flags)[0])


@pytest.mark.parametrize(("web", "code", "flags"), CASES.values(), ids=CASES)
def test_the_reason_comes_with_the_flags_that_move_the_pods(admin, client, web, code, flags):
    imported(admin, *nodes(), *web, *available("a1 b1 c1", name="even"))
    headline, told = command("rebalance", "--all", "--dry-run")[0].splitlines()
    assert (headline.endswith("0 moves."), told.startswith(f"shop/deployment/web: {code}: ")) == (True, True)
    assert f"add {flags}, or run `zonewise fix`." in told

    client.force_login(User.objects.create(username="root", is_superuser=True))
    page = client.get(f"/plans/{Plan.objects.get().pk}/")
    assert ([skip["name"] for skip in page.context["blocked"]], flags in page.text) == (["web"], True)
    assert ">Fix</button>" in page.text

    assert planned(*flags.split())["workloads"][0]["after"] == {"a": 2, "b": 2, "c": 2}


def test_the_page_and_the_api_can_ask_for_moves_toward_the_objective(admin, admin_client):
    imported(admin, *nodes(), *available(SKEWED))
    by_page = press(admin_client, "/clusters/saved/rebalance/", "Make a plan", toward_objective="on").context["plan"]
    by_api = admin_client.post("/api/v1/plans/", {"guards": {"toward_objective": True}}, "application/json").json()
    assert [len(by_page.moves), len(by_api["moves"])] == [2, 2]


def test_a_system_critical_pod_takes_both_guards(admin):
    imported(admin, *nodes(), *CASES["system-critical"][0])
    assert (planned("--surge")["moves"], planned("--move-system-critical")["moves"]) == ([], [])


@pytest.mark.parametrize(("web", "code", "flags"), CASES.values(), ids=CASES)
def test_a_schedule_stored_before_these_guards_selects_what_it_did_and_says_why(admin, web, code, flags):
    cluster = imported(admin, *nodes(), *web, *available(SKEWED, name="api", rules=[m.sound_spread("api")]))
    guards = plans.read_guards({"min_pod_age_seconds": 0, "surge": code == "never-moves"}, SCHEDULED)
    plan = plans.draft(admin, cluster, Key("", "", ""), guards, unattended=True)
    assert {move["name"] for move in plan.moves} == {"api"}
    reason = holds.why_no_moves(plans.skips_of(plan))
    assert (reason.code, reason.fields["obstacles"], flags in reason.message) == ("held-back", {code: 1}, True)
