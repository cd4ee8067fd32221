"""Takes a zone out of service and brings it back. The moves in between are the rebalancer's."""

from collections.abc import Iterator

from placement.engine.cluster import wording
from placement.engine.rebalance import drain
from placement.engine.rebalance.guards import Guards
from placement.kube.permissions import Permission
from placement.models import Cluster, Job, Plan, Role
from placement.services.base import access, audit, jobs
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, Refused
from placement.services.base.jobs import Outcome, Run
from placement.services.mirroring import mirror, sync
from placement.services.mirroring.connections import require_live, require_permissions
from placement.services.rebalance import cordoning, plans, rebalancing

_TO_CORDON = (Permission("get", "nodes"), Permission("patch", "nodes"))


def _check_zone(cluster: Cluster, zone: str) -> None:
    known = sorted({node.zone for node in mirror.load(cluster).nodes.values()} - {""})
    if zone not in known:
        raise Invalid(
            f"{cluster.name} has no zone {zone}.{wording.did_you_mean(zone, known)} "
            f"The zones are {wording.listed(known, 12)}.",
            "zone",
        )


def plan(actor: Actor, cluster: Cluster, zone: str, guards: Guards) -> Plan:
    """Changes nothing. Starting the plan cordons the zone and makes its moves."""
    actor.require(Role.ADMIN, cluster.name)
    _check_zone(cluster, zone)
    _require_another_zone(cluster, zone)
    return plans.make(actor, cluster, audit.WHOLE_CLUSTER, guards, drained_zone=zone)


def _require_another_zone(cluster: Cluster, zone: str) -> None:
    if not any(node.ready and not node.cordoned and node.zone != zone for node in mirror.load(cluster).nodes.values()):
        raise Refused(f"No usable node is left outside {zone}, so draining it would leave nowhere to run.")


def start_restore(actor: Actor, cluster: Cluster, zone: str) -> Job:
    actor.require(Role.ADMIN, cluster.name)
    require_live(cluster)
    _check_zone(cluster, zone)
    return jobs.create(actor, "restore", cluster.name, audit.WHOLE_CLUSTER, {"zone": zone})


def _permissions_to_drain(plan: Plan) -> Iterator[Permission]:
    yield from _TO_CORDON
    for move in plan.moves:
        yield Permission("create", "pods/eviction", move["namespace"])
        if plan.guards["surge"]:
            yield Permission("patch", "pods", move["namespace"])
            yield Permission("patch", "deployments", move["namespace"], "apps")


def run_drain(handle: Run) -> Outcome:
    plan = Plan.objects.get(job=handle.job)
    zone = plan.drained_zone
    if handle.step("cordon") is None:
        sync.fresh(handle.cluster)
        _require_another_zone(handle.cluster, zone)
        # A zone that is cordoned and cannot be emptied is worse than one that is left alone.
        require_permissions(handle.cluster, _permissions_to_drain(plan))
    cordoned = cordoning.change_zone(handle, "cordon", zone)
    outcome = rebalancing.run(handle)
    snapshot = mirror.load(handle.cluster)
    left = sum(
        pod.active and snapshot.zone_of.get(pod.node) == zone and snapshot.top_owner(pod).kind != "DaemonSet"
        for pod in snapshot.pods.values()
    )
    message = f"{cordoned} {outcome.message} {wording.plural(left, 'pod')} left in {zone}, besides DaemonSets'."
    skipped = [each | {"reason": drain.with_fix(each["code"], each["reason"])} for each in outcome.result["skipped"]]
    return Outcome(outcome.state, message, outcome.result | {"left": left, "skipped": skipped})


def run_restore(handle: Run) -> Outcome:
    if handle.step("uncordon") is None:
        require_permissions(handle.cluster, _TO_CORDON)
    uncordoned = cordoning.change_zone(handle, "uncordon", handle.job.arguments["zone"])
    sync.fresh(handle.cluster)
    offer = plans.make(access.trusted(handle.job.actor), handle.cluster, audit.WHOLE_CLUSTER, Guards(), handle.job)
    message = (
        f"{uncordoned} Plan {offer.pk} offers {wording.plural(len(offer.moves), 'move')} to rebalance; "
        "nothing moves until it is run."
    )
    return Outcome(Job.State.SUCCEEDED, message, {"plan": offer.pk})
