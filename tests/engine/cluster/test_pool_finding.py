"""Which pools a cluster has, and what is read and assumed of each."""

import pytest

from placement.engine.cluster import labels, pool_finding, pools
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.objects import Taint
from placement.sandbox import manifests as m
from tests.support.judging import judgement, requiring
from tests.support.snapshots import deployment, karpenter_nodes, node_pool, nodes, state_of

EKS = "eks.amazonaws.com/nodegroup"
GKE = "cloud.google.com/gke-nodepool"
EKSCTL = "alpha.eksctl.io/nodegroup-name"


def found(*objects, **settings):
    return {pool.name: pool for pool in pool_finding.find(state_of(*objects, **settings).snapshot)}


def owned_by(node, kind, name):
    node["metadata"]["annotations"] = {labels.CLUSTER_API_OWNER_KIND: kind, labels.CLUSTER_API_OWNER_NAME: name}
    return node


def full():
    return requiring("recover=20m", deployment("a1 b1 c1", cpu="3"))


@pytest.mark.parametrize(
    ("marks", "name", "kind", "cloud_picks_zone"),
    [
        ({EKS: "web"}, "web", "EKS node group", True),
        ({EKSCTL: "web"}, "web", "eksctl node group", True),
        ({EKSCTL: "other", EKS: "web"}, "web", "EKS node group", True),
        ({GKE: "web"}, "web", "GKE node pool", False),
        ({"kubernetes.azure.com/agentpool": "web"}, "web", "AKS node pool", True),
        ({"kops.k8s.io/instancegroup": "web"}, "web", "kOps instance group", True),
        # AKS gives the nodes that Karpenter makes a blank agent pool.
        ({"kubernetes.azure.com/agentpool": ""}, "other-nodes", "nodes in no group", False),
        ({}, "other-nodes", "nodes in no group", False),
    ],
)
def test_each_clouds_groups_are_recognised_and_grow_only_once_stated(marks, name, kind, cloud_picks_zone):
    control_plane = m.node("boss", "c", extra_labels={"node-role.kubernetes.io/control-plane": "", **marks})
    objects = [*nodes("ab", extra_labels=marks), control_plane]
    (pool,) = found(*objects).values()
    assert (pool.name, pool.kind, pool.zones, list(pool.members)) == (name, kind, ("a", "b"), ["a1", "a2", "b1", "b2"])
    assert (pool.grows, pool.assumed, state_of(*objects).snapshot.growing_pools) == (False, (), ())
    (stated,) = state_of(*objects, stated_pools=(StatedPool(name, max_nodes=6),)).snapshot.growing_pools
    assert (stated.limits, stated.used["nodes"], stated.cloud_picks_zone) == ({"nodes": 6}, 4, cloud_picks_zone)


@pytest.mark.parametrize(
    ("kind", "owners", "groups"),
    [
        ("MachineSet", ["prod-md-0-x7k2p", "prod-md-0-bq4zt"], ["prod-md-0"]),
        ("MachineSet", ["prod-md-0-55b9c4d7f8", "prod-md-1-55b9c4d7f8x2kqzp"], ["prod-md-0", "prod-md-1"]),
        ("MachineSet", ["prod-workers", "prod-2a"], ["prod-2a", "prod-workers"]),
        ("MachinePool", ["prod-x7k2p", "prod-x7k2p"], ["prod-x7k2p"]),
        ("KubeadmControlPlane", ["prod", "prod"], ["other-nodes"]),
    ],
)
def test_cluster_api_nodes_are_grouped_by_what_owns_their_machine_sets(kind, owners, groups):
    owned = [owned_by(node, kind, owner) for node, owner in zip(nodes("a"), owners, strict=True)]
    result = found(*owned)
    assert list(result) == groups
    assert labels.CLUSTER_API_GROUP not in repr((result, state_of(*owned).index.label_keys))


def test_a_node_pool_does_not_take_the_nodes_of_a_group_with_its_name():
    result = found(*nodes("a", extra_labels={EKS: "default"}), node_pool("default"))
    assert {name: len(pool.members) for name, pool in result.items()} == {"default": 0, "default-group": 2}
    assert EKS not in result["default"].sizes[0].labels


@pytest.mark.parametrize(
    ("zones", "operator", "values", "offered"),
    [
        ("abd", "Exists", [], "abd"),
        ("abd", "NotIn", ["d"], "ab"),
        ("", "NotIn", ["a"], "bc"),
        ("", "Exists", [], "abc"),
    ],
)
def test_a_node_pools_zones_are_known_before_they_have_nodes(zones, operator, values, offered):
    pool = node_pool(zones=zones, requirements=[{"key": labels.ZONE, "operator": operator, "values": values}])
    snapshot = state_of(*karpenter_nodes(), pool).snapshot
    assert (snapshot.growing_pools[0].zones, set(snapshot.zones)) == (tuple(offered), {*"abc", *offered})
    assert any("subnet" in sentence for sentence in snapshot.growing_pools[0].assumed) == (not zones)


@pytest.mark.parametrize(("operator", "bound", "fits"), [("Gte", 4, 1), ("Gt", 4, 0), ("Lte", 4, 1), ("Lte", 3, 0)])
def test_a_node_pool_copies_only_machines_that_it_allows(operator, bound, fits):
    key = "karpenter.k8s.aws/instance-cpu"
    pool = node_pool(requirements=[{"key": key, "operator": operator, "values": [str(bound)]}])
    assert len(found(*karpenter_nodes(extra_labels={key: "4"}), pool)["general"].sizes) == fits


@pytest.mark.parametrize(
    ("more", "settings", "result", "said"),
    [
        ([node_pool(limits={"cpu": "many"})], {}, "unknown", "NodePool cannot be read (spec.limits.cpu"),
        ([node_pool("spare", weight="1")], {}, "unknown", "pool spare may add a node"),
        ([], {"missing": frozenset({"node_pools"})}, "unknown", "NodePool was not read"),
        ([], {"can_grow": True}, "fail", "not sure of room"),
    ],
)
def test_a_node_pool_that_is_unread_may_grow_and_one_that_is_gone_does_not(more, settings, result, said):
    judged = judgement(state_of(*karpenter_nodes(), *more, *full(), **settings))
    assert (judged.result, said in judged.summary) == (result, True), judged.summary


def test_unread_node_pools_change_nothing_where_karpenter_has_no_node():
    assert judgement(state_of(*nodes(per_zone=1), *full(), missing=frozenset({"node_pools"}))).result == "fail"


@pytest.mark.parametrize(
    ("limits", "result", "said"),
    [({"max_nodes": 6}, "pass", ""), ({"max_per_zone": 2}, "pass", ""), ({"max_per_zone": 1}, "fail", " in b")],
)
def test_a_maximum_for_each_zone_is_not_shared_between_them(limits, result, said):
    stated = (StatedPool("web", **limits),)
    judged = judgement(state_of(*nodes(per_zone=1, extra_labels={GKE: "web"}), *full(), stated_pools=stated))
    assert (judged.result, said in judged.summary) == (result, True), judged.summary


def test_a_copy_of_another_groups_node_is_not_in_that_group():
    taint = Taint("spare", "NoSchedule")
    stated = (StatedPool("spare", ("b",), like="a1", labels={"tier": "spare"}, taints=(taint,)),)
    (size,) = found(*nodes("a", extra_labels={EKS: "web", "disk": "ssd"}), stated_pools=stated)["spare"].sizes
    assert (size.labels, size.taints) == ({EKS: "spare", "disk": "ssd", "tier": "spare"}, (taint,))


def test_a_pool_says_when_its_node_to_copy_is_gone():
    pool = found(*nodes("a"), stated_pools=(StatedPool("spare", ("a",), like="z9"),))["spare"]
    assert (pool.sizes, "The stated node to copy, z9, is gone." in pool.read) == ((), True)


def test_a_new_nodes_name_holds_any_pool_and_zone():
    offer = pools.Offer("a:b%3A", "c:d", 1)
    assert pools.offer_of(offer.node_name(2)) == offer
