"""Registers, configures and removes clusters."""

import os
import re
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models import Model
from django.utils import timezone

from placement import models
from placement.engine.cluster import wording
from placement.engine.cluster.rules import Document
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import scheduler_config, syntax
from placement.engine.constraints.policy import PolicyError
from placement.kube import errors as kube
from placement.kube import resources, saved
from placement.kube.connection import Connection, Credentials
from placement.kube.kubeconfig import context_name
from placement.models import Cluster, DefaultPolicy, Job, Outage, Role, Schedule
from placement.services.base import audit, documents, silent_sessions
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, Invalid, NotFound
from placement.services.base.leases import Lease
from placement.services.mirroring import (
    evidence_rows,
    mirror,
    missing,
    node_controller,
    saved_settings,
    scheduler_profiles,
    sync,
    unreadable,
    version,
)
from placement.services.mirroring.connections import translated_errors

SETTINGS = ("poll_seconds", "can_grow", "declared_zones", "paused")
_FROM_THE_FILE: tuple[type[Model], ...] = (
    *(models.Workload, models.Forecast, models.Sample, models.Outage),
    *(models.Plan, models.Preview, models.Batch, models.Alert, models.AlertCursor),
)
_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9_.]{0,62}")


def find(actor: Actor, name: str | None = None) -> Cluster:
    """The cluster of this name that the actor may see. Without a name, the only one."""
    clusters = {cluster.name: cluster for cluster in actor.visible(Cluster)}
    if not clusters:
        raise NotFound("There is no cluster yet. Add one with `zonewise cluster add NAME --kubeconfig FILE`.")
    if not name and len(clusters) > 1:
        raise Invalid(f"There are several clusters. Choose one of: {', '.join(clusters)}.", "cluster")
    if name and name not in clusters:
        hint = wording.did_you_mean(name, clusters)
        raise NotFound(f"There is no cluster {name}.{hint} The clusters are: {', '.join(clusters)}.")
    return clusters[name or next(iter(clusters))]


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(f"{name!r} cannot name a cluster. Use up to 63 letters, digits, '-', '_' and '.'.", "name")


def _pinned(kubeconfig: str, context: str) -> Credentials:
    """Credentials with absolute paths and a named context, so that neither `cd` nor `use-context` moves them."""
    paths = os.pathsep.join(str(Path(path).expanduser().absolute()) for path in kubeconfig.split(os.pathsep) if path)
    with translated_errors():
        return Credentials(paths, context_name(paths, context) if paths else "")


def add(actor: Actor, name: str, kubeconfig: str, context: str = "") -> Cluster:
    """Registers a cluster, or gives a known one new credentials. Only for commands: a kubeconfig runs programs."""
    actor.require(Role.ADMIN)
    _check_name(name)
    credentials = _pinned(kubeconfig, context)
    with translated_errors():
        uid = Connection(credentials, timeout=15).identity()
    with transaction.atomic():
        known = Cluster.objects.filter(name=name).first()
        if known and (known.imported or known.uid not in ("", uid)):
            raise Conflict(f"Another cluster is already called {name}. Remove it first, or choose another name.")
        # The chart does this at every upgrade, which is no news for the audit log.
        if known and (Credentials(known.kubeconfig, known.context), known.uid) == (credentials, uid):
            return known
        return _register(actor, name, credentials, uid)


def _register(actor: Actor, name: str, credentials: Credentials, uid: str = "") -> Cluster:
    source = {"kubeconfig": credentials.kubeconfig, "context": credentials.context, "uid": uid}
    cluster, _ = Cluster.objects.update_or_create(name=name, defaults=source)
    audit.record(actor.name, "add-cluster", name, audit.WHOLE_CLUSTER, f"Registered cluster {name}.")
    return cluster


def adopt(actor: Actor, kubeconfig: str, context: str = "") -> Cluster:
    """The cluster of this context, registered if new. It need not be reachable: the pages will say why not."""
    actor.require(Role.ADMIN)
    credentials = _pinned(kubeconfig, context)
    with transaction.atomic():
        live = Cluster.objects.filter(imported=False)
        if known := live.filter(kubeconfig=credentials.kubeconfig, context=credentials.context).first():
            return known
        return _register(actor, free_name(credentials.context), credentials)


def free_name(context: str) -> str:
    # Managed clusters have contexts such as arn:aws:eks:region:account:cluster/name.
    stem = re.sub(r"[^-A-Za-z0-9_.]+", "-", context.rpartition("/")[2]).strip("-_.")[:58] or "default"
    taken = set(Cluster.objects.values_list("name", flat=True))
    name = stem
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def import_saved(actor: Actor, name: str, data: bytes, *, with_settings: bool = False) -> tuple[Cluster, list[str]]:
    """Makes a read-only cluster from saved kubectl output, in place of any earlier import of the same name.

    Returns it with notes on what was skipped, cannot be read or is missing. `with_settings` is for a new name only:
    it takes over the settings, objectives and exemptions that a file from `cluster snapshot` holds.
    """
    actor.require(Role.ADMIN)
    _check_name(name)
    try:
        found = saved.read(data)
    except kube.Unreadable as error:
        raise Invalid(str(error), "file") from error
    absent = [resource.field for resource in resources.RESOURCES if resource.field not in found.objects]
    with transaction.atomic():
        silent_sessions.exempt_transaction()
        cluster, _ = Cluster.objects.get_or_create(name=name, defaults={"imported": True})
        lease = Lease.take(cluster) if cluster.imported else None
        if lease is None:
            raise Conflict(f"{name} is a live cluster, or is being imported. Choose another name.")
        with lease:
            before = mirror.load(cluster)
            if cluster.synced_at:
                _forget_file(cluster)
            if with_settings:
                saved_settings.restore(cluster, found.settings)
            sync.request_analysis(name)
            sync.store(
                cluster,
                lease,
                before,
                Snapshot().with_objects(found.objects),
                missing_kinds=absent,
                mirror_version=version.current(),
                synced_at=timezone.now(),
                error="",
            )
        audit.record(actor.name, "import-cluster", name, audit.WHOLE_CLUSTER, f"Imported cluster {name} from a file.")
    skipped = wording.listed((f"{count} {kind}" for kind, count in sorted(found.skipped.items())), most=12)
    notes = [f"Skipped kinds that placement does not need: {skipped}."] if skipped else []
    if found.taken_at and not with_settings:
        notes.append("A snapshot's settings, objectives and mutes are not imported. `gate --against` uses them.")
    return cluster, notes + unreadable.notes(actor, cluster) + missing.notes(cluster)


def _forget_file(cluster: Cluster) -> None:
    """Deletes all that was worked out from an imported file. What people decided, and the audit log, stay."""
    for model in _FROM_THE_FILE:
        model._default_manager.filter(cluster=cluster.name).delete()
    Cluster.objects.filter(name=cluster.name).update(
        forecast_revision="", forecast_at=None, next_forecast_at=timezone.now()
    )


def saving_command() -> str:
    return saved.COMMAND


def karpenter_saving_command() -> str:
    return saved.KARPENTER_COMMAND


def largest_import() -> int:
    return saved.LARGEST_FILE


def _scheduler_defaults(configuration: bytes) -> list[Document] | None:
    """The default constraints in a KubeSchedulerConfiguration. An empty file gives None, the built-in ones."""
    found = documents.read(configuration, "scheduler_configuration")
    try:
        return scheduler_config.default_constraints(found[0]) if found else None
    except PolicyError as error:
        raise Invalid(str(error), "scheduler_configuration") from error


def scheduler_configuration(cluster: Cluster) -> str:
    known = cluster.scheduler_defaults
    return "" if known is None else documents.write(scheduler_config.configuration_with(known))


def _checked_settings(cluster: Cluster, changes: dict[str, Any]) -> dict[str, Any]:
    """The changes as the cluster's columns take them."""
    if not 1 <= changes.get("poll_seconds", 1) <= 86400:
        raise Invalid("The poll interval is from 1 to 86400 seconds.", "poll_seconds")
    if "declared_zones" in changes:
        try:
            changes["declared_zones"] = sorted(
                {syntax.label_value("declared zones", zone) for zone in changes["declared_zones"]}
            )
        except PolicyError as error:
            raise Invalid(str(error), "declared_zones") from error
    if "node_controller" in changes:
        changes["node_controller"] = node_controller.changed(cluster.node_controller, changes["node_controller"])
    if "scheduler_profiles" in changes:
        changes["scheduler_profiles"] = scheduler_profiles.checked(changes["scheduler_profiles"])
    if "scheduler_configuration" in changes:
        changes["scheduler_defaults"] = _scheduler_defaults(changes.pop("scheduler_configuration"))
    if changes.get("declared_zones") and not changes.get("can_grow", cluster.can_grow):
        raise Invalid("Zones without nodes can be declared only for a cluster that can grow.", "declared_zones")
    return changes


def configure(actor: Actor, cluster: Cluster, **changes: Any) -> Cluster:
    # Whoever may start a rebalance of the whole cluster may also stop one.
    actor.require(Role.OPERATOR if changes.keys() <= {"paused"} else Role.ADMIN, cluster.name)
    changes = _checked_settings(cluster, changes)
    after = {name: value for name, value in changes.items() if getattr(cluster, name) != value}
    if after:
        with transaction.atomic():
            before = {name: getattr(cluster, name) for name in after}
            Cluster.objects.filter(name=cluster.name).update(**after, analysis_due=True, next_poll_at=timezone.now())
            summary = f"Changed {', '.join(after)}."
            audit.record(
                actor.name,
                "configure-cluster",
                cluster.name,
                audit.WHOLE_CLUSTER,
                summary,
                before=before,
                after=after,
            )
        if after.keys() != {"paused"}:
            sync.reanalyse(cluster)
    mirror.reread(cluster)
    return cluster


@transaction.atomic
def remove(actor: Actor, cluster: Cluster) -> None:
    """Drops the mirror and the schedules. Audit rows, policies, objectives and a live cluster's history stay."""
    actor.require(Role.ADMIN)
    # Whoever adds rows to a cluster locks it first. The cascade would miss those of a sync that has yet to commit.
    Cluster.objects.select_for_update().filter(name=cluster.name).first()
    if job := Job.objects.filter(cluster=cluster.name, state__in=Job.OPEN).first():
        raise Conflict(f"Job {job.pk} is still working on {cluster.name}. Wait for it, or cancel it.")
    audit.record(actor.name, "remove-cluster", cluster.name, audit.WHOLE_CLUSTER, f"Removed cluster {cluster.name}.")
    Schedule.objects.filter(cluster=cluster.name).delete()
    Outage.objects.filter(cluster=cluster.name, ended_at=None).update(ended_at=timezone.now())
    evidence_rows.note_removal(cluster)
    # Whatever takes this name next must not be patched on the strength of a decision about another cluster.
    DefaultPolicy.objects.filter(cluster=cluster.name).update(mode=DefaultPolicy.Mode.REPORT)
    if cluster.imported:
        _forget_file(cluster)
    cluster.delete()
