"""Reads a custom kind's schema, and single objects of it, to work out a patch. Neither is mirrored or stored.

Kubernetes lets every authenticated user read the OpenAPI documents, so a schema takes no right on CRDs.
"""

from urllib.parse import quote

import msgspec

from placement.engine.cluster.rules import Document
from placement.kube import errors
from placement.kube.connection import Connection


class _Served(msgspec.Struct):
    name: str
    kind: str
    namespaced: bool


class _Discovery(msgspec.Struct):
    resources: list[_Served] = []


class _Components(msgspec.Struct):
    schemas: dict[str, Document] = {}


class _OpenApi(msgspec.Struct):
    components: _Components


def schema_of(connection: Connection, api_version: str, kind: str) -> Document | None:
    """Returns the kind's schema, or None if the cluster does not show it."""
    group, _, version = api_version.partition("/")
    try:
        document = msgspec.json.decode(connection.get(f"/openapi/v3/apis/{api_version}"), type=_OpenApi)
    except (errors.KubeError, msgspec.DecodeError):
        return None
    for schema in document.components.schemas.values():
        if {"group": group, "version": version, "kind": kind} in schema.get("x-kubernetes-group-version-kind", ()):
            return schema
    return None


def find(connection: Connection, api_version: str, kind: str, namespace: str, name: str) -> Document | None:
    """Returns the object, an empty document if there is none, or None if that cannot be told."""
    try:
        served = msgspec.json.decode(connection.get(f"/apis/{api_version}"), type=_Discovery).resources
        resource = next((entry for entry in served if entry.kind == kind and "/" not in entry.name), None)
        if resource is None:
            return {}
        scope = f"namespaces/{quote(namespace, safe='')}/" if resource.namespaced else ""
        found = connection.get(f"/apis/{api_version}/{scope}{resource.name}/{quote(name, safe='')}")
        return msgspec.json.decode(found, type=Document)
    except errors.NotFound:
        return {}
    except (errors.KubeError, msgspec.DecodeError):
        # The credentials may lack the right, or the operator's conversion webhook may be down.
        return None
