"""What each workload's placement is meant to be, so that drift from it can be found."""

from typing import Any

from django.db import transaction

from placement.engine.cluster.objects import Key, Workload
from placement.engine.constraints import fields, line, ownership, present
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import PolicyError
from placement.engine.scheduler.state import ClusterState
from placement.models import AppliedPolicy, Change, Cluster, Preview, Role
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound, Refused
from placement.services.mirroring import mirror, sync, workloads


def stored(cluster: str, key: Key) -> AppliedPolicy | None:
    """Returns the policy that Zonewise holds for the workload, if it holds one."""
    return AppliedPolicy.objects.filter(cluster=cluster, **key._asdict()).first()


def applied_line(cluster: str, workload: Workload) -> str:
    """Returns the constraint line of the workload's stored policy, or blank if it has none."""
    policy = stored(cluster, workload.key)
    return policy.constraints if policy else ""


def is_delivered_through_git(cluster: str, key: Key) -> bool:
    policy = stored(cluster, key)
    return policy is not None and policy.through_git


def require_own_delivery(cluster: str, key: Key) -> None:
    """Raises Refused if the workload's policy is delivered through Git, and so is not ours to patch."""
    if is_delivered_through_git(cluster, key):
        raise Refused(
            f"The policy of {key} is delivered through Git, so Zonewise never patches it. Forget the policy first."
        )


def resulting_line(state: ClusterState, workload: Workload, *stated: str) -> str:
    """Describes the workload's placement as a constraint line.

    The line holds its max-unavailable only if one of the `stated` lines does.
    """
    assert workload.template is not None
    entries = line.to_entries(present.policy_of(state, workload, workload.template))
    if not any("max-unavailable" in line.split(stated_line) for stated_line in stated):
        entries.pop("max-unavailable", None)
    return line.format_line(line.from_entries(entries))


def remember(cluster: str, workload: Workload, constraints: str, **more: Any) -> None:
    """Replaces the workload's stored policy, or deletes it if the line is blank. `more` sets AppliedPolicy's fields."""
    identity = {"cluster": cluster, **workload.key._asdict()}
    if not constraints:
        AppliedPolicy.objects.filter(**identity).delete()
        return
    values = {
        "constraints": constraints,
        "workload_uid": workload.uid,
        "generation": workload.generation,
        "written_at": ownership.written_at(workload),
        "dropped_fields": [],
        "default": "",
        "through_git": False,
        "awaited": False,
    }
    AppliedPolicy.objects.update_or_create(defaults=values | more, **identity)


@transaction.atomic
def expect(
    actor: Actor, cluster: Cluster, state: ClusterState, key: Key, constraints: str, *, through_git: bool
) -> bool:
    """Records a policy without patching the workload. Returns False if that very policy was stored already."""
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    workload = workloads.editable_in(state.snapshot, key)
    try:
        placement = edit(state, workload, line.parse(constraints)).placement
        edited = fields.with_placement(workload, placement)
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error
    previous = stored(cluster.name, workload.key)
    new_line = resulting_line(state, edited, constraints)
    if previous and not previous.default and (previous.constraints, previous.through_git) == (new_line, through_git):
        return False
    remember(cluster.name, workload, new_line, through_git=through_git, awaited=through_git)
    audit.record(
        actor.name,
        "deliver-through-git" if through_git else "expect",
        cluster.name,
        workload.key,
        constraints,
        before={"constraints": previous.constraints} if previous else {},
        after={"constraints": new_line},
    )
    return True


def deliver_through_git(actor: Actor, cluster: Cluster, preview: Preview) -> None:
    """Records the preview's policy as one that Git delivers.

    From now on Zonewise never patches this workload, and shows when the cluster has caught up.
    """
    if preview.undoes_id:
        raise Refused("An undo cannot be delivered through Git. Revert the commit there.")
    expect(actor, cluster, ClusterState(mirror.load(cluster)), preview.key, preview.constraints, through_git=True)
    sync.reanalyse(cluster)


def forget(actor: Actor, cluster: Cluster, key: Key) -> None:
    """Accepts the workload as it is: no drift is reported, and Git delivery ends. The cluster is not touched."""
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    with transaction.atomic():
        policy = stored(cluster.name, key)
        if policy is None:
            raise NotFound(f"Zonewise holds no policy for {key}.")
        audit.record(
            actor.name,
            "forget-policy",
            cluster.name,
            key,
            f"Forgot {policy.constraints}.",
            default=policy.default,
            state=Change.State.UNDONE if policy.default else Change.State.DONE,
        )
        policy.delete()
    sync.reanalyse(cluster)
