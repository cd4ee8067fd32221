"""A workload's judgement as an actor may see it, and as the JSON that `verify` and the API give."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from placement.engine.cluster.objects import Key
from placement.engine.objectives import choosing
from placement.engine.objectives.judgement import Judgement, Result
from placement.models import Finding, Role, Workload
from placement.services.base.access import Actor


def seen_by(actor: Actor, cluster: str, judgement: Judgement) -> Judgement:
    """Leaves out the names of the workloads that it depends on, where the actor may not see them."""
    namespaces = actor.namespaces(Role.VIEWER, cluster)
    return judgement if "" in namespaces else judgement.within(namespaces)


def stored(actor: Actor, workload: Workload) -> Judgement | None:
    judgement = workload.judged
    return seen_by(actor, workload.cluster_id, judgement) if judgement else None


def fixes(cluster: str, keys: Collection[Key]) -> Mapping[Key, list[dict[str, Any]]]:
    """What could mend each of these workloads."""
    found: dict[Key, list[dict[str, Any]]] = defaultdict(list)
    findings = Finding.objects.filter(workload__cluster=cluster, workload__name__in={key.name for key in keys})
    columns = [f"workload__{field}" for field in Key._fields]
    for *key, offered in findings.filter(muted_reason="").values_list(*columns, "fixes"):
        known = found[Key(*key)]
        known += [fix for fix in offered if fix not in known]
    return {key: found[key] for key in keys}


def as_json(judgement: Judgement) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(judgement)
    plain["summary"] = judgement.summary
    plain["roots"] = [root._asdict() for root in judgement.roots]
    if judgement.exemption:
        plain["exemption"]["scope"] = choosing.describe(judgement.exemption.scope)
    return plain


def rows(cluster: str, judged: Mapping[Key, Judgement]) -> list[dict[str, Any]]:
    """One row a workload. Only one that fails, is unknown or has a risk is given fixes."""
    troubled = [key for key, judgement in judged.items() if judgement.result is not Result.PASS or judgement.risks]
    offered = fixes(cluster, troubled)
    return [
        {"cluster": cluster, **key._asdict(), **as_json(judgement), "fixes": offered.get(key, [])}
        for key, judgement in judged.items()
    ]
