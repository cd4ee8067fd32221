"""An Argo Rollout stops no old pod that its present step still wants."""

import pytest

from placement.engine.cluster import labels
from placement.engine.predict import canary
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, deployment, judged, nodes, running, state_of


def full_cluster_with(strategy, room):
    """Three pods that borrow the template of `web`, on nodes with room for `room` more."""
    _, *pods = running(m.workload("Rollout", NS, "web", 0, cpu="1"), "a1 a1 a1")
    for pod in pods:
        pod["metadata"]["labels"][labels.ROLLOUT_HASH] = "v1"
        pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "canary-v1", "controller": True}]
    spec = {"replicas": 3, "workloadRef": {"kind": "Deployment", "name": "web"}, "strategy": strategy}
    rollout = {"kind": "Rollout", "metadata": {"namespace": NS, "name": "canary"}, "spec": spec}
    return state_of(*nodes("a", 1, cpu=str(3 + room)), *deployment("", cpu="1"), rollout, *pods)


@pytest.mark.parametrize(
    ("strategy", "room", "hangs"),
    [
        ({"blueGreen": {}}, 2, True),
        ({"blueGreen": {}}, 3, False),
        ({"canary": {"trafficRouting": {"nginx": {}}}}, 2, True),
        ({"canary": {"maxUnavailable": 1}}, 0, False),
        ({"canary": {"maxUnavailable": 1, "steps": [{"setWeight": 20}, {"pause": {}}]}}, 0, True),
        ({"canary": {"maxUnavailable": 1, "steps": [{"setWeight": 20}]}}, 1, False),
        ({"canary": {"maxUnavailable": 1, "steps": [{"setWeight": 33}]}}, 0, False),
    ],
)
def test_a_step_needs_room_beside_the_old_pods_that_it_keeps(strategy, room, hangs):
    assert bool(judged(full_cluster_with(strategy, room), "spread=soft").rollout.stuck) == hangs


@pytest.mark.parametrize(
    ("wanted", "weight", "surge", "split"),
    [(10, 20, 1, (2, 8)), (3, 20, 1, (1, 3)), (3, 20, 0, (1, 2)), (1, 50, 1, (1, 1)), (1, 10, 0, (0, 1))],
)
def test_a_weight_is_rounded_to_the_nearest_split(wanted, weight, surge, split):
    assert canary._nearest(wanted, weight, surge) == split
