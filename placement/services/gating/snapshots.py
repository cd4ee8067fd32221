"""Saves a cluster for a pipeline, and reads such a file, or kubectl's output, without storing it."""

import dataclasses
from collections.abc import Iterable
from datetime import UTC

import msgspec
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.findings.subject import Muting
from placement.kube import errors as kube
from placement.kube import resources, saved, snapshot_files
from placement.models import Cluster, Mute, Role
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.mirroring import mirror, missing

Mutes = dict[Key, dict[str, Muting]]


def of(cluster: Cluster) -> Snapshot:
    """An import may be older than some of the kinds that are mirrored now."""
    snapshot = mirror.load(cluster)
    unread = frozenset(missing.never_read(cluster)) if cluster.imported else snapshot.missing
    return snapshot if unread == snapshot.missing else dataclasses.replace(snapshot, missing=unread)


def mutes_of(cluster: Cluster) -> list[snapshot_files.Mute]:
    rows = Mute.objects.filter(cluster=cluster.name).order_by("id")
    return [
        snapshot_files.Mute(row.key, row.code, row.reason, row.severity, row.until.isoformat() if row.until else None)
        for row in rows
    ]


def in_force(mutes: Iterable[snapshot_files.Mute]) -> Mutes:
    today = timezone.now().astimezone(UTC).date().isoformat()
    found: Mutes = {}
    for mute in mutes:
        if mute.until is None or mute.until >= today:
            found.setdefault(mute.workload, {})[mute.code] = Muting(mute.reason, mute.severity)
    return found


def write(actor: Actor, cluster: Cluster) -> bytes:
    actor.require(Role.VIEWER, cluster.name)
    snapshot = of(cluster)
    taken_at = cluster.synced_at or timezone.now()
    return snapshot_files.write(snapshot, mutes_of(cluster), taken_at.isoformat(timespec="seconds"))


def read(data: bytes, name: str) -> tuple[Snapshot, Mutes, str]:
    """Also returns when a file from `write` was taken. Exemptions and mutes that have ended since are left out."""
    try:
        found = saved.read(data)
    except kube.Unreadable as error:
        raise Invalid(f"{name}: {error}", "against") from error
    settings = msgspec.structs.asdict(found.settings)
    now = timezone.now().astimezone(UTC).isoformat()
    settings["exemptions"] = tuple(exemption for exemption in found.settings.exemptions if exemption.until > now)
    absent = frozenset(resource.field for resource in resources.RESOURCES if resource.field not in found.objects)
    return Snapshot(missing=absent, **settings).with_objects(found.objects), in_force(found.mutes), found.taken_at
