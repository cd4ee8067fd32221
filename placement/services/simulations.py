"""What an edit would do, from the mirror alone: quick enough to ask at every keystroke, and stored nowhere."""

from dataclasses import dataclass

from placement.engine import fields, harm, line
from placement.engine.edit import edit
from placement.engine.objects import Key
from placement.engine.policy import PolicyError
from placement.engine.state import ClusterState
from placement.models import Cluster, Role
from placement.services import mirror, previews, workloads
from placement.services.access import Actor
from placement.services.errors import Invalid, Refused


@dataclass
class Simulation:
    constraints: str
    restarts: bool
    judgement: harm.Judgement


def of_edit(actor: Actor, cluster: Cluster, key: Key, constraints: str) -> Simulation:
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    policy = previews.parse(constraints)
    state = ClusterState(mirror.load(cluster))
    workload = workloads.in_snapshot(state.snapshot, key)
    if not workload.editable:
        raise Refused(f"This {workload.kind} cannot be edited here.")
    try:
        placement, _ = edit(state, workload, policy)
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error
    judgement = harm.judge(state, workload, fields.with_placement(workload, placement), policy)
    return Simulation(line.format_line(policy), fields.restarts_pods(workload.placement, placement), judgement)
