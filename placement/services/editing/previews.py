"""Works out an edit or an undo, has the API server dry-run it, and judges the rollout that would follow.

A preview holds three placements: `before` is the workload's own, `sent` is the one that we ask for, and `after` is
what the API server makes of that. `applying` takes a saved preview from here.
"""

import msgspec

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Document
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import fields, line
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.findings.of_policy import unsupported_field
from placement.engine.predict import trying
from placement.engine.predict.explain import Fix
from placement.engine.predict.harm import Problem, ProblemCode
from placement.engine.predict.rollout import RolloutPrediction
from placement.engine.scheduler.state import ClusterState
from placement.kube import errors as kube
from placement.kube import read, write
from placement.kube.permissions import Permission
from placement.models import Change, Cluster, Preview, Role
from placement.models.job_data import JobAction
from placement.services.base import audit, installation
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterError, Conflict, Invalid, NotFound, Refused
from placement.services.editing import impacts, judging, operator_patches, policies
from placement.services.mirroring import mirror, sync, workloads
from placement.services.mirroring.connections import connected, require_live, require_permissions

_PATCH_ATTEMPTS = 10
_MARKS_THAT_NEED_UPKEEP = (labels.SCALE_DOWN, labels.EXPOSE_ZONE)


# Making a preview


def preview_edit(actor: Actor, cluster: Cluster, key: Key, constraints: str) -> Preview:
    """Previews a constraint line on one workload, and saves the preview so that it can be applied."""
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    # A bad line is reported before the cluster is asked anything.
    parse(constraints)
    state = ClusterState(_current_snapshot(cluster, key))
    preview = previewed(actor, cluster, state, key, constraints)
    # The mirror may be a poll behind. The job checks an edit again before it patches; a refusal is checked here.
    if preview.refusals and not cluster.imported:
        state = ClusterState(sync.fresh(cluster))
        preview = previewed(actor, cluster, state, key, constraints)
    impacts.add_to(preview, state)
    operator_patches.add_to(preview, cluster, workloads.previewable_in(state.snapshot, key))
    preview.save()
    return preview


def previewed(actor: Actor, cluster: Cluster, state: ClusterState, key: Key, constraints: str) -> Preview:
    """Previews a constraint line against the given state of the cluster. The caller saves the preview, or drops it."""
    policy = parse(constraints)
    workload = workloads.previewable_in(state.snapshot, key)
    sent, edit_notices = policies.plan_edit(cluster.name, state, workload, policy)
    notices = [*line.notices(constraints), *edit_notices]
    preview = _build_preview(actor, cluster, state, workload, sent=sent, policy=policy, notices=notices)
    preview.constraints = line.format_line(policy)
    preview.default = policies.default_asking_for(cluster.name, workload.key, preview.constraints)
    return preview


def preview_undo(actor: Actor, cluster: Cluster, key: Key) -> Preview:
    """Previews taking back the workload's last change, and saves the preview so that it can be applied."""
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    require_live(cluster)
    state = ClusterState(_current_snapshot(cluster, key))
    workload = workloads.editable_in(state.snapshot, key)
    key = workload.key
    change = last_change(cluster.name, key)
    if change is None or change.workload_uid != workload.uid:
        raise Refused(f"Zonewise has made no change to {key} that is left to undo.")
    if workload.placement != change.after:
        raise Conflict(
            f"Someone changed the placement of {key} after change {change.pk}. Undoing would overwrite that."
        )
    preview = _build_preview(actor, cluster, state, workload, sent=change.before, policy=None, notices=[])
    preview.undoes = change
    impacts.add_to(preview, state)
    preview.save()
    return preview


def last_change(cluster: str, key: Key) -> Change | None:
    """Returns the change that an undo would take back. Undoing again goes one further back."""
    changes = Change.objects.filter(cluster=cluster, **key._asdict())
    return changes.filter(action=JobAction.APPLY, state=Change.State.DONE).first()


def parse(constraints: str) -> Policy:
    """Parses a constraint line. Raises Invalid if it is malformed or asks for nothing."""
    try:
        policy = line.parse(constraints)
    except PolicyError as error:
        raise Invalid(str(error), error.key or "constraints") from error
    if policy == Policy():
        raise Invalid("The constraint line asks for nothing. Write, for example, zones=a,b.", "constraints")
    return policy


def _current_snapshot(cluster: Cluster, key: Key) -> Snapshot:
    """Returns the mirror if it is fresh and agrees with the cluster about this workload, and otherwise syncs."""
    snapshot = mirror.load(cluster)
    key = snapshot.template_holder(key)
    mirrored = snapshot.workloads.get(key)
    if cluster.imported or (mirrored and not mirrored.editable):
        return snapshot
    if mirrored is None or cluster.stale or read_live(cluster, key).workload != mirrored:
        return sync.fresh(cluster)
    return snapshot


def _build_preview(
    actor: Actor,
    cluster: Cluster,
    state: ClusterState,
    workload: Workload,
    *,
    sent: Document,
    policy: Policy | None,
    notices: list[str],
) -> Preview:
    """Dry-runs the placement `sent` and judges its rollout. `policy` is None for an undo."""
    before = workload.placement
    edited, dry_run_notices = _dry_run(cluster, workload, sent)
    after = edited.placement
    judgement = judging.judge(cluster, state, workload, edited, policy)

    warnings = [
        Problem(ProblemCode.UNSUPPORTED_FIELD, unsupported_field(name), {"field": name})
        for name in fields.dropped(sent, after)
    ]
    warnings += [Problem(ProblemCode.NOTICE, notice) for notice in notices + dry_run_notices]
    warnings += judgement.warnings
    return Preview(
        cluster=cluster.name,
        **workload.key._asdict(),
        actor=actor.name,
        workload_uid=workload.uid,
        containers=list(workload.containers),
        before=before,
        sent=sent,
        after=after,
        diff=audit.placement_diff(workload.kind, before, after, workload.containers),
        restarts=fields.restarts_pods(before, after),
        rollout=msgspec.to_builtins(judgement.rollout),
        refusals=msgspec.to_builtins(judgement.refusals),
        warnings=msgspec.to_builtins(warnings),
        ways_out=msgspec.to_builtins(judgement.ways_out),
    )


def _dry_run(cluster: Cluster, workload: Workload, sent: Document) -> tuple[Workload, list[str]]:
    """Returns the workload as the patch would leave it, with a notice if the credentials may not make the patch."""
    if cluster.imported or sent == workload.placement or not workload.traits.mirrored_as:
        return fields.with_placement(workload, sent), []
    try:
        edited = send(cluster, workload, workload.placement, sent, dry_run=True)
        require_upkeep(cluster, workload, sent)
    except ClusterError as error:
        if not isinstance(error.__cause__, kube.MissingPermission):
            raise
        # Read-only credentials still get a simulation and the patch for Git, which is all that they are for.
        notice = f"Simulated without a dry run, and it cannot be applied from here. {error}"
        return fields.with_placement(workload, sent), [notice]
    return edited, []


# Reading a stored preview


def refusals_of(preview: Preview) -> list[Problem]:
    return msgspec.convert(preview.refusals, list[Problem])


def warnings_of(preview: Preview) -> list[Problem]:
    return msgspec.convert(preview.warnings, list[Problem])


def ways_out_of(preview: Preview) -> list[Fix]:
    return msgspec.convert(preview.ways_out, list[Fix])


def prediction_of(preview: Preview) -> RolloutPrediction:
    return msgspec.convert(preview.rollout, RolloutPrediction)


def edit_in(snapshot: Snapshot, preview: Preview) -> tuple[Workload, Workload]:
    """Returns the workload of the snapshot on which the preview was made, before and after the previewed change."""
    workload = snapshot.workloads[preview.key]
    return workload, fields.with_placement(workload, preview.after)


def snapshot_after(state: ClusterState, preview: Preview) -> Snapshot:
    """Returns the cluster as it would be after the rollout of a preview that was made on this state."""
    return trying.snapshot_after(state, *edit_in(state.snapshot, preview))


# Calling the cluster, for the dry run and for the real patch alike


def read_live(cluster: Cluster, key: Key) -> read.LiveWorkload:
    """Reads one workload from the cluster itself rather than from the mirror."""
    with connected(cluster) as connection:
        try:
            return read.get_workload(connection, key)
        except kube.NotFound:
            raise NotFound(f"{key} no longer exists in the cluster.") from None


def send(cluster: Cluster, workload: Workload, before: Document, sent: Document, *, dry_run: bool) -> Workload:
    """Patches the workload's placement from `before` to `sent`, and returns the workload as the API server has it.

    Raises Conflict if the workload was replaced, or if its placement is no longer `before`.
    """
    for _ in range(_PATCH_ATTEMPTS):
        live = read_live(cluster, workload.key)
        if live.workload.uid != workload.uid:
            raise recreated(workload.key)
        if live.workload.placement != before:
            raise conflict(workload.key, "the preview")
        with connected(cluster) as connection:
            body, strategic = _patch_for(live.workload, sent)
            try:
                return write.patch_workload(connection, live, body, dry_run=dry_run, strategic=strategic).workload
            except kube.Conflict:
                # Status updates move the resourceVersion too. The placement decides whether to go on.
                continue
    raise Conflict(f"{workload.key} is being written to too often to patch it safely. Try again.")


def _patch_for(workload: Workload, sent: Document) -> tuple[Document, bool]:
    """Returns the patch and whether it is a strategic merge. If it sets a mark that needs upkeep, it signs that."""
    body, strategic = fields.patch(workload.kind, workload.placement, sent, workload.containers)
    marks = [mark for mark in _MARKS_THAT_NEED_UPKEEP if mark in sent]
    sets_a_mark = any(sent[mark] != workload.placement.get(mark) for mark in marks)
    if sets_a_mark or (not marks and labels.KEPT_BY in workload.annotations):
        annotations = body.setdefault("metadata", {}).setdefault("annotations", {})
        annotations[labels.KEPT_BY] = installation.own_id() if marks else None
    return body, strategic


def require_upkeep(cluster: Cluster, workload: Workload, sent: Document) -> None:
    """Checks that we may patch pods, if the placement works only when we annotate each of them.

    With expose-zone, no new pod would start otherwise.
    """
    before = workload.placement
    new_pods_need_their_zone = labels.EXPOSE_ZONE in sent and fields.restarts_pods(before, sent)
    begins_even_scale_down = sent.get(labels.SCALE_DOWN) == "even" and before.get(labels.SCALE_DOWN) != "even"
    if new_pods_need_their_zone or begins_even_scale_down:
        require_permissions(cluster, [Permission("patch", "pods", workload.namespace)])


def conflict(key: Key, since: str) -> Conflict:
    """Builds the error for a placement that someone else has changed."""
    return Conflict(f"Someone changed the placement of {key} since {since}. Nothing was overwritten; preview again.")


def recreated(key: Key) -> Conflict:
    """Builds the error for a workload that another of the same name has replaced."""
    return Conflict(f"{key} was deleted and created again. Nothing was changed; preview again.")
