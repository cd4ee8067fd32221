from collections import Counter

import pytest
from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.rebalance import ranking
from tests.engine.rebalance.builders import app, nodes, snapshot

EVEN = {labels.SCALE_DOWN: "even"}


def changes(workload, pods):
    cluster = snapshot(workload, *pods, on=nodes("a1 a2 b1 b2 c1"))
    return {pod.name: annotations for pod, annotations in ranking.changes(cluster, workload)}


def ranked(workload, pods):
    written = changes(workload, pods)
    merged = [pod.annotations | written.get(pod.name, {}) for pod in pods]
    return [
        replace(pod, annotations={name: value for name, value in annotations.items() if value is not None})
        for pod, annotations in zip(pods, merged, strict=True)
    ]


@pytest.mark.parametrize("tie", [1, -1], ids=["oldest of equals first", "youngest first"])
@pytest.mark.parametrize("start", ["4/4/4", "5/4/4", "7/2/1", "3/3/0", "a1 a1 a2 b1 b2 b2 c1"])
def test_a_scale_down_to_any_size_is_as_even_as_the_pods_allow(start, tie):
    workload, *pods = app(start, placement=EVEN)
    had = Counter(pod.node[0] for pod in pods)
    order = sorted(
        ranked(workload, pods), key=lambda pod: (-int(pod.annotations[labels.DELETION_COST]), tie * pod.created)
    )
    for size in range(1, len(pods)):
        kept = Counter(pod.node[0] for pod in order[:size])
        assert all(kept[zone] >= min(max(kept.values()) - 1, had[zone]) for zone in had), kept


def test_a_ranked_workload_needs_no_write():
    workload, *pods = app("4/4/4", placement=EVEN)
    assert len(changes(workload, pods)) == 12
    assert changes(workload, ranked(workload, pods)) == {}


@pytest.mark.parametrize("replaced", [True, False], ids=["replaced", "lost"])
def test_one_pod_less_or_other_costs_one_write(replaced):
    workload, *pods = app("4/4/4", placement=EVEN)
    successor = [replace(pods[0], name="new", created=99)] * replaced
    assert list(changes(workload, ranked(workload, pods)[1:] + successor)) == ["new" if replaced else "web-3"]


@pytest.mark.parametrize("placement", [EVEN, {}], ids=["on", "off"])
def test_another_tools_cost_is_left_alone(placement):
    workload, *pods = app("2/2/2", placement=placement)
    pods[0] = replace(pods[0], annotations={labels.DELETION_COST: "7"})
    pods[1] = replace(pods[1], annotations={labels.DELETION_COST: "8", labels.OWN_DELETION_COST: "100000"})
    assert [pod.annotations for pod in ranked(workload, pods)[:2]] == [{labels.DELETION_COST: cost} for cost in "78"]


def test_turning_it_off_removes_the_costs():
    workload, *pods = app("2/2/2", placement=EVEN)
    assert ranked(replace(workload, placement={}), ranked(workload, pods)) == pods


def test_a_surge_suspends_it():
    workload, *pods = app("2/2/2", placement=EVEN, annotations={labels.SURGE: "5"})
    assert changes(workload, pods) == {}


@pytest.mark.parametrize("placement", [EVEN, {}], ids=["on", "off"])
def test_the_mark_on_the_pod_to_shed_stays_until_the_scale_down_is_made(placement):
    workload, *pods = app("3/2/2", placement=placement)
    pods[0] = replace(pods[0], annotations=ranking.cost_annotations(ranking.SHED_FIRST))
    assert changes(replace(workload, replicas=6), pods) == {}
    assert "web-0" in changes(workload, pods)
