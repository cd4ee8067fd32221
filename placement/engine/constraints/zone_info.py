"""Lets a pod read its own zone from a file, with no access to nodes."""

from collections.abc import Iterator, Sequence

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import Document
from placement.engine.cluster.snapshot import Snapshot

DEFAULT_IMAGE = "busybox:1.37"
FOLDER = "/etc/zonewise"
UNKNOWN = "unknown"
_VOLUME = "zonewise"
_WAITER = "zonewise-wait-for-zone"
ADDED_NAMES = (_VOLUME, _WAITER)
# The value of the annotation EXPOSE_ZONE_USER.
INHERITED_USER = "inherited"
_NOBODY = 65534
# OpenShift's own security context constraints that accept a pod's user and assign none.
_CONSTRAINTS_WITHOUT_RANGE = (
    "anyuid",
    "hostmount-anyuid",
    "hostmount-anyuid-v2",
    "nonroot",
    "nonroot-v2",
    "privileged",
)


def inherits_user(snapshot: Snapshot, workload: Workload) -> bool:
    """Whether a container that names no user gets one other than root, from the pod or from OpenShift.

    If so the init container must name none, since a user outside the allowed range is refused. If not it must name
    one, since most images run as root and the kubelet would not start it.
    """
    if workload.run_as_user is not None:
        return workload.run_as_user != 0
    for pod in snapshot.pods_of(workload.key):
        if constraint := pod.annotations.get(labels.OPENSHIFT_CONSTRAINT):
            return constraint not in _CONSTRAINTS_WITHOUT_RANGE
    namespace = snapshot.namespaces.get(("", workload.namespace))
    return namespace is not None and namespace.assigns_users


def patch_between(before: Document, after: Document, containers: Sequence[str]) -> Document:
    """Returns the patch that takes a pod spec from the zone files of one placement to those of another."""
    patch = pod_spec_patch(after.get(labels.EXPOSE_ZONE), containers)
    if labels.EXPOSE_ZONE in after and labels.EXPOSE_ZONE_USER in after:
        security = patch["initContainers"][0]["securityContext"]
        if labels.EXPOSE_ZONE in before:
            # A merge keeps what it does not mention, so the user of the container that is there must be taken out.
            security["runAsUser"] = None
        else:
            del security["runAsUser"]
    return patch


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
            "runAsUser": _NOBODY,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def waits_for_zone(pod: Pod) -> bool:
    """Whether the pod has a node, and cannot start there until it is told its zone."""
    is_untold = labels.EXPOSE_ZONE in pod.annotations and labels.POD_ZONE not in pod.annotations
    return is_untold and pod.active and bool(pod.node)


def missing_annotations(snapshot: Snapshot) -> Iterator[tuple[Pod, dict[str, str | None]]]:
    """Yields each bound pod that still waits to be told its zone, with the annotations that tell it."""
    for pod in snapshot.pods.values():
        if waits_for_zone(pod) and (node := snapshot.nodes.get(("", pod.node))):
            # Never empty, or a pod on a node with no zone would wait for ever.
            yield pod, {labels.POD_ZONE: node.zone or UNKNOWN, labels.POD_REGION: node.region or UNKNOWN}
