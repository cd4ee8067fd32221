"""A workload's judgement as an actor may see it, and as the JSON that `verify` and the API give."""

from collections.abc import Mapping
from typing import Any

import msgspec

from placement.engine.cluster.objects import Key
from placement.engine.objectives import choosing
from placement.engine.objectives.judgement import Judgement
from placement.engine.predict.explain import Fix
from placement.models import Role, Workload
from placement.services.base.access import Actor


def seen_by(actor: Actor, cluster: str, judgement: Judgement) -> Judgement:
    """Leaves out the names of the workloads that it depends on, where the actor may not see them."""
    namespaces = actor.namespaces(Role.VIEWER, cluster)
    return judgement if "" in namespaces else judgement.within(namespaces)


def stored(actor: Actor, workload: Workload) -> Judgement | None:
    judgement = workload.judged
    return seen_by(actor, workload.cluster_id, judgement) if judgement else None


def as_json(judgement: Judgement) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(judgement)
    plain["summary"] = judgement.summary
    plain["roots"] = [root._asdict() for root in judgement.roots]
    if judgement.exemption:
        plain["exemption"]["scope"] = choosing.describe(judgement.exemption.scope)
    return plain


def rows(cluster: str, judged: Mapping[Key, Judgement], fixes: Mapping[Key, list[Fix]]) -> list[dict[str, Any]]:
    """One row a workload."""
    return [
        {"cluster": cluster, **key._asdict(), **as_json(judgement), "fixes": msgspec.to_builtins(fixes.get(key, []))}
        for key, judgement in judged.items()
    ]
