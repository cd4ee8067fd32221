"""What the loss of each zone would take at once, read off the stored distributions. A drill says what follows."""

from collections import Counter
from dataclasses import dataclass, field

from django.db.models import QuerySet

from placement.engine.objects import BATCH_KINDS, UNREPLACED_KINDS
from placement.engine.snapshot import is_real_zone
from placement.models import Workload


@dataclass
class Exposure:
    # Workloads with all of their pods in one zone, by that zone.
    dark: Counter[str] = field(default_factory=Counter)
    replicated: int = 0
    lone: int = 0
    # Workloads that depend on nodes in no known zone.
    unknown: int = 0
    pending: int = 0


def of(workloads: QuerySet[Workload]) -> Exposure:
    found = Exposure()
    applications: dict[object, tuple[str, Counter[str]]] = {}
    for pk, kind, zones, pending, group in workloads.order_by().values_list("pk", "kind", "zones", "pending", "group"):
        found.pending += pending
        applications.setdefault((group["namespace"], group["name"]) if group else pk, (kind, Counter()))[1].update(
            zones
        )
    for kind, zones in applications.values():
        real = [zone for zone in zones if is_real_zone(zone)]
        if kind in (*BATCH_KINDS, *UNREPLACED_KINDS) or not zones or len(real) > 1:
            continue
        if len(real) < len(zones):
            found.unknown += 1
            continue
        found.dark[real[0]] += 1
        if zones[real[0]] > 1:
            found.replicated += 1
        else:
            found.lone += 1
    return found
