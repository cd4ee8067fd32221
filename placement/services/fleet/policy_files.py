"""A cluster's policies as one YAML file, so that they can live in Git."""

from typing import Literal

import msgspec
from django.db import transaction

from placement.engine.cluster.objects import Key
from placement.engine.constraints import line
from placement.engine.scheduler.state import ClusterState
from placement.models import AppliedPolicy, Cluster, DefaultPolicy
from placement.services.base import documents
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, ServiceError
from placement.services.editing import policies, previews
from placement.services.fleet import defaults
from placement.services.mirroring import mirror, sync


class _Entry(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, rename="camel", kw_only=True):
    pass


class _Default(_Entry):
    name: str
    constraints: str
    namespace: str = ""
    selector: str = ""
    mode: Literal["report", "enforce"] = "report"
    time_zone: str = "UTC"
    windows: list[str] = []
    include_system: bool = False
    include_sole_replicas: bool = False
    include_recreate: bool = False


class _Workload(_Entry):
    namespace: str
    kind: str
    name: str
    constraints: str
    delivery: Literal["cluster", "git"] = "cluster"


class _File(_Entry):
    api_version: Literal["zonewise.io/v1"]
    kind: Literal["Policies"]
    defaults: list[_Default] | None = None
    workloads: list[_Workload] | None = None


def export(actor: Actor, cluster: Cluster) -> str:
    own = actor.visible(AppliedPolicy).filter(cluster=cluster.name, default="").order_by(*Key._fields)
    file = _File(
        "zonewise.io/v1",
        "Policies",
        [_Default(**defaults.settings_of(each)) for each in actor.visible(DefaultPolicy).filter(cluster=cluster.name)],
        [_Workload(*each.key, each.constraints, "git" if each.through_git else "cluster") for each in own],
    )
    return documents.write(msgspec.to_builtins(file))


def import_file(actor: Actor, cluster: Cluster, data: bytes, *, dry_run: bool = False) -> list[str]:
    """All or nothing. Patches nothing and deletes nothing. Returns what it changed."""
    try:
        files = msgspec.convert(documents.read(data), list[_File])
    except msgspec.ValidationError as error:
        raise Invalid(f"This is not a Zonewise policy file: {error}.", "file") from error
    if not files:
        raise Invalid("The file is empty.", "file")
    entries: list[_Default | _Workload] = [
        each for file in files for each in (*(file.defaults or ()), *(file.workloads or ()))
    ]
    state, changes, seen = ClusterState(mirror.load(cluster)), [], set()
    with transaction.atomic():
        for entry in entries:
            subject = (
                f"default {entry.name}"
                if isinstance(entry, _Default)
                else str(Key(entry.namespace, entry.kind, entry.name))
            )
            try:
                if subject in seen:
                    raise Invalid("It is in the file twice.")
                seen.add(subject)
                changes += [f"Saved {subject}."] * _import_entry(actor, cluster, state, entry)
            except ServiceError as error:
                raise type(error)(f"Nothing was imported. In {subject}: {error}", "file") from error
        transaction.set_rollback(dry_run)
    if not dry_run:
        sync.reanalyse(cluster)
    return changes


def _import_entry(actor: Actor, cluster: Cluster, state: ClusterState, entry: _Default | _Workload) -> bool:
    if isinstance(entry, _Workload):
        key, constraints = (
            Key(entry.namespace, entry.kind, entry.name),
            line.format_line(previews.parse(entry.constraints)),
        )
        return policies.expect(actor, cluster, state, key, constraints, through_git=entry.delivery == "git")
    # A refusal to change another namespace's default would name that namespace.
    row = actor.visible(DefaultPolicy).filter(
        cluster=cluster.name, name=entry.name.replace("\0", "")
    ).first() or DefaultPolicy(cluster=cluster.name)
    before, halted = defaults.settings_of(row), row.halted
    # Importing the same file again, as a pipeline does at every run, must not lift a halt.
    row.halted = ""
    defaults.store(actor, row, **msgspec.structs.asdict(entry))
    changed = before != defaults.settings_of(row)
    row.halted = "" if changed else halted
    return changed
