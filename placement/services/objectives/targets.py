"""Checks what an objective or an exemption is for, gives it one spelling, and tells whether it still exists."""

import re
from typing import TypeVar

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.fields.json import KT

from placement.engine.cluster import kinds, wording
from placement.engine.cluster.declared import GROUP, Target
from placement.engine.cluster.selectors import Requirement
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import syntax
from placement.engine.constraints.policy import PolicyError
from placement.engine.objectives.choosing import Source
from placement.engine.objectives.judgement import Result
from placement.models import Cluster, Exemption, Namespace, Objective, Role, Workload
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound
from placement.services.mirroring import names, workloads
from placement.services.mirroring.names import Doubt, NameCheck

Row = TypeVar("Row", Objective, Exemption)
STATUSES = ("active", "orphaned")


def canonical(typed: Target) -> Target:
    """Returns the one spelling under which the target is stored. Raises Invalid if it cannot be one."""
    namespace, kind, name, selector = (part.strip() for part in typed)
    if bool(kind) != bool(name):
        raise Invalid("A workload or a group has both a kind and a name.", "name" if kind else "kind")
    if kind and selector:
        raise Invalid("Give a workload or a selector, and not both.", "selector")
    if kind and not namespace:
        raise Invalid("Give the namespace of the workload or the group.", "namespace")
    if not (namespace or selector):
        raise Invalid("Say what it is for: a workload, a group, a namespace or a selector.", "namespace")
    if namespace and not re.fullmatch(r"[A-Za-z0-9][-A-Za-z0-9]{0,62}", namespace):
        raise Invalid(f"{namespace[:80]!r} cannot be a namespace.", "namespace")
    for field, text in (("kind", kind), ("name", name)):
        if text and not re.fullmatch(r"[A-Za-z0-9][-A-Za-z0-9.:_]{0,252}", text):
            raise Invalid(f"{text[:80]!r} cannot be a workload's {field}.", field)
    return Target(namespace, _canonical_kind(kind), name, _canonical_selector(selector) if selector else "")


def _canonical_kind(typed: str) -> str:
    for kind in (GROUP, *(known.name for known in kinds.WORKLOAD_KINDS)):
        if typed.lower() in (kind.lower(), f"{kind.lower()}s"):
            return kind
    return kinds.from_spelling(typed)


def _canonical_selector(text: str) -> str:
    try:
        requirements = syntax.label_selector("selector", text)
        written = ",".join(sorted({_written(requirement) for requirement in requirements}))
        # What is stored is read again at every analysis, and the standard form may be longer than what was typed.
        syntax.label_selector("selector", written)
    except PolicyError as error:
        raise Invalid(str(error), "selector") from error
    if not written:
        raise Invalid(f"The selector {text[:60]!r} names no label. One reads like: tier=db", "selector")
    return written


def _written(requirement: Requirement) -> str:
    values = tuple(sorted(set(requirement.values)))
    if requirement.operator == "NotIn" and len(values) == 1:
        return f"{requirement.key}!={values[0]}"
    return str(Requirement(requirement.key, requirement.operator, values))


def checked(
    actor: Actor,
    cluster: Cluster,
    snapshot: Snapshot,
    typed: Target,
    name_check: NameCheck,
    *,
    may_be_absent: bool = False,
) -> Target:
    """Returns the canonical target, once the actor is known to be its operator and its names have been looked up.

    With `may_be_absent`, a workload or a group that does not exist is only doubted, as a file may be ahead of the
    cluster.
    """
    target = canonical(typed)
    actor.require(Role.OPERATOR, cluster.name, target.namespace)
    if not target.kind:
        doubts = names.of_namespaces(actor, cluster.name, [target.namespace], "namespace")
        name_check.review([*doubts, *names.of_selector(actor, cluster, target.selector, "selector")])
        return target
    _require_kind_with_objective(target.kind)
    try:
        return _existing(snapshot, target)
    except NotFound as error:
        doubts = names.of_namespaces(actor, cluster.name, [target.namespace], "namespace")
        if not may_be_absent:
            raise Invalid(doubts[0].message if doubts else str(error), "namespace" if doubts else "name") from error
        if target.kind == GROUP:
            name_check.review(doubts or [Doubt(str(error), False, "name")])
        else:
            name_check.review(names.of_absent_workload(actor, cluster.name, snapshot, target.key, "name"))
    return target


def _require_kind_with_objective(kind: str) -> None:
    traits = kinds.of(kind)
    if not traits.keeps_replicas_running:
        why = "its pods run to completion" if traits.runs_to_completion else "its pods go with their nodes"
        raise Invalid(f"A {kind} has no objective, because {why}.", "kind")


def _existing(snapshot: Snapshot, target: Target) -> Target:
    if target.kind != GROUP:
        return Target(*workloads.in_snapshot(snapshot, target.key).key)
    known = {group.name for group in snapshot.groups.values() if group.namespace == target.namespace}
    if target.name not in known:
        hint = wording.did_you_mean(target.name, known)
        raise NotFound(f"There is no group {target.name} in namespace {target.namespace}.{hint}")
    return target


def stored_for(rows: QuerySet[Row], typed: Target, noun: str) -> Row:
    """Returns the row for this target, whose workload need not exist any more. Raises NotFound."""
    target = canonical(typed)
    nearby = list(rows.filter(namespace=target.namespace))
    for row in nearby:
        is_of_kind = target.kind.lower() in (row.kind.lower(), f"{row.kind.lower()}s")
        if is_of_kind and (row.name, row.selector) == (target.name, target.selector):
            return row
    hint = wording.did_you_mean(str(target), [row.subject for row in nearby])
    raise NotFound(f"No {noun} is set for {target}.{hint}")


def with_status(rows: QuerySet[Row]) -> QuerySet[Row]:
    """Gives each row its `status`: orphaned if the workload, group, namespace or cluster that it names is gone."""
    cluster, namespace, name = OuterRef("cluster"), OuterRef("namespace"), OuterRef("name")
    neighbours = Workload.objects.filter(cluster=cluster, namespace=namespace)
    members = neighbours.annotate(group_name=KT("group__name")).filter(group_name=name)
    has_namespace = Exists(neighbours) | Exists(Namespace.objects.filter(cluster=cluster, name=namespace))
    active = Value("active")
    status = Case(
        When(Q(namespace="") & Exists(Cluster.objects.filter(name=cluster)), then=active),
        When(Q(kind="") & has_namespace, then=active),
        When(Q(kind=GROUP) & Exists(members), then=active),
        When(Exists(neighbours.filter(kind=OuterRef("kind"), name=name)), then=active),
        default=Value("orphaned"),
    )
    return rows.annotate(status=status)  # type: ignore[no-redef]


def named_workloads(actor: Actor, cluster: Cluster, target: Target) -> QuerySet[Workload]:
    """Returns the workload, or the members of the group. A selector or a namespace names none."""
    rows = actor.visible(Workload).filter(cluster=cluster, namespace=target.namespace).order_by("name")
    if target.kind == GROUP:
        return rows.annotate(group_name=KT("group__name")).filter(group_name=target.name)
    return rows.filter(kind=target.kind, name=target.name)


def with_result(rows: QuerySet[Objective]) -> QuerySet[Objective]:
    """Gives each row the `result` of its workload, or of a member of its group. A wider target has None."""
    neighbours = Workload.objects.filter(cluster=OuterRef("cluster"), namespace=OuterRef("namespace")).order_by()
    itself = neighbours.filter(kind=OuterRef("kind"), name=OuterRef("name"))
    members = neighbours.filter(judgement__source=Source.GROUP).annotate(group_name=KT("group__name"))
    # The worst member stands for the group.
    worst_first = Case(*(When(result=result, then=rank) for rank, result in enumerate(Result)))
    of_group = members.filter(group_name=OuterRef("name")).order_by(worst_first).values("result")[:1]
    return rows.annotate(
        result=Case(When(kind=GROUP, then=Subquery(of_group)), default=Subquery(itself.values("result")))
    )
