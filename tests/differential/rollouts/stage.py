"""Builds a case on the real control plane, in a namespace and on nodes that no other case uses."""

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key
from placement.sandbox import manifests
from placement.sandbox.api import path
from placement.sandbox.processes import wait_for
from tests.differential.rollouts.cases import APP, POD_MILLICPU

_OWNER_LABEL = "test/case"
_CLOSED = {"key": "test/arranging", "effect": "NoSchedule"}


def build(world, case):
    """Returns the key of the workload, whose pods are ready on the nodes that the case names."""
    key = Key(world.namespace(f"seed{case.seed}"), case.kind, APP)
    for node, room in case.room.items():
        more = {"extra_labels": {_OWNER_LABEL: key.namespace}, "taints": [_CLOSED]}
        world.api.create(manifests.node(_node_name(key, node), node[0], cpu=f"{room * POD_MILLICPU + 100}m", **more))
    if case.zonal_volumes:
        _make_volumes(world, key, case)
    world.api.create(_manifest(key, case))
    _bind_pods(world, key, case)
    _open_nodes(world, key, case)
    world.settle(key)
    if case.paused:
        world.api.patch(key.kind, key.namespace, key.name, {"spec": {"paused": True}})
        world.settle(key)
    return key


def clear(world, key):
    for kind in (key.kind, "ReplicaSet", "Pod", "PersistentVolumeClaim"):
        world.api.delete(kind, key.namespace)
    for kind in ("Node", "PersistentVolume"):
        world.api.delete(kind, labelSelector=f"{_OWNER_LABEL}={key.namespace}")


def _node_name(key, node):
    return f"{node}-{key.namespace}"


def _manifest(key, case):
    more = {"cpu": f"{POD_MILLICPU}m", "nodeSelector": {_OWNER_LABEL: key.namespace}, **case.pod_spec}
    if case.kind == "Deployment":
        return manifests.deployment(key.namespace, APP, len(case.placed), spec=case.spec, **more)
    storage = "zonal" if case.zonal_volumes else None
    return manifests.stateful_set(key.namespace, APP, len(case.placed), spec=case.spec, storage=storage, **more)


def _make_volumes(world, key, case):
    for ordinal, node in enumerate(case.placed):
        volume = manifests.volume(f"{key.namespace}-{ordinal}", node[0], "zonal")
        volume["metadata"]["labels"] = {_OWNER_LABEL: key.namespace}
        world.api.create(volume)
    for ordinal in range(len(case.placed)):
        name = f"data-{APP}-{ordinal}"
        world.api.create(manifests.claim(key.namespace, name, "zonal", volumeName=f"{key.namespace}-{ordinal}"))

    def all_bound():
        claims = world.api.items("PersistentVolumeClaim", key.namespace)
        return all(claim["status"]["phase"] == "Bound" for claim in claims)

    wait_for(all_bound, f"the claims of {key} to be bound", interval=0.2)


def _bind_pods(world, key, case):
    """By hand and as they appear, so that no tie decides the start and an OrderedReady StatefulSet goes on."""
    bound = []

    def all_bound():
        for pod in world.sandbox.pods(key.namespace, APP):
            if (name := pod["metadata"]["name"]) not in bound:
                ordinal = int(name.rpartition("-")[2]) if case.kind == "StatefulSet" else len(bound)
                target = {"name": _node_name(key, case.placed[ordinal])}
                binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": target}
                world.api.call("POST", f"{path('Pod', key.namespace, name)}/binding", binding)
                bound.append(name)
        return len(bound) == len(case.placed)

    wait_for(all_bound, f"the pods of {key}", interval=0.15)


def _open_nodes(world, key, case):
    """The scheduler hears of nodes in order, so a pod that it puts on the last one shows that it knows of all."""
    for node in case.cordoned:
        taints = [{"key": labels.UNSCHEDULABLE_TAINT, "effect": "NoSchedule"}]
        world.api.patch("Node", "", _node_name(key, node), {"spec": {"taints": taints, "unschedulable": True}})
    opened = [_node_name(key, node) for node in case.room if node not in case.cordoned]
    for name in opened:
        world.api.patch("Node", "", name, {"spec": {"taints": []}})
    world.api.create(manifests.pod(key.namespace, "barrier", cpu="10m", nodeSelector={labels.HOSTNAME: opened[-1]}))
    wait_for(
        lambda: "nodeName" in world.api.get("Pod", key.namespace, "barrier")["spec"],
        f"the scheduler to see the nodes of {key}",
        interval=0.15,
    )
