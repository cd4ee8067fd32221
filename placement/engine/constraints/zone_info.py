"""Lets a pod read its own zone from a file, with no access to nodes."""

from collections.abc import Iterator, Sequence

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.rules import Document
from placement.engine.cluster.snapshot import Snapshot

DEFAULT_IMAGE = "busybox:1.37"
FOLDER = "/etc/zonewise"
UNKNOWN = "unknown"
_VOLUME = "zonewise"
_WAITER = "zonewise-wait-for-zone"


def pod_spec_patch(image: str | None, containers: Sequence[str]) -> Document:
    """Returns the patch that adds the zone files to a pod spec, or removes them if `image` is None.

    It is a strategic merge, which edits these lists by name and so needs nothing else of the containers.
    """
    if image is None:
        gone = {"$patch": "delete"}
        return {
            "volumes": [{"name": _VOLUME, **gone}],
            "initContainers": [{"name": _WAITER, **gone}],
            "containers": [{"name": name, "volumeMounts": [{"mountPath": FOLDER, **gone}]} for name in containers],
        }
    files = [
        {"path": file, "fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}
        for file, annotation in (("zone", labels.POD_ZONE), ("region", labels.POD_REGION))
    ]
    return {
        "volumes": [{"name": _VOLUME, "downwardAPI": {"items": files}}],
        "initContainers": [_waiter(image)],
        "containers": [{"name": name, "volumeMounts": _mounts()} for name in containers],
    }


def _mounts() -> list[Document]:
    return [{"name": _VOLUME, "mountPath": FOLDER, "readOnly": True}]


def _waiter(image: str) -> Document:
    """Returns the init container that holds the pod back until its zone file is filled."""
    return {
        "name": _WAITER,
        "image": image,
        "command": ["sh", "-c", f"until [ -s {FOLDER}/zone ]; do sleep 1; done"],
        "volumeMounts": _mounts(),
        # Quotas may demand both, and the restricted Pod Security Standard demands the rest.
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "100m", "memory": "32Mi"}},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65534,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def missing_annotations(snapshot: Snapshot) -> Iterator[tuple[Pod, dict[str, str | None]]]:
    """Yields each bound pod that still waits to be told its zone, with the annotations that tell it."""
    for pod in snapshot.pods.values():
        waiting = labels.EXPOSE_ZONE in pod.annotations and labels.POD_ZONE not in pod.annotations
        if waiting and pod.active and (node := snapshot.nodes.get(("", pod.node))):
            # Never empty, or a pod on a node with no zone would wait for ever.
            yield pod, {labels.POD_ZONE: node.zone or UNKNOWN, labels.POD_REGION: node.region or UNKNOWN}
