"""All that a cluster does for a new pod: a node with room, or else one cleared by preemption, or else a new one."""

from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import kinds, replicas
from placement.engine.cluster.objects import Pod
from placement.engine.scheduler import attachments, growth, preemption, score
from placement.engine.scheduler.preemption import Preemption
from placement.engine.scheduler.state import ClusterState


class Placement(NamedTuple):
    pod: Pod
    # Why it may not get this node after all.
    doubt: str = ""
    preemption: Preemption | None = None

    @property
    def victims(self) -> list[Pod]:
        return self.preemption.running_victims if self.preemption else []


def place(state: ClusterState, pod: Pod, *, last_of_ties: bool = False, preempts: bool = True) -> Placement | None:
    """Binds the pod, and takes its victims out of the state. Returns None if it would stay Pending."""
    if bound := score.place(state, pod, last_of_ties=last_of_ties):
        return Placement(bound, _doubt_about_volumes(state, bound))
    if preempts and (ways := preemption.choices(state, pod)):
        chosen = ways[-1 if last_of_ties else 0]
        for victim in chosen.victims:
            state.remove(victim)
        bound = replace(pod, node=state.index.nodes[chosen.position].name, phase="Running", ready=True)
        state.add(bound)
        return Placement(bound, _doubt_about_volumes(state, bound), chosen)
    if grown := growth.on_new_node(state, pod):
        return Placement(grown.pod, grown.doubt or _doubt_about_volumes(state, grown.pod))
    return None


def successor(state: ClusterState, victim: Pod) -> Pod | None:
    """Returns the pod that the victim's controller creates in its place, or None if none runs on another node."""
    key = state.snapshot.top_owner(victim)
    traits = kinds.of(key.kind)
    if not traits.is_replaced:
        return None
    # Only a numbered pod can come back different. The snapshot of a drill works its workloads out from all its pods.
    workload = state.snapshot.workloads.get(key) if traits.has_ordinals else None
    return replicas.replacement(state.snapshot, workload, victim) if workload else replicas.unbound(victim)


def _doubt_about_volumes(state: ClusterState, bound: Pod) -> str:
    if not (bound.claims or bound.new_claims) or not attachments.limits_are_unread(state.snapshot):
        return ""
    if driver := state.attachments.driver_beyond_what_is_seen(bound, state.index.position[bound.node]):
        return f"a node would get more {driver} volumes than any has now, and the CSINodes with its limit were not read"
    return ""
