"""Holds each workload against what people have decided for it: its applied policy, and the defaults."""

from dataclasses import dataclass, field

from django.forms.models import model_to_dict

from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Document
from placement.engine.constraints import defaults, line, ownership, syntax
from placement.engine.constraints.defaults import Standing
from placement.engine.findings import of_policy
from placement.engine.findings.subject import Finding, FindingCode
from placement.engine.predict.explain import Fix
from placement.engine.scheduler.state import ClusterState
from placement.models import AppliedPolicy, Change, DefaultPolicy, Lock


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


@dataclass
class Decisions:
    policies: dict[Key, AppliedPolicy]
    defaults: list[defaults.Default]
    # Workloads that a job is working on.
    busy: set[Key]
    # Workloads whose default someone undid, or that had to be rolled back.
    taken_back: set[Key]
    # Each workload's placement before a default was first applied to it.
    originals: dict[Key, Document]
    # Policies that came through Git, and that the cluster now shows for the first time.
    caught_up: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, cluster: str) -> "Decisions":
        by_default = Change.objects.filter(cluster=cluster).exclude(default="")
        taken_back = by_default.filter(state__in=[Change.State.UNDONE, Change.State.ROLLED_BACK])
        newest_first = by_default.filter(action="apply").values_list(*Key._fields, "before")
        return cls(
            policies={row.key: row for row in AppliedPolicy.objects.filter(cluster=cluster)},
            defaults=[_as_value(row) for row in DefaultPolicy.objects.filter(cluster=cluster)],
            busy={row.key for row in Lock.objects.filter(cluster=cluster)},
            taken_back={Key(*row) for row in taken_back.values_list(*Key._fields)},
            originals={Key(*row[:3]): row[3] for row in newest_first},
        )

    def about(self, key: Key) -> object:
        """What has been decided for this workload, to be digested so that a change is noticed. None if nothing."""
        policy = self.policies.get(key)
        if policy is None and key not in self.taken_back:
            return None
        return policy and model_to_dict(policy), key in self.busy, key in self.taken_back, self.originals.get(key)

    def judge(self, state: ClusterState, workload: Workload, constraints: str) -> tuple[list[Finding], Standing | None]:
        """The workload's findings of drift, and its standing under the defaults. `constraints` is its present line."""
        policy = self.policies.get(workload.key)
        findings: list[Finding] = []
        drifted = False
        if policy and self._can_show_drift(workload, policy):
            differences = of_policy.differences(constraints, policy.constraints)
            drifted = bool(differences) and not policy.awaited
            findings += _policy_findings(workload, policy, differences)
            if policy.awaited and not differences:
                self.caught_up.append(policy.pk)
        by_default = bool(policy and policy.default)
        history = defaults.History(
            original=self.originals.get(workload.key) if by_default else None,
            reverted=(by_default and drifted) or workload.key in self.taken_back,
            through_git=bool(policy and policy.through_git),
        )
        standing = defaults.standing(state, workload, self.defaults, history) if self.defaults else None
        if standing and standing.code == "due":
            message = f"The default {standing.default} asks for {standing.constraints}, which is not in place."
            fix = Fix("Apply the default", standing.constraints)
            findings.append(
                Finding(FindingCode.POLICY_DRIFT, "warning", message, (fix,), {"default": standing.default})
            )
        return findings, standing

    def _can_show_drift(self, workload: Workload, policy: AppliedPolicy) -> bool:
        """A snapshot from before our patch, or from the middle of a job, would show drift that is none."""
        predates_patch = workload.uid == policy.workload_uid and workload.generation < policy.generation
        return workload.key not in self.busy and not predates_patch


def _policy_findings(workload: Workload, policy: AppliedPolicy, differences: str) -> list[Finding]:
    if differences and policy.awaited:
        return [of_policy.awaited(differences, policy.constraints)]
    if differences:
        blame = ownership.who_changed(workload, policy.written_at)
        return [of_policy.drift(differences, policy.constraints, blame, enforced=bool(policy.default))]
    return [of_policy.dropped(policy.dropped_fields)] if policy.dropped_fields else []
