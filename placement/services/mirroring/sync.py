"""Brings a cluster's mirror and its analysis up to date, in one transaction that readers see whole."""

import logging
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone

from placement.engine.cluster.difference import Difference
from placement.engine.cluster.snapshot import KINDS, Snapshot
from placement.engine.findings.basis import RecordingState
from placement.kube import read
from placement.models import Cluster, Role
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterError, NotFound
from placement.services.base.leases import Lease, LeaseLost
from placement.services.mirroring import analysis, mirror, node_rows, upkeep
from placement.services.mirroring.connections import connected

logger = logging.getLogger(__name__)


def claim_due() -> list[Cluster]:
    """Clusters whose poll is due. Of two beats, only one gets each."""
    now = timezone.now()
    return [
        cluster
        for cluster in Cluster.objects.filter(imported=False, next_poll_at__lte=now)
        if Cluster.objects.filter(name=cluster.name, next_poll_at=cluster.next_poll_at).update(
            next_poll_at=now + timedelta(seconds=cluster.poll_seconds)
        )
    ]


def poll(name: str, most_pods: int | None = None) -> bool:
    """False if the cluster was left alone for having more pods than that.

    Never waits for another sync, so a cluster that hangs holds one worker thread at most.
    """
    cluster = Cluster.objects.filter(name=name).first()
    if cluster and (lease := Lease.take(cluster)):
        try:
            with lease:
                if most_pods is not None and _pods_in(cluster, lease) > most_pods:
                    return False
                _sync(cluster, lease, exact=False, maintain=True)
        except (ClusterError, LeaseLost, NotFound) as error:
            logger.warning("Could not sync %s: %s", name, error)
    return True


def _pods_in(cluster: Cluster, lease: Lease) -> int:
    if cluster.sizes or cluster.imported:
        return int(cluster.sizes.get("pods", 0))
    try:
        with connected(cluster) as connection:
            return read.count_pods(connection)
    except ClusterError as error:
        lease.update(error=str(error))
        raise


def sync(actor: Actor, cluster: Cluster) -> Snapshot:
    """A poll, now."""
    actor.require(Role.OPERATOR, cluster.name)
    return fresh(cluster, exact=False, maintain=True)


def fresh(cluster: Cluster, *, exact: bool = True, maintain: bool = False) -> Snapshot:
    """A snapshot read after this call began. It changes nothing in the cluster unless asked to `maintain`."""
    asked = timezone.now()
    while True:
        mirror.reread(cluster)
        read_since = cluster.synced_at and cluster.synced_at >= asked and not maintain
        if (cluster.imported or read_since) and not cluster.analysis_due:
            return mirror.load(cluster)
        if lease := Lease.take(cluster):
            try:
                with lease:
                    return _sync(cluster, lease, exact=exact, maintain=maintain)
            except LeaseLost:
                continue
        time.sleep(0.1)


def request_analysis(name: str) -> None:
    """For changes to what an analysis depends on besides the cluster: mutes, policies and settings."""
    Cluster.objects.filter(name=name).update(analysis_due=True)


def reanalyse(cluster: Cluster) -> None:
    """At once and without reading the cluster. If a slow sync is in the way, the next one does it."""
    request_analysis(cluster.name)
    for _ in range(30):
        mirror.reread(cluster)
        if lease := Lease.take(cluster):
            with suppress(LeaseLost), lease:
                snapshot = mirror.load(cluster)
                store(cluster, lease, snapshot, snapshot)
            return
        time.sleep(0.1)


def _sync(cluster: Cluster, lease: Lease, *, exact: bool, maintain: bool) -> Snapshot:
    mirror.reread(cluster)
    if cluster.imported:
        snapshot = mirror.load(cluster)
        return store(cluster, lease, snapshot, snapshot)
    started = timezone.now()
    # An idle watch lasts a second. A job that looks again and again is better served by one-page lists.
    relist = [field for field, size in cluster.sizes.items() if exact and size < read.PAGE_SIZE // 2]
    try:
        with connected(cluster) as connection:
            facts = {"uid": connection.identity(), "version": connection.version()[:100], "error": ""}
            with read.Reading(connection, cluster.resource_versions, relist) as reading:
                before = mirror.load(cluster)
                # The analysis is done while the watches idle, and done again in the rare case that they brought more.
                likely = reading.at_first_lull()
                with _taking_request(cluster, facts) as requested:
                    update = _update(cluster, before, _merged(before, likely), requested)
                    changes = reading.result()
                    if not all(each.same_objects(likely[field]) for field, each in changes.items()):
                        update = _update(cluster, before, _merged(before, changes), requested)
                    versions = {field: each.version for field, each in changes.items()}
                    _commit(cluster, lease, update, facts | {"resource_versions": versions, "synced_at": started})
    except ClusterError as error:
        lease.update(error=str(error))
        raise
    if maintain:
        upkeep.maintain(cluster, update.snapshot)
    return update.snapshot


def _merged(snapshot: Snapshot, changes: dict[str, read.Changes]) -> Snapshot:
    kinds: dict[str, Any] = {}
    for field, each in changes.items():
        if each.listed:
            kinds[field] = each.objects
        elif each.objects:
            merged = kinds[field] = {**getattr(snapshot, field), **each.objects}
            for name in (name for name, value in each.objects.items() if value is None):
                del merged[name]
    return replace(snapshot, **kinds)


def store(cluster: Cluster, lease: Lease, before: Snapshot, after: Snapshot, **facts: Any) -> Snapshot:
    """Writes what differs between the mirror and `after`, with `facts` about the cluster, under its lease."""
    with _taking_request(cluster, facts) as requested:
        update = _update(cluster, before, after, requested)
        _commit(cluster, lease, update, facts)
    return update.snapshot


@contextmanager
def _taking_request(cluster: Cluster, facts: Mapping[str, Any]) -> Iterator[bool]:
    """Says whether an analysis is due even if no object has changed, and leaves it due if the block fails."""
    upgraded = facts.get("version", cluster.version) != cluster.version
    requested = Cluster.objects.filter(name=cluster.name, analysis_due=True).update(analysis_due=False)
    try:
        mirror.reread(cluster)
        for name, value in facts.items():
            setattr(cluster, name, value)
        yield bool(requested or upgraded or not cluster.revision)
    except BaseException:
        if requested:
            request_analysis(cluster.name)
        raise


class _Update(NamedTuple):
    snapshot: Snapshot
    writes: list[mirror.Writes | analysis.Results]


def _update(cluster: Cluster, before: Snapshot, after: Snapshot, requested: bool) -> _Update:
    after = mirror.with_settings(after, cluster)
    difference = Difference(before, after)
    if not (requested or difference):
        return _Update(mirror.with_settings(before, cluster), [])
    state = RecordingState(after)
    results = analysis.analyse(cluster, state, difference)
    return _Update(after, [*mirror.object_writes(cluster, difference), *node_rows.writes(cluster, state), results])


def _commit(cluster: Cluster, lease: Lease, update: _Update, facts: dict[str, Any]) -> None:
    if update.writes:
        sizes = {field: len(getattr(update.snapshot, field)) for field in KINDS}
        facts = facts | {"revision": uuid.uuid4().hex, "sizes": sizes}
    with transaction.atomic():
        lease.update(**facts)
        for each in update.writes:
            each.commit()
    for name, value in facts.items():
        setattr(cluster, name, value)
    mirror.remember(cluster, update.snapshot)
