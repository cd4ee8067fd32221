"""Short ways to write the objects that fill a sandbox."""

from typing import Any

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED, Document

PROVISIONER = "sandbox.zonewise.io/disk"
_CLAIM_SPEC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def node(
    name: str,
    zone: str | None,
    *,
    cpu: str = "4",
    memory: str = "16Gi",
    pods: int = 110,
    extra_labels: dict[str, str] | None = None,
    taints: list[Document] | None = None,
) -> Document:
    room = {"cpu": cpu, "memory": memory, "pods": str(pods)}
    zonal = {labels.ZONE: zone} if zone else {}
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {labels.HOSTNAME: name, **zonal, **(extra_labels or {})}},
        "spec": {"taints": taints or []},
        "status": {
            "allocatable": room,
            "capacity": room,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def spread(app: str, key: str = labels.ZONE, *, hard: bool = True, max_skew: int = 1, **more: Any) -> Document:
    """Returns a spread rule as most charts write it."""
    mode = "DoNotSchedule" if hard else "ScheduleAnyway"
    selector = {"matchLabels": {"app": app}}
    return {
        "maxSkew": max_skew,
        "topologyKey": key,
        "whenUnsatisfiable": mode,
        "labelSelector": selector,
        **more,
    }


def sound_spread(app: str, key: str = labels.ZONE, **more: Any) -> Document:
    """Returns a Deployment's spread rule as Zonewise writes it."""
    return spread(app, key, nodeTaintsPolicy="Honor", matchLabelKeys=[labels.TEMPLATE_HASH], **more)


def in_zones(*zones: str) -> Document:
    """Returns an affinity that requires one of these zones."""
    expression = {"key": labels.ZONE, "operator": "In", "values": list(zones)}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}}}


def apart(app: str, key: str = labels.ZONE) -> Document:
    """Returns an affinity that allows one pod of the app for each value of the label."""
    return {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}]}}


def template(
    app: str,
    *,
    rules: list[Document] | None = None,
    cpu: str = "100m",
    memory: str = "128Mi",
    pod_labels: dict[str, str] | None = None,
    annotations: dict[str, str] | None = None,
    **spec: Any,
) -> Document:
    container = {
        "name": "app",
        "image": "example.invalid/app:1",
        "resources": {"requests": {"cpu": cpu, "memory": memory}},
    }
    return {
        "metadata": {"labels": {"app": app, **(pod_labels or {})}, "annotations": annotations or {}},
        "spec": {"containers": [container], "topologySpreadConstraints": rules or [], **spec},
    }


def workload(
    kind: str, namespace: str, name: str, replicas: int | None, *, spec: Document | None = None, **pod: Any
) -> Document:
    counted = {} if replicas is None else {"replicas": replicas}
    return {
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name, "labels": {"app": name}},
        "spec": {
            **counted,
            "selector": {"matchLabels": {"app": name}},
            "template": template(name, **pod),
            **(spec or {}),
        },
    }


def deployment(namespace: str, name: str, replicas: int, **more: Any) -> Document:
    return workload("Deployment", namespace, name, replicas, **more)


def stateful_set(namespace: str, name: str, replicas: int, *, storage: str | None = None, **more: Any) -> Document:
    manifest = workload("StatefulSet", namespace, name, replicas, **more)
    manifest["spec"]["serviceName"] = name
    if storage:
        claim_template = {"metadata": {"name": "data"}, "spec": {**_CLAIM_SPEC, "storageClassName": storage}}
        manifest["spec"]["volumeClaimTemplates"] = [claim_template]
    return manifest


def job(namespace: str, name: str, pods: int = 1) -> Document:
    spec = {"parallelism": pods, "template": template(name, restartPolicy="Never")}
    return {"kind": "Job", "metadata": {"namespace": namespace, "name": name}, "spec": spec}


def pod(namespace: str, name: str, app: str = "", **more: Any) -> Document:
    body = template(app or name, **more)
    return {
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name, **body["metadata"]},
        "spec": body["spec"],
    }


def budget(namespace: str, name: str, app: str, **limit: int | str) -> Document:
    spec = {"selector": {"matchLabels": {"app": app}}, **limit}
    return {"kind": "PodDisruptionBudget", "metadata": {"namespace": namespace, "name": name}, "spec": spec}


def autoscaler(namespace: str, name: str, most: int) -> Document:
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "maxReplicas": most,
    }
    return {
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"namespace": namespace, "name": name},
        "spec": spec,
    }


def service(namespace: str, name: str, annotations: dict[str, str] | None = None, **spec: Any) -> Document:
    """Returns a Service in front of the app of the same name."""
    return {
        "kind": "Service",
        "metadata": {"namespace": namespace, "name": name, "annotations": annotations or {}},
        "spec": {"selector": {"app": name}, "ports": [{"port": 80}], **spec},
    }


def storage_class(name: str, *, waits: bool = True, zones: list[str] | None = None) -> Document:
    return {
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": PROVISIONER,
        "volumeBindingMode": "WaitForFirstConsumer" if waits else "Immediate",
        "allowedTopologies": [{"matchLabelExpressions": [{"key": labels.ZONE, "values": zones}]}] if zones else [],
    }


def volume(name: str, zone: str | None, class_name: str = "") -> Document:
    spec: Document = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": class_name,
        "csi": {"driver": "disk.sandbox.zonewise.io", "volumeHandle": name},
    }
    if zone:
        spec["nodeAffinity"] = {"required": in_zones(zone)["nodeAffinity"][REQUIRED]}
    return {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def claim(namespace: str, name: str, class_name: str = "", **spec: Any) -> Document:
    body = {**_CLAIM_SPEC, "storageClassName": class_name, **spec}
    return {"kind": "PersistentVolumeClaim", "metadata": {"namespace": namespace, "name": name}, "spec": body}
