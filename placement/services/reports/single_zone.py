"""What the loss of each zone would take at once, read off the stored distributions. A drill says what follows."""

from collections import Counter
from dataclasses import dataclass, field

from django.db.models import Count, QuerySet, Sum

from placement.engine.cluster.kinds import BATCH_KINDS, UNREPLACED_KINDS
from placement.engine.cluster.snapshot import is_real_zone
from placement.models import Workload


@dataclass
class Counts:
    # Workloads with all of their pods in one zone, by that zone.
    dark: Counter[str] = field(default_factory=Counter)
    replicated: int = 0
    lone: int = 0
    # Workloads that depend on nodes in no known zone.
    unknown: int = 0
    pending: int = 0


def of(workloads: QuerySet[Workload]) -> Counts:
    found = Counts()
    groups: dict[tuple[str, str], tuple[str, Counter[str], int]] = {}
    applications = []
    # Thousands of workloads share a few hundred distributions.
    rows = workloads.order_by().values_list("kind", "zones", "group").annotate(Count("pk"), Sum("pending"))
    for kind, zones, group, alike, pending in rows:
        found.pending += pending
        if group:
            together = groups.setdefault((group["namespace"], group["name"]), (kind, Counter(), 1))[1]
            together.update({zone: pods * alike for zone, pods in zones.items()})
        else:
            applications.append((kind, zones, alike))
    for kind, zones, alike in (*applications, *groups.values()):
        real = [zone for zone in zones if is_real_zone(zone)]
        if kind in (*BATCH_KINDS, *UNREPLACED_KINDS) or not zones or len(real) > 1:
            continue
        if len(real) < len(zones):
            found.unknown += alike
            continue
        found.dark[real[0]] += alike
        if zones[real[0]] > 1:
            found.replicated += alike
        else:
            found.lone += alike
    return found
