"""The two ways in which Zonewise changes a cluster. Each first checks that it is the registered cluster."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from typing import NamedTuple

from placement.engine.cluster.objects import Key, Pod
from placement.engine.cluster.rules import Document
from placement.kube import errors
from placement.kube.connection import Connection
from placement.kube.mirrored import Resource
from placement.kube.read import LiveWorkload, live_workload
from placement.kube.resources import BY_KIND, PODS

FIELD_MANAGER = "zonewise"

_fence: ContextVar[Callable[[], None]] = ContextVar("fence", default=lambda: None)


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
    """Within the block, calls `check` just before each write from this thread. It raises to stop the write."""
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
    try:
        return connection.request(
            "PATCH",
            resource.path(namespace, name),
            query,
            body,
            "application/strategic-merge-patch+json" if strategic else "application/merge-patch+json",
        )
    except errors.Forbidden as error:
        if error.lacks_permission:
            raise errors.MissingPermission(
                f"Missing permission to patch {resource.plural}. {error}", error.status
            ) from error
        raise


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
    return live_workload(workload.kind, reply)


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
        if not (isinstance(error, errors.NotFound | errors.Conflict) or "metadata.uid" in str(error)):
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
        connection.request("POST", f"{PODS.path(namespace, name)}/eviction", query, body)
    except (errors.Unreachable, errors.Unauthorized, errors.BadConfig):
        raise
    except errors.KubeError as error:
        if error.lacks_permission:
            raise errors.MissingPermission(
                f"Missing permission to create pods/eviction. {error}", error.status
            ) from error
        answer = _refusal(error)
        # After a fault of the server's own, such as a timeout in etcd, the pod may have been evicted all the same.
        if answer is EvictionAnswer.DENIED and error.status >= 500 and not _is_from_admission(error):
            raise
        return Eviction(answer, str(error))
    return Eviction(EvictionAnswer.EVICTED)


def _is_from_admission(error: errors.KubeError) -> bool:
    return any(sign in str(error) for sign in ("admission webhook", "calling webhook", "AdmissionPolicy"))


def _refusal(error: errors.KubeError) -> EvictionAnswer:
    message = str(error)
    if _is_from_admission(error):
        return EvictionAnswer.DENIED
    if "DisruptionBudget" in error.causes or "disruption budget" in message:
        return EvictionAnswer.BUDGET_BLOCKS
    if "more than one PodDisruptionBudget" in message:
        return EvictionAnswer.BUDGET_OVERLAP
    # A conflict is the UID precondition, or else a race to update the budget, which is worth another try.
    if isinstance(error, errors.NotFound) or (isinstance(error, errors.Conflict) and "UID" in message):
        return EvictionAnswer.GONE
    return (
        EvictionAnswer.THROTTLED
        if isinstance(error, errors.TooManyRequests | errors.Conflict)
        else EvictionAnswer.DENIED
    )
