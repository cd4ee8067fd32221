"""Takes a zone out of service and brings it back. The moves in between are the rebalancer's."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from placement.engine.cluster import kinds, wording
from placement.engine.rebalance import drain, remains
from placement.engine.rebalance.guards import Guards
from placement.engine.rebalance.plan import Skip
from placement.engine.scheduler.state import ClusterState
from placement.kube.permissions import Permission
from placement.models import Cluster, Job, Plan, Role
from placement.models.job_data import JobAction, PlanResult, RebalanceResult, RestoreArguments, StepAction
from placement.services.base import access, audit, jobs
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, Refused
from placement.services.base.jobs import Outcome, Run
from placement.services.mirroring import mirror, missing, sync
from placement.services.mirroring.connections import require_live, require_permissions
from placement.services.mirroring.names import NameCheck
from placement.services.rebalance import cordoning, plans, rebalancing

_TO_CORDON = (Permission("get", "nodes"), Permission("patch", "nodes"))


def _check_zone(cluster: Cluster, zone: str) -> None:
    missing.require_essentials(cluster, "A drain")
    known = sorted({node.zone for node in mirror.load(cluster).nodes.values()} - {""})
    if zone not in known:
        raise Invalid(
            f"{cluster.name} has no zone {zone}.{wording.did_you_mean(zone, known)} "
            f"The zones are {wording.listed(known, 12)}.",
            "zone",
        )


def plan(actor: Actor, cluster: Cluster, zone: str, guards: Guards, *, name_check: NameCheck | None = None) -> Plan:
    """Saves a plan to drain the zone. The cluster changes only once the plan is started."""
    actor.require(Role.ADMIN, cluster.name)
    _check_zone(cluster, zone)
    _require_another_zone(cluster, zone)
    return plans.make(actor, cluster, audit.WHOLE_CLUSTER, guards, drained_zone=zone, name_check=name_check)


def _require_another_zone(cluster: Cluster, zone: str) -> None:
    if refusal := drain.why_last_zone(mirror.load(cluster), zone):
        raise Refused(refusal)


def start_restore(actor: Actor, cluster: Cluster, zone: str) -> Job:
    """Creates the job that brings a drained zone back."""
    actor.require(Role.ADMIN, cluster.name)
    require_live(cluster)
    _check_zone(cluster, zone)
    arguments = RestoreArguments(zone=zone)
    return jobs.create(actor, JobAction.RESTORE, cluster.name, audit.WHOLE_CLUSTER, arguments.stored())


def _permissions_to_drain(plan: Plan) -> Iterator[Permission]:
    yield from _TO_CORDON
    guards = plans.read_guards(plan.guards)
    for move in plans.moves_of(plan):
        yield Permission("create", "pods/eviction", move.namespace)
        if guards.surge or move.new_node:
            yield Permission("patch", "pods", move.namespace)
            yield Permission("patch", "deployments", move.namespace, "apps")


def run_drain(handle: Run) -> Outcome:
    """Cordons the plan's zone, moves its pods out, and reports those that are left."""
    plan = Plan.objects.get(job=handle.job)
    plans.require_valid_for_job(plan, handle.job)
    zone = plan.drained_zone
    if handle.step(StepAction.CORDON) is None:
        sync.fresh(handle.cluster)
        _require_another_zone(handle.cluster, zone)
        # A zone that is cordoned and cannot be emptied is worse than one that is left alone.
        require_permissions(handle.cluster, _permissions_to_drain(plan))
    cordoned = cordoning.change_zone(handle, StepAction.CORDON, zone)
    return _with_remaining(rebalancing.run(handle), plan, handle.cluster, cordoned)


def account_for_drain(job: Job, failure: Outcome) -> Outcome:
    """Adds to the outcome of a drain that was cut short what it had done, and what was last seen in the zone."""
    cordon = job.steps.filter(action=StepAction.CORDON, state=Job.State.SUCCEEDED).first()
    if cordon is None:
        return failure
    cluster = Cluster.objects.get(name=job.cluster)
    return _with_remaining(rebalancing.account(job, failure), Plan.objects.get(job=job), cluster, cordon.message)


def _with_remaining(outcome: Outcome, plan: Plan, cluster: Cluster, cordoned: str) -> Outcome:
    """Adds the pods that the mirror shows in the zone to the outcome of the drain's moves."""
    zone = plan.drained_zone
    result = RebalanceResult.read(outcome.result)
    result.skipped = _with_fixes(result.skipped, plan)
    state = ClusterState(mirror.load(cluster))
    remaining = remains.in_zone(state, zone, plans.read_guards(plan.guards), result.skipped, time.time())
    result.remaining = remaining
    result.left = sum(not kinds.of(pod.kind).runs_on_every_node for pod in remaining)
    result.emptied = all(pod.belongs_to_node for pod in remaining)
    left = f"{wording.plural(result.left, 'pod')} left in {zone}, besides DaemonSets'"
    if cluster.stale:
        left += ", when it was last read"
    verdict = f"{left}." if result.emptied else f"The zone is not empty: {left}."
    if offered := remains.still_offered(state.snapshot, zone):
        verdict += f" {offered.message}"
    return Outcome(outcome.state, f"{cordoned} {outcome.message} {verdict}", outcome.result | result.stored())


def _with_fixes(skipped: list[Skip], plan: Plan) -> list[Skip]:
    """Adds the fix to each skip that arose during the job. One that came unchanged from the plan has it already."""
    planned = {skip.key: skip for skip in plans.skips_of(plan)}
    # A drain tells its own way past an obstacle, in the reason.
    bare = [replace(skip, next_step="") for skip in skipped]
    return [skip if skip == planned.get(skip.key) else plans.with_drain_fix(skip) for skip in bare]


def run_restore(handle: Run) -> Outcome:
    """Uncordons the nodes that Zonewise cordoned, and offers a plan to move pods back."""
    if handle.step(StepAction.UNCORDON) is None:
        require_permissions(handle.cluster, _TO_CORDON)
    zone = RestoreArguments.read(handle.job.arguments).zone
    uncordoned = cordoning.change_zone(handle, StepAction.UNCORDON, zone)
    sync.fresh(handle.cluster)
    offer = plans.make(access.trusted(handle.job.actor), handle.cluster, audit.WHOLE_CLUSTER, Guards(), handle.job)
    message = (
        f"{uncordoned} Plan {offer.pk} offers {wording.plural(len(offer.moves), 'move')} to rebalance; "
        "nothing moves until it is run."
    )
    return Outcome(Job.State.SUCCEEDED, message, PlanResult(plan=offer.pk).stored())
