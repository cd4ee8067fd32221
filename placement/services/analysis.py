"""Assesses every workload, and stores the results that changed along with their history."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from django.db import connection
from django.utils import timezone

from placement import models
from placement.engine import ownership
from placement.engine.findings.assess import Assessment, assess, ordered
from placement.engine.objects import BATCH_KINDS, Key, Workload
from placement.engine.state import ClusterState
from placement.models import Cluster
from placement.services import database
from placement.services.governing import Decisions
from placement.services.mirror import encode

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


@dataclass
class Results:
    cluster: str
    rows: dict[Key, dict[str, Any]] = field(default_factory=dict)
    findings: dict[Key, list[dict[str, Any]]] = field(default_factory=dict)
    samples: list[dict[str, Any]] = field(default_factory=list)
    gone: list[tuple[int]] = field(default_factory=list)
    caught_up: list[int] = field(default_factory=list)

    def commit(self) -> None:
        models.AppliedPolicy.objects.filter(pk__in=self.caught_up).update(awaited=False)
        database.upsert(models.Workload, ("cluster_id", "namespace", "name", "kind"), list(self.rows.values()))
        stored = models.Workload.objects.filter(cluster=self.cluster).order_by()
        ids = {Key(*key): pk for pk, *key in stored.values_list("pk", *Key._fields)} if self.rows else {}
        database.delete(models.Finding, ["workload_id"], [*self.gone, *((ids[key],) for key in self.rows)])
        database.delete(models.Workload, ["id"], self.gone)
        findings = [{"workload_id": ids[key], **each} for key, found in self.findings.items() for each in found]
        database.upsert(models.Finding, (), findings)
        database.upsert(models.Sample, (), self.samples)


def analyse(cluster: Cluster, state: ClusterState) -> Results:
    columns = (*Key._fields, "pk", "digest", *_SAMPLED)
    stored = {
        Key(*row[:3]): row[3:]
        for row in models.Workload.objects.filter(cluster=cluster).order_by().values_list(*columns)
    }
    decisions = Decisions.of(cluster.name)
    mutes: dict[Key, dict[str, str]] = {}
    for mute in models.Mute.objects.filter(cluster=cluster.name):
        mutes.setdefault(mute.key, {})[mute.code] = mute.reason
    results = Results(
        cluster.name, gone=[(row[0],) for key, row in stored.items() if key not in state.snapshot.workloads]
    )
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    for key, workload in state.snapshot.workloads.items():
        assessment = assess(state, workload)
        drift, standing = decisions.judge(state, workload, assessment.constraints)
        if drift:
            assessment = msgspec.structs.replace(assessment, findings=ordered([*assessment.findings, *drift]))
        governance = {"standing": standing, "group": state.snapshot.groups.get(key)}
        muted = mutes.get(key, {})
        digest = hashlib.blake2b(
            msgspec.json.encode([workload, assessment, muted, governance]), digest_size=16
        ).hexdigest()
        _, known_digest, *last_sample = stored.get(key, (None, None))
        if digest != known_digest:
            row, results.findings[key] = _rows(workload, assessment, muted)
            results.rows[key] = (
                row
                | msgspec.to_builtins(governance | {"managers": ownership.managers(workload)})
                | {"cluster_id": cluster.name, "digest": digest}
            )
            if last_sample != [row[each] for each in _SAMPLED] and key.kind not in (
                *BATCH_KINDS,
                "Pod",
                "Node",
            ):
                sample = {each: row[each] for each in (*Key._fields, *_SAMPLED)}
                results.samples.append(sample | {"cluster": cluster.name, "at": now})
    results.caught_up = decisions.caught_up
    return results


def _rows(
    workload: Workload, assessment: Assessment, muted: dict[str, str]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    row = msgspec.to_builtins(assessment)
    findings = [
        {**each, "position": position, "muted_reason": muted.get(each["code"], "")}
        for position, each in enumerate(row.pop("findings"))
    ]
    severities = (each["severity"] for each in findings if not each["muted_reason"])
    facts = {"value": encode(workload), "editable": workload.editable, "replicas": workload.replicas}
    facts["template_digest"] = workload.template_digest
    return row | workload.key._asdict() | facts | {"health": health(severities, row["verdicts"]).value}, findings
