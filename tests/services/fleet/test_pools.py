"""Stating pools, through each way in, on imported clusters."""

import json

import pytest
from django.utils import timezone

from placement import models
from placement.engine.constraints.policy import Policy
from placement.models import Role
from placement.services.base.access import Actor, Scope
from placement.services.base.errors import Forbidden, Invalid, NotFound
from placement.services.base.leases import Lease
from placement.services.fleet import policy_files, pool_statements, pools
from placement.services.fleet.pool_statements import Statement
from placement.services.mirroring import clusters, mirror, missing, names, outlooks, sync
from placement.services.mirroring.names import Misspelt, NameCheck
from placement.services.reports import forecasts, verifying
from tests.support.actions import command
from tests.support.imports import imported, row_of
from tests.support.judging import requiring
from tests.support.snapshots import deployment, karpenter_nodes, node_pool, nodes, state_of

GKE = {"cloud.google.com/gke-nodepool": "workers"}
OPERATOR = Actor("olga", (Scope(Role.OPERATOR),))


def full():
    return requiring("recover=20m", deployment("a1 b1 c1", cpu="3"))


@pytest.fixture
def prod(db, admin):
    """No node has room for a second pod of web."""
    return imported(admin, *nodes(per_zone=1, extra_labels=GKE), *full())


def file_with(**lists):
    return json.dumps({"apiVersion": "zonewise.io/v1", "kind": "Policies", **lists}).encode()


def test_a_statement_decides_the_result_at_once_and_each_change_is_audited(prod, admin):
    results = [row_of().result]
    for limits in ({}, {"max_nodes": 3}, {"max_nodes": 4}, {"max_nodes": 4}):
        pools.state(admin, prod, Statement(name="workers", **limits))
        results.append(row_of().result)
    pools.delete(admin, prod, "workers")
    assert [*results, row_of().result] == ["fail", "unknown", "fail", "pass", "pass", "fail"]
    audited = models.Change.objects.filter(action__endswith="-pool").order_by("pk")
    maximums = [(row.before.get("maxNodes"), row.after.get("maxNodes")) for row in audited]
    assert maximums == [(None, None), (None, 3), (3, 4), (4, None)]
    with pytest.raises(NotFound, match="Nothing is stated of a pool workers"):
        pools.delete(admin, prod, "workers")


@pytest.mark.parametrize(
    ("given", "field", "said"),
    [
        ({"name": "a:b"}, "name", "not a label value"),
        ({"zones": ["a", "b c"]}, "zones", "not a label value"),
        ({"zones": ["a"] * 51}, "zones", "up to 50"),
        ({"max_nodes": -1}, "max_nodes", "from 0 to 100000"),
        ({"max_per_zone": 3, "per_zone": False}, "max_per_zone", "a group in each zone"),
        ({"arrival_seconds": 0}, "arrival_seconds", "from 1 to 86400"),
        ({"like": "a1", "allocatable": {"cpu": 1}}, "like", "not both"),
        ({"allocatable": {"cpu": "4"}}, "allocatable", "needs cpu, and memory"),
        ({"allocatable": {"cpu": "4", "memory": "16"}}, "allocatable", "with its unit"),
        ({"allocatable": {"cpu": "4", "memory": "16GB"}}, "allocatable", "'16GB' is not a quantity"),
        ({"allocatable": {"cpus": "4"}}, "allocatable", "Did you mean cpu?"),
        ({"allocatable": {"cpu": "1e30"}}, "allocatable", "no node has so much cpu"),
        ({"labels": {"topology.kubernetes.io/zone": "a"}}, "labels", "state the pool's zones"),
        ({"labels": {"@name": "a1"}}, "labels", "not a label name"),
        ({"taints": ["gpu=yes"]}, "taints", "KEY=VALUE:EFFECT"),
        ({"taints": [":NoSchedule"]}, "taints", "not a label name"),
    ],
)
def test_a_bad_statement_is_refused_with_its_field_and_cause(given, field, said):
    with pytest.raises(Invalid) as refusal:
        pool_statements.parse(Statement(**{"name": "workers", **given}))
    assert (refusal.value.field, said in str(refusal.value)) == (field, True), refusal.value


def test_a_statement_is_held_against_the_cluster(db, admin):
    cluster = imported(admin, *nodes("a", extra_labels=GKE), *karpenter_nodes("b"), node_pool(zones="bd"))
    with pytest.raises(Invalid, match="from its NodePool"):
        pools.state(admin, cluster, Statement(name="general", max_nodes=0))
    with pytest.raises(Invalid, match="no worker node 'a9'"):
        pools.state(admin, cluster, Statement(name="workers", like="a9"))
    with pytest.raises(Misspelt, match="Did you mean workers"):
        pools.state(admin, cluster, Statement(name="wokrers"))
    with pytest.raises(Forbidden, match="admin role"):
        pools.state(OPERATOR, cluster, Statement(name="workers"))
    assert models.Cluster.objects.get().stated_pools == []

    check = NameCheck()
    spare = pools.state(admin, cluster, Statement(name="spare", zones=["d", "north"], like="a1", max_nodes=2), check)
    assert check.warnings == ["No node of saved is in a pool spare.", "There is no zone north in saved."]
    assert (spare.growth, spare.nodes, spare.usage) == ("grows", {}, ["0 of 2 nodes"])
    assert names.of_places(cluster, Policy(zones=("d", "north")), "constraints") == []
    assert pools.state(admin, cluster, Statement(name="nowhere")).growth == "does not grow"


def test_the_command_states_lists_and_deletes(prod):
    flags = ("--zones", "a,b", "--zones", "c", "--max-per-zone", "2", "--allocatable", "cpu=3920m,memory=15Gi")
    text, _ = command("pool", "set", "workers", *flags, "--taints", "spot:PreferNoSchedule", "--labels", "tier=web")
    assert "1 of 2 nodes in a" in text
    assert "Assumed: A node arrives in 3 min." in text
    (listed,) = json.loads(command("pool", "list", "-o", "json")[0])
    assert (listed["grows"], listed["nodes"], listed["zones"]) == (True, dict.fromkeys("abc", 1), list("abc"))
    assert listed["stated"]["allocatable"] == {"cpu": "3920m", "memory": "15Gi"}
    assert [(size["room"]["cpu"], size["taints"]) for size in listed["sizes"]] == [(3920, ["spot:PreferNoSchedule"])]
    assert "'tier' is not NAME=VALUE" in command("pool", "set", "workers", "--labels", "tier", status=1)[1]
    command("pool", "delete", "workers")
    assert "does not grow" in command("pool", "list")[0]


def test_a_policy_file_carries_pools_whole_and_before_the_policies_that_need_their_zones(prod, admin):
    size = {"allocatable": {"cpu": 7.91, "memory": "30123456Ki", "nvidia.com/gpu": 1}, "taints": ["gpu=yes:NoSchedule"]}
    stated = [{"name": "gpu", "zones": ["a"], "maxNodes": 0, **size}, {"name": "workers", "zones": list("abcd")}]
    policy = {"namespace": "shop", "kind": "Deployment", "name": "web", "constraints": "zones=c,d"}
    file = file_with(pools=stated, workloads=[policy])
    check = NameCheck()
    assert len(policy_files.import_file(admin, prod, file, dry_run=True, name_check=check)) == 3
    assert check.warnings.count("There is no zone d in saved.") == 1
    assert (prod.stated_pools, mirror.load(prod).stated_pools) == ([], ())
    with pytest.raises(Forbidden, match="In pool gpu: This needs the admin role"):
        policy_files.import_file(OPERATOR, prod, file)
    with pytest.raises(Invalid, match="In pool gpu: It is in the file twice"):
        policy_files.import_file(admin, prod, file_with(pools=stated[:1] * 2))

    policy_files.import_file(admin, prod, file)
    mirror.reread(prod)
    exported = policy_files.export(OPERATOR, prod).encode()
    assert (b"memory: 30123456Ki" in exported, policy_files.import_file(OPERATOR, prod, exported)) == (True, [])
    for actor, lists, left in ((admin, {}, 2), (OPERATOR, {"pools": []}, 2), (admin, {"pools": stated[1:]}, 1)):
        policy_files.import_file(actor, prod, file_with(**lists), prune=True)
        assert len(mirror.load(prod).stated_pools) == left


def test_node_pools_are_appended_to_an_import_and_missed_only_by_an_answer_that_needs_them(db, admin):
    saved = json.dumps({"kind": "List", "items": [*karpenter_nodes(), *full()]})
    cluster, notes = clusters.import_saved(admin, "saved", saved.encode())
    assert (row_of().result, "its NodePool was not read" in row_of().judged.summary) == ("unknown", True)
    assert "pool" not in str([notes, missing.notes(cluster), verifying.notes(cluster)]).lower()
    clusters.import_saved(admin, "saved", f"{saved}\n{json.dumps({'kind': 'List', 'items': [node_pool()]})}".encode())
    assert row_of().result == "pass"


def poll(cluster, *objects):
    """Stores the objects as a poll would, assessing only what the change reaches."""
    mirror.reread(cluster)
    with Lease.take(cluster) as lease:
        sync.store(cluster, lease, mirror.load(cluster), state_of(*objects).snapshot)


@pytest.mark.parametrize("by_forecast", [False, True])
def test_a_node_pools_status_reaches_the_judgement(db, settings, monkeypatch, by_forecast):
    if by_forecast:
        monkeypatch.setattr(outlooks, "MOST_PODS_DRILLED_IN_A_POLL", 0)
        settings.LARGE_CLUSTER_PODS = 0
    cluster = models.Cluster.objects.create(name="live")
    results = []
    for used in ("12", "16", "12"):
        pool = node_pool(limits={"cpu": "16"}) | {"status": {"resources": {"cpu": used}}}
        poll(cluster, *karpenter_nodes(), pool, *full())
        if by_forecast:
            models.Cluster.objects.update(next_forecast_at=timezone.now(), synced_at=timezone.now())
            assert forecasts.claim_due() == ["live"]
            forecasts.refresh("live")
            poll(cluster, *karpenter_nodes(), pool, *full())
        results.append(row_of().result)
    assert results == ["pass", "fail", "pass"]


def test_a_status_that_no_limit_applies_to_is_no_change(db):
    cluster = models.Cluster.objects.create(name="live")
    revisions = set()
    for used in ("12", "16"):
        poll(cluster, *karpenter_nodes(), node_pool() | {"status": {"resources": {"cpu": used}}}, *full())
        revisions.add(cluster.revision)
    assert len(revisions) == 1


@pytest.mark.parametrize(("is_autoscaled", "lost"), [(True, []), (False, ["c"])])
def test_an_idle_node_that_leaves_a_growing_pool_is_no_outage(db, is_autoscaled, lost):
    cluster = models.Cluster.objects.create(name="live")
    last = karpenter_nodes("c") if is_autoscaled else nodes("c", 1)
    for present in (last, []):
        poll(cluster, *karpenter_nodes("ab"), *present, node_pool(), *deployment("a1 b1"))
    assert [zone.name for zone in cluster.zones.filter(lost=True)] == lost
    assert cluster.zones.count() == 3
