"""Holds each workload against what people have decided for it: its applied policy, and the defaults."""

from dataclasses import dataclass, field

from django.forms.models import model_to_dict

from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Document
from placement.engine.constraints import defaults, line, ownership, syntax
from placement.engine.constraints.defaults import Standing
from placement.engine.findings import of_policy
from placement.engine.findings.subject import Finding
from placement.engine.predict.explain import Fix
from placement.engine.scheduler.state import ClusterState
from placement.models import AppliedPolicy, Change, DefaultPolicy, Lock


def _as_value(row: DefaultPolicy) -> defaults.Default:
    scope = row.namespace, syntax.label_selector("selector", row.selector)
    return defaults.Default(
        row.name,
        line.parse(row.constraints),
        *scope,
        row.include_system,
        row.include_sole_replicas,
        row.include_recreate,
    )


@dataclass
class Decisions:
    policies: dict[Key, AppliedPolicy]
    defaults: list[defaults.Default]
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
            policies={each.key: each for each in AppliedPolicy.objects.filter(cluster=cluster)},
            defaults=[_as_value(each) for each in DefaultPolicy.objects.filter(cluster=cluster)],
            busy={each.key for each in Lock.objects.filter(cluster=cluster)},
            taken_back={Key(*each) for each in taken_back.values_list(*Key._fields)},
            originals={Key(*each[:3]): each[3] for each in newest_first},
        )

    def about(self, key: Key) -> object:
        """All that `judge` takes from here for this workload, but for the defaults; None if there is nothing."""
        policy = self.policies.get(key)
        if policy is None and key not in self.taken_back:
            return None
        return policy and model_to_dict(policy), key in self.busy, key in self.taken_back, self.originals.get(key)

    def judge(self, state: ClusterState, workload: Workload, constraints: str) -> tuple[list[Finding], Standing | None]:
        """`constraints` is the workload's present line."""
        policy, findings, drifted = self.policies.get(workload.key), [], False
        # A snapshot from before our patch, or from the middle of a job, would show drift that is none.
        if (
            policy
            and workload.key not in self.busy
            and (workload.uid != policy.workload_uid or workload.generation >= policy.generation)
        ):
            differences = of_policy.differences(constraints, policy.constraints)
            if differences and policy.awaited:
                findings.append(of_policy.awaited(differences, policy.constraints))
            elif differences:
                drifted = True
                blame = ownership.who_changed(workload, policy.written_at)
                findings.append(of_policy.drift(differences, policy.constraints, blame, enforced=bool(policy.default)))
            elif policy.dropped_fields:
                findings.append(of_policy.dropped(policy.dropped_fields))
            if policy.awaited and not differences:
                self.caught_up.append(policy.pk)
        by_default = bool(policy and policy.default)
        history = defaults.History(
            self.originals.get(workload.key) if by_default else None,
            (by_default and drifted) or workload.key in self.taken_back,
            bool(policy and policy.through_git),
        )
        standing = defaults.standing(state, workload, self.defaults, history) if self.defaults else None
        if standing and standing.code == "due":
            message = f"The default {standing.default} asks for {standing.constraints}, which is not in place."
            findings.append(
                Finding("policy-drift", "warning", message, (Fix("Apply the default", standing.constraints),))
            )
        return findings, standing
