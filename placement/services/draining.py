"""Takes a zone out of service and brings it back. The moves in between are the rebalancer's."""

from collections.abc import Callable

from django.db import transaction

from placement.engine import wording
from placement.engine.rebalance import drain
from placement.engine.rebalance.guards import Guards
from placement.kube import nodes
from placement.kube.connection import Connection
from placement.models import Cluster, Job, Plan, Role
from placement.services import access, audit, jobs, mirror, plans, rebalancing, sync
from placement.services.access import Actor
from placement.services.connections import connected, require_live
from placement.services.errors import Invalid, Refused
from placement.services.jobs import Outcome, Run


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


def _change_nodes(handle: Run, action: str, zone: str, change: Callable[[Connection, str], bool]) -> str:
    """Safe to repeat after a crash: each node itself says whether it has been changed, and by whom."""
    step = handle.step(action) or handle.begin(action, audit.WHOLE_CLUSTER, f"Changing the nodes of {zone}.", nodes=[])
    if step.state == Job.State.RUNNING:
        in_zone = sorted(node.name for node in sync.fresh(handle.cluster).nodes.values() if node.zone == zone)
        for name in in_zone:
            handle.lease.update()
            with connected(handle.cluster) as connection:
                changed = change(connection, name)
            if changed:
                handle.note(step, nodes=[*step.data["nodes"], name])
        changed_nodes = step.data["nodes"]
        summary = (
            f"{action.capitalize()}ed {len(changed_nodes)} of the {wording.plural(len(in_zone), 'node')} in {zone}."
        )
        states = [{"cordoned": changed_nodes}, {"cordoned": []}][:: 1 if action == "uncordon" else -1]
        with transaction.atomic():
            audit.record(
                handle.job.actor,
                action,
                handle.job.cluster,
                audit.WHOLE_CLUSTER,
                summary,
                before=states[0],
                after=states[1],
                job=handle.job,
            )
            handle.end(step, Job.State.SUCCEEDED, summary)
    return step.message


def run_drain(handle: Run) -> Outcome:
    zone = Plan.objects.get(job=handle.job).drained_zone
    if handle.step("cordon") is None:
        sync.fresh(handle.cluster)
        _require_another_zone(handle.cluster, zone)
    cordoned = _change_nodes(handle, "cordon", zone, nodes.cordon)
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
    uncordoned = _change_nodes(handle, "uncordon", handle.job.arguments["zone"], nodes.uncordon_ours)
    sync.fresh(handle.cluster)
    offer = plans.make(access.trusted(handle.job.actor), handle.cluster, audit.WHOLE_CLUSTER, Guards(), handle.job)
    message = (
        f"{uncordoned} Plan {offer.pk} offers {wording.plural(len(offer.moves), 'move')} to rebalance; "
        "nothing moves until it is run."
    )
    return Outcome(Job.State.SUCCEEDED, message, {"plan": offer.pk})
