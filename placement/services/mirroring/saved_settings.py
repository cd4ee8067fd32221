"""Gives a cluster the settings, objectives and exemptions that `cluster snapshot` wrote into a file."""

from datetime import datetime

import msgspec
from django.db import IntegrityError

from placement import models
from placement.engine.cluster import selectors
from placement.engine.cluster.declared import Scope, Target
from placement.engine.cluster.rules import Document, Spread
from placement.engine.constraints.policy import PolicyError
from placement.kube.snapshot_files import Settings
from placement.models import Cluster
from placement.services.base.errors import Invalid
from placement.services.mirroring import mirror

_KEPT_AS_JSON = ("declared_zones", "declared_groups", "scheduler_profiles", "node_controller", "stated_pools")


def restore(cluster: Cluster, settings: Settings) -> None:
    """The cluster must have no objectives or exemptions yet."""
    spread = settings.default_spread
    Cluster.objects.filter(name=cluster.name).update(
        **{name: msgspec.to_builtins(getattr(settings, name)) for name in _KEPT_AS_JSON},
        can_grow=settings.can_grow,
        version="" if settings.minor_version is None else f"v1.{settings.minor_version}",
        scheduler_defaults=None if spread is None else list(map(_constraint, spread)),
    )
    mirror.reread(cluster)
    try:
        for objective in settings.objectives:
            models.Objective.objects.create(cluster=cluster.name, **_columns(objective.scope), line=objective.line)
        for exemption in settings.exemptions:
            models.Exemption.objects.create(
                cluster=cluster.name,
                **_columns(exemption.scope),
                reason=exemption.reason,
                author=exemption.author,
                until=datetime.fromisoformat(exemption.until),
            )
        mirror.settings_of(cluster)
    except (ValueError, PolicyError, IntegrityError) as error:
        raise Invalid(f"The snapshot's objectives or exemptions are damaged: {error}", "file") from error


def _columns(scope: Scope) -> dict[str, str]:
    selector = selectors.describe(scope.selector) if scope.selector else ""
    return Target(scope.namespace, scope.kind, scope.name, selector)._asdict()


def _constraint(rule: Spread) -> Document:
    return {
        "topologyKey": rule.key,
        "maxSkew": rule.max_skew,
        "whenUnsatisfiable": "DoNotSchedule" if rule.hard else "ScheduleAnyway",
        "minDomains": rule.min_domains,
        "nodeAffinityPolicy": "Honor" if rule.honor_affinity else "Ignore",
        "nodeTaintsPolicy": "Honor" if rule.honor_taints else "Ignore",
        "matchLabelKeys": list(rule.match_label_keys),
    }
