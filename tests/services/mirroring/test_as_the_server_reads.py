"""Fields whose meaning the API server or a controller decides, held against the real ones."""

import time

from placement import models
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import fields
from placement.engine.predict import rollout
from placement.engine.rebalance import guards
from placement.engine.scheduler.state import ClusterState
from placement.kube import read, write
from placement.sandbox import manifests as m
from placement.sandbox.cluster import Sandbox, is_ready, is_unschedulable
from placement.sandbox.processes import ProcessGroup, wait_for
from placement.services.mirroring import sync
from placement.services.mirroring.connections import connected
from tests.support.world import World


def test_the_newest_default_storage_class_wins_by_either_annotation(world, cluster):
    def create(name, annotation):
        manifest = m.storage_class(name)
        manifest["metadata"]["annotations"] = {f"{annotation}.kubernetes.io/is-default-class": "true"}
        world.api.create(manifest)
        return int(time.time())

    def given_to_a_claim():
        claim = {"apiVersion": "v1", **m.claim(world.ns, "data", None)}
        address = f"/api/v1/namespaces/{world.ns}/persistentvolumeclaims"
        return world.api.call("POST", address, claim, dryRun="All")["spec"].get("storageClassName")

    second = create("alpha", "storageclass")
    wait_for(lambda: int(time.time()) > second, "the next second, since creation times are no finer")
    create("omega", "storageclass.beta")
    wait_for(lambda: given_to_a_claim() == "omega", "the API server to choose the newer class")
    assert sync.fresh(cluster).default_storage_class.name == "omega"


def test_a_budget_with_neither_limit_allows_no_eviction(world, cluster):
    world.nodes()
    key = world.deploy("web", 3)
    world.api.create(m.budget(world.ns, "empty", "web"))
    wait_for(
        lambda: world.api.get("PodDisruptionBudget", world.ns, "empty")["status"].get("currentHealthy") == 3,
        "its status",
    )
    snapshot = sync.fresh(cluster)
    pod = snapshot.pods_of(key)[0]
    with connected(cluster) as connection:
        answer = write.evict(connection, pod.namespace, pod.name, pod.uid, dry_run=True).outcome
    predicted = guards.pod_obstacle(ClusterState(snapshot), pod, guards.Guards(), now=0)
    assert (answer, predicted and predicted.code) == ("budget-blocks", "budget-blocks")
    assert "neither minAvailable nor" in models.Finding.objects.get(code="budget-blocks").message


def test_a_stateful_sets_max_unavailable_is_honoured_where_the_server_keeps_it(monkeypatch):
    def with_gate(group, name, command, *more, start=ProcessGroup.start, **named):
        gate = ["--feature-gates=MaxUnavailableStatefulSet=true"] if name.startswith("kube-") else []
        start(group, name, [*command, *gate], *more, **named)

    def has_hung(key):
        pods = sandbox.pods(key.namespace, key.name)
        settled = all("deletionTimestamp" not in pod["metadata"] for pod in pods)
        return settled and (sum(map(is_ready, pods)), sum(map(is_unschedulable, pods))) == cases[key.name][2:]

    # The policy, maxUnavailable, and how many of five pods end up ready and Pending when no new pod fits anywhere.
    cases = {"ordered": ("OrderedReady", "50%", 3, 1), "parallel": ("Parallel", 3, 2, 3)}
    monkeypatch.setattr(ProcessGroup, "start", with_gate)
    with Sandbox(start_delay=0, stop_delay=0) as sandbox:
        world = World(sandbox)
        world.nodes()
        for name, (policy, amount, _, _) in cases.items():
            spec = {"podManagementPolicy": policy, "updateStrategy": {"rollingUpdate": {"maxUnavailable": amount}}}
            world.stateful(name, 5, spec=spec)
        changes = read.read_all(sandbox.api.connection, {})
        state = ClusterState(Snapshot().with_objects({kind: change.objects for kind, change in changes.items()}))
        for name, (_, _, ready, _) in cases.items():
            key = Key(world.ns, "StatefulSet", name)
            workload = state.snapshot.workloads[key]
            edited = fields.with_placement(workload, workload.placement | {fields.NODE_SELECTOR: {"pool": "none"}})
            predicted = rollout.simulate(state, workload, edited)
            world.patch_pod_spec(key, nodeSelector={"pool": "none"})
            wait_for(lambda key=key: has_hung(key), f"the rollout of {name} to hang")
            assert (predicted.stuck, predicted.stranded) == (ready, 5 - ready)
