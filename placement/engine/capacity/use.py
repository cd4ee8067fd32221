"""How much of each resource is asked for on the nodes that outlast a zone, and which resource is the tightest."""

from collections import Counter

from placement.engine.capacity.answer import Use
from placement.engine.capacity.sketching import Sketch
from placement.engine.capacity.sorts import Counts, Sorts
from placement.engine.scheduler.nodeset import NodeSet
from placement.engine.scheduler.state import ClusterState

_ALWAYS_SHOWN = ("cpu", "memory", "pods")


def _usable(state: ClusterState) -> NodeSet:
    return state.index.all & ~state.index.unready & ~state.index.cordoned


def of(sorts: Sorts, sketch: Sketch, counts: Counts) -> list[Use]:
    state = sketch.short.state
    unplaced: Counter[str] = Counter()
    for pods in sketch.short.pods.values():
        for pod in pods:
            unplaced.update(dict(pod.spec.requests, pods=1))
    added: Counter[str] = Counter()
    for position, nodes in counts.items():
        if sorts.all[position].zone != sketch.scenario.zone:
            added.update({resource: nodes * amount for resource, amount in sorts.all[position].size.room.items()})
    asked = {resource for pods in sketch.pods.values() for pod in pods[:1] for resource, _ in pod.spec.requests}
    usable = state.index.flags(_usable(state))
    found = []
    for resource in (*_ALWAYS_SHOWN, *sorted(asked.union(unplaced).difference(_ALWAYS_SHOWN))):
        allocatable = int(state.allocatable(resource)[usable].sum())
        requested = int(state.used(resource)[usable].sum()) + unplaced[resource]
        found.append(Use(resource, requested, allocatable, allocatable + added[resource]))
    return found


def tightest(sketch: Sketch, uses: list[Use]) -> str:
    """A pool can be full while the cluster is not, so the nodes that turn pods away count before the totals."""
    state = sketch.short.state
    refusals: Counter[str] = Counter()
    for pods in sketch.short.pods.values():
        open_nodes = state.index.open_to(pods[0].spec) & _usable(state)
        for resource, _, lacking in state.without_room(pods[0]):
            refusals[resource] += len(pods) * (lacking & open_nodes).bit_count()
    return max(uses, key=lambda use: (refusals[use.resource], use.requested / max(use.allocatable, 1))).resource
