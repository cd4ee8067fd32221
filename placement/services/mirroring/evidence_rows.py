"""Records, in a sync's transaction, each change of a result and that the cluster was seen."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from django.db import connection
from django.utils import timezone

from placement.engine.cluster import kinds
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.objectives.judgement import Judgement, Result
from placement.models import Cluster, Observation, ResultSpan
from placement.services.base import database

# A change in any of these begins a new span.
_STATE = ("objective", "source", "result", "unexempted", "causes", "exemption")
_IDS_A_STATEMENT = 500


def note(
    cluster: Cluster, snapshot: Snapshot, judgements: Mapping[Key, Judgement | None] | None, *, read: bool
) -> None:
    """`judgements` holds those that were made anew, and is None if nothing was analysed.

    `read` says whether the cluster itself was read. The cluster's `synced_at` must still be that of the sync before.
    """
    if cluster.imported:
        return
    now = timezone.now()
    if read:
        _observe(cluster, now)
    if judgements is not None:
        _note_results(cluster, snapshot, judgements, now)


def note_failed_poll(cluster: str) -> None:
    Observation.objects.filter(cluster=cluster, end="").update(end=Observation.End.POLL_FAILED)


def note_removal(cluster: Cluster) -> None:
    Observation.objects.filter(cluster=cluster.name, end="").update(end=Observation.End.CLUSTER_REMOVED)
    ResultSpan.objects.filter(cluster=cluster.name, until=None).update(
        until=timezone.now(), last_seen=cluster.synced_at, end=ResultSpan.End.CLUSTER_REMOVED
    )


def _observe(cluster: Cluster, now: datetime) -> None:
    """Extends the open run of syncs, which nearly always takes one UPDATE, or else begins another."""
    manner = {"poll_seconds": cluster.poll_seconds, "version": cluster.mirror_version}
    open_runs = Observation.objects.filter(cluster=cluster.name, end="")
    if open_runs.filter(**manner, until__gte=now - cluster.stale_after).update(until=now):
        return
    for run in open_runs:
        # By the run's own interval, or raising the interval afterwards would cover a gap up.
        if now - run.until <= Cluster(poll_seconds=run.poll_seconds).stale_after:
            run.until, run.end = now, Observation.End.CONTINUED
        else:
            run.end = Observation.End.NO_POLL
        run.save()
    Observation.objects.create(cluster=cluster.name, since=now, until=now, **manner)


def _note_results(
    cluster: Cluster, snapshot: Snapshot, judgements: Mapping[Key, Judgement | None], now: datetime
) -> None:
    open_spans = ResultSpan.objects.filter(cluster=cluster.name, until=None)
    unchanged = set()
    ids_by_end: dict[str, list[int]] = {}
    for row in open_spans.values_list("pk", *Key._fields, *_STATE):
        key = Key(*row[1:4])
        if key not in judgements and key in snapshot.workloads:
            continue
        judgement = judgements.get(key)
        if judgement and _state(judgement) == row[4:]:
            unchanged.add(key)
        else:
            ids_by_end.setdefault("" if judgement else _why_unjudged(snapshot, key), []).append(row[0])
    for end, ids in ids_by_end.items():
        for start in range(0, len(ids), _IDS_A_STATEMENT):
            ended = ResultSpan.objects.filter(pk__in=ids[start : start + _IDS_A_STATEMENT])
            ended.update(until=now, last_seen=cluster.synced_at, end=end)

    shared = {"cluster": cluster.name, "since": connection.ops.adapt_datetimefield_value(now)}
    begun = []
    for key, judgement in judgements.items():
        if judgement and key not in unchanged:
            related = [*judgement.roots, *(member.key for member in snapshot.siblings(key))] if judgement.causes else []
            begun.append(shared | columns(key, judgement) | {"related": related or None})
    database.upsert(ResultSpan, (), begun)


def columns(key: Key, judgement: Judgement) -> dict[str, Any]:
    """What a span keeps of a judgement."""
    # Whoever may read the span may not be allowed to know other namespaces' workloads.
    summary = "" if judgement.unexempted is Result.PASS else judgement.within([key.namespace]).summary
    state = dict(zip(_STATE, _state(judgement), strict=True))
    return key._asdict() | state | {"wanted": judgement.wanted, "summary": summary}


def _state(judgement: Judgement) -> tuple[Any, ...]:
    # Through JSON, so that it compares equal to what is read back.
    exemption = judgement.exemption and msgspec.json.decode(msgspec.json.encode(judgement.exemption))
    results = str(judgement.result), str(judgement.unexempted)
    return judgement.objective, str(judgement.source), *results, " ".join(judgement.causes), exemption


def _why_unjudged(snapshot: Snapshot, key: Key) -> ResultSpan.End:
    if key in snapshot.workloads:
        return ResultSpan.End.NO_OBJECTIVE
    mirrored_as = kinds.of(key.kind).mirrored_as
    # A workload that is known only through its pods vanishes with the last of them, even if it is only down.
    is_unread = not mirrored_as or mirrored_as in snapshot.missing
    return ResultSpan.End.UNREAD if is_unread else ResultSpan.End.DELETED
