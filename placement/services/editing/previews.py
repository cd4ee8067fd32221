"""Works out an edit or an undo, has the API server dry-run it, and judges the rollout that would follow."""

import msgspec

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Document
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import fields, line
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.findings.of_policy import unsupported_field
from placement.engine.predict import harm
from placement.engine.predict.harm import Problem
from placement.engine.scheduler.state import ClusterState
from placement.kube import errors as kube
from placement.kube import read, write
from placement.kube.permissions import Permission
from placement.models import Change, Cluster, Preview, Role
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import ClusterError, Conflict, Invalid, NotFound, Refused
from placement.services.mirroring import mirror, sync, workloads
from placement.services.mirroring.connections import connected, require_live, require_permissions

_ATTEMPTS = 10


def conflict(key: Key, since: str) -> Conflict:
    return Conflict(f"Someone changed the placement of {key} since {since}. Nothing was overwritten; preview again.")


def parse(constraints: str) -> Policy:
    try:
        policy = line.parse(constraints)
    except PolicyError as error:
        raise Invalid(str(error), error.key or "constraints") from error
    if policy == Policy():
        raise Invalid("The constraint line asks for nothing. Write, for example, zones=a,b.", "constraints")
    return policy


def _editable(snapshot: Snapshot, key: Key) -> Workload:
    workload = workloads.in_snapshot(snapshot, key)
    if not workload.editable:
        raise Refused(f"This {workload.kind} cannot be edited here. Change the placement where its pod template is.")
    return workload


def read_live(cluster: Cluster, key: Key) -> read.LiveWorkload:
    with connected(cluster) as connection:
        try:
            return read.get_workload(connection, key)
        except kube.NotFound:
            raise NotFound(f"{key} no longer exists in the cluster.") from None


def _current(cluster: Cluster, key: Key) -> Snapshot:
    """The mirror if it is fresh and agrees with the cluster about this workload; otherwise a new sync."""
    snapshot = mirror.load(cluster)
    known = snapshot.workloads.get(key)
    if cluster.imported or (known and not known.editable):
        return snapshot
    if known is None or cluster.stale or read_live(cluster, key).workload != known:
        return sync.fresh(cluster)
    return snapshot


def send(cluster: Cluster, workload: Workload, before: Document, sent: Document, *, dry_run: bool) -> Workload:
    """Patches, if the workload is still this one and its placement is still `before`."""
    for _ in range(_ATTEMPTS):
        live = read_live(cluster, workload.key)
        if live.workload.uid != workload.uid:
            raise Conflict(f"{workload.key} was deleted and created again. Nothing was changed; preview again.")
        if live.workload.placement != before:
            raise conflict(workload.key, "the preview")
        with connected(cluster) as connection:
            try:
                body, strategic = fields.patch(workload.kind, before, sent, live.workload.containers)
                return write.patch_workload(connection, live, body, dry_run=dry_run, strategic=strategic).workload
            except kube.Conflict:
                # Status updates move the resourceVersion too. The placement decides whether to go on.
                continue
    raise Conflict(f"{workload.key} is being written to too often to patch it safely. Try again.")


def preview_edit(actor: Actor, cluster: Cluster, key: Key, constraints: str) -> Preview:
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    parse(constraints)
    preview = previewed(actor, cluster, ClusterState(_current(cluster, key)), key, constraints)
    # The mirror may be a poll behind. The job checks an edit again before it patches; a refusal is checked here.
    if preview.refusals and not cluster.imported:
        preview = previewed(actor, cluster, ClusterState(sync.fresh(cluster)), key, constraints)
    preview.save()
    return preview


def previewed(actor: Actor, cluster: Cluster, state: ClusterState, key: Key, constraints: str) -> Preview:
    """Not saved."""
    policy = parse(constraints)
    workload = _editable(state.snapshot, key)
    try:
        placement, notices = edit(state, workload, policy)
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error
    preview = _preview(actor, cluster, state, workload, placement, policy, [*line.notices(constraints), *notices])
    preview.constraints = line.format_line(policy)
    return preview


def last_change(cluster: str, key: Key) -> Change | None:
    """The change that an undo would take back. Undoing again goes one further back."""
    return Change.objects.filter(cluster=cluster, **key._asdict(), action="apply", state=Change.State.DONE).first()


def preview_undo(actor: Actor, cluster: Cluster, key: Key) -> Preview:
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    require_live(cluster)
    state = ClusterState(_current(cluster, key))
    workload = _editable(state.snapshot, key)
    change = last_change(cluster.name, key)
    if change is None or change.workload_uid != workload.uid:
        raise Refused(f"Zonewise has made no change to {key} that is left to undo.")
    if workload.placement != change.after:
        raise Conflict(
            f"Someone changed the placement of {key} after change {change.pk}. Undoing would overwrite that."
        )
    preview = _preview(actor, cluster, state, workload, change.before, None, [])
    preview.undoes = change
    preview.save()
    return preview


def require_upkeep(cluster: Cluster, workload: Workload, sent: Document) -> None:
    """Some placements work only if we annotate each pod. With expose-zone, no new pod would start otherwise."""
    before = workload.placement
    exposes = labels.EXPOSE_ZONE in sent and fields.restarts_pods(before, sent)
    if exposes or (sent.get(labels.SCALE_DOWN) == "even" and before.get(labels.SCALE_DOWN) != "even"):
        require_permissions(cluster, [Permission("patch", "pods", workload.namespace)])


def _dry_run(cluster: Cluster, workload: Workload, sent: Document, notices: list[str]) -> Workload:
    """Read-only credentials still get a simulation and the patch for Git, which is all that they are for."""
    try:
        edited = send(cluster, workload, workload.placement, sent, dry_run=True)
        require_upkeep(cluster, workload, sent)
        return edited
    except ClusterError as error:
        if not isinstance(error.__cause__, kube.MissingPermission):
            raise
        notices.append(f"Simulated without a dry run, and it cannot be applied from here. {error}")
        return fields.with_placement(workload, sent)


def _preview(
    actor: Actor,
    cluster: Cluster,
    state: ClusterState,
    workload: Workload,
    sent: Document,
    policy: Policy | None,
    notices: list[str],
) -> Preview:
    before = workload.placement
    if cluster.imported or sent == before:
        edited = fields.with_placement(workload, sent)
    else:
        edited = _dry_run(cluster, workload, sent, notices)
    judgement = harm.judge(state, workload, edited, policy)
    warnings = [
        Problem("unsupported-field", unsupported_field(name)) for name in fields.dropped(sent, edited.placement)
    ]
    warnings += judgement.warnings + [Problem("notice", each) for each in notices]
    return Preview(
        cluster=cluster.name,
        **workload.key._asdict(),
        actor=actor.name,
        workload_uid=workload.uid,
        containers=list(workload.containers),
        before=before,
        sent=sent,
        after=edited.placement,
        diff=audit.placement_diff(workload.kind, before, edited.placement, workload.containers),
        restarts=fields.restarts_pods(before, edited.placement),
        rollout=msgspec.to_builtins(judgement.rollout),
        refusals=msgspec.to_builtins(judgement.refusals),
        warnings=msgspec.to_builtins(warnings),
        ways_out=msgspec.to_builtins(judgement.ways_out),
    )
