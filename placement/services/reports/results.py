"""The stored results of many workloads at once, cut down to what the overview and the matrix sort and filter by."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from placement.engine.cluster.objects import Key
from placement.engine.objectives.judgement import Result
from placement.engine.predict.stranding import Failure
from placement.models import Workload
from placement.services.reports.verdict import NEEDS_NODES

# What a list's filter on the result takes. The verdict's phrases name these.
FILTERS = {
    "down": Q(result=Result.FAIL, down=True),
    **{result.value: Q(result=result) for result in Result},
    NEEDS_NODES: Q(judgement__needs_new_nodes=True),
}
_RANKS = {result: rank for rank, result in enumerate(Result)}


class _InZone(msgspec.Struct, frozen=True, gc=False):
    zone: str
    result: Result
    needs_new_nodes: bool = False


class _Judged(msgspec.Struct, frozen=True, gc=False):
    """The fields of a Judgement that are needed here. Skipping its sentences makes thousands quick to read."""

    result: Result
    down: bool
    causes: tuple[Failure, ...]
    roots: tuple[Key, ...]
    zones: tuple[_InZone, ...]


_decode = msgspec.json.Decoder(_Judged).decode


class Brief(NamedTuple):
    pk: int
    key: Key
    result: Result
    # The rest is set only if it fails.
    down: bool = False
    failing_zones: tuple[str, ...] = ()
    # The other workloads that it falls with, and whether that is all that is wrong with it.
    roots: tuple[Key, ...] = ()
    only_by_dependency: bool = False


def worst_first(workloads: QuerySet[Workload]) -> list[Brief]:
    """Those that have an objective. Of the failing, the down ones lead, then the roots, and mere dependants follow."""
    columns = ("pk", *Key._fields)
    briefs = []
    for pk, *key, stored in workloads.filter(result=Result.FAIL).values_list(*columns, Cast("judgement", TextField())):
        briefs.append(_failing(pk, Key(*key), _decode(stored)))
    for pk, *key, result in workloads.exclude(result__in=["", Result.FAIL]).values_list(*columns, "result"):
        briefs.append(Brief(pk, Key(*key), Result(result)))
    falling_with = dependants(briefs)
    briefs.sort(
        key=lambda brief: (_RANKS[brief.result], not brief.down, -falling_with[brief.key], brief.only_by_dependency)
    )
    return briefs


def _failing(pk: int, key: Key, judged: _Judged) -> Brief:
    return Brief(
        pk,
        key,
        judged.result,
        down=judged.down,
        failing_zones=tuple(in_zone.zone for in_zone in judged.zones if in_zone.result is Result.FAIL),
        roots=tuple(root for root in judged.roots if root != key),
        only_by_dependency=judged.causes == (Failure.DEPENDENCY,),
    )


def dependants(briefs: Iterable[Brief]) -> Counter[Key]:
    """How many of these workloads fall with each root."""
    return Counter(root for brief in briefs for root in brief.roots)


def failing_by_zone(briefs: Iterable[Brief]) -> Counter[str]:
    return Counter(zone for brief in briefs for zone in brief.failing_zones)


def needing_nodes_by_zone(workloads: QuerySet[Workload]) -> Counter[str]:
    """How many of the workloads count on new nodes once each zone is lost."""
    counts: Counter[str] = Counter()
    needing = workloads.filter(FILTERS[NEEDS_NODES]).order_by()
    for stored in needing.values_list(Cast("judgement", TextField()), flat=True):
        counts.update(in_zone.zone for in_zone in _decode(stored).zones if in_zone.needs_new_nodes)
    return counts
