"""Declares StatefulSets to be one group, where their names and labels do not show it."""

from collections.abc import Sequence
from typing import Any

import msgspec
from django.db import transaction

from placement.engine.cluster.groups import Group
from placement.engine.cluster.kinds import STATEFUL_SET
from placement.engine.cluster.objects import Key
from placement.engine.constraints import syntax
from placement.engine.constraints.policy import PolicyError
from placement.models import Cluster, Role, Workload
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound
from placement.services.mirroring import sync


def listed(actor: Actor, cluster: Cluster) -> list[dict[str, Any]]:
    """Lists the groups that the actor can see, and says of each whether someone declared it."""
    declared = {_identity(group) for group in cluster.declared_groups}
    members = actor.visible(Workload).filter(cluster=cluster, group__isnull=False)
    groups = {_identity(group): group for group in members.values_list("group", flat=True) if group}
    return [
        {"cluster": cluster.name, **group, "declared": identity in declared}
        for identity, group in sorted(groups.items())
    ]


def _identity(stored_group: dict[str, Any]) -> tuple[str, str]:
    return stored_group["namespace"], stored_group["name"]


def declare(actor: Actor, cluster: Cluster, namespace: str, name: str, members: Sequence[str]) -> None:
    """Declares the named StatefulSets to be one group. With no members, it withdraws the declaration."""
    actor.require(Role.OPERATOR, cluster.name, namespace)
    group = Group(namespace, name, tuple(sorted(set(members))))
    _check(cluster, group)
    with transaction.atomic():
        before = Cluster.objects.select_for_update().get(name=cluster.name).declared_groups
        others = [other for other in before if _identity(other) != (namespace, name)]
        if members:
            _require_no_overlap(group, others)
            after = [*others, msgspec.to_builtins(group)]
            summary = f"Declared group {name}: {', '.join(group.members)}."
        elif others == before:
            raise NotFound(f"No group {name} is declared in namespace {namespace}.")
        else:
            after = others
            summary = f"Withdrew group {name}."
        Cluster.objects.filter(name=cluster.name).update(declared_groups=after)
        audit.record(actor.name, "declare-group", cluster.name, Key(namespace, "", ""), summary)
    sync.reanalyse(cluster)


def _check(cluster: Cluster, group: Group) -> None:
    try:
        syntax.label_value("name", group.name)
    except PolicyError as error:
        raise Invalid(str(error), "name") from error
    stateful_sets = Workload.objects.filter(cluster=cluster, namespace=group.namespace, kind=STATEFUL_SET)
    known = set(stateful_sets.values_list("name", flat=True))
    for member in group.members:
        if member not in known:
            raise Invalid(f"There is no StatefulSet {member} in namespace {group.namespace}.", "members")
    if len(group.members) == 1:
        raise Invalid("A group has at least two StatefulSets.", "members")


def _require_no_overlap(group: Group, others: list[dict[str, Any]]) -> None:
    for other in others:
        if other["namespace"] == group.namespace and set(other["members"]) & set(group.members):
            raise Invalid(f"One of these StatefulSets is in the group {other['name']} already.", "members")
