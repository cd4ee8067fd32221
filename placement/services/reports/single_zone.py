"""What the loss of each zone would take at once, read off the stored distributions. A drill says what follows."""

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass, field

from django.db.models import Count, QuerySet, Sum

from placement.engine.cluster import kinds, labels
from placement.engine.cluster.snapshot import is_real_zone
from placement.models import Workload


@dataclass
class Counts:
    # Workloads with all of their pods in one zone, by that zone.
    dark: Counter[str] = field(default_factory=Counter)
    # Of those, how many have several pods, and how many have one.
    replicated: int = 0
    lone: int = 0
    # Workloads that depend on nodes in no known zone.
    unknown: int = 0
    pending: int = 0
    # The cluster's. In `dark`, the zone NON_ZONAL stands for them all.
    fault_domains: Set[str] = frozenset()


def of(workloads: QuerySet[Workload], fault_domains: Set[str] = frozenset()) -> Counts:
    """Counts the workloads whose pods are all in one zone. The members of a per-zone group count as one workload."""
    counts = Counts(fault_domains=fault_domains)
    # By a group's namespace and name: the kind of its members, and their pods by zone.
    groups: dict[tuple[str, str], tuple[str, Counter[str]]] = {}
    # Thousands of workloads share a few hundred distributions, so a row stands for all that are alike.
    rows = workloads.order_by().values_list("kind", "zones", "group").annotate(Count("pk"), Sum("pending"))
    for kind, zones, group, alike, pending in rows:
        counts.pending += pending
        if group:
            _, group_zones = groups.setdefault((group["namespace"], group["name"]), (kind, Counter()))
            group_zones.update({zone: pods * alike for zone, pods in zones.items()})
        else:
            _count_if_confined(counts, kind, zones, alike)
    for kind, group_zones in groups.values():
        _count_if_confined(counts, kind, group_zones, workloads=1)
    return counts


def _count_if_confined(counts: Counts, kind: str, zones: dict[str, int], workloads: int) -> None:
    real_zones = [zone for zone in zones if is_real_zone(zone, counts.fault_domains)]
    if not kinds.of(kind).can_go_dark or not zones or len(real_zones) > 1:
        return
    if zones.keys() <= counts.fault_domains:
        counts.dark[labels.NON_ZONAL] += workloads
    elif len(real_zones) == len(zones):
        counts.dark[real_zones[0]] += workloads
    else:
        counts.unknown += workloads
        return
    if sum(zones.values()) > 1:
        counts.replicated += workloads
    else:
        counts.lone += workloads
