"""What is decided about zones outside a sync, such as that one is gone for good."""

from django.db import transaction
from django.utils import timezone

from placement.engine.cluster import wording
from placement.models import Cluster, Forecast, Outage, Role, Zone
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, NotFound
from placement.services.mirroring import mirror, outage_rows


@transaction.atomic
def retire(actor: Actor, cluster: Cluster, name: str) -> None:
    """Records that a zone which has lost its nodes is not coming back. If it does get a node, it is a new zone."""
    actor.require(Role.ADMIN, cluster.name)
    # A sync decides which zones are lost under the same lock.
    Cluster.objects.select_for_update().filter(name=cluster.name).first()
    zones = {zone.name: zone for zone in cluster.zones.exclude(name="")}
    if name not in zones:
        raise NotFound(f"There is no zone {name} in {cluster.name}.{wording.did_you_mean(name, zones)}")
    zone = zones[name]
    if not zone.lost:
        raise Conflict(_why_not_retired(zone))

    # A zone that is declared, or that a pool offers, may get nodes again.
    if zone.nodes or name in mirror.load(cluster).zones:
        Zone.objects.filter(pk=zone.pk).update(lost=False)
    else:
        zone.delete()
    Forecast.objects.filter(cluster=cluster, zone=name).delete()
    ongoing = Outage.objects.filter(cluster=cluster.name, zone=name, ended_at=None)
    ongoing.update(ended_at=timezone.now(), retired=True)
    audit.record(actor.name, "retire-zone", cluster.name, audit.WHOLE_CLUSTER, f"Retired zone {name}.")


def _why_not_retired(zone: Zone) -> str:
    if zone.failing:
        return f"Zone {zone} still has {wording.plural(zone.nodes, 'node')}. Delete its Nodes, then retire it."
    return f"Zone {zone} is not down. Only a zone that has lost all its nodes can be retired."


def note_outages() -> None:
    """Makes every live cluster's outages agree with its stored zones, as each sync does for its own cluster."""
    for name in Cluster.objects.filter(imported=False).values_list("name", flat=True):
        with transaction.atomic():
            if Cluster.objects.select_for_update().filter(name=name).first():
                outage_rows.note(name, timezone.now())
