"""What each workload's placement is meant to be, so that drift from it can be found."""

from collections.abc import Sequence
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Case, Exists, OuterRef, QuerySet, Value, When

from placement import models
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Document
from placement.engine.constraints import effects, fields, intent, line, ownership
from placement.engine.constraints.edit import Edit, edit
from placement.engine.constraints.intent import Intent
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.findings.subject import FindingCode
from placement.engine.predict import harm
from placement.engine.predict.harm import Problem, ProblemCode
from placement.engine.scheduler.state import ClusterState
from placement.models import AppliedPolicy, Change, Cluster, Preview, Role
from placement.models.base import KEY_FIELDS
from placement.models.records import details_of
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, Invalid, NotFound, Refused
from placement.services.mirroring import mirror, sync, workloads

STATUSES = ("in-place", "awaited", "drifted", "unknown", "orphaned")


def stored(cluster: str, key: Key) -> AppliedPolicy | None:
    """Returns the policy that Zonewise holds for the workload, if it holds one."""
    return with_status(AppliedPolicy.objects.filter(cluster=cluster, **key._asdict())).first()


def with_status(rows: QuerySet[AppliedPolicy]) -> QuerySet[AppliedPolicy]:
    """Gives each policy its `status` as of the last analysis, which is one of STATUSES."""
    workload = models.Workload.objects.filter(**{name: OuterRef(name) for name in KEY_FIELDS})
    status = Case(
        When(~Exists(workload), then=Value("orphaned")),
        When(awaited=True, then=Value("awaited")),
        When(Exists(workload.filter(findings__code=FindingCode.POLICY_DRIFT)), then=Value("drifted")),
        When(Exists(workload.exclude(unknown_cause="", editable=True)), then=Value("unknown")),
        default=Value("in-place"),
    )
    return rows.annotate(status=status)  # type: ignore[no-redef]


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


# What a line means for a workload that has a policy or a default


def plan_edit(cluster: str, state: ClusterState, workload: Workload, policy: Policy) -> Edit:
    """Returns the workload's placement under the policy, together with what Git has yet to deliver. Raises Invalid.

    The stored policy's own line stands for the whole of that policy.
    """
    held = stored(cluster, workload.key)
    start = workload
    notices = []
    try:
        if held and (held.awaited or _restates(held, policy)):
            start = intent.realised(state, workload, held.intent)
        if held and start.placement != workload.placement:
            if _restates(held, policy):
                return Edit(start.placement, [])
            notices.append(f"This includes the change that is still awaited from Git: {held.constraints}.")
        placement, edit_notices = edit(state, start, policy)
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error
    return Edit(placement, notices + edit_notices)


def awaited_placement(cluster: str, state: ClusterState, workload: Workload) -> Document | None:
    """Returns the placement that Git has yet to deliver, if there is one."""
    held = stored(cluster, workload.key)
    return intent.realised(state, workload, held.intent).placement if held and held.awaited else None


def _restates(held: AppliedPolicy, policy: Policy) -> bool:
    return held.constraints == line.format_line(policy)


def default_asking_for(cluster: str, key: Key, constraints: str) -> str:
    """Returns the name of the default that asks just this of the workload, or gave it this policy. Blank if none."""
    rows = models.Workload.objects.filter(cluster=cluster, **key._asdict())
    standing = rows.values_list("standing", flat=True).first()
    if standing and standing["constraints"] == constraints:
        return str(standing["default"])
    held = stored(cluster, key)
    return held.default if held and held.constraints == constraints else ""


def default_of(preview: Preview) -> str:
    """Returns the name of the default that the preview follows. Earlier releases noted that only on its batch."""
    return preview.default or (preview.batch.default if preview.batch else "")


def require_same_default(preview: Preview) -> None:
    """Raises Conflict if the preview follows a default that no longer asks that of its workload."""
    default = default_of(preview)
    if default and default_asking_for(preview.cluster, preview.key, preview.constraints) != default:
        raise Conflict(
            f"The default {default} no longer asks for {preview.constraints} on {preview.key}: it was changed or "
            "deleted since the preview, or no longer applies there. Preview again."
        )


# Storing a policy


def resulting_line(state: ClusterState, workload: Workload, *stated: str) -> str:
    """Describes the workload's placement as a constraint line, with what it has in place of the `stated` lines."""
    asked = Policy()
    for stated_line in stated:
        asked = asked.overlaid(line.parse(stated_line))
    return intent.of_edit(state, workload, workload, asked).constraints


def remember(cluster: str, workload: Workload, constraints: str, **more: Any) -> None:
    """Replaces the workload's stored policy, or deletes it if the line is blank. `more` sets AppliedPolicy's fields."""
    identity = {"cluster": cluster, **workload.key._asdict()}
    if not constraints:
        AppliedPolicy.objects.filter(**identity).delete()
        return
    values: dict[str, Any] = {
        "constraints": constraints,
        "details": None,
        "workload_uid": workload.uid,
        "generation": workload.generation,
        "written_at": ownership.written_at(workload),
        "dropped_fields": [],
        "default": "",
        "through_git": False,
        "awaited": False,
    }
    AppliedPolicy.objects.update_or_create(defaults=values | more, **identity)


def remember_edit(state: ClusterState, preview: Preview, edited: Workload) -> None:
    """Stores the policy that the workload has now that the previewed edit is in place."""
    held = stored(preview.cluster, preview.key)
    dropped = fields.dropped(preview.sent, edited.placement)
    before = fields.with_placement(edited, preview.before)
    meant = intent.of_edit(
        state, before, edited, line.parse(preview.constraints), held.intent if held else None, dropped
    )
    more = {"details": details_of(meant), "dropped_fields": dropped, "default": default_of(preview)}
    remember(preview.cluster, edited, meant.constraints, **more)


def as_previous(cluster: str, key: Key) -> dict[str, Any]:
    """Returns the fields in which an audit row keeps the stored policy, for `bring_back`."""
    held = stored(cluster, key)
    if held is None:
        return {}
    rest = {"details": held.details, "default": held.default, "dropped_fields": held.dropped_fields}
    return {"previous_policy": held.constraints, "previous_policy_rest": rest}


def as_audited(cluster: str, key: Key) -> dict[str, Any]:
    """Returns the stored policy as an audit row's diff shows it."""
    held = stored(cluster, key)
    return {"constraints": held.constraints, **details_of(held.intent)} if held else {}


def bring_back(change: Change, workload: Workload) -> None:
    """Gives the workload the policy that it had before the change."""
    remember(change.cluster, workload, change.previous_policy, **(change.previous_policy_rest or {}))


def expect(
    actor: Actor, cluster: Cluster, state: ClusterState, key: Key, constraints: str, *, through_git: bool
) -> bool:
    """Records a line as the workload's policy without patching it. Returns False if it was stored already."""
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    workload = workloads.editable_in(state.snapshot, key)
    try:
        asked = line.parse(constraints)
        # A line that only describes the workload, as exported ones do, does not ask for its rules to be rewritten.
        is_description = resulting_line(state, workload, constraints) == constraints
        edited = workload if is_description else fields.with_placement(workload, edit(state, workload, asked).placement)
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error
    meant = intent.of_edit(state, workload, edited, asked)
    return hold(actor, cluster, workload, meant, constraints, through_git=through_git)


@transaction.atomic
def hold(
    actor: Actor,
    cluster: Cluster,
    workload: Workload,
    meant: Intent,
    summary: str,
    *,
    through_git: bool,
    dropped: Sequence[str] = (),
    forced: bool = False,
) -> bool:
    """Records an intent without patching the workload. Returns False if that very intent was stored already."""
    actor.require(Role.OPERATOR, cluster.name, workload.namespace)
    previous = stored(cluster.name, workload.key)
    if previous and not previous.default and (previous.intent, previous.through_git) == (meant, through_git):
        return False
    before = as_audited(cluster.name, workload.key)
    more = {"details": details_of(meant), "dropped_fields": list(dropped)}
    remember(cluster.name, workload, meant.constraints, through_git=through_git, awaited=through_git, **more)
    audit.record(
        actor.name,
        "deliver-through-git" if through_git else "expect",
        cluster.name,
        workload.key,
        summary,
        before=before,
        after=as_audited(cluster.name, workload.key),
        forced=forced,
    )
    return True


def refusals_for_delivery(preview: Preview) -> list[Problem]:
    """Returns what speaks against making the previewed change by other means, such as Git or the owner's manifest."""
    return _but_for_the_owner(msgspec.convert(preview.refusals, list[Problem]))


def _but_for_the_owner(refusals: list[Problem]) -> list[Problem]:
    return [refusal for refusal in refusals if refusal.code != ProblemCode.OPERATOR_OWNED]


def deliver_through_git(actor: Actor, cluster: Cluster, preview: Preview, *, force: bool = False) -> None:
    """Records the preview's policy as one that Git delivers, on top of any that is still awaited.

    From now on Zonewise never patches this workload, and shows when the cluster has caught up.
    """
    actor.require(Role.OPERATOR, cluster.name, preview.namespace)
    if preview.undoes_id:
        raise Refused("An undo cannot be delivered through Git. Revert the commit there.")
    state = ClusterState(mirror.load(cluster))
    workload = workloads.editable_in(state.snapshot, preview.key)
    asked = line.parse(preview.constraints)
    dropped = fields.dropped(preview.sent, preview.after)
    with transaction.atomic():
        # Two deliveries at once must each see the other.
        Cluster.objects.select_for_update().filter(name=cluster.name).first()
        placement = plan_edit(cluster.name, state, workload, asked).placement
        edited = fields.with_placement(workload, effects.without(placement, dropped))
        refusals = refusals_for_delivery(preview)
        if not refusals and placement != preview.sent:
            # The workload or its policy has changed since the preview, which therefore judged something else.
            refusals = _but_for_the_owner(harm.judge(state, workload, edited, None).refusals)
        if refusals and not force:
            raise Refused(" ".join(refusal.message for refusal in refusals))
        held = stored(cluster.name, workload.key)
        meant = intent.of_edit(state, workload, edited, asked, held.intent if held else None, dropped)
        forced = bool(refusals)
        hold(actor, cluster, workload, meant, preview.constraints, through_git=True, dropped=dropped, forced=forced)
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
