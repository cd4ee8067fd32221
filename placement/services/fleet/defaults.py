"""Saves and deletes default policies."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from placement.engine.cluster.objects import Key
from placement.engine.cluster.reasons import Reason
from placement.engine.constraints import line, scheduler_config, syntax
from placement.engine.constraints.defaults import softened
from placement.engine.constraints.policy import PolicyError
from placement.models import Cluster, DefaultPolicy, Role
from placement.services.base import audit, authors, documents, timetable
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.editing import previews
from placement.services.mirroring import clusters, mirror, names, sync
from placement.services.mirroring.names import NameCheck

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
    """Returns the fields of a default that a person sets."""
    return {name: getattr(default, name) for name in FIELDS}


def _check_and_normalise(default: DefaultPolicy) -> None:
    """Raises Invalid for the first bad setting. If there is none, rewrites the line in its standard form."""
    policy = softened(previews.parse(default.constraints))
    try:
        syntax.label_value("name", default.name)
        if default.namespace:
            syntax.label_value("namespace", default.namespace)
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


def _doubts(actor: Actor, cluster: Cluster, settings: dict[str, Any]) -> list[names.Doubt]:
    """Returns the names in a default's well-formed settings that match nothing."""
    return [
        *names.of_places(cluster, line.parse(settings["constraints"]), "constraints"),
        *names.of_namespaces(actor, cluster.name, [settings["namespace"]], "namespace"),
        *names.of_selector(actor, cluster, settings["selector"], "selector"),
    ]


@transaction.atomic
def store(
    actor: Actor, default: DefaultPolicy, *, name_check: NameCheck | None = None, **changes: Any
) -> DefaultPolicy:
    """Checks and stores the changes, as `save` does, but leaves it to the caller to have the cluster analysed."""
    before = settings_of(default) if default.pk else {}
    # The actor needs the role both where the default applied and where it will apply.
    if default.pk:
        actor.require(Role.OPERATOR, default.cluster, default.namespace)
    for name, value in changes.items():
        setattr(default, name, value)
    cluster = clusters.find(actor, default.cluster)
    default.cluster = cluster.name
    default.mode = str(default.mode)
    actor.require(Role.OPERATOR, default.cluster, default.namespace)
    _check_and_normalise(default)
    accepted = _doubts(actor, cluster, before) if before else []
    (name_check or NameCheck()).review(_doubts(actor, cluster, settings_of(default)), accepted)
    if before != settings_of(default) or default.halted:
        default.halted = ""
        default.retried_at = timezone.now()
        authors.sign(default, actor)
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


def save(actor: Actor, default: DefaultPolicy, *, name_check: NameCheck | None = None, **changes: Any) -> DefaultPolicy:
    """Creates or changes a default, and has its cluster analysed again. Saving also lifts a halt of enforcement."""
    store(actor, default, name_check=name_check, **changes)
    _take_over(actor, default)
    sync.reanalyse(clusters.find(actor, default.cluster))
    return default


@transaction.atomic
def _take_over(actor: Actor, default: DefaultPolicy) -> None:
    """Makes the actor the author of a default that they saved unchanged, which `store` does not write."""
    if (default.author, default.author_user_id) != (actor.name, actor.user_id):
        authors.sign(default, actor)
        default.save(update_fields=["author", "author_user_id"])
        summary = f"Took over default {default.name}."
        audit.record(actor.name, "save-default", default.cluster, Key(default.namespace, "", ""), summary)


def pause_of(default: DefaultPolicy) -> Reason | None:
    """Returns why an enforced default waits for someone to take it over."""
    return authors.lapse(default) if default.mode == DefaultPolicy.Mode.ENFORCE else None


def delete(actor: Actor, default: DefaultPolicy) -> None:
    """Deletes a default. Workloads keep the rules that it gave them."""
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
    """Writes the default as a KubeSchedulerConfiguration, in YAML."""
    try:
        configuration = scheduler_config.from_policy(line.parse(default.constraints), mirror.load(cluster).zone_label)
    except PolicyError as error:
        raise Invalid(str(error)) from error
    text = documents.write(configuration)
    if default.namespace or default.selector:
        return "# The scheduler has no scopes: this covers the whole cluster.\n" + text
    return text
