"""When the node controller evicts the pods of dead nodes, and how long their replacements take to start."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable

from placement.engine.cluster import labels, wording
from placement.engine.cluster.objects import Node, Pod, Taint
from placement.engine.cluster.rules import Value
from placement.engine.cluster.snapshot import Snapshot

# The taint that starts each pod's toleration.
EVICTS_PODS = Taint(labels.UNREACHABLE_TAINT, "NoExecute")
# The node controller's default grace period, and what it was before the release that raised it.
DETECTION_SECONDS = 50
_EARLIER_DETECTION_SECONDS = 40
_RAISED_IN = 32
# Beyond the grace period, the controller can take one pass to see the last heartbeat, from which it counts, another to
# mark the node, and a third to queue it for the taint.
_PASSES_UNTIL_QUEUED = 3
# The API server gives this toleration to every pod that has none, so only a trimmed file shows a pod without.
DEFAULT_TOLERATION_SECONDS = 300
# A pod that turned ready later than this has most likely been unready in between, which says nothing of its start.
_LONGEST_START_SECONDS = 3600


class Pace(Value, frozen=True, omit_defaults=False):
    """How one zone's dead nodes get the taint that evicts their pods, in seconds from the failure."""

    zone: str
    nodes: int
    # The nodes are seen to be down, and their pods stop getting traffic.
    noticed_seconds: int
    # The last node is tainted. The order of the nodes cannot be known. None if evictions stop altogether.
    last_tainted_seconds: int | None
    # So much of the zone is down, though not all, that the controller slows down or stops.
    throttled: bool


def detection_seconds(snapshot: Snapshot) -> float:
    if (configured := snapshot.node_controller.node_monitor_grace_period) is not None:
        return configured
    return _EARLIER_DETECTION_SECONDS if (snapshot.minor_version or _RAISED_IN) < _RAISED_IN else DETECTION_SECONDS


def paces(snapshot: Snapshot, dying: Collection[str]) -> dict[str, Pace]:
    """Returns the pace in each zone that has a dying node. The controller keeps a queue for each zone."""
    by_zone: dict[str, list[Node]] = defaultdict(list)
    for node in snapshot.nodes.values():
        by_zone[node.zone].append(node)
    # With no ready node anywhere, the controller takes itself to be cut off and evicts nothing.
    any_node_is_left = any(node.ready and node.name not in dying for node in snapshot.nodes.values())
    found = {}
    for zone, nodes in sorted(by_zone.items()):
        if queued := sum(node.name in dying for node in nodes):
            rate, throttled = _eviction_rate(snapshot, nodes, dying) if any_node_is_left else (0, True)
            found[zone] = _pace(snapshot, zone, queued, rate, throttled)
    return found


def _eviction_rate(snapshot: Snapshot, nodes: list[Node], dying: Collection[str]) -> tuple[float, bool]:
    """Returns the nodes tainted a second in a zone of these nodes, and whether that is less than the usual rate."""
    flags = snapshot.node_controller
    counted = [node for node in nodes if labels.EXCLUDE_DISRUPTION not in node.labels]
    down = sum(node.name in dying or not node.ready for node in counted)
    if 2 < down < len(counted) and down / len(counted) >= flags.unhealthy_zone_threshold:
        return flags.secondary_node_eviction_rate if len(counted) > flags.large_cluster_size_threshold else 0, True
    return flags.node_eviction_rate, False


def _pace(snapshot: Snapshot, zone: str, nodes: int, rate: float, throttled: bool) -> Pace:
    noticed = detection_seconds(snapshot)
    last = None
    if rate > 0:
        # Nodes are not all noticed in one pass, and each change of the zone's state can cost the queue one turn.
        turns = nodes if nodes > 2 else nodes - 1
        queued = noticed + _PASSES_UNTIL_QUEUED * snapshot.node_controller.node_monitor_period
        last = math.ceil(queued + turns / rate)
    return Pace(zone, nodes, math.ceil(noticed), last, throttled)


def toleration_seconds(pod: Pod) -> int | None:
    """Returns how long the pod stays on a node that has the taint, or None if for ever."""
    for toleration in pod.spec.tolerations:
        # The controller goes by the first that matches.
        if toleration.tolerates(EVICTS_PODS):
            return None if toleration.toleration_seconds is None else max(toleration.toleration_seconds, 0)
    return DEFAULT_TOLERATION_SECONDS


def start_seconds(pods: Iterable[Pod]) -> int | None:
    """Returns the longest that any of the pods took from being placed to being ready, or None if none shows it."""
    seen = [pod.start_seconds for pod in pods if pod.start_seconds is not None]
    return max((seconds for seconds in seen if seconds <= _LONGEST_START_SECONDS), default=None)


def notes(found: Iterable[Pace]) -> list[str]:
    """Says where evictions slow down or stop."""
    lines = []
    for pace in found:
        where = f"{wording.plural(pace.nodes, 'node')} of {wording.zone_name(pace.zone)}"
        if pace.last_tainted_seconds is None:
            lines.append(
                f"With {where} down, the node controller stops evicting altogether. "
                "Their pods are replaced only once the Nodes are deleted; the counts assume that."
            )
        elif pace.throttled:
            took = wording.duration(pace.last_tainted_seconds)
            lines.append(f"With {where} down, the node controller slows down, and takes {took} to reach the last.")
    return lines
