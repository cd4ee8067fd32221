"""Snapshots for the engine's table tests, written as manifests and decoded as an imported file would be."""

import copy
import json

from placement.engine.cluster import labels
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import fields, line
from placement.engine.constraints.edit import edit
from placement.engine.findings.assess import assess
from placement.engine.predict import harm
from placement.engine.scheduler.state import ClusterState
from placement.kube import saved
from placement.sandbox import manifests

NS = "shop"


def nodes(zones="abc", per_zone=2, **more):
    return [manifests.node(f"{zone}{n}", zone, **more) for zone in zones for n in range(1, per_zone + 1)]


def down(node):
    taints = [*node["spec"]["taints"], {"key": labels.UNREACHABLE_TAINT, "effect": "NoSchedule"}]
    status = node["status"] | {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    return node | {"spec": {"taints": taints}, "status": status}


def moved(objects, namespace):
    return json.loads(json.dumps(objects).replace(f'"{NS}"', f'"{namespace}"'))


def running(workload, placed):
    """The workload with a ready pod on each of the space-separated nodes; `-` is a Pending pod."""
    name, kind = workload["metadata"]["name"], workload["kind"]
    owner = {"kind": kind, "name": name, "controller": True}
    objects, pod_labels = [workload], {}
    if kind == "Deployment":
        pod_labels = {"pod-template-hash": "v1"}
        metadata = {"namespace": NS, "name": f"{name}-v1", "labels": pod_labels, "ownerReferences": [owner]}
        objects.append({"kind": "ReplicaSet", "metadata": metadata, "spec": workload["spec"]})
        owner = {"kind": "ReplicaSet", "name": f"{name}-v1", "controller": True}
    for number, node in enumerate(placed.split()):
        pod = {"kind": "Pod", **copy.deepcopy(workload["spec"]["template"])}
        pod["metadata"] |= {"namespace": NS, "name": f"{name}-{number}", "ownerReferences": [owner]}
        pod["metadata"]["labels"] |= pod_labels
        if workload["spec"].get("volumeClaimTemplates"):
            pod["spec"]["volumes"] = [{"name": "d", "persistentVolumeClaim": {"claimName": f"data-{name}-{number}"}}]
            objects += [
                manifests.claim(NS, f"data-{name}-{number}", "zonal", volumeName=f"{name}-{number}"),
                manifests.volume(f"{name}-{number}", node[0]),
            ]
        if node == "-":
            pod["status"] = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
        else:
            pod["spec"]["nodeName"] = node
            pod["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        objects.append(pod)
    return objects


def deployment(placed, name="web", **more):
    more["spec"] = {"strategy": {"rollingUpdate": {"maxUnavailable": "25%"}}, **more.get("spec", {})}
    return running(manifests.deployment(NS, name, len(placed.split()), **more), placed)


def available(placed, name="web", **more):
    """A Deployment whose status says that every pod is available, without which none is moved."""
    objects = deployment(placed, name, **more)
    objects[0]["status"] = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), len(placed.split()))
    return objects


def stateful_set(placed, name="web", **more):
    return running(manifests.stateful_set(NS, name, len(placed.split()), **more), placed)


def state_of(*objects, **settings):
    found = saved.read(json.dumps(objects).encode()).objects
    return ClusterState(Snapshot(**{"minor_version": 34, **settings}).with_objects(found))


def workload_in(state, name="web"):
    return next(each for each in state.snapshot.workloads.values() if each.name == name)


def assessed(state, name="web"):
    return assess(state, workload_in(state, name))


def edited(state, constraints):
    return edit(state, workload_in(state), line.parse(constraints)).placement


def judged(state, constraints):
    workload = workload_in(state)
    return harm.judge(
        state, workload, fields.with_placement(workload, edited(state, constraints)), line.parse(constraints)
    )


def karpenter_nodes(zones="abc", per_zone=1, pool="general", **more):
    found = nodes(zones, per_zone, **more)
    for node in found:
        node["metadata"]["labels"]["karpenter.sh/nodepool"] = pool
    return found


def node_pool(name="general", zones="abc", *, requirements=(), taints=(), **spec):
    on_zones = [{"key": labels.ZONE, "operator": "In", "values": list(zones)}] if zones else []
    template = {"spec": {"requirements": [*on_zones, *requirements], "taints": list(taints)}}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": template, **spec},
    }
