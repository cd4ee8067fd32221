"""Begins and ends outages, and keeps with each what its drill predicted and what the cluster did.

The caller holds the lock on the cluster's row.
"""

from collections import Counter
from datetime import datetime

import msgspec

from placement.engine.cluster import kinds
from placement.engine.cluster.kinds import Replacement
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.predict.stranding import Failure
from placement.models import Forecast, Outage, OutageComparison, Zone
from placement.models.forecasts import ComparedLoss, SetAside


def note(cluster: str, at: datetime) -> list[tuple[Outage, Zone]]:
    """Makes the cluster's open outages those of its failing zones, and returns each with its zone."""
    failing = {zone.name: zone for zone in Zone.objects.filter(cluster=cluster).exclude(name="") if zone.failing}
    ongoing = []
    for outage in Outage.objects.filter(cluster=cluster, ended_at=None):
        if outage.zone in failing:
            ongoing.append((outage, failing.pop(outage.zone)))
        else:
            Outage.objects.filter(pk=outage.pk).update(ended_at=at)
    for zone in failing.values():
        outage, _ = Outage.objects.get_or_create(
            cluster=cluster, zone=zone.name, ended_at=None, defaults={"began_at": at}
        )
        ongoing.append((outage, zone))
    for outage, zone in ongoing:
        if not zone.ready_nodes and not outage.whole_zone:
            outage.whole_zone = True
            outage.save(update_fields=["whole_zone"])
    return ongoing


def compare(outage: Outage, zone: Zone, before: Snapshot, after: Snapshot) -> None:
    """Brings an ongoing outage's comparison up to `after`. The first call copies the zone's forecast into it."""
    if outage.whole_zone and zone.ready_nodes:
        # The zone is on its way back, which would blur what its loss did.
        return
    aftermath = _Aftermath(zone, after)
    for comparison in list(outage.comparisons.all()) or _from_forecasts(outage, before):
        losses = [aftermath.measured(comparison.namespace, loss) for loss in comparison.losses]
        stored = msgspec.to_builtins(losses)
        if comparison.pk is None or stored != comparison.workloads:
            comparison.workloads = stored
            comparison.save()


def _from_forecasts(outage: Outage, before: Snapshot) -> list[OutageComparison]:
    comparisons = []
    for forecast in Forecast.objects.filter(cluster=outage.cluster, zone=outage.zone):
        losses = []
        for loss in forecast.workloads:
            workload = before.workloads.get(Key(forecast.namespace, loss["kind"], loss["name"]))
            # A forecast that an earlier release stored lacks the fields that are read with `get`.
            is_replaced = loss["rescheduled"] or loss["pending"] or loss.get("preempted_pending")
            refused = not is_replaced and Failure.DEPENDENCY in loss.get("comeback", {}).get("causes", ())
            # Nothing is predicted of pods that are never replaced, such as a DaemonSet's.
            if workload is None or not (is_replaced or refused):
                continue
            without_node_anyway = loss["pending_before"] + (loss["lost"] if refused else 0)
            without_node_anyway += loss.get("preempted_pending", 0)
            pending_if_nodes_deleted = loss.get("pending_if_nodes_deleted", loss["pending"])
            losses.append(
                ComparedLoss(
                    kind=workload.kind,
                    name=workload.name,
                    replicas=loss.get("replicas", workload.replicas),
                    template_digest=loss.get("template_digest", workload.template_digest),
                    lost=loss["lost"],
                    predicted_if_nodes_stay=loss["pending"] + without_node_anyway,
                    predicted_if_nodes_deleted=pending_if_nodes_deleted + without_node_anyway,
                    refused=refused,
                )
            )
        if losses:
            scope = {"cluster": outage.cluster, "namespace": forecast.namespace}
            comparisons.append(OutageComparison(outage=outage, workloads=msgspec.to_builtins(losses), **scope))
    return comparisons


class _Aftermath:
    """Where the pods are, while a zone is failing."""

    def __init__(self, zone: Zone, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._nodes_deleted = not zone.nodes
        inside = [node for node in snapshot.nodes.values() if node.zone == zone.name]
        self._dead = {node.name for node in inside if not node.ready}
        self._surviving = {node.name for node in inside if node.ready}
        self._terminating = Counter(
            snapshot.top_owner(pod) for pod in snapshot.pods.values() if pod.terminating and self._is_dead(pod.node)
        )

    def _is_dead(self, node: str) -> bool:
        if ("", node) in self._snapshot.unreadable_of("nodes"):
            return False
        # Pods outlive a deleted Node by about a minute.
        return node in self._dead or bool(node and node not in self._snapshot.zone_of)

    def measured(self, namespace: str, loss: ComparedLoss) -> ComparedLoss:
        """Returns the loss with what has become of the workload. One that has been changed keeps its last counts."""
        key = Key(namespace, loss.kind, loss.name)
        workload = self._snapshot.workloads.get(key)
        if loss.set_aside not in (None, SetAside.PARTIAL_OUTAGE, SetAside.UNREADABLE):
            return loss
        if key in self._snapshot.doubts:
            return msgspec.structs.replace(loss, set_aside=SetAside.UNREADABLE)
        if change := _change_since(loss, workload):
            return msgspec.structs.replace(loss, set_aside=change)

        pods = self._snapshot.pods_of(key)
        lingering = sum(self._is_dead(pod.node) for pod in pods)
        unbound = sum(not pod.node for pod in pods)
        awaited = self._terminating[key] if kinds.of(key.kind).replacement is Replacement.AFTER_DELETION else 0
        if workload and workload.editable:
            # A controller may not have created every pod yet, as when a StatefulSet starts them in order.
            without_node = max(workload.replicas - (len(pods) - lingering - unbound), 0)
        elif loss.refused:
            # Its missing replicas leave no pod behind to count.
            without_node = max(loss.replicas - (len(pods) - lingering - unbound), 0)
        else:
            without_node = lingering + unbound + awaited
        partial = any(pod.node in self._surviving for pod in pods)
        return msgspec.structs.replace(
            loss,
            nodes_deleted=self._nodes_deleted,
            actual=without_node,
            still_in_zone=lingering + awaited,
            set_aside=SetAside.PARTIAL_OUTAGE if partial else None,
        )


def _change_since(loss: ComparedLoss, workload: Workload | None) -> SetAside | None:
    """Returns what was done to the workload since its drill, if anything."""
    if not loss.template_digest:
        # It is known only through its pods, whose number is what the outage changes.
        return None
    if workload is None or not workload.editable:
        return SetAside.DELETED
    if workload.template_digest != loss.template_digest:
        return SetAside.EDITED
    return SetAside.SCALED if workload.replicas != loss.replicas else None
