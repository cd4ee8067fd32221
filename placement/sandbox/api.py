"""Creates, reads and deletes any object in the sandbox, as plain JSON."""

import json
from typing import Any, cast

from placement.engine.cluster.rules import Document
from placement.kube.connection import Connection
from placement.kube.errors import NotFound
from placement.kube.resources import RESOURCES

_VERSIONS = {resource.kind: resource.api_version for resource in RESOURCES} | {
    "DaemonSet": "apps/v1",
    "CronJob": "batch/v1",
    "ServiceAccount": "v1",
    "LimitRange": "v1",
    "ResourceQuota": "v1",
    "EndpointSlice": "discovery.k8s.io/v1",
    "Lease": "coordination.k8s.io/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
    "ClusterRole": "rbac.authorization.k8s.io/v1",
    "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "ValidatingWebhookConfiguration": "admissionregistration.k8s.io/v1",
}


def path(kind: str, namespace: str = "", name: str = "") -> str:
    version = _VERSIONS[kind]
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    scope = f"/namespaces/{namespace}" if namespace else ""
    root = "apis" if "/" in version else "api"
    return f"/{root}/{version}{scope}/{plural}/{name}".rstrip("/")


class Api:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def call(
        self, method: str, url: str, body: object = None, content_type: str = "application/json", **query: Any
    ) -> Document:
        return cast(Document, json.loads(self.connection.request(method, url, query, body, content_type)))

    def create(self, manifest: Document) -> Document:
        kind = manifest["kind"]
        namespace = manifest["metadata"].get("namespace", "")
        return self.call("POST", path(kind, namespace), {"apiVersion": _VERSIONS[kind], **manifest})

    def get(self, kind: str, namespace: str, name: str) -> Document:
        return self.call("GET", path(kind, namespace, name))

    def items(self, kind: str, namespace: str = "", **query: Any) -> list[Document]:
        return cast(list[Document], self.call("GET", path(kind, namespace), **query)["items"])

    def patch(self, kind: str, namespace: str, name: str, body: Document, **query: Any) -> Document:
        return self.call("PATCH", path(kind, namespace, name), body, "application/merge-patch+json", **query)

    def delete(self, kind: str, namespace: str = "", name: str = "", **query: Any) -> None:
        """Deletes an object with no grace period or, without a name, every object that the query selects."""
        try:
            self.connection.request("DELETE", path(kind, namespace, name), {"gracePeriodSeconds": 0, **query})
        except NotFound:
            return
