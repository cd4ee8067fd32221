"""Brings a cluster's mirror and its analysis up to date, in one transaction that readers see whole."""

import logging
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, NamedTuple

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Q
from django.utils import timezone

from placement.engine.cluster import wording
from placement.engine.cluster.difference import Difference
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Name, Snapshot
from placement.engine.findings.basis import RecordingState
from placement.engine.objectives.judgement import Judgement
from placement.kube import owners, read, resources
from placement.kube.connection import Connection
from placement.models import Cluster, Role
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterError, NotFound
from placement.services.base.leases import Lease, LeaseLost
from placement.services.mirroring import (
    analysis,
    evidence_rows,
    exemption_rows,
    mirror,
    missing,
    mute_rows,
    node_rows,
    traffic_rows,
    upkeep,
    version,
    waiting,
)
from placement.services.mirroring.connections import connected
from placement.services.mirroring.zone_rows import ZoneWrites

logger = logging.getLogger(__name__)


class _Update(NamedTuple):
    """A new snapshot, and the writes that bring the mirror and its analysis up to it."""

    snapshot: Snapshot
    writes: list[mirror.Writes | ZoneWrites | analysis.Results]
    # None if nothing was analysed.
    judgements: dict[Key, Judgement | None] | None = None


def claim_due() -> list[Cluster]:
    """The clusters whose poll is due. If two beats ask at once, only one gets each.

    An import has nothing to poll, and is due only when another version analysed it or an analysis has been asked for.
    """
    mute_rows.end_expired()
    exemption_rows.end_expired()
    now = timezone.now()
    pollable = Q(imported=False) | Q(analysis_due=True) | ~Q(mirror_version=version.current())
    claimed = []
    for cluster in Cluster.objects.filter(pollable, next_poll_at__lte=now):
        unclaimed = Cluster.objects.filter(name=cluster.name, next_poll_at=cluster.next_poll_at)
        if unclaimed.update(next_poll_at=now + timedelta(seconds=cluster.poll_seconds)):
            claimed.append(cluster)
    return claimed


def poll(name: str, most_pods: int | None = None) -> bool:
    """Syncs the cluster unless a sync is running. Returns False if it was left alone for having over `most_pods`.

    It never waits for another sync, so a cluster that hangs holds one worker thread at most. It writes nothing to the
    cluster: upkeep that is due is queued as a job.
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
    with _recording_failure(cluster, lease), connected(cluster) as connection:
        return read.count_pods(connection)


@contextmanager
def _recording_failure(cluster: Cluster, lease: Lease) -> Iterator[None]:
    """Makes any failure inside the cluster's error, so that a sync never stops without saying why."""
    try:
        yield
    except (LeaseLost, NotFound, OperationalError, InterfaceError):
        # The row is no longer ours to write, or the database is away. The data's age tells of that.
        raise
    except ClusterError as error:
        lease.update(error=str(error).replace("\0", "?"))
        evidence_rows.note_failed_poll(cluster.name)
        raise
    except Exception as error:
        logger.exception("The sync of %s failed", cluster.name)
        message = f"The sync failed through a fault in Zonewise ({wording.failure(error)}). The log has the details."
        lease.update(error=message)
        evidence_rows.note_failed_poll(cluster.name)
        raise ClusterError(message) from error


def sync(actor: Actor, cluster: Cluster) -> Snapshot:
    """Syncs the cluster now, at someone's request. Unlike a worker's poll, it queues no upkeep."""
    actor.require(Role.OPERATOR, cluster.name)
    return fresh(cluster, exact=False)


def fresh(cluster: Cluster, *, exact: bool = True, maintain: bool = False) -> Snapshot:
    """Returns a snapshot that was read after this call began, syncing the mirror if no one else has.

    With `exact`, small kinds are listed, which is quicker than a watch. With `maintain`, due upkeep is queued as a job.
    A web request waits only so long for another's sync, and then gets ClusterDown.
    """
    mute_rows.end_expired()
    exemption_rows.end_expired()
    asked = timezone.now()
    waiting_since = time.monotonic()
    while True:
        mirror.reread(cluster)
        read_since = cluster.synced_at and cluster.synced_at >= asked and not maintain
        analysed = not cluster.analysis_due and cluster.mirror_version == version.current()
        if (cluster.imported or read_since) and analysed:
            return mirror.load(cluster)
        # Before the lease is taken, so that a request that is turned away does not mark the cluster as failing.
        waiting.admit(cluster.name)
        waiting.check_patience(cluster.name, waiting_since)
        if lease := Lease.take(cluster):
            try:
                with lease:
                    return _sync(cluster, lease, exact=exact, maintain=maintain)
            except LeaseLost:
                continue
        time.sleep(0.1)


def request_analysis(name: str) -> None:
    """Has the next sync analyse the cluster, after a change of its mutes, policies or settings."""
    Cluster.objects.filter(name=name).update(analysis_due=True)


def reanalyse(cluster: Cluster) -> None:
    """Analyses the mirror now, without reading the cluster. If a slow sync is in the way, the next one does it."""
    request_analysis(cluster.name)
    for _ in range(30):
        mirror.reread(cluster)
        if lease := Lease.take(cluster):
            with suppress(LeaseLost), lease, _recording_failure(cluster, lease):
                snapshot = mirror.load(cluster)
                store(cluster, lease, snapshot, snapshot)
            return
        time.sleep(0.1)


def _sync(cluster: Cluster, lease: Lease, *, exact: bool, maintain: bool) -> Snapshot:
    mirror.reread(cluster)
    with _recording_failure(cluster, lease):
        if cluster.imported:
            snapshot = mirror.load(cluster)
            facts = {"mirror_version": version.current(), "missing_kinds": missing.never_read(cluster), "error": ""}
            return store(cluster, lease, snapshot, snapshot, **facts)
        try:
            with connected(cluster) as connection:
                snapshot = _read_and_store(cluster, lease, connection, exact=exact)
        except ClusterError:
            _analyse_last_good_data(cluster, lease)
            raise
        if maintain:
            upkeep.maintain(cluster, snapshot)
    return snapshot


def _analyse_last_good_data(cluster: Cluster, lease: Lease) -> None:
    """Makes an analysis that is due, so that an exemption ends on time even while its cluster cannot be read."""
    mirror.reread(cluster)
    if cluster.analysis_due and cluster.synced_at:
        snapshot = mirror.load(cluster)
        store(cluster, lease, snapshot, snapshot)


def _reading(cluster: Cluster, connection: Connection, *, exact: bool) -> read.Reading:
    if cluster.mirror_version != version.current():
        # A watch brings only what has changed, so every other object would keep the fields of the old version.
        return read.Reading(connection, {})
    # An idle watch lasts a second. A job that looks again and again is better served by one-page lists.
    small = [field for field, size in cluster.sizes.items() if exact and size < read.PAGE_SIZE // 2]
    return read.Reading(connection, cluster.resource_versions, small)


def _read_and_store(cluster: Cluster, lease: Lease, connection: Connection, *, exact: bool) -> Snapshot:
    started = timezone.now()
    facts: dict[str, Any] = {
        "uid": connection.identity(),
        "version": connection.version()[:100],
        "mirror_version": version.current(),
        "error": "",
    }
    with _reading(cluster, connection, exact=exact) as reading:
        before = mirror.load(cluster)
        owners.add_to(reading, connection, _merged(before, reading.at_first_lull()))
        # The analysis is done while the watches idle, and done again in the rare case that they brought more.
        likely = reading.at_first_lull()
        with _taking_request(cluster, facts) as requested:
            update = _update_with(cluster, before, likely, requested)
            changes = reading.result()
            if not all(changes[field].same_objects(likely[field]) for field in changes):
                update = _update_with(cluster, before, changes, requested)
            facts["resource_versions"] = {field: change.version for field, change in changes.items()}
            facts["missing_kinds"] = cluster.missing_kinds
            facts["synced_at"] = started
            _commit(cluster, lease, update, facts)
    return update.snapshot


def _update_with(cluster: Cluster, before: Snapshot, changes: dict[str, read.Changes], requested: bool) -> _Update:
    cluster.missing_kinds = sorted(field for field, change in changes.items() if change.missing)
    analysis_due = requested or before.missing != set(cluster.missing_kinds)
    return _update(cluster, before, _merged(before, changes), analysis_due)


def _merged(snapshot: Snapshot, changes: dict[str, read.Changes]) -> Snapshot:
    by_kind: dict[str, dict[Name, Any]] = {}
    for field, change in changes.items():
        if change.listed:
            by_kind[field] = change.objects
        elif change.objects:
            merged = by_kind[field] = {**snapshot.objects(field), **snapshot.unreadable_of(field), **change.objects}
            for name, value in change.objects.items():
                if value is None:
                    del merged[name]
    return snapshot.with_objects(by_kind)


def store(cluster: Cluster, lease: Lease, before: Snapshot, after: Snapshot, **facts: Any) -> Snapshot:
    """Writes what differs between the mirror and `after`, with `facts` about the cluster, under its lease."""
    with _taking_request(cluster, facts) as requested:
        update = _update(cluster, before, after, requested)
        _commit(cluster, lease, update, facts)
    return update.snapshot


@contextmanager
def _taking_request(cluster: Cluster, facts: Mapping[str, Any]) -> Iterator[bool]:
    """Sets `facts` on the cluster, and yields whether an analysis is due even if no object has changed.

    A request for one is cleared at the start, so that a later request is not lost, and made again if the block fails.
    """
    upgraded = any(name in facts and facts[name] != getattr(cluster, name) for name in ("version", "mirror_version"))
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


def _update(cluster: Cluster, before: Snapshot, after: Snapshot, requested: bool) -> _Update:
    after = mirror.with_settings(after, cluster)
    difference = Difference(before, after)
    if not (requested or difference):
        return _Update(mirror.with_settings(before, cluster), [])
    state = RecordingState(after)
    results = analysis.analyse(cluster, state, difference)
    of_nodes = node_rows.writes(cluster, state, difference, results.at)
    of_traffic = traffic_rows.writes(cluster, state, difference, all_of_them=requested)
    writes = [*mirror.object_writes(cluster, difference), *of_nodes, of_traffic]
    return _Update(after, [*writes, results], results.judgements)


def _commit(cluster: Cluster, lease: Lease, update: _Update, facts: dict[str, Any]) -> None:
    if update.writes:
        sizes = {resource.field: len(update.snapshot.objects(resource.field)) for resource in resources.RESOURCES}
        sizes |= {kind: len(update.snapshot.objects(kind)) for kind in update.snapshot.custom_owner_kinds}
        facts = facts | {"revision": uuid.uuid4().hex, "sizes": sizes}
    with transaction.atomic():
        lease.update(**facts)
        for writes in update.writes:
            writes.commit()
        evidence_rows.note(cluster, update.snapshot, update.judgements, read="synced_at" in facts)
    for name, value in facts.items():
        setattr(cluster, name, value)
    mirror.remember(cluster, update.snapshot)
