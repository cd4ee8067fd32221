"""Finds out, before a pod is stopped, whether admission control would let its successor be created.

That takes the permission to create pods, if only in a dry run, and the usual roles do not give it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from placement.engine.cluster import replicas
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.cluster.rules import Document
from placement.engine.constraints import fields
from placement.kube import errors as kube
from placement.kube import permissions, trial_pods
from placement.kube.connection import Connection
from placement.kube.resources import BY_KIND
from placement.kube.trial_pods import Refusal
from placement.models import Cluster
from placement.services.mirroring.connections import connected

_Trial = Callable[[Connection], Refusal | None]


@dataclass(frozen=True)
class Admission:
    """What admission control says to a new pod."""

    is_checked: bool
    # The server's own message, if it refuses the pod now.
    refusal: str = ""
    # Whether all that refuses it is a quota which is full, and has room for it once an old pod has gone.
    fits_in_place_of_old_pod: bool = False

    def refuses(self, *, old_pod_stops_first: bool) -> bool:
        return bool(self.refusal) and not (old_pod_stops_first and self.fits_in_place_of_old_pod)


_UNCHECKED = Admission(is_checked=False)


def of_edit(cluster: Cluster, workload: Workload, placement: Document) -> Admission:
    """Tries a pod of the workload as it would be with this placement."""
    body, strategic = fields.patch(workload.kind, workload.placement, placement, workload.containers)
    # A StatefulSet replaces its last pod first.
    ordinal = workload.strategy.first_ordinal + max(workload.replicas - 1, 0)
    new_pod = partial(trial_pods.as_patched, key=workload.key, body=body, strategic=strategic, ordinal=ordinal)
    old_pod = partial(trial_pods.as_it_is, controller=workload.key, ordinal=ordinal)
    return _ask(cluster, workload.namespace, new_pod, old_pod)


def of_replacement(cluster: Cluster, pod: Pod) -> Admission:
    """Tries the pod that would replace this one. That is unknown if its controller is of a kind that is not read."""
    if pod.controller is None or pod.controller.kind not in BY_KIND:
        return _UNCHECKED
    controller = Key(pod.namespace, pod.controller.kind, pod.controller.name)
    trial = partial(trial_pods.as_it_is, controller=controller, ordinal=replicas.ordinal(pod))
    return _ask(cluster, pod.namespace, trial, trial)


def _ask(cluster: Cluster, namespace: str, try_new_pod: _Trial, try_old_pod: _Trial) -> Admission:
    with connected(cluster) as connection:
        try:
            permissions.require(connection, [permissions.Permission("create", "pods", namespace)])
            refusal = try_new_pod(connection)
        except kube.MissingPermission:
            return _UNCHECKED
        if refusal is None:
            return Admission(is_checked=True)
        fits = bool(refusal.quota) and _fits_in_place(refusal, try_old_pod(connection))
    return Admission(is_checked=True, refusal=refusal.message, fits_in_place_of_old_pod=fits)


def _fits_in_place(new_pod: Refusal, old_pod: Refusal | None) -> bool:
    """Whether the quota is not overdrawn, and an old pod gives back as much of it as the new one asks for."""
    for resource, use in new_pod.quota.items():
        # If the quota has room for one more old pod, or refuses it for something else, the old pod takes less.
        old_use = old_pod.quota.get(resource) if old_pod else None
        if old_use is None or not use.requested <= old_use.requested <= use.used <= use.limit:
            return False
    return True


def creation_failure(cluster: Cluster, key: Key) -> str:
    """Returns why the workload's controller cannot create a pod, if its status says. A StatefulSet's never does."""
    with connected(cluster) as connection:
        return trial_pods.creation_failure(connection, key)
