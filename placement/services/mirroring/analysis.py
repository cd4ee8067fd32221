"""Assesses the workloads that a change can reach, and stores the results that changed along with their history."""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from django.db import connection
from django.utils import timezone

from placement import models, progress
from placement.engine.cluster import kinds
from placement.engine.cluster.difference import Difference
from placement.engine.cluster.objects import Key, Workload
from placement.engine.constraints import ownership
from placement.engine.findings.assess import Assessment, failed, ordered, with_judgement
from placement.engine.findings.basis import Basis, RecordingState, Review
from placement.engine.findings.subject import Muting
from placement.engine.objectives.judge import Judge, unjudged
from placement.engine.objectives.judgement import Judgement
from placement.models import Cluster
from placement.services.base import database
from placement.services.mirroring import chores, governing, mirror, outlooks, version
from placement.services.mirroring.mirror import encode

logger = logging.getLogger(__name__)

Health = models.Workload.Health
_SAMPLED = ("replicas", "zones", "pending", "rolling", "template_digest")
_JSON_COLUMNS = database.json_columns(models.Workload).difference(_SAMPLED)


def health(unmuted_severities: Iterable[str], verdicts: Mapping[str, Mapping[str, str]]) -> Health:
    severities = set(unmuted_severities)
    answers = {verdict["answer"] for verdict in verdicts.values()}
    if "critical" in severities:
        return Health.CRITICAL
    if "warning" in severities:
        return Health.WARNING
    if "unknown" in answers:
        return Health.UNKNOWN
    return Health.OK if verdicts["survives_zone_loss"]["answer"] == "yes" else Health.NOT_APPLICABLE


class _Grounds(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What a stored result rests on. It is kept in the workload's `basis` column."""

    # Of all that the result depends on besides the cluster's objects: the code, settings, policies, mutes and
    # the grounds of the judgement.
    circumstances: str
    findings_digest: str
    basis: Basis


class _Stored(NamedTuple):
    pk: int
    digest: str
    basis: str


@dataclass
class Results:
    """What an analysis has to write, worked out before the transaction."""

    cluster: str
    ids: dict[Key, int]
    rows: dict[Key, dict[str, Any]] = field(default_factory=dict)
    # Of workloads whose result is the same as before, on other grounds.
    bases: list[tuple[str, int]] = field(default_factory=list)
    findings: dict[Key, list[dict[str, Any]]] = field(default_factory=dict)
    samples: list[dict[str, Any]] = field(default_factory=list)
    gone: list[tuple[int]] = field(default_factory=list)
    caught_up: list[int] = field(default_factory=list)
    at: datetime = field(default_factory=timezone.now)
    # Of the workloads that were judged anew.
    judgements: dict[Key, Judgement | None] = field(default_factory=dict)

    def commit(self) -> None:
        ids = self.ids
        models.AppliedPolicy.objects.filter(pk__in=self.caught_up).update(awaited=False)
        outdated = [(ids[key],) for key in self.findings if key in ids]
        database.delete(models.Finding, ["workload_id"], [*self.gone, *outdated])
        database.delete(models.Workload, ["id"], self.gone)
        # The workload is encoded only now, so that the copies of all are never in memory together.
        rows = (row | {"value": encode(row["value"])} for row in self.rows.values())
        database.upsert(models.Workload, ("cluster_id", "namespace", "name", "kind"), rows)
        database.update(models.Workload, "basis", self.bases)
        if self.findings.keys() - ids.keys():
            stored = models.Workload.objects.filter(cluster=self.cluster).order_by()
            ids = {Key(*key): pk for pk, *key in stored.values_list("pk", *Key._fields)}
        findings = []
        for key, of_workload in self.findings.items():
            findings += [{"workload_id": ids[key], **finding} for finding in of_workload]
        database.upsert(models.Finding, (), findings)
        database.upsert(models.Sample, (), self.samples)


def _digest(*values: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(values, order="deterministic"), digest_size=16).hexdigest()


def _code_digest() -> str:
    """Results that other code has stored are never taken over, even under the same version number."""
    return version.current()


def analyse(cluster: Cluster, state: RecordingState, difference: Difference) -> Results:
    """Assesses each workload whose stored result may no longer hold.

    The stored results must be those of the snapshot before `difference`.
    """
    workloads = state.snapshot.workloads
    rows = models.Workload.objects.filter(cluster=cluster).order_by().values_list(*Key._fields, *_Stored._fields)
    stored = {Key(*row[:3]): _Stored(*row[3:]) for row in rows}
    decisions = governing.Decisions.of(cluster.name)
    mutes = governing.mutes_of(cluster.name)
    review = Review(difference, state)
    shared_circumstances = _digest(_code_digest(), mirror.settings_of(cluster), decisions.defaults)
    judge = Judge(state, outlooks.of(cluster, state.snapshot, state))
    results = Results(
        cluster.name,
        ids={key: known.pk for key, known in stored.items()},
        gone=[(known.pk,) for key, known in stored.items() if key not in workloads],
        caught_up=decisions.caught_up,
    )
    for done, (key, workload) in enumerate(workloads.items()):
        progress.note(f"{done:,} of {len(workloads):,} workloads assessed")
        muted = mutes.get(key, {})
        decided = decisions.about(key)
        grounds = _grounds(stored.get(key))
        try:
            circumstances = _digest(shared_circumstances, muted, decided, judge.grounds(key))
            if grounds and grounds.circumstances == circumstances and review.holds(workload, grounds.basis):
                continue
            judgement = results.judgements[key] = judge.of(key)
            assessed = _assess(cluster, state, decisions, workload, judgement, muted, circumstances)
        except Exception as error:
            logger.exception("Could not assess %s in %s", key, cluster.name)
            assessed = _not_assessed(state, workload, error)
            results.judgements[key] = unjudged(state, workload, assessed.assessment.unknown_cause)
        _add_if_changed(results, assessed, stored.get(key), grounds)
    results.samples = _samples(results)
    return results


class _Assessed(NamedTuple):
    workload: Workload
    assessment: Assessment
    # Reasons by the code of each muted finding.
    muted: dict[str, str]
    # The columns that are no part of the assessment: its standing, its group and its judgement.
    governance: dict[str, object]
    grounds: _Grounds


def _assess(
    cluster: Cluster,
    state: RecordingState,
    decisions: governing.Decisions,
    workload: Workload,
    judgement: Judgement | None,
    mutes: dict[str, Muting],
    circumstances: str,
) -> _Assessed:
    assessment, basis = state.assess(workload)
    assessment = with_judgement(assessment, judgement, workload.namespace)
    # A policy cannot be held against a manifest that could not be read, and no default is due on a guess.
    from_records, standing = (
        ([], None) if assessment.unknown_cause else decisions.judge(state, workload, assessment.constraints)
    )
    if not cluster.imported:
        from_records += chores.foreign_marks(cluster.name, state.snapshot, workload)
    if from_records:
        assessment = msgspec.structs.replace(assessment, findings=ordered([*assessment.findings, *from_records]))
    muted = governing.muted_among(assessment.findings, mutes)
    governance: dict[str, object] = {"standing": standing, "group": state.snapshot.groups.get(workload.key)}
    governance |= _judgement_columns(judgement)
    grounds = _Grounds(circumstances, _digest(_code_digest(), assessment.findings, muted), basis)
    return _Assessed(workload, assessment, muted, governance, grounds)


def _not_assessed(state: RecordingState, workload: Workload, error: Exception) -> _Assessed:
    """A result that says why there is none, and that the next analysis does not take over."""
    grounds = _Grounds("", "", Basis(everything=True))
    assessment = failed(state, workload, error)
    governance = {"standing": None, "group": None} | _judgement_columns(
        unjudged(state, workload, assessment.unknown_cause)
    )
    return _Assessed(workload, assessment, {}, governance, grounds)


def _judgement_columns(judgement: Judgement | None) -> dict[str, object]:
    if judgement is None:
        return {"result": "", "down": False, "judgement": None}
    return {"result": judgement.result, "down": judgement.down, "judgement": judgement}


def _add_if_changed(results: Results, assessed: _Assessed, known: _Stored | None, old_grounds: _Grounds | None) -> None:
    """Adds as little as will do: nothing, only the new grounds, the workload's row, or its findings too."""
    workload, assessment, muted, governance, grounds = assessed
    digest = _digest(_code_digest(), workload, assessment, muted, governance)
    if known and known.digest == digest:
        if grounds != old_grounds:
            results.bases.append((encode(grounds), known.pk))
        return
    row, findings = _rows(workload, assessment, muted)
    row |= governance | {"managers": ownership.managers(workload)}
    # Rows wait for the transaction, and as Python's dictionaries they would take several times the memory.
    for column in _JSON_COLUMNS:
        if row[column] is not None:
            row[column] = msgspec.Raw(encode(row[column]))
    results.rows[workload.key] = row | {"cluster_id": results.cluster, "digest": digest, "basis": encode(grounds)}
    if old_grounds is None or old_grounds.findings_digest != grounds.findings_digest:
        results.findings[workload.key] = findings


def _grounds(known: _Stored | None) -> _Grounds | None:
    try:
        return msgspec.json.decode(known.basis, type=_Grounds) if known else None
    except msgspec.DecodeError:
        # Another release wrote it.
        return None


def _samples(results: Results) -> list[dict[str, Any]]:
    """A row of history for each workload whose distribution is not the stored one."""
    rows = {key: row for key, row in results.rows.items() if kinds.of(key.kind).has_history}
    known_ids = [results.ids[key] for key in rows if key in results.ids]
    stored = models.Workload.objects.only(*_SAMPLED).order_by().in_bulk(known_ids)
    now = connection.ops.adapt_datetimefield_value(results.at)
    samples = []
    for key, row in rows.items():
        before = stored.get(results.ids.get(key))
        if before is None or any(getattr(before, column) != row[column] for column in _SAMPLED):
            sampled = {column: row[column] for column in (*Key._fields, *_SAMPLED)}
            samples.append(sampled | {"cluster": results.cluster, "at": now})
    return samples


def _rows(
    workload: Workload, assessment: Assessment, muted: dict[str, str]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The columns of the workload's row, and those of each of its findings."""
    row = msgspec.to_builtins(assessment)
    findings = row.pop("findings")
    for position, finding in enumerate(findings):
        # The fields are for the engine's own logic, and have no column.
        del finding["fields"]
        finding["position"] = position
        finding["muted_reason"] = muted.get(finding["code"], "")
    unmuted_severities = [finding["severity"] for finding in findings if not finding["muted_reason"]]
    row |= workload.key._asdict()
    row |= {
        "value": workload,
        "editable": workload.editable,
        "replicas": workload.replicas,
        "replicas_known": workload.replicas_known,
        "template_digest": workload.template_digest,
        "health": health(unmuted_severities, row["verdicts"]).value,
    }
    return row, findings
