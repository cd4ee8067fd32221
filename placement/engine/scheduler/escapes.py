"""How a pod that fits nowhere might still get to run: by preempting others, or on a node that is yet to be added."""

from enum import StrEnum

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Pod
from placement.engine.cluster.reasons import Reason
from placement.engine.scheduler import growth, no_growth, preemption, unseen
from placement.engine.scheduler.fit import Fit
from placement.engine.scheduler.state import ClusterState


class EscapeCode(StrEnum):
    PREEMPTION = "preemption"
    NODE_AUTOSCALER = "node-autoscaler"
    UNKNOWN_ROOM = "unknown-room"


def escape_reasons(state: ClusterState, pod: Pod, result: Fit) -> list[Reason]:
    """Returns the ways in which a pod that fits nowhere might still run. Each code is an EscapeCode."""
    reasons = []
    if not result.feasible and (chosen := preemption.choose(state, pod)):
        victims = wording.plural(len(chosen.victims), "pod")
        message = f"it can preempt {victims} of lower priority, and then waits for that room to be given up"
        reasons.append(Reason(EscapeCode.PREEMPTION, message, {"priority": pod.spec.priority}))
    return reasons + doubts_about_room(state, pod)


def doubts_about_room(state: ClusterState, pod: Pod) -> list[Reason]:
    """Returns why a pod for which the simulation finds no place might get one all the same."""
    reasons = []
    if room := unseen.possible_room(state, pod):
        reasons.append(Reason(EscapeCode.UNKNOWN_ROOM, room))
    on_new_node = growth.foresee(state, pod)
    if doubt := on_new_node.doubt if on_new_node else no_growth.doubt(state, pod):
        reasons.append(Reason(EscapeCode.NODE_AUTOSCALER, doubt))
    return reasons


def escapes(state: ClusterState, pod: Pod, result: Fit) -> list[str]:
    """Returns the messages of `escape_reasons`."""
    return [reason.message for reason in escape_reasons(state, pod, result)]
