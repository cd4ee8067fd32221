"""A workload kind's one description decides how it is treated."""

import ast
from pathlib import Path

import pytest

from placement.engine.cluster import kinds
from placement.engine.predict.drill import drill
from placement.engine.rebalance.guards import never_moves
from placement.kube.resources import BY_KIND
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, assessed, nodes, running, state_of, workload_in

ROOT = Path(__file__).parents[3]


def treatment():
    state = state_of(*nodes(), *running(m.workload("SparkApplication", NS, "web", 2), "a1 a2"))
    (loss,) = drill(state, ["a1", "a2"]).workloads
    return {
        "findings": bool(assessed(state).findings),
        "may move": never_moves(workload_in(state)) is None,
        "goes dark": loss.goes_dark,
        "rescheduled": loss.rescheduled,
    }


@pytest.mark.parametrize(
    ("traits", "expected"),
    [
        ({}, {"findings": True, "may move": True, "goes dark": True, "rescheduled": 2}),
        ({"runs_to_completion": True}, {"findings": False, "may move": False, "goes dark": False, "rescheduled": 2}),
        (
            {"replacement": kinds.Replacement.NEVER},
            {"findings": False, "may move": False, "goes dark": False, "rescheduled": 0},
        ),
    ],
)
def test_describing_a_kind_is_enough_for_findings_drills_and_moves(monkeypatch, traits, expected):
    monkeypatch.setitem(kinds._BY_NAME, "SparkApplication", kinds.WorkloadKind("SparkApplication", **traits))
    assert treatment() == expected


@pytest.mark.parametrize(
    ("typed", "kind"),
    [("deploy", "Deployment"), ("StatefulSets.v1.apps", "StatefulSet"), ("ro", "Rollout"), ("Kafka", "Kafka")],
)
def test_a_kind_is_spelled_as_kubectl_takes_it(typed, kind):
    assert kinds.from_spelling(typed) == kind


def test_a_kind_whose_manifests_are_read_is_mirrored_under_that_name():
    assert [BY_KIND[kind.name].field for kind in kinds.MIRRORED_WORKLOAD_KINDS] == [
        kind.mirrored_as for kind in kinds.MIRRORED_WORKLOAD_KINDS
    ]


def names_a_kind(node):
    if isinstance(node, ast.Constant):
        return node.value in [kind.name for kind in kinds.WORKLOAD_KINDS]
    name = getattr(node, "id", None) or getattr(node, "attr", "")
    owner = getattr(getattr(node, "value", None), "id", "kinds")
    return owner == "kinds" and name.isupper() and name != "HASH_LABELS" and hasattr(kinds, name)


def test_only_these_modules_compare_a_kind_with_a_name():
    comparing = set()
    for file in [*(ROOT / "placement").rglob("*.py"), *(ROOT / "dashboard").rglob("*.py")]:
        comparisons = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Compare)]
        if any(names_a_kind(part) for comparison in comparisons for part in ast.walk(comparison)):
            comparing.add(str(file.relative_to(ROOT)))
    assert comparing == {
        # It follows owner references through ReplicaSets and Jobs.
        "placement/engine/cluster/snapshot.py",
        # It looks up the Job that a pod belongs to.
        "placement/engine/predict/retries.py",
        # It follows a Rollout's reference to the Deployment whose template it runs.
        "placement/kube/kinds/rollouts.py",
        # It splits a StatefulSet's manifest into one a zone.
        "placement/services/editing/exports.py",
    }
