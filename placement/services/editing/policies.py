"""What each workload's placement is meant to be, so that drift from it can be found."""

from typing import Any

from django.db import transaction

from placement.engine.cluster.objects import Key, Workload
from placement.engine.constraints import fields, line, ownership, present
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import PolicyError
from placement.engine.scheduler.state import ClusterState
from placement.models import AppliedPolicy, Cluster, Preview, Role
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound, Refused
from placement.services.mirroring import mirror, sync, workloads


def stored(cluster: str, key: Key) -> AppliedPolicy | None:
    return AppliedPolicy.objects.filter(cluster=cluster, **key._asdict()).first()


def applied_line(cluster: str, workload: Workload) -> str:
    policy = stored(cluster, workload.key)
    return policy.constraints if policy else ""


def resulting_line(state: ClusterState, workload: Workload, *stated: str) -> str:
    """The workload's policy now. Its update strategy is part of that only if one of the lines stated it."""
    assert workload.template is not None
    entries = line.to_entries(present.policy_of(state, workload, workload.template))
    if not any("max-unavailable" in line.split(each) for each in stated):
        entries.pop("max-unavailable", None)
    return line.format_line(line.from_entries(entries))


def remember(cluster: str, workload: Workload, constraints: str, **more: Any) -> None:
    identity = {"cluster": cluster, **workload.key._asdict()}
    if not constraints:
        AppliedPolicy.objects.filter(**identity).delete()
        return
    seen = {
        "workload_uid": workload.uid,
        "generation": workload.generation,
        "written_at": ownership.written_at(workload),
    }
    plain = {"dropped_fields": [], "default": "", "through_git": False, "awaited": False}
    AppliedPolicy.objects.update_or_create(defaults={"constraints": constraints, **seen, **plain, **more}, **identity)


@transaction.atomic
def expect(
    actor: Actor, cluster: Cluster, state: ClusterState, key: Key, constraints: str, *, through_git: bool
) -> bool:
    """Records a policy without patching. Returns whether that is news."""
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    workload = workloads.in_snapshot(state.snapshot, key)
    if not workload.editable:
        raise Refused(f"A {workload.kind} has no placement that Zonewise can follow.")
    try:
        wanted = fields.with_placement(workload, edit(state, workload, line.parse(constraints)).placement)
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error
    before, after = stored(cluster.name, workload.key), resulting_line(state, wanted, constraints)
    if before and (before.constraints, before.through_git, before.default) == (after, through_git, ""):
        return False
    remember(cluster.name, workload, after, through_git=through_git, awaited=through_git)
    states = {"before": {"constraints": before.constraints} if before else {}, "after": {"constraints": after}}
    audit.record(
        actor.name,
        "deliver-through-git" if through_git else "expect",
        cluster.name,
        workload.key,
        constraints,
        **states,
    )
    return True


def deliver_through_git(actor: Actor, cluster: Cluster, preview: Preview) -> None:
    """From now on Zonewise never patches this workload, and shows when the cluster has caught up."""
    if preview.undoes_id:
        raise Refused("An undo cannot be delivered through Git. Revert the commit there.")
    expect(actor, cluster, ClusterState(mirror.load(cluster)), preview.key, preview.constraints, through_git=True)
    sync.reanalyse(cluster)


def forget(actor: Actor, cluster: Cluster, key: Key) -> None:
    """Accepts the workload as it is: no drift is reported, and Git delivery ends. The cluster is not touched."""
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    with transaction.atomic():
        if (policy := stored(cluster.name, key)) is None:
            raise NotFound(f"Zonewise holds no policy for {key}.")
        audit.record(
            actor.name,
            "forget-policy",
            cluster.name,
            key,
            f"Forgot {policy.constraints}.",
            default=policy.default,
            state="undone" if policy.default else "done",
        )
        policy.delete()
    sync.reanalyse(cluster)
