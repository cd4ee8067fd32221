"""Assesses the workloads that a change can reach, and stores the results that changed along with their history."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from django.db import connection
from django.utils import timezone

from placement import engine, models
from placement.engine.cluster.difference import Difference
from placement.engine.cluster.kinds import BATCH_KINDS
from placement.engine.cluster.objects import Key, Workload
from placement.engine.constraints import ownership
from placement.engine.findings.assess import Assessment, ordered
from placement.engine.findings.basis import Basis, RecordingState, Review
from placement.models import Cluster
from placement.services.base import database
from placement.services.mirroring import governing, mirror
from placement.services.mirroring.mirror import encode

Health = models.Workload.Health
_SAMPLED = ("replicas", "zones", "pending", "rolling", "template_digest")


def health(unmuted_severities: Iterable[str], verdicts: Mapping[str, Mapping[str, str]]) -> Health:
    severities, answers = set(unmuted_severities), {verdict["answer"] for verdict in verdicts.values()}
    if "critical" in severities:
        return Health.CRITICAL
    if "warning" in severities:
        return Health.WARNING
    if "unknown" in answers:
        return Health.UNKNOWN
    return Health.OK if verdicts["survives_zone_loss"]["answer"] == "yes" else Health.NOT_APPLICABLE


class _Grounds(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The `basis` column."""

    # Of all that the result depends on besides the cluster's objects: the code, settings, policies and mutes.
    circumstances: str
    findings_digest: str
    basis: Basis


class _Stored(NamedTuple):
    pk: int
    digest: str
    basis: str


@dataclass
class Results:
    cluster: str
    ids: dict[Key, int]
    rows: dict[Key, dict[str, Any]] = field(default_factory=dict)
    # Of workloads whose result is the same as before, on other grounds.
    bases: list[tuple[str, int]] = field(default_factory=list)
    findings: dict[Key, list[dict[str, Any]]] = field(default_factory=dict)
    samples: list[dict[str, Any]] = field(default_factory=list)
    gone: list[tuple[int]] = field(default_factory=list)
    caught_up: list[int] = field(default_factory=list)

    def commit(self) -> None:
        ids = self.ids
        models.AppliedPolicy.objects.filter(pk__in=self.caught_up).update(awaited=False)
        outdated = [(ids[key],) for key in self.findings if key in ids]
        database.delete(models.Finding, ["workload_id"], [*self.gone, *outdated])
        database.delete(models.Workload, ["id"], self.gone)
        database.upsert(models.Workload, ("cluster_id", "namespace", "name", "kind"), list(self.rows.values()))
        database.update(models.Workload, "basis", self.bases)
        if self.findings.keys() - ids.keys():
            stored = models.Workload.objects.filter(cluster=self.cluster).order_by()
            ids = {Key(*key): pk for pk, *key in stored.values_list("pk", *Key._fields)}
        findings = [{"workload_id": ids[key], **each} for key, found in self.findings.items() for each in found]
        database.upsert(models.Finding, (), findings)
        database.upsert(models.Sample, (), self.samples)


def _digest(*values: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(values, order="deterministic"), digest_size=16).hexdigest()


@cache
def _code_digest() -> str:
    """Results that other code has stored are never taken over, even under the same version number."""
    files = [*sorted(Path(engine.__file__).parent.rglob("*.py")), Path(governing.__file__), Path(__file__)]
    return _digest(*(file.read_bytes() for file in files))


def _mutes(cluster: Cluster) -> dict[Key, dict[str, str]]:
    mutes: dict[Key, dict[str, str]] = {}
    for mute in models.Mute.objects.filter(cluster=cluster.name).order_by("code"):
        mutes.setdefault(mute.key, {})[mute.code] = mute.reason
    return mutes


def analyse(cluster: Cluster, state: RecordingState, difference: Difference) -> Results:
    """The stored results must be those of the snapshot before `difference`. Those that still hold are kept."""
    snapshot = state.snapshot
    rows = models.Workload.objects.filter(cluster=cluster).order_by().values_list(*Key._fields, *_Stored._fields)
    stored = {Key(*row[:3]): _Stored(*row[3:]) for row in rows}
    decisions, mutes, review = governing.Decisions.of(cluster.name), _mutes(cluster), Review(difference, state)
    shared = _digest(_code_digest(), mirror.settings_of(cluster), decisions.defaults)
    results = Results(cluster.name, {key: each.pk for key, each in stored.items()}, caught_up=decisions.caught_up)
    results.gone = [(each.pk,) for key, each in stored.items() if key not in snapshot.workloads]
    for key, workload in snapshot.workloads.items():
        known, muted, decided = stored.get(key), mutes.get(key, {}), decisions.about(key)
        circumstances = _digest(shared, muted, decided) if muted or decided else shared
        grounds = _grounds(known)
        if grounds and grounds.circumstances == circumstances and review.holds(workload, grounds.basis):
            continue
        assessment, basis = state.assess(workload)
        drift, standing = decisions.judge(state, workload, assessment.constraints)
        if drift:
            assessment = msgspec.structs.replace(assessment, findings=ordered([*assessment.findings, *drift]))
        governance = {"standing": standing, "group": snapshot.groups.get(key)}
        digest = _digest(_code_digest(), workload, assessment, muted, governance)
        new_grounds = _Grounds(circumstances, _digest(_code_digest(), assessment.findings, muted), basis)
        if known and known.digest == digest:
            results.bases += [(encode(new_grounds), known.pk)] if new_grounds != grounds else []
            continue
        row, findings = _rows(workload, assessment, muted)
        row |= msgspec.to_builtins(governance | {"managers": ownership.managers(workload)})
        results.rows[key] = row | {"cluster_id": cluster.name, "digest": digest, "basis": encode(new_grounds)}
        if grounds is None or grounds.findings_digest != new_grounds.findings_digest:
            results.findings[key] = findings
    results.samples = _samples(results)
    return results


def _grounds(known: _Stored | None) -> _Grounds | None:
    try:
        return msgspec.json.decode(known.basis, type=_Grounds) if known else None
    except msgspec.DecodeError:
        # Another release wrote it.
        return None


def _samples(results: Results) -> list[dict[str, Any]]:
    """A row of history for each workload whose distribution is not the stored one."""
    rows = {key: row for key, row in results.rows.items() if key.kind not in (*BATCH_KINDS, "Pod", "Node")}
    known = [results.ids[key] for key in rows if key in results.ids]
    last = models.Workload.objects.only(*_SAMPLED).order_by().in_bulk(known)
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    return [
        {each: row[each] for each in (*Key._fields, *_SAMPLED)} | {"cluster": results.cluster, "at": now}
        for key, row in rows.items()
        if not (before := last.get(results.ids.get(key)))
        or any(getattr(before, each) != row[each] for each in _SAMPLED)
    ]


def _rows(
    workload: Workload, assessment: Assessment, muted: dict[str, str]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    row = msgspec.to_builtins(assessment)
    findings: list[dict[str, Any]] = [
        {name: value for name, value in each.items() if name != "fields"}
        | {"position": position, "muted_reason": muted.get(each["code"], "")}
        for position, each in enumerate(row.pop("findings"))
    ]
    severities = (each["severity"] for each in findings if not each["muted_reason"])
    facts = {"value": encode(workload), "editable": workload.editable, "replicas": workload.replicas}
    facts["template_digest"] = workload.template_digest
    return row | workload.key._asdict() | facts | {"health": health(severities, row["verdicts"]).value}, findings
