"""Tells the node lifecycle controller which nodes are alive, as their kubelets would."""

from datetime import UTC, datetime

from placement.engine.cluster.rules import Document
from placement.kube.errors import NotFound
from placement.sandbox.api import Api

_LEASES = "kube-node-lease"


def now() -> str:
    """Returns the time as a condition holds it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_unreachable(node: Document) -> bool:
    conditions = node["status"].get("conditions", [])
    return any(condition["type"] == "Ready" and condition["status"] == "Unknown" for condition in conditions)


def renew_lease(api: Api, node: str) -> None:
    spec = {"holderIdentity": node, "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
    try:
        api.patch("Lease", _LEASES, node, {"spec": spec})
    except NotFound:
        api.create({"kind": "Lease", "metadata": {"namespace": _LEASES, "name": node}, "spec": spec})


def post_readiness(api: Api, node: str, status: str) -> None:
    """Sets the node's Ready condition to "True", "False" or "Unknown"."""
    condition = {"type": "Ready", "status": status, "lastHeartbeatTime": now(), "lastTransitionTime": now()}
    api.patch("Node", "", f"{node}/status", {"status": {"conditions": [condition]}})
