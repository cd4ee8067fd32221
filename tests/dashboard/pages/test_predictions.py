"""The parts of a page that follow a form as it changes. They store nothing."""

import pytest

from placement.models import Plan, Preview
from placement.sandbox import manifests as m
from tests.support.snapshots import deployment, nodes

SIMULATION = "/clusters/prod/workloads/shop/Deployment/web/simulation/"


@pytest.fixture
def operator(mirror, sign_in):
    web, *pods = deployment("a1 a2 a1 b1 b2 b1", rules=[m.sound_spread("web")])
    status = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 6)
    mirror(*nodes(), web | {"status": status}, *pods)
    return sign_in()


def test_an_edit_is_predicted_refused_or_corrected(operator):
    rollout = operator.get(SIMULATION, {"constraints": "zones=b,c"}).context["simulation"].judgement.rollout
    assert (rollout.before, rollout.after) == ({"a": 3, "b": 3}, {"b": 3, "c": 3})
    assert "would be refused" in operator.get(SIMULATION, {"constraints": "min-domains=9"}).text
    assert "Did you mean zones" in operator.get(SIMULATION, {"constraints": "zone=a"}).text
    assert not Preview.objects.exists()


def test_a_plan_is_drafted(operator):
    form = operator.get("/clusters/prod/rebalance/").context["form"]
    sent = {field.name: field.value() for field in form if field.value() is not None and field.value() is not False}
    plan = operator.get("/clusters/prod/rebalance/draft/", sent | {"namespace": "shop"}).context["plan"]
    assert (len(plan.moves), plan.totals["after"]) == (2, {"a": 2, "b": 2, "c": 2})
    assert not Plan.objects.exists()
