"""Holds each workload against what people have decided for it: its applied policy, the defaults and its mutes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from django.forms.models import model_to_dict

from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Document
from placement.engine.constraints import defaults, intent, line, ownership, syntax
from placement.engine.constraints.defaults import History, Standing
from placement.engine.constraints.policy import PolicyError
from placement.engine.findings import of_policy
from placement.engine.findings.subject import Finding, FindingCode, Muting
from placement.engine.predict.explain import Fix
from placement.engine.scheduler.state import ClusterState
from placement.models import AppliedPolicy, Change, DefaultPolicy, Lock, Mute
from placement.models.job_data import JobAction
from placement.services.base import audit


def _as_value(row: DefaultPolicy) -> defaults.Default:
    return defaults.Default(
        name=row.name,
        policy=line.parse(row.constraints),
        namespace=row.namespace,
        selector=syntax.label_selector("selector", row.selector),
        include_system=row.include_system,
        include_sole_replicas=row.include_sole_replicas,
        include_recreate=row.include_recreate,
    )


class _AuditRow(NamedTuple):
    id: int
    action: str
    state: str
    workload_uid: str
    before: Document


@dataclass
class Decisions:
    policies: dict[Key, AppliedPolicy]
    defaults: list[defaults.Default]
    # Workloads that a job is working on.
    busy: set[Key]
    # How each workload's default was taken back, as a sentence, if someone undid it or it had to be rolled back.
    taken_back: dict[Key, str]
    # Each workload's placement before a default was first applied to it.
    originals: dict[Key, Document]
    # Policies that came through Git, and that the cluster now shows for the first time.
    caught_up: list[int] = field(default_factory=list)
    # Which workload of each name `taken_back` and `originals` are about. One that was created again starts afresh.
    uids: dict[Key, str] = field(default_factory=dict)

    @classmethod
    def of(cls, cluster: str) -> "Decisions":
        decisions = cls(
            policies={row.key: row for row in AppliedPolicy.objects.filter(cluster=cluster)},
            defaults=[_as_value(row) for row in DefaultPolicy.objects.filter(cluster=cluster)],
            busy={row.key for row in Lock.objects.filter(cluster=cluster)},
            taken_back={},
            originals={},
        )
        by_default = Change.objects.filter(cluster=cluster).exclude(default="").order_by("pk")
        for row in by_default.values_list(*Key._fields, *_AuditRow._fields):
            decisions._replay(Key(*row[:3]), _AuditRow(*row[3:]))
        return decisions

    def _replay(self, key: Key, row: _AuditRow) -> None:
        """Takes in the next of the audit rows that concern a default."""
        is_apply = row.action == JobAction.APPLY
        if row.action == audit.RETRY_DEFAULT or (is_apply and self.uids.get(key) != row.workload_uid):
            self.taken_back.pop(key, None)
            self.originals.pop(key, None)
        if is_apply:
            self.uids[key] = row.workload_uid
            self.originals.setdefault(key, row.before)
        if row.state == Change.State.ROLLED_BACK:
            self.taken_back[key] = f"Change {row.id} applied a default, and was rolled back because pods could not run."
        elif row.state == Change.State.UNDONE and is_apply:
            self.taken_back[key] = f"Change {row.id} applied a default, and was undone."
        elif row.state == Change.State.UNDONE:
            self.taken_back[key] = f"In change {row.id}, someone accepted the workload as it is and forgot its policy."

    def about(self, key: Key) -> object:
        """What has been decided for this workload, to be digested so that a change is noticed. None if nothing."""
        policy = self.policies.get(key)
        if policy is None and key not in self.taken_back:
            return None
        return policy and model_to_dict(policy), key in self.busy, self.taken_back.get(key), self.originals.get(key)

    def judge(self, state: ClusterState, workload: Workload, constraints: str) -> tuple[list[Finding], Standing | None]:
        """The workload's findings of drift, and its standing under the defaults. `constraints` is its present line."""
        policy = self.policies.get(workload.key)
        if policy and policy.default and policy.workload_uid != workload.uid:
            # The default was applied to an earlier workload of this name.
            policy = None
        shows_drift = policy is not None and self._can_show_drift(workload, policy)
        differences = _departures(state, workload, policy, constraints) if policy and shows_drift else ""
        history = self._history(workload, policy, differences)
        standing = defaults.standing(state, workload, self.defaults, history) if self.defaults else None
        findings: list[Finding] = []
        if policy and shows_drift:
            gave_up = standing is not None and standing.code == "gave-up"
            findings += _policy_findings(state, workload, policy, differences, gave_up=gave_up)
            if policy.awaited and not differences:
                self.caught_up.append(policy.pk)
        if standing and standing.code == "due":
            message = f"The default {standing.default} asks for {standing.constraints}, which is not in place."
            fix = Fix("Apply the default", standing.constraints)
            findings.append(
                Finding(FindingCode.POLICY_DRIFT, "warning", message, (fix,), {"default": standing.default})
            )
        return findings, standing

    def _history(self, workload: Workload, policy: AppliedPolicy | None, differences: str) -> History:
        key = workload.key
        by_default = bool(policy and policy.default)
        is_same_workload = self.uids.get(key, workload.uid) == workload.uid
        how_reverted = self.taken_back.get(key, "") if is_same_workload else ""
        if by_default and differences:
            how_reverted = f"Someone changed the placement after a default was applied: {differences}."
        return History(
            original=self.originals.get(key) if by_default else None,
            reverted=bool(how_reverted),
            how_reverted=how_reverted,
            through_git=bool(policy and policy.through_git),
            spread_turned_off=bool(policy and not policy.default and policy.intent.turns_spread_off),
        )

    def _can_show_drift(self, workload: Workload, policy: AppliedPolicy) -> bool:
        """A snapshot from before our patch, or from the middle of a job, would show drift that is none."""
        predates_patch = workload.uid == policy.workload_uid and workload.generation < policy.generation
        return workload.key not in self.busy and not predates_patch


def _departures(state: ClusterState, workload: Workload, policy: AppliedPolicy, constraints: str) -> str:
    if not workload.editable:
        # Only its pods are known, and they show no more than the settings.
        return intent.differences(constraints, policy.constraints)
    return intent.departures(state, workload, policy.intent, policy.dropped_fields)


def _blame(state: ClusterState, workload: Workload, policy: AppliedPolicy) -> str:
    try:
        meant = intent.realised(state, workload, policy.intent) if workload.editable else workload
    except PolicyError:
        meant = workload
    return ownership.who_changed(workload, policy.written_at, meant.placement)


def _policy_findings(
    state: ClusterState, workload: Workload, policy: AppliedPolicy, differences: str, *, gave_up: bool
) -> list[Finding]:
    if differences and policy.awaited:
        return [of_policy.awaited(differences, policy.constraints)]
    if differences:
        blame = _blame(state, workload, policy)
        return [of_policy.drift(differences, policy.constraints, blame, enforced=gave_up)]
    return [of_policy.dropped(policy.dropped_fields)] if policy.dropped_fields else []


def mutes_of(cluster: str) -> dict[Key, dict[str, Muting]]:
    """Returns each workload's mutes by finding code."""
    mutes: dict[Key, dict[str, Muting]] = {}
    for mute in Mute.objects.filter(cluster=cluster).order_by("code"):
        mutes.setdefault(mute.key, {})[mute.code] = Muting(mute.reason, mute.severity)
    return mutes


def muted_among(findings: Iterable[Finding], mutes: Mapping[str, Muting]) -> dict[str, str]:
    """Returns the reason for each code that is muted, which it is not while a finding is worse than what was muted."""
    muted = {code: mute.reason for code, mute in mutes.items()}
    for finding in findings:
        mute = mutes.get(finding.code)
        if mute and not mute.covers(finding.severity):
            muted.pop(finding.code, None)
    return muted
