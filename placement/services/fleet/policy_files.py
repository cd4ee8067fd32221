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
from placement.services.mirroring import mirror, names, sync
from placement.services.mirroring.names import NameCheck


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

    @property
    def subject(self) -> str:
        return f"default {self.name}"


class _Workload(_Entry):
    namespace: str
    kind: str
    name: str
    constraints: str
    delivery: Literal["cluster", "git"] = "cluster"

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)

    @property
    def subject(self) -> str:
        return str(self.key)


class _File(_Entry):
    api_version: Literal["zonewise.io/v1"]
    kind: Literal["Policies"]
    defaults: list[_Default] | None = None
    workloads: list[_Workload] | None = None


def export(actor: Actor, cluster: Cluster) -> str:
    """Writes the defaults and the workloads' own policies that the actor can see."""
    default_rows = actor.visible(DefaultPolicy).filter(cluster=cluster.name)
    own_policies = actor.visible(AppliedPolicy).filter(cluster=cluster.name, default="").order_by(*Key._fields)
    file = _File(
        api_version="zonewise.io/v1",
        kind="Policies",
        defaults=[_Default(**defaults.settings_of(default)) for default in default_rows],
        workloads=[_workload_entry(policy) for policy in own_policies],
    )
    return documents.write(msgspec.to_builtins(file))


def _workload_entry(policy: AppliedPolicy) -> _Workload:
    return _Workload(
        namespace=policy.namespace,
        kind=policy.kind,
        name=policy.name,
        constraints=policy.constraints,
        delivery="git" if policy.through_git else "cluster",
    )


def import_file(
    actor: Actor, cluster: Cluster, data: bytes, *, dry_run: bool = False, name_check: NameCheck | None = None
) -> list[str]:
    """Stores all of the file's policies or none, and returns a sentence for each one that changed.

    It patches no workload and deletes no policy.
    """
    name_check = name_check or NameCheck()
    entries = _read_entries(data)
    state = ClusterState(mirror.load(cluster))
    changes = []
    seen = set()
    with transaction.atomic():
        for entry in entries:
            try:
                if entry.subject in seen:
                    raise Invalid("It is in the file twice.")
                seen.add(entry.subject)
                if isinstance(entry, _Workload):
                    changed = _import_workload(actor, cluster, state, entry, name_check)
                else:
                    changed = _import_default(actor, cluster, entry, name_check)
            except ServiceError as error:
                raise type(error)(f"Nothing was imported. In {entry.subject}: {error}", "file") from error
            if changed:
                changes.append(f"Saved {entry.subject}.")
        transaction.set_rollback(dry_run)
    if not dry_run:
        sync.reanalyse(cluster)
    return changes


def _read_entries(data: bytes) -> list[_Default | _Workload]:
    try:
        files = msgspec.convert(documents.read(data), list[_File])
    except msgspec.ValidationError as error:
        raise Invalid(f"This is not a Zonewise policy file: {error}.", "file") from error
    if not files:
        raise Invalid("The file is empty.", "file")
    entries: list[_Default | _Workload] = []
    for file in files:
        entries += file.defaults or []
        entries += file.workloads or []
    return entries


def _import_workload(
    actor: Actor, cluster: Cluster, state: ClusterState, entry: _Workload, name_check: NameCheck
) -> bool:
    """Stores a workload's own policy, and returns whether that changed anything."""
    policy = previews.parse(entry.constraints)
    through_git = entry.delivery == "git"
    changed = policies.expect(actor, cluster, state, entry.key, line.format_line(policy), through_git=through_git)
    doubts = names.of_places(cluster, policy, "file")
    name_check.review(doubts, accepted=() if changed else doubts)
    return changed


def _import_default(actor: Actor, cluster: Cluster, entry: _Default, name_check: NameCheck) -> bool:
    """Stores a default, and returns whether that changed anything."""
    # Only visible ones are looked at, because a refusal to change another namespace's would name that namespace.
    existing = actor.visible(DefaultPolicy).filter(cluster=cluster.name, name=entry.name.replace("\0", "")).first()
    default = existing or DefaultPolicy(cluster=cluster.name)
    before = defaults.settings_of(default)
    # Importing the same file again, as a pipeline does at every run, must not lift a halt. With the halt hidden from
    # it, `store` writes the row only if a setting has changed.
    default.halted = ""
    defaults.store(actor, default, name_check=name_check, **msgspec.structs.asdict(entry))
    return defaults.settings_of(default) != before
