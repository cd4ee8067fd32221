"""What an edit would do, from the mirror alone: quick enough to ask at every keystroke, and stored nowhere."""

from dataclasses import dataclass

from placement.engine.cluster.objects import Key
from placement.engine.constraints import fields, line
from placement.engine.predict import harm
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, Role
from placement.services.base.access import Actor
from placement.services.editing import policies, previews
from placement.services.mirroring import mirror, workloads


@dataclass
class Simulation:
    constraints: str
    restarts: bool
    judgement: harm.Judgement


def of_edit(actor: Actor, cluster: Cluster, key: Key, constraints: str) -> Simulation:
    """Judges a constraint line on one workload, without calling the cluster."""
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    policy = previews.parse(constraints)
    state = ClusterState(mirror.load(cluster))
    workload = workloads.previewable_in(state.snapshot, key)
    placement = policies.plan_edit(cluster.name, state, workload, policy).placement
    judgement = harm.judge(state, workload, fields.with_placement(workload, placement), policy)
    return Simulation(
        constraints=line.format_line(policy),
        restarts=fields.restarts_pods(workload.placement, placement),
        judgement=judgement,
    )
