"""How many volumes each CSI driver has attached to each node, and how many more the node's CSINode allows."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from placement.engine.cluster.objects import Pod
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.scheduler.nodeset import NodeIndex, NodeSet, union

CSI_NODES = "csi_nodes"
# The scheduler counts an in-tree plugin's volumes toward the limit of the driver that succeeds it.
SUCCEEDING_DRIVERS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
}
# A node whose limit is unknown is taken to allow this many.
_FEW_VOLUMES = 4

# By driver, the nodes that have each limit.
Limits = dict[str, dict[int, NodeSet]]


def limits_of(snapshot: Snapshot, index: NodeIndex) -> Limits:
    found: Limits = {}
    csi_nodes = snapshot.objects(CSI_NODES)
    for position, node in enumerate(index.nodes if csi_nodes else ()):
        if csi_node := csi_nodes.get(("", node.like or node.name)):
            for driver, limit in csi_node.attach_limits:
                by_limit = found.setdefault(driver, {})
                by_limit[limit] = by_limit.get(limit, 0) | 1 << position
    return found


def limits_are_unread(snapshot: Snapshot) -> bool:
    return CSI_NODES in snapshot.missing or CSI_NODES in snapshot.unreadable


def volumes_of(snapshot: Snapshot, pod: Pod) -> Iterator[tuple[str, str | None]]:
    """Yields the driver and the identity of each of the pod's volumes. One whose claim is yet to be made has none."""
    named = set()
    for name in pod.claims:
        claim = snapshot.claims.get((pod.namespace, name))
        if claim is None:
            continue
        volume = snapshot.volumes.get(("", claim.volume))
        if volume is None:
            named.add((_driver_of_class(snapshot, claim.storage_class), f"claim {pod.namespace}/{name}"))
        else:
            named.add((volume.driver, volume.handle or f"volume {volume.name}"))
    unnamed = [(_driver_of_class(snapshot, class_name), None) for class_name in pod.new_claims]
    return ((driver, identity) for driver, identity in (*sorted(named), *unnamed) if driver)


def _driver_of_class(snapshot: Snapshot, name: str | None) -> str:
    storage_class = snapshot.storage_class(name)
    provisioner = storage_class.provisioner if storage_class else ""
    # No CSI driver stands behind the other in-tree provisioners.
    return SUCCEEDING_DRIVERS.get(provisioner, "" if provisioner.startswith("kubernetes.io/") else provisioner)


class Attachments:
    """The volumes of the bound pods. One that several pods of a node share counts once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # By driver and identity, how many pods use the volume at each node position.
        self._users: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        self._counts: dict[str, Counter[int]] = defaultdict(Counter)
        # By driver, the nodes that have each number of volumes above none.
        self._by_count: dict[str, dict[int, NodeSet]] = defaultdict(lambda: defaultdict(int))
        self._most_seen: dict[str, int] = {}

    def note_what_nodes_hold(self) -> None:
        """Remembers the most volumes that a node holds now, which is the only sign of a limit that was not read."""
        self._most_seen = {driver: max(counts.values(), default=0) for driver, counts in self._counts.items()}

    def change(self, pod: Pod, position: int, pods: int) -> None:
        """Adds the pod's volumes to the node at the position, or with -1 takes them away."""
        for driver, identity in volumes_of(self._snapshot, pod):
            if identity is not None:
                users = self._users[driver, identity]
                was_attached = users[position] > 0
                users[position] += pods
                if was_attached == (users[position] > 0):
                    continue
            before = self._counts[driver][position]
            self._counts[driver][position] += pods
            for count in (before, before + pods):
                if count:
                    self._by_count[driver][count] ^= 1 << position

    def full_for(self, pods: list[Pod], node_limits: Limits, *, as_new: bool = False) -> Iterator[tuple[str, NodeSet]]:
        """Yields each driver with the nodes on which the pods' volumes would exceed its limit.

        With `as_new`, a volume also counts on a node that has it already.
        """
        wanted: dict[str, list[str | None]] = defaultdict(list)
        for pod in pods:
            for driver, identity in volumes_of(self._snapshot, pod):
                if driver in node_limits:
                    wanted[driver].append(None if as_new else identity)
        for driver, identities in wanted.items():
            full = self._over_limit(driver, len(identities), node_limits[driver])
            for position, shared in self._attached_already(driver, identities).items() if full else ():
                more = len(identities) - shared
                if not more or not self._over_limit(driver, more, node_limits[driver]) >> position & 1:
                    full &= ~(1 << position)
            yield driver, full

    def _attached_already(self, driver: str, identities: list[str | None]) -> Counter[int]:
        found: Counter[int] = Counter()
        for identity in filter(None, identities):
            found.update(position for position, users in self._users.get((driver, identity), {}).items() if users)
        return found

    def _over_limit(self, driver: str, more: int, by_limit: dict[int, NodeSet]) -> NodeSet:
        full = 0
        for limit, nodes in by_limit.items():
            crowded = union(holding for count, holding in self._by_count[driver].items() if count + more > limit)
            full |= nodes if more > limit else nodes & crowded
        return full

    def driver_beyond_what_is_seen(self, pod: Pod, position: int) -> str:
        """Names a driver of which the bound pod's node has more volumes than any node was seen to hold, if any."""
        for driver, _ in volumes_of(self._snapshot, pod):
            if self._counts[driver][position] > max(self._most_seen.get(driver, 0), _FEW_VOLUMES):
                return driver
        return ""
