"""Saves and deletes default policies."""

from typing import Any

from django.db import transaction

from placement.engine.cluster.objects import Key
from placement.engine.constraints import line, scheduler_config, syntax
from placement.engine.constraints.defaults import softened
from placement.engine.constraints.policy import PolicyError
from placement.models import Cluster, DefaultPolicy, Role
from placement.services.base import audit, documents, timetable
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.editing import previews
from placement.services.mirroring import clusters, mirror, sync

FIELDS = (
    "name",
    "namespace",
    "selector",
    "constraints",
    "mode",
    "time_zone",
    "windows",
    "include_system",
    "include_sole_replicas",
    "include_recreate",
)


def settings_of(default: DefaultPolicy) -> dict[str, Any]:
    return {name: getattr(default, name) for name in FIELDS}


def _check(default: DefaultPolicy) -> None:
    policy = softened(previews.parse(default.constraints))
    try:
        for name in ("name", *(["namespace"] if default.namespace else [])):
            syntax.label_value(name, getattr(default, name))
        syntax.label_selector("selector", default.selector)
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error
    if policy.min_domains and policy.spread != "hard":
        raise Invalid(
            "min-domains works only with spread=hard, and a default is soft unless it says so.", "constraints"
        )
    if policy.zone_anti_affinity or policy.node_tags or policy.pod_tags or policy.anti_pod_tags:
        raise Invalid(
            "A default cannot hold zone-anti-affinity or affinity tags: they would override workloads' own rules.",
            "constraints",
        )
    timetable.check_time_zone(default.time_zone)
    for window in default.windows:
        timetable.window(window)
    if DefaultPolicy.objects.filter(cluster=default.cluster, name=default.name).exclude(pk=default.pk).exists():
        raise Invalid(f"There is a default called {default.name} already.", "name")
    default.constraints = line.format_line(policy)


@transaction.atomic
def store(actor: Actor, default: DefaultPolicy, **changes: Any) -> DefaultPolicy:
    before = settings_of(default) if default.pk else {}
    if default.pk:
        actor.require(Role.OPERATOR, default.cluster, default.namespace)
    for name, value in changes.items():
        setattr(default, name, value)
    default.cluster, default.mode = clusters.find(actor, default.cluster).name, str(default.mode)
    actor.require(Role.OPERATOR, default.cluster, default.namespace)
    _check(default)
    if before != settings_of(default) or default.halted:
        default.halted = ""
        default.save()
        summary = f"{'Changed' if before else 'Created'} default {default.name}."
        audit.record(
            actor.name,
            "save-default",
            default.cluster,
            Key(default.namespace, "", ""),
            summary,
            before=before,
            after=settings_of(default),
        )
    return default


def save(actor: Actor, default: DefaultPolicy, **changes: Any) -> DefaultPolicy:
    """Also lifts a halt of its enforcement."""
    store(actor, default, **changes)
    sync.reanalyse(clusters.find(actor, default.cluster))
    return default


def delete(actor: Actor, default: DefaultPolicy) -> None:
    """Workloads keep the rules that it gave them."""
    actor.require(Role.OPERATOR, default.cluster, default.namespace)
    with transaction.atomic():
        audit.record(
            actor.name,
            "delete-default",
            default.cluster,
            Key(default.namespace, "", ""),
            f"Deleted default {default.name}.",
            before=settings_of(default),
        )
        default.delete()
    sync.reanalyse(clusters.find(actor, default.cluster))


def as_scheduler_configuration(cluster: Cluster, default: DefaultPolicy) -> str:
    try:
        configuration = scheduler_config.from_policy(line.parse(default.constraints), mirror.load(cluster).zone_label)
    except PolicyError as error:
        raise Invalid(str(error)) from error
    scoped = (
        "# The scheduler has no scopes: this covers the whole cluster.\n"
        if default.namespace or default.selector
        else ""
    )
    return scoped + documents.write(configuration)
