"""Gates manifests, and shows of the answer what the actor may see."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TypeVar

from django.conf import settings
from msgspec.structs import replace

from placement.engine.cluster import secrecy, wording
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.findings.subject import Severity
from placement.engine.gate import gating, ideal
from placement.engine.gate.answer import Answer, GateCode, Improvement, Regression
from placement.engine.predict.providers import WEBHOOK_KINDS
from placement.kube import resources
from placement.kube.manifests import Manifests
from placement.models import Cluster, Role
from placement.services.base import documents
from placement.services.base.access import Actor
from placement.services.base.errors import Forbidden, Invalid
from placement.services.gating import inputs, snapshots
from placement.services.gating.inputs import File
from placement.services.reports import forked_drills

USUAL_ZONES = 3
MOST_ZONES = 9
T = TypeVar("T", Improvement, Regression)


@dataclass
class Change:
    manifests: Manifests
    # Without them, the change is held against the cluster as it is.
    base: Manifests | None = None
    fail_on: Severity = "warning"
    # Whether the caller is a command, with no other thread.
    may_fork: bool = False

    @property
    def both(self) -> list[Manifests]:
        return [self.manifests, self.base] if self.base else [self.manifests]


def pasted(manifests: str, base: str, namespace: str, fail_on: Severity, file: str = "manifests") -> Change:
    before = inputs.read([File("base", base.encode())], namespace, "base") if base.strip() else None
    return Change(inputs.read([File(file, manifests.encode())], namespace, "manifests"), before, fail_on)


def against_ideal(actor: Actor, change: Change, zones: int = USUAL_ZONES) -> Answer:
    if not actor.scopes:
        raise Forbidden("This needs the viewer role in some namespace. Ask an admin to grant it.")
    if not 1 <= zones <= MOST_ZONES:
        raise Invalid(f"An ideal cluster has from 1 to {MOST_ZONES} zones.", "zones")
    snapshot = ideal.cluster([manifest for read in change.both for manifest in read.proposal.values()], zones)
    against = f"an ideal cluster of {wording.plural(len(snapshot.zones), 'zone')}"
    return _gated(change, snapshot, against, {})


def against_saved(change: Change, file: File) -> Answer:
    snapshot, mutes, taken_at = snapshots.read(file.data, file.name)
    against = f"{file.name}, as of {taken_at[:10]}" if taken_at else file.name
    return _gated(change, snapshot, against, mutes)


def against_cluster(actor: Actor, change: Change, cluster: Cluster) -> Answer:
    """A manifest for a namespace that the actor may not see is refused, since the answer would describe it."""
    actor.require_somewhere(Role.VIEWER, cluster.name)
    for key in (key for read in change.both for key in read.proposal):
        if namespace := key.name if key.kind == "Namespace" else key.namespace:
            actor.require(Role.VIEWER, cluster.name, namespace)
    snapshot = snapshots.of(cluster)
    answer = _gated(change, snapshot, f"cluster {cluster.name}", snapshots.in_force(snapshots.mutes_of(cluster)))
    if cluster.stale:
        answer = replace(answer, passed=False)
    visible = actor.namespaces(Role.VIEWER, cluster.name)
    return answer if "" in visible else _within(answer, visible)


def _gated(change: Change, snapshot: Snapshot, against: str, mutes: snapshots.Mutes) -> Answer:
    manifests = change.manifests
    if not manifests.proposal and not manifests.skipped:
        # A pipe from a `helm template` that has failed looks like this, and must not pass.
        raise Invalid("The input holds no workload, and no other object either.", "manifests")
    if absent := " or ".join(kind for kind in ("nodes", "pods") if kind in snapshot.missing):
        raise Invalid(f"A gate needs the cluster's nodes and pods, and {against} has no {absent}.", "against")
    question = gating.Question(
        snapshot, against, manifests.proposal, change.base.proposal if change.base else None, change.fail_on, mutes
    )
    if change.may_fork and len(snapshot.pods) > settings.LARGE_CLUSTER_PODS:
        question.drill = forked_drills.of
    answer = gating.gate(question)
    regressions = [_with_yaml(regression) for regression in answer.regressions]
    return replace(answer, regressions=regressions, notes=[*_notes(answer, manifests, snapshot), *answer.notes])


def _with_yaml(regression: Regression) -> Regression:
    fix = regression.fix
    return replace(regression, fix=replace(fix, yaml=documents.write(fix.patch))) if fix else regression


def _notes(answer: Answer, manifests: Manifests, snapshot: Snapshot) -> Iterator[str]:
    if not answer.workloads:
        yield "The input holds no workload: no Deployment, StatefulSet or Argo Rollout."
    if manifests.skipped:
        skipped = wording.listed((f"{count} {kind}" for kind, count in sorted(manifests.skipped.items())), most=12)
        yield f"Not judged: {skipped}."
    unread = [kind.replace("_", " ") for kind in (*resources.WITHOUT, *WEBHOOK_KINDS) if kind in snapshot.missing]
    if unread:
        yield f"The cluster's {wording.listed(unread, most=12)} were not read, so what rests on them is not judged."


def _within(answer: Answer, namespaces: Collection[str]) -> Answer:
    def told(text: str) -> str:
        return secrecy.within(text, namespaces)

    def seen(found: list[T]) -> list[T]:
        own = [replace(each, message=told(each.message)) for each in found if each.namespace in namespaces]
        return [replace(each, detail=told(each.detail)) if isinstance(each, Regression) else each for each in own]

    # Harm to others fails the gate all the same, with one entry for each manifest that does it.
    hidden = {(each.file, each.line): each for each in answer.regressions if each.namespace not in namespaces}
    message = "It makes things worse for workloads in namespaces that you may not see."
    advice = "Ask someone who may see the whole cluster to gate it."
    of_others = [
        Regression("", "", "", GateCode.HARMS_OTHERS, message, each.severity, *place, each.source, advice=advice)
        for place, each in hidden.items()
    ]
    return replace(
        answer,
        regressions=[*seen(answer.regressions), *of_others],
        minor=seen(answer.minor),
        accepted=seen(answer.accepted),
        improvements=seen(answer.improvements),
        notes=[told(note) for note in answer.notes],
        traffic=[change for change in answer.traffic if change.namespace in namespaces],
    )
