"""Searches the fixes for some workloads, stores them as a plan, and starts the job that carries that out."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from msgspec.structs import replace

from placement import models, progress
from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.findings.subject import SEVERITIES, FindingCode, Severity
from placement.engine.fixes import planning
from placement.engine.fixes.remedies import Action, Advice, AdviceCode, Remainder, Remedy
from placement.engine.objectives import outlook
from placement.engine.predict.harm import ProblemCode
from placement.engine.scheduler.state import ClusterState
from placement.models import AppliedPolicy, Cluster, FixPlan, Job, Role
from placement.models.job_data import JobAction
from placement.services.base import audit, jobs
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, Invalid, NotFound, Refused
from placement.services.editing import previews
from placement.services.mirroring import identity, mirror, missing, outlooks, workloads
from placement.services.mirroring.connections import require_live
from placement.services.rebalance import plans
from placement.services.reports import forked_drills

# Each takes a few calls to the API server. The job previews every edit again before it makes it.
MOST_EDITS_DRY_RUN = 50
# These come from Zonewise's own records, of which the engine's search knows nothing.
_FROM_RECORDS = (FindingCode.POLICY_DRIFT, FindingCode.FOREIGN_MARK, FindingCode.UNSUPPORTED_FIELD)


def remedies_of(plan: FixPlan) -> list[Remedy]:
    return msgspec.convert(plan.remedies, list[Remedy])


def make(
    actor: Actor,
    cluster: Cluster,
    scope: Key,
    *,
    namespaces: Sequence[str] = (),
    least: str = "warning",
    may_fork: bool = False,
) -> FixPlan:
    """Searches the fixes on the mirror as it stands, and saves them. Blank parts of `scope` stand for everything."""
    remedies = search(actor, cluster, scope, namespaces=namespaces, least=least, may_fork=may_fork)
    subject = workloads.in_snapshot(mirror.load(cluster), scope).key if scope.name else scope
    return FixPlan.objects.create(
        cluster=cluster.name,
        **subject._asdict(),
        actor=actor.name,
        cluster_uid="" if cluster.imported else cluster.uid,
        least=least,
        remedies=msgspec.to_builtins(remedies),
    )


def search(
    actor: Actor,
    cluster: Cluster,
    scope: Key,
    *,
    namespaces: Sequence[str] = (),
    least: str = "warning",
    edits_only: bool = False,
    may_fork: bool = False,
) -> list[Remedy]:
    """Returns the remedies in the order in which to take them, and changes nothing.

    `namespaces` narrows a scope that is the whole cluster. `edits_only` is for a repository, in which no pod moves.
    `may_fork` says that the caller is a command, with no other thread.
    """
    actor.require(Role.OPERATOR, cluster.name, scope.namespace)
    if (scope.kind or scope.name) and not all(scope):
        raise Invalid("One workload is named by namespace, kind and name together.")
    workloads.check_namespaces(actor, cluster, [scope.namespace, *namespaces])
    severity = _severity(least)
    snapshot = mirror.load(cluster)
    if cluster.synced_at is None:
        raise Refused(f"There is nothing to fix yet. {cluster.stale_reason}")
    missing.require_essentials(cluster, "A fix")
    keys = _in_scope(snapshot, scope, namespaces)
    worth_fixing = models.Finding.objects.filter(
        workload__cluster=cluster, severity__in=SEVERITIES[: SEVERITIES.index(severity) + 1], muted_reason=""
    )
    if _is_large(snapshot) and not scope.name and not _lacks_forecast(cluster, snapshot):
        troubled = _codes_by_workload(worth_fixing)
        keys = [key for key in keys if key in troubled]
    request = dataclasses.replace(
        _request(cluster, snapshot, keys, drills_all=not scope.name, may_fork=may_fork),
        least=severity,
        vet=None if cluster.imported else _DryRuns(actor, cluster),
        with_alternatives=bool(scope.name),
        edits_only=edits_only,
    )
    return _with_findings_from_records(planning.plan(snapshot, request), worth_fixing, set(keys))


def on_the_model(cluster: Cluster, keys: Sequence[Key]) -> list[Remedy]:
    """Searches with no dry run, and so for anyone who may see these workloads. The caller checks that."""
    snapshot = mirror.load(cluster)
    # A poll may have removed one since the caller looked.
    present = [key for key in keys if key in snapshot.workloads]
    return planning.plan(snapshot, _request(cluster, snapshot, present, drills_all=False))


def _is_large(snapshot: Snapshot) -> bool:
    return len(snapshot.pods) > outlooks.MOST_PODS_DRILLED_IN_A_POLL


def _lacks_forecast(cluster: Cluster, snapshot: Snapshot) -> bool:
    """With no worker, the stored findings know nothing of recovery."""
    return outlooks.rests_on_forecasts(cluster, len(snapshot.pods)) and not outlooks.has_forecast(cluster)


def _request(
    cluster: Cluster, snapshot: Snapshot, keys: Sequence[Key], *, drills_all: bool, may_fork: bool = False
) -> planning.Request:
    """Adds to a search what only Zonewise's own records know."""
    drills = None
    if _is_large(snapshot) and _lacks_forecast(cluster, snapshot):
        state = ClusterState(snapshot)
        forks = may_fork and drills_all and len(snapshot.pods) > settings.LARGE_CLUSTER_PODS
        drills = forked_drills.of(state) if forks else outlook.of(state, only=None if drills_all else keys)
    elif _is_large(snapshot):
        drills = outlooks.of(cluster, snapshot)
    muted = models.Finding.objects.filter(workload__cluster=cluster).exclude(muted_reason="")
    through_git = AppliedPolicy.objects.filter(cluster=cluster.name, through_git=True)
    return planning.Request(
        keys,
        now=time.time(),
        muted=_codes_by_workload(muted),
        delivered={policy.key: "Git" for policy in through_git},
        held=plans.held(cluster.name),
        drills=drills,
        on_progress=lambda done, total: progress.note(f"{done:,} of {total:,} workloads"),
    )


def _severity(text: str) -> Severity:
    for severity in SEVERITIES:
        if severity == text:
            return severity
    raise Invalid(f"The least severity to fix is one of {', '.join(SEVERITIES)}, not {text[:60]!r}.", "severity")


def _in_scope(snapshot: Snapshot, scope: Key, namespaces: Sequence[str]) -> list[Key]:
    if scope.name:
        return [workloads.in_snapshot(snapshot, scope).key]
    wanted = {scope.namespace, *namespaces} - {""}
    return [key for key in snapshot.workloads if not wanted or key.namespace in wanted]


def _codes_by_workload(findings: QuerySet[models.Finding]) -> dict[Key, set[str]]:
    codes: dict[Key, set[str]] = defaultdict(set)
    for code, *key in findings.order_by().values_list("code", *(f"workload__{part}" for part in Key._fields)):
        codes[Key(*key)].add(code)
    return dict(codes)


class _DryRuns:
    """Holds an edit against the real preview, which also asks the API server and admission control."""

    def __init__(self, actor: Actor, cluster: Cluster) -> None:
        self._actor = actor
        self._cluster = cluster
        self._left = MOST_EDITS_DRY_RUN

    def __call__(self, state: ClusterState, workload: Workload, constraints: str) -> Reason | None:
        if not self._left:
            return None
        self._left -= 1
        try:
            preview = previews.previewed(self._actor, self._cluster, state, workload.key, constraints)
        except (Conflict, Invalid, NotFound, Refused) as error:
            return Reason(ProblemCode.UNKNOWN, str(error))
        dropped = [
            warning for warning in previews.warnings_of(preview) if warning.code == ProblemCode.UNSUPPORTED_FIELD
        ]
        return next(iter([*previews.refusals_of(preview), *dropped]), None)


def _with_findings_from_records(
    remedies: list[Remedy], findings: QuerySet[models.Finding], keys: set[Key]
) -> list[Remedy]:
    by_key = {remedy.key: remedy for remedy in remedies}
    for finding in findings.filter(code__in=_FROM_RECORDS).select_related("workload"):
        row = finding.workload
        remedy = by_key.get(row.key) or Remedy(*row.key, row.zones, row.result, row.result)
        if row.key not in keys or any(remainder.code == finding.code for remainder in remedy.remains):
            continue
        # Whether the policy or the cluster is right is for a person to say, so a fix never patches drift away.
        advice = [
            Advice(AdviceCode.BY_HAND, _as_advice(fix), {"constraints": fix["constraints"]}) for fix in finding.fixes
        ]
        remainder = Remainder(finding.code, finding.severity, finding.message, advice)
        by_key[row.key] = replace(remedy, remains=[*remedy.remains, remainder])
    return list(by_key.values())


def _as_advice(fix: dict[str, str]) -> str:
    return f"{fix['description']}: {fix['constraints']}." if fix["constraints"] else f"{fix['description']}."


def require_valid(plan: FixPlan) -> Cluster:
    """Returns the plan's cluster, or raises Conflict if the plan has expired or was made for another."""
    cluster = identity.same_cluster(plan.cluster, plan.at, plan.cluster_uid)
    if plan.expired:
        raise Conflict("These fixes are out of date. Preview them again.")
    return cluster


@transaction.atomic
def start(actor: Actor, plan: FixPlan) -> Job:
    """Queues the job that takes the plan's steps. A plan can be started only once."""
    actor.require(Role.OPERATOR, plan.cluster, plan.namespace)
    if FixPlan.objects.filter(pk=plan.pk, job__isnull=False).exists():
        raise Conflict("These fixes have been started already.")
    cluster = require_valid(plan)
    require_live(cluster)
    to_fix = [remedy for remedy in remedies_of(plan) if remedy.steps]
    if not to_fix:
        raise Refused("This plan has no step that Zonewise can take.")
    if cluster.paused and any(step.action is Action.MOVE for remedy in to_fix for step in remedy.steps):
        raise Refused(f"{plans.PAUSED} Resume it first.")
    job = jobs.create(actor, JobAction.FIX, plan.cluster, plan.key, {})
    if not FixPlan.objects.filter(pk=plan.pk, job=None).update(job=job):
        raise Conflict("These fixes have been started already.")
    summary = f"Started fix plan {plan.pk}, for {wording.plural(len(to_fix), 'workload')}."
    audit.record(actor.name, "fix", plan.cluster, plan.key, summary, job=job)
    return job
