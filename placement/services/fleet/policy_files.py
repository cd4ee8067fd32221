"""A cluster's policies as one YAML file, so that they can live in Git."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Literal

import msgspec
from django.db import transaction

from placement.engine.cluster import kinds
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import intent, line
from placement.engine.constraints.intent import Intent, RuleName
from placement.engine.constraints.policy import PolicyError
from placement.engine.findings.subject import Severity
from placement.engine.scheduler.state import ClusterState
from placement.models import AppliedPolicy, Cluster, DefaultPolicy, Mute, Role
from placement.services.base import documents
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound, ServiceError
from placement.services.editing import policies, previews
from placement.services.fleet import defaults, objective_entries, pools
from placement.services.fleet.objective_entries import ExemptionEntry, ObjectiveEntry
from placement.services.fleet.pool_statements import Statement
from placement.services.mirroring import mirror, mutes, names, sync, workloads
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


class _OfWorkload(_Entry, kw_only=True):
    namespace: str
    kind: str
    name: str
    # The workload is known not to exist, so its name is no misspelling.
    orphaned: bool = False

    @property
    def key(self) -> Key:
        return Key(self.namespace, kinds.from_spelling(self.kind), self.name)


class _Workload(_OfWorkload, kw_only=True):
    constraints: str
    delivery: Literal["cluster", "git"] = "cluster"
    # An export always states these. Without them, the line is read as an edit of the workload as it is.
    written_rules: list[RuleName] | None = None
    also: list[str] = []

    @property
    def subject(self) -> str:
        return str(self.key)


class _Mute(_OfWorkload, kw_only=True):
    code: str
    reason: str
    severity: Severity | None = None
    until: date | None = None

    @property
    def subject(self) -> str:
        return f"the mute of {self.code} for {self.key}"


class _File(_Entry):
    api_version: Literal["zonewise.io/v1"]
    kind: Literal["Policies"]
    defaults: list[_Default] | None = None
    workloads: list[_Workload] | None = None
    mutes: list[_Mute] | None = None
    objectives: list[ObjectiveEntry] | None = None
    exemptions: list[ExemptionEntry] | None = None
    pools: list[Statement] | None = None


_AnyEntry = _Default | _Workload | _Mute | ObjectiveEntry | ExemptionEntry


def export(actor: Actor, cluster: Cluster) -> str:
    """Writes the defaults, workloads' policies, mutes, objectives, exemptions and pools that the actor can see."""
    default_rows = actor.visible(DefaultPolicy).filter(cluster=cluster.name)
    own_policies = actor.visible(AppliedPolicy).filter(cluster=cluster.name, default="").order_by(*Key._fields)
    file = _File(
        api_version="zonewise.io/v1",
        kind="Policies",
        defaults=[_Default(**defaults.settings_of(default)) for default in default_rows],
        workloads=[_workload_entry(policy) for policy in policies.with_status(own_policies)],
        mutes=[_mute_entry(mute) for mute in mutes.listed(actor, cluster.name)] or None,
        objectives=objective_entries.exported_objectives(actor, cluster) or None,
        exemptions=objective_entries.exported_exemptions(actor, cluster) or None,
        pools=pools.statements(actor, cluster) or None,
    )
    return documents.write(msgspec.to_builtins(file))


def _workload_entry(policy: AppliedPolicy) -> _Workload:
    return _Workload(
        namespace=policy.namespace,
        kind=policy.kind,
        name=policy.name,
        constraints=policy.constraints,
        delivery="git" if policy.through_git else "cluster",
        written_rules=list(policy.intent.written_rules),
        also=list(policy.intent.also),
        orphaned=policy.status == "orphaned",
    )


def _mute_entry(mute: Mute) -> _Mute:
    terms = {"code": mute.code, "reason": mute.reason, "severity": mute.severity or None, "until": mute.until}
    return msgspec.convert({**mute.key._asdict(), **terms, "orphaned": mute.status == "orphaned"}, _Mute)


def import_file(
    actor: Actor,
    cluster: Cluster,
    data: bytes,
    *,
    dry_run: bool = False,
    name_check: NameCheck | None = None,
    prune: bool = False,
) -> list[str]:
    """Stores all of the file's policies or none, and returns a sentence for each one that changed.

    It patches no workload and deletes no policy. With `prune`, it deletes the objectives, exemptions and stated pools
    that the file's lists leave out. A file with no such list says nothing of them, and deletes none.
    """
    name_check = name_check or NameCheck()
    files = _read_files(data)
    snapshot = mirror.load(cluster)
    seen: set[str] = set()
    with transaction.atomic():
        # Pools come first, because a policy may choose a zone that only a pool offers.
        changes = _import_pools(actor, cluster, snapshot, files, name_check, prune=prune)
        if changes:
            # A copy, so that the caller's does not show what may yet be rolled back.
            cluster = Cluster.objects.get(name=cluster.name)
        state = ClusterState(mirror.with_settings(snapshot, cluster))
        importer = objective_entries.Importer(actor, cluster, state.snapshot, name_check)
        for entry in _entries_of(files):
            with _importing(entry.subject, seen):
                if isinstance(entry, _Workload):
                    changed = _import_workload(actor, cluster, state, entry, name_check)
                elif isinstance(entry, _Mute):
                    changed = _import_mute(actor, cluster, state, entry, name_check)
                elif isinstance(entry, _Default):
                    changed = _import_default(actor, cluster, entry, name_check)
                else:
                    changed = importer.store(entry)
            if changed:
                changes.append(f"Saved {entry.subject}.")
        if prune and any(file.objectives is not None for file in files):
            changes += importer.prune_objectives()
        if prune and any(file.exemptions is not None for file in files):
            changes += importer.prune_exemptions()
        transaction.set_rollback(dry_run)
    if not dry_run:
        sync.reanalyse(cluster)
    return changes


@contextmanager
def _importing(subject: str, seen: set[str]) -> Iterator[None]:
    """Refuses an entry that is among those seen, and says of any refusal which entry it is about."""
    try:
        if subject in seen:
            raise Invalid("It is in the file twice.")
        seen.add(subject)
        yield
    except ServiceError as error:
        raise type(error)(f"Nothing was imported. In {subject}: {error}", "file") from error


def _import_pools(
    actor: Actor, cluster: Cluster, snapshot: Snapshot, files: list[_File], name_check: NameCheck, *, prune: bool
) -> list[str]:
    changes = []
    seen: set[str] = set()
    for file in files:
        for statement in file.pools or ():
            with _importing(statement.subject, seen):
                if pools.store(actor, cluster, snapshot, statement, name_check):
                    changes.append(f"Saved {statement.subject}.")
    if prune and any(file.pools is not None for file in files) and actor.can(Role.ADMIN, cluster.name):
        for stated in pools.statements(actor, cluster):
            if stated.subject not in seen:
                pools.discard(actor, cluster, stated.name)
                changes.append(f"Withdrew what was stated of {stated.subject}.")
    return changes


def _read_files(data: bytes) -> list[_File]:
    try:
        files = msgspec.convert(documents.read(data), list[_File])
    except msgspec.ValidationError as error:
        raise Invalid(f"This is not a Zonewise policy file: {error}.", "file") from error
    if not files:
        raise Invalid("The file is empty.", "file")
    return files


def _entries_of(files: list[_File]) -> list[_AnyEntry]:
    entries: list[_AnyEntry] = []
    for file in files:
        entries += file.defaults or []
        entries += file.workloads or []
        entries += file.mutes or []
        entries += file.objectives or []
        entries += file.exemptions or []
    return entries


def _import_workload(
    actor: Actor, cluster: Cluster, state: ClusterState, entry: _Workload, name_check: NameCheck
) -> bool:
    """Stores a workload's own policy, and returns whether that changed anything."""
    actor.require(Role.OPERATOR, cluster.name, entry.namespace)
    policy = previews.parse(entry.constraints)
    through_git = entry.delivery == "git"
    by_default: list[RuleName] = ["zone"] if policy.spread == "off" else []
    meant = Intent(
        constraints=line.format_line(policy),
        written_rules=tuple(by_default if entry.written_rules is None else entry.written_rules),
        also=tuple(line.format_line(previews.parse(further)) for further in entry.also),
    )
    key, doubts = _find(actor, cluster, state, entry)
    held = policies.stored(cluster.name, key)
    if held and _is_stored(held, entry, meant):
        changed = False
    elif key not in state.snapshot.workloads:
        if not kinds.of(key.kind).mirrored_as:
            raise Invalid(f"A {key.kind} cannot have a policy.")
        absent = Workload(key.namespace, key.name, key.kind)
        changed = policies.hold(actor, cluster, absent, meant, meant.constraints, through_git=through_git)
    elif entry.written_rules is None and not entry.also:
        changed = policies.expect(actor, cluster, state, key, meant.constraints, through_git=through_git)
    else:
        workload = workloads.editable_in(state.snapshot, key)
        _require_possible(state, workload, meant)
        changed = policies.hold(actor, cluster, workload, meant, meant.constraints, through_git=through_git)
    of_places = names.of_places(cluster, policy, "file")
    name_check.review([*doubts, *of_places], accepted=[*(doubts if held else ()), *(() if changed else of_places)])
    return changed


def _is_stored(held: AppliedPolicy, entry: _Workload, meant: Intent) -> bool:
    """Whether the entry states the stored policy, as far as it goes. Earlier releases exported only the line."""
    if held.default or held.through_git != (entry.delivery == "git"):
        return False
    if entry.written_rules is None and not entry.also:
        return held.constraints == meant.constraints
    return held.intent == meant


def _require_possible(state: ClusterState, workload: Workload, meant: Intent) -> None:
    try:
        intent.realised(state, workload, meant)
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error


def _import_mute(actor: Actor, cluster: Cluster, state: ClusterState, entry: _Mute, name_check: NameCheck) -> bool:
    """Stores a mute, and returns whether that changed anything."""
    actor.require(Role.OPERATOR, cluster.name, entry.namespace)
    if mutes.has_expired(entry.until):
        name_check.warnings.append(f"Left out {entry.subject}, which expired after {entry.until}.")
        return False
    key, doubts = _find(actor, cluster, state, entry)
    is_known = Mute.objects.filter(cluster=cluster.name, **key._asdict()).exists()
    name_check.review(doubts, accepted=doubts if is_known else ())
    severity = entry.severity or ""
    return mutes.store(actor, cluster.name, key, entry.code, reason=entry.reason, severity=severity, until=entry.until)


def _find(actor: Actor, cluster: Cluster, state: ClusterState, entry: _OfWorkload) -> tuple[Key, list[names.Doubt]]:
    """Returns the key of the entry's workload, with the doubts about it if there is no such workload."""
    try:
        return workloads.in_snapshot(state.snapshot, entry.key).key, []
    except NotFound:
        doubts = names.of_absent_workload(actor, cluster.name, state.snapshot, entry.key, "file")
        return entry.key, [] if entry.orphaned else doubts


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
