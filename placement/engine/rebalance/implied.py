"""The zone rule that a workload is moved toward, on request, when its own serves neither objective nor traffic."""

from placement.engine.cluster import selectors
from placement.engine.cluster.objects import Pod, Workload
from placement.engine.cluster.rules import Spread
from placement.engine.constraints import present
from placement.engine.objectives.choosing import Chooser
from placement.engine.scheduler import spread
from placement.engine.scheduler.state import ClusterState
from placement.engine.traffic import changes
from placement.engine.traffic.routing import Router


def zone_rule(state: ClusterState, workload: Workload, specimen: Pod) -> Spread | None:
    """Returns a soft rule for even zones. The scheduler knows nothing of it, so only its own scores can meet it."""
    snapshot = state.snapshot
    pods = snapshot.pods_of(workload.key)
    # The members of a group each have their zone, and a rule would take racks for zones.
    if len(pods) < 2 or workload.key in snapshot.groups or not all(map(snapshot.is_real_zone, snapshot.zones)):
        return None
    own_rule = present.zone_rule(state, workload, specimen.spec.rules)
    has_own = own_rule is not None and spread.is_effective(state, specimen, own_rule)
    if has_own and not (_keeps_too_few(state, workload, pods) or _is_overloaded(state, workload)):
        return None
    shared_labels = {name: value for name, value in specimen.labels.items() if _all_carry(pods, name, value)}
    if not shared_labels:
        return None
    return Spread(snapshot.zone_label, hard=False, selector=selectors.equal_to(shared_labels), honor_taints=True)


def _all_carry(pods: list[Pod], name: str, value: str) -> bool:
    return all(pod.labels.get(name) == value for pod in pods)


def _is_overloaded(state: ClusterState, workload: Workload) -> bool:
    return any(Router(state).of(service).is_overloaded for service in changes.routed_by_zone(state, workload.key))


def _keeps_too_few(state: ClusterState, workload: Workload, pods: list[Pod]) -> bool:
    objective = Chooser(state).choose(workload).objective
    fullest = max(state.snapshot.distribution(pods).values(), default=0)
    return objective is not None and len(pods) - fullest < objective.needed_of(workload.replicas)
