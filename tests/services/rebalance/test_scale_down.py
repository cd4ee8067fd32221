import pytest

from placement.engine.cluster import labels
from tests.services.rebalance.scene import Witness, app, arrange, nodes
from tests.support.actions import poll_and_keep_up

# Left to itself, the ReplicaSet would thin out a's crowded node first, and lose the zone.
FOUR_EACH = "a1 a1 a1 a1 b1 b1 b2 b2 c1 c1 c2 c2"


def costs(world):
    pods = [pod["metadata"] for pod in world.sandbox.pods(world.ns)]
    return {each["name"]: each.get("annotations", {}).get(labels.DELETION_COST) for each in pods}


def scale(world, key, replicas):
    world.sandbox.scale(key.kind, key.namespace, key.name, replicas)
    world.settle(key)


def test_m10_4_4_4_shrinks_to_1_1_1_after_apply_and_is_cleaned_up_when_turned_off(world, zonewise):
    [web] = arrange(world, nodes(per_zone=2), app(world, "web", FOUR_EACH))
    before = world.uids(web)
    with Witness(world) as seen:
        zonewise.run("apply", "deploy/web", "-n", world.ns, "--constraints", "scale-down=even")
        scale(world, web, 3)
    assert (world.zones(web), seen.evicted) == ({"a": 1, "b": 1, "c": 1}, set())
    assert world.uids(web) < before
    assert all(costs(world).values())
    zonewise.run("apply", "deploy/web", "-n", world.ns, "--constraints", "scale-down=default")
    assert not any(pod["metadata"].get("annotations") for pod in world.sandbox.pods(world.ns))


@pytest.fixture
def web(world):
    manifest, on = app(world, "web", "a1 b1 c1")
    manifest["metadata"]["annotations"] = {labels.SCALE_DOWN: "even"}
    return arrange(world, nodes(per_zone=2), (manifest, on))[0]


def test_upkeep_ranks_new_pods_so_that_every_size_is_even(world, cluster, web):
    scale(world, web, 12)
    poll_and_keep_up(cluster)
    for size in (10, 6, 5, 3):
        scale(world, web, size)
        zones = world.zones(web)
        assert len(zones) == 3
        assert max(zones.values()) - min(zones.values()) <= 1


def test_upkeep_writes_only_what_changed_and_leaves_foreign_costs(world, cluster, web):
    def versions():
        return [pod["metadata"]["resourceVersion"] for pod in world.sandbox.pods(world.ns)]

    foreign = min(costs(world))
    world.api.patch("Pod", world.ns, foreign, {"metadata": {"annotations": {labels.DELETION_COST: "7"}}})
    poll_and_keep_up(cluster)
    ranked = versions()
    poll_and_keep_up(cluster)
    assert (versions(), costs(world)[foreign]) == (ranked, "7")
    assert all(costs(world).values())


def test_a_rebalance_refreshes_the_ranking_and_a_plan_does_not(world, rebalance, web):
    rebalance.plan()
    assert not any(costs(world).values())
    rebalance()
    assert all(costs(world).values())
