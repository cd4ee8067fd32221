"""Asks admission control about a pod that a controller is going to create, by creating it in a dry run.

A template may hold secrets in its environment, so it is read for the one call and never leaves this module.
"""

import json
import re
from decimal import Decimal
from typing import NamedTuple

from placement.engine.cluster import kinds
from placement.engine.cluster.objects import Key
from placement.engine.cluster.rules import Document
from placement.kube import errors, shapes, write
from placement.kube.connection import Connection
from placement.kube.resources import BY_KIND, PODS

# The quota plugin gives these numbers only in its message, and only for the resources that are exceeded.
_QUOTA_EXCEEDED = re.compile(r"exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)$")
_REVISION = "dry-run"


class QuotaUse(NamedTuple):
    requested: Decimal
    used: Decimal
    limit: Decimal


class Refusal(NamedTuple):
    message: str
    # By resource, if a quota refused the pod. Quotas are asked last, so everything else has admitted it.
    quota: dict[str, QuotaUse]


def as_it_is(connection: Connection, controller: Key, ordinal: int = 0) -> Refusal | None:
    """Tries a pod of the controller's template, and returns the refusal if there is one."""
    # The roles allow listing every kind of controller, but getting only some.
    query = {"fieldSelector": f"metadata.name={controller.name}"}
    found = json.loads(connection.get(BY_KIND[controller.kind].path(controller.namespace), query)).get("items")
    if not found:
        raise errors.NotFound(f"{controller} no longer exists in the cluster.", 404)
    return _try(connection, _pod_of(controller, found[0], ordinal))


def as_patched(connection: Connection, key: Key, body: Document, *, strategic: bool, ordinal: int) -> Refusal | None:
    """Tries a pod of the template that this patch would leave the workload with."""
    patched = write.patch(
        connection, BY_KIND[key.kind], key.namespace, key.name, body, dry_run=True, strategic=strategic
    )
    return _try(connection, _pod_of(key, json.loads(patched), ordinal))


def _pod_of(key: Key, controller: Document, ordinal: int) -> Document:
    """Builds the pod as the controller would. Policies often ask for its owner, and webhooks for its ordinal."""
    traits = kinds.of(key.kind)
    template = controller["spec"]["template"]
    owner = {
        "apiVersion": BY_KIND[key.kind].api_version,
        "kind": key.kind,
        "name": key.name,
        "uid": controller["metadata"]["uid"],
        "controller": True,
    }
    if traits.template_hash_label:
        owner |= {"apiVersion": "apps/v1", "kind": kinds.REPLICA_SET, "name": f"{key.name}-{_REVISION}"}
    template_metadata = template.get("metadata", {})
    revision = {traits.revision_label: _REVISION} if traits.revision_label else {}
    metadata = {
        "generateName": f"{owner['name']}-",
        "labels": template_metadata.get("labels", {}) | revision,
        "annotations": template_metadata.get("annotations", {}),
        "ownerReferences": [owner],
    }
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata | {"namespace": key.namespace},
        "spec": template["spec"],
    }
    if traits.has_ordinals:
        _give_identity(pod, controller["spec"], f"{key.name}-{ordinal}")
    return pod


def _give_identity(pod: Document, stateful_set_spec: Document, name: str) -> None:
    pod["metadata"]["name"] = name
    pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = name
    claimed = [claim["metadata"]["name"] for claim in stateful_set_spec.get("volumeClaimTemplates", [])]
    volumes = [{"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}} for volume in claimed]
    volumes += [volume for volume in pod["spec"].get("volumes", []) if volume["name"] not in claimed]
    pod["spec"] |= {"hostname": name, "subdomain": stateful_set_spec.get("serviceName", ""), "volumes": volumes}


def _try(connection: Connection, pod: Document) -> Refusal | None:
    try:
        write.dry_run_create(connection, PODS, pod)
    except errors.MissingPermission:
        raise
    except errors.Conflict:
        # A StatefulSet's pod of this name exists, which the server finds out only after admission.
        return None
    except errors.KubeError as error:
        if not (isinstance(error, errors.Forbidden | errors.WebhookFailed) or error.status in (400, 422)):
            raise
        return Refusal(str(error), _quota_use(str(error)))
    return None


def _quota_use(message: str) -> dict[str, QuotaUse]:
    exceeded = _QUOTA_EXCEEDED.search(message)
    if exceeded is None:
        return {}
    try:
        requested, used, limit = map(_amounts, exceeded.groups())
        return {
            name: QuotaUse(requested=amount, used=used[name], limit=limit[name]) for name, amount in requested.items()
        }
    except (ValueError, KeyError):
        return {}


def _amounts(listed: str) -> dict[str, Decimal]:
    pairs = (entry.split("=") for entry in listed.split(","))
    return {name: shapes.quantity(quantity) for name, quantity in pairs}


def creation_failure(connection: Connection, key: Key) -> str:
    """Returns the controller's own message on why it cannot create a pod, or blank if its status has none."""
    workload = json.loads(connection.get(BY_KIND[key.kind].path(key.namespace, key.name)))
    for condition in workload.get("status", {}).get("conditions") or ():
        if (condition["type"], condition["status"]) == ("ReplicaFailure", "True"):
            return str(condition.get("message", ""))
    return ""
