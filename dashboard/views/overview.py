from typing import Any

from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse

from dashboard.views.base import page, show_page
from dashboard.views.workloads import NEEDING_ATTENTION
from placement.engine.cluster.objects import Key
from placement.engine.objectives.judgement import Result, Risk
from placement.models import Cluster, Role, Workload
from placement.services.base.access import Actor
from placement.services.mirroring import unreadable
from placement.services.reports import judgements, results, safety, verifying

_MOST_ROWS = 15
# Of each result, for the workloads that the verdict counts and the table has no row for.
_MOST_NAMES = 100


def _troubled_row(actor: Actor, workload: Workload, dependants: int) -> dict[str, Any]:
    """Describes a workload by its judgement or else its worst finding."""
    findings = [found for found in workload.findings.all() if not found.muted_reason and found.severity != "info"]
    if dependants:
        findings.sort(key=lambda finding: finding.code != Risk.DEPENDENCY_FRAGILE)
    judgement = judgements.stored(actor, workload) if workload.result in (Result.FAIL, Result.UNKNOWN) else None
    if judgement and judgement.fails_only_by_dependency and judgement.roots and findings:
        # Its root has a row that tells of that.
        judgement = None
    # Nothing is changed on a guess, and one that only falls with another is mended there.
    lies_elsewhere = judgement and (judgement.result is Result.UNKNOWN or judgement.fails_only_by_dependency)
    return {
        "workload": workload,
        "may_edit": actor.can(Role.OPERATOR, workload.cluster_id, workload.namespace),
        "judgement": judgement,
        "dependants": dependants,
        "finding": findings[0] if findings else None,
        "is_fixable": bool(findings) and not lies_elsewhere,
        "others": findings[1:],
    }


def _troubled_ids(visible: QuerySet[Workload], briefs: list[results.Brief]) -> list[int]:
    """The rows of the table, in order. A root has one for all that fail only because it does."""
    ids: dict[Key, int] = {brief.key: brief.pk for brief in briefs}
    chosen = [brief.pk for brief in briefs if brief.down]
    chosen += [ids[root] for root, _ in results.dependants(briefs).most_common() if root in ids]
    for brief in briefs:
        is_told_with_its_root = brief.only_by_dependency and any(root in ids for root in brief.roots)
        if brief.result in (Result.FAIL, Result.UNKNOWN) and not is_told_with_its_root:
            chosen.append(brief.pk)
    with_findings = visible.filter(health__in=[Workload.Health.CRITICAL, Workload.Health.WARNING])
    chosen += with_findings.values_list("pk", flat=True)[:_MOST_ROWS]
    return list(dict.fromkeys(chosen))[:_MOST_ROWS]


def _also_counted(briefs: list[results.Brief], in_table: set[int]) -> list[dict[str, Any]]:
    """Names, by result, the workloads that the verdict counts and whose result the table does not show."""
    keys: dict[str, list[Key]] = {"down": [], Result.FAIL: [], Result.UNKNOWN: [], Result.EXEMPT: []}
    for brief in briefs:
        if brief.result in keys and brief.pk not in in_table:
            keys["down" if brief.down else brief.result].append(brief.key)
    return [
        {"result": result, "keys": named[:_MOST_NAMES], "cut": len(named[_MOST_NAMES:])}
        for result, named in keys.items()
        if named
    ]


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    visible = actor.visible(Workload).filter(cluster=cluster)
    briefs = results.worst_first(visible)
    dependants = results.dependants(briefs)
    troubled_ids = _troubled_ids(visible, briefs)
    untroubled_ids = list(visible.exclude(NEEDING_ATTENTION).values_list("pk", flat=True)[:_MOST_ROWS])
    other_ids = [pk for pk in untroubled_ids if pk not in troubled_ids][: _MOST_ROWS - len(troubled_ids)]
    rows = visible.defer("value", "pending_pods").prefetch_related("findings").in_bulk([*troubled_ids, *other_ids])
    troubled = [_troubled_row(actor, rows[pk], dependants[rows[pk].key]) for pk in troubled_ids]
    totals = visible.aggregate(all=Count("pk"), attention=Count("pk", filter=NEEDING_ATTENTION))
    found = safety.of(actor, cluster)
    return show_page(
        request,
        actor,
        "overview/show.html",
        cluster,
        safety=found,
        needing_nodes_by_zone=results.needing_nodes_by_zone(visible) if found.needing_nodes else {},
        failing_by_zone=results.failing_by_zone(briefs),
        unreadable_notes=unreadable.notes(actor, cluster),
        unseen_notes=verifying.notes(cluster),
        totals=totals | {"others": totals["all"] - totals["attention"]},
        troubled=troubled,
        also_counted=_also_counted(briefs, {row["workload"].pk for row in troubled if row["judgement"]}),
        others=[rows[pk] for pk in other_ids],
    )
