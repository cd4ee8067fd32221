"""The two ways in which Zonewise changes a cluster. Each first checks that it is the registered cluster."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from typing import NamedTuple

from placement import process
from placement.engine.cluster.objects import Key, Pod
from placement.engine.cluster.rules import Document
from placement.kube import errors
from placement.kube.connection import Connection
from placement.kube.mirrored import Resource
from placement.kube.permissions import Permission, needing
from placement.kube.read import LiveWorkload, live_workload
from placement.kube.resources import BY_KIND, PODS

FIELD_MANAGER = "zonewise"


def _outside_a_job() -> None:
    if process.writes_need_a_job.is_set():
        raise RuntimeError("A write to a cluster was attempted outside a job, where nothing would audit it.")


_fence: ContextVar[Callable[[], None]] = ContextVar("fence", default=_outside_a_job)


class EvictionAnswer(StrEnum):
    EVICTED = "evicted"
    GONE = "gone"
    BUDGET_BLOCKS = "budget-blocks"
    BUDGET_OVERLAP = "budget-overlap"
    THROTTLED = "throttled"
    DENIED = "denied"


class Eviction(NamedTuple):
    outcome: EvictionAnswer
    message: str = ""


@contextmanager
def fenced(check: Callable[[], None]) -> Iterator[None]:
    """Allows writes from this thread within the block. Outside one, Zonewise's processes send only dry runs.

    `check` is called just before each write, and raises to stop it.
    """
    token = _fence.set(check)
    try:
        yield
    finally:
        _fence.reset(token)


def _prepare(connection: Connection, dry_run: bool) -> dict[str, str]:
    """Checks that the write may go ahead, and returns its query."""
    if not connection.pinned_uid:
        raise errors.WrongCluster("The cluster has never been synced, so a write could reach the wrong one.")
    connection.identity()
    if dry_run:
        return {"dryRun": "All"}
    # After the call above, which can take long enough for another worker to have taken over.
    _fence.get()()
    # The server is to give up before we do, or the write could be made after we have looked and found that it was not.
    return {"timeout": f"{connection.timeout * 900:.0f}ms"}


def patch(
    connection: Connection,
    resource: Resource,
    namespace: str,
    name: str,
    body: Document,
    *,
    dry_run: bool = False,
    strategic: bool = False,
) -> bytes:
    """A JSON merge patch, or a strategic one. A uid or resourceVersion in its metadata is a precondition."""
    query = {"fieldManager": FIELD_MANAGER, **_prepare(connection, dry_run)}
    with needing(connection, Permission("patch", resource.plural, namespace, resource.group), name):
        return connection.request(
            "PATCH",
            resource.path(namespace, name),
            query,
            body,
            "application/strategic-merge-patch+json" if strategic else "application/merge-patch+json",
        )


def patch_workload(
    connection: Connection, live: LiveWorkload, body: Document, *, dry_run: bool = False, strategic: bool = False
) -> LiveWorkload:
    """Patches the workload as it was read. Raises Conflict if it has been written to since."""
    workload = live.workload
    guarded = {**body, "metadata": {**body.get("metadata", {}), "resourceVersion": live.version}}
    reply = patch(
        connection,
        BY_KIND[workload.kind],
        workload.namespace,
        workload.name,
        guarded,
        dry_run=dry_run,
        strategic=strategic,
    )
    try:
        return live_workload(workload.kind, reply)
    except errors.MalformedObject as error:
        # The patch was made, so the caller must treat this like a lost answer, and not like a refusal.
        raise errors.Unreadable(str(error)) from error


def dry_run_create(connection: Connection, resource: Resource, manifest: Document) -> None:
    """Has the server admit the object and not store it. Nothing in Zonewise creates one."""
    query = {"fieldManager": FIELD_MANAGER, **_prepare(connection, dry_run=True)}
    connection.request("POST", resource.path(manifest["metadata"]["namespace"]), query, manifest)


def last_set_replicas(connection: Connection, key: Key) -> bool:
    """Whether the replica count was last changed by us, as far as the server has kept track."""
    metadata = json.loads(connection.get(BY_KIND[key.kind].path(key.namespace, key.name)))["metadata"]
    return only_we_set(metadata, "replicas")


def only_we_set(metadata: Document, spec_field: str) -> bool:
    """Whether an object's managedFields name no other manager for this field of its spec."""
    for entry in metadata.get("managedFields") or ():
        if f"f:{spec_field}" in entry.get("fieldsV1", {}).get("f:spec", {}) and entry["manager"] != FIELD_MANAGER:
            return False
    return True


def annotate_pod(connection: Connection, pod: Pod, annotations: dict[str, str | None]) -> None:
    """Sets the pod's annotations, where None removes one. Does nothing if the pod is gone."""
    try:
        patch(
            connection,
            PODS,
            pod.namespace,
            pod.name,
            {"metadata": {"uid": pod.uid, "annotations": annotations}},
        )
    except errors.KubeError as error:
        if not (isinstance(error, errors.NotFound | errors.Conflict) or "metadata.uid" in error.fields):
            raise


def evict(connection: Connection, namespace: str, name: str, uid: str, *, dry_run: bool = False) -> Eviction:
    """Evicts exactly the pod with this UID. Nothing in Zonewise deletes a pod."""
    query = _prepare(connection, dry_run)
    options: Document = {"preconditions": {"uid": uid}, **({"dryRun": ["All"]} if dry_run else {})}
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": namespace, "name": name},
        "deleteOptions": options,
    }
    try:
        with needing(connection, Permission("create", "pods/eviction", namespace), name):
            connection.request("POST", f"{PODS.path(namespace, name)}/eviction", query, body)
    except (errors.Unreachable, errors.Unauthorized, errors.BadConfig, errors.MissingPermission):
        raise
    except errors.KubeError as error:
        # A 409 is the UID precondition or a lost race, and a 404 may be a gateway's. Only the pod itself can tell.
        if isinstance(error, errors.NotFound | errors.Conflict) and _is_gone(connection, namespace, name, uid):
            return Eviction(EvictionAnswer.GONE, str(error))
        answer = _refusal(error)
        if answer is None:
            raise
        return Eviction(answer, str(error))
    return Eviction(EvictionAnswer.EVICTED)


def _is_gone(connection: Connection, namespace: str, name: str, uid: str) -> bool:
    # The roles allow listing pods, but not getting one.
    namesakes = json.loads(connection.get(PODS.path(namespace), {"fieldSelector": f"metadata.name={name}"}))
    return all(pod["metadata"]["uid"] != uid for pod in namesakes.get("items") or ())


def _refusal(error: errors.KubeError) -> EvictionAnswer | None:
    """Why a pod that is still there was not evicted, or None if it may have been evicted all the same."""
    if isinstance(error, errors.WebhookDenied | errors.WebhookFailed):
        return EvictionAnswer.DENIED
    if isinstance(error, errors.BudgetOverlap):
        return EvictionAnswer.BUDGET_OVERLAP
    # A budget that is overdrawn, or has too many evictions under way, answers 403 in its own name.
    if "DisruptionBudget" in error.causes or error.resource == "poddisruptionbudget":
        return EvictionAnswer.BUDGET_BLOCKS
    if isinstance(error, errors.TooManyRequests | errors.Conflict):
        return EvictionAnswer.THROTTLED
    # A fault of the server's own, such as a timeout in etcd, can come after the eviction.
    return None if error.status >= 500 else EvictionAnswer.DENIED
