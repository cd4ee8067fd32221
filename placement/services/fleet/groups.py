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
    declared = {(each["namespace"], each["name"]) for each in cluster.declared_groups}
    found = actor.visible(Workload).filter(cluster=cluster, group__isnull=False).values_list("group", flat=True)
    distinct = {(each["namespace"], each["name"]): each for each in found if each}
    return [
        {"cluster": cluster.name, **group, "declared": name in declared} for name, group in sorted(distinct.items())
    ]


def declare(actor: Actor, cluster: Cluster, namespace: str, name: str, members: Sequence[str]) -> None:
    """No members withdraws the declaration."""
    actor.require(Role.OPERATOR, cluster.name, namespace)
    try:
        syntax.label_value("name", name)
    except PolicyError as error:
        raise Invalid(str(error), "name") from error
    group = Group(namespace, name, tuple(sorted(set(members))))
    known = set(
        Workload.objects.filter(cluster=cluster, namespace=namespace, kind=STATEFUL_SET).values_list("name", flat=True)
    )
    if unknown := [each for each in group.members if each not in known]:
        raise Invalid(f"There is no StatefulSet {unknown[0]} in namespace {namespace}.", "members")
    if len(group.members) == 1:
        raise Invalid("A group has at least two StatefulSets.", "members")
    with transaction.atomic():
        before = Cluster.objects.select_for_update().get(name=cluster.name).declared_groups
        others = [each for each in before if (each["namespace"], each["name"]) != (namespace, name)]
        if not members and others == before:
            raise NotFound(f"No group {name} is declared in namespace {namespace}.")
        if taken := [
            each["name"] for each in others if each["namespace"] == namespace and set(each["members"]) & set(members)
        ]:
            raise Invalid(f"One of these StatefulSets is in the group {taken[0]} already.", "members")
        Cluster.objects.filter(name=cluster.name).update(
            declared_groups=others + [msgspec.to_builtins(group)] * bool(members)
        )
        summary = f"Declared group {name}: {', '.join(group.members)}." if members else f"Withdrew group {name}."
        audit.record(actor.name, "declare-group", cluster.name, Key(namespace, "", ""), summary)
    sync.reanalyse(cluster)
