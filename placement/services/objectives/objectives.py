"""Sets, lists and deletes objectives."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from msgspec.structs import replace

from placement.engine.cluster.declared import Target
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints.policy import PolicyError
from placement.engine.objectives import line
from placement.models import Cluster, Objective, Role
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Forbidden, Invalid
from placement.services.mirroring import mirror, names, sync
from placement.services.mirroring.names import NameCheck
from placement.services.objectives import targets


def listed(actor: Actor, cluster: str) -> QuerySet[Objective]:
    return targets.with_status(actor.visible(Objective).filter(cluster=cluster))


def find(actor: Actor, cluster: str, target: Target) -> Objective:
    return targets.stored_for(listed(actor, cluster), target, "objective")


def save(actor: Actor, cluster: Cluster, target: Target, text: str, name_check: NameCheck | None = None) -> Objective:
    """Sets the target's objective, in place of any that it has, and judges the cluster again."""
    name_check = name_check or NameCheck()
    snapshot = mirror.load(cluster)
    target = targets.checked(actor, cluster, snapshot, target, name_check)
    row, changed = store(actor, cluster, snapshot, target, text, name_check)
    if changed:
        sync.reanalyse(cluster)
    return listed(actor, cluster.name).get(pk=row.pk)


def store(
    actor: Actor, cluster: Cluster, snapshot: Snapshot, target: Target, text: str, name_check: NameCheck
) -> tuple[Objective, bool]:
    """Stores the objective of a checked target, and says whether that changed anything. The next sync judges it."""
    actor.require(Role.OPERATOR, cluster.name, target.namespace)
    text = _canonical_line(text, target.namespace)
    identity = {"cluster": cluster.name, **target._asdict()}
    with transaction.atomic():
        Cluster.objects.select_for_update().filter(name=cluster.name).first()
        old = Objective.objects.filter(**identity).first()
        if old and old.line == text:
            return old, False
        accepted = line.parse(old.line).needs if old else ()
        added = [needed for needed in line.parse(text).needs if needed not in accepted]
        _require_sight_of(actor, cluster, added)
        name_check.review(_doubts_of_needs(actor, cluster, snapshot, target, added))
        terms = {"line": text, "author": actor.name, "at": timezone.now()}
        row, _ = Objective.objects.update_or_create(**identity, defaults=terms)
        summary = f"Set the objective of {target} to {text}."
        states = {"before": old.audited if old else {}, "after": row.audited}
        audit.record(actor.name, "set-objective", cluster.name, row.audited_as, summary, **states)
        sync.request_analysis(cluster.name)
    return row, True


def _canonical_line(text: str, namespace: str) -> str:
    """The line in its standard form, with `needs` in order and without the target's own namespace."""
    try:
        objective = line.parse(text)
        needs = set()
        for needed in objective.needs:
            needs.add(Key("" if needed.namespace == namespace else needed.namespace, needed.kind.lower(), needed.name))
        written = line.format_line(replace(objective, needs=tuple(sorted(needs))))
        # The standard form may be longer than what was typed. Reading it back also merges two spellings of one kind.
        return line.format_line(line.parse(written))
    except PolicyError as error:
        raise Invalid(str(error), "objective") from error


def _require_sight_of(actor: Actor, cluster: Cluster, needs: Collection[Key]) -> None:
    """The judgement would tell whether what is needed exists, and how it fares. The refusal is the same either way."""
    for needed in needs:
        if needed.namespace and not actor.can(Role.VIEWER, cluster.name, needed.namespace):
            raise Forbidden(
                f"To name a workload of namespace {needed.namespace} in needs takes the viewer role there. "
                "Ask an admin to grant it, or to set this objective.",
                "objective",
            )


def _doubts_of_needs(
    actor: Actor, cluster: Cluster, snapshot: Snapshot, target: Target, needs: Collection[Key]
) -> list[names.Doubt]:
    existing = set(map(str, snapshot.workloads)) if needs else set()
    doubts = []
    for needed in needs:
        key = needed._replace(namespace=needed.namespace or target.namespace)
        if str(key) in existing:
            continue
        if key.namespace:
            messages = [
                doubt.message for doubt in names.of_absent_workload(actor, cluster.name, snapshot, key, "objective")
            ]
        elif any((other.kind.lower(), other.name) == (key.kind.lower(), key.name) for other in snapshot.workloads):
            # Under a selector for all namespaces, each workload needs the one in its own.
            continue
        else:
            messages = [f"There is no {key.kind.lower()}/{key.name} in any namespace."]
        # Never a refusal: a `needs` that matches nothing cannot pass unseen, since it makes the result unknown.
        doubts += [names.Doubt(f"{message} Whatever needs it is unknown.", False, "objective") for message in messages]
    return doubts


def delete(actor: Actor, row: Objective) -> None:
    """Deletes an objective, even an orphaned one, and judges the cluster again."""
    discard(actor, row)
    if cluster := Cluster.objects.filter(name=row.cluster).first():
        sync.reanalyse(cluster)


@transaction.atomic
def discard(actor: Actor, row: Objective) -> None:
    """Deletes an objective. The next sync judges the cluster again."""
    actor.require(Role.OPERATOR, row.cluster, row.namespace)
    sync.request_analysis(row.cluster)
    if Objective.objects.filter(pk=row.pk).delete()[0]:
        summary = f"Deleted the objective of {row.subject}."
        audit.record(actor.name, "delete-objective", row.cluster, row.audited_as, summary, before=row.audited)
