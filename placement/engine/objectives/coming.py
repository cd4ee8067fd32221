"""What would break an objective that holds today: the next restart, the autoscaler's minimum, or too few zones."""

from collections.abc import Callable, Iterator

from placement.engine.cluster import wording
from placement.engine.cluster.reasons import Reason
from placement.engine.objectives import line
from placement.engine.objectives.choosing import Choice, default_keep
from placement.engine.objectives.judgement import Risk
from placement.engine.objectives.withstanding import Census
from placement.engine.scheduler.nodeset import NodeSet
from placement.engine.scheduler.state import ClusterState

_MOST_EXTRA_REPLICAS = 1000


def left_at_best(replicas: int, zones: int) -> int:
    """How many pods the loss of a zone leaves when they are spread as evenly as can be."""
    return replicas + (-replicas // zones) if zones else 0


def needed_at(choice: Choice, replicas: int) -> int:
    """What the objective would ask of another number of replicas, for a workload that is meant to stay up."""
    objective = choice.objective
    assert objective is not None
    if choice.keep_is_default and objective.keep != line.MAJORITY:
        return max(default_keep(replicas), 1)
    return objective.needed_of(replicas)


def fewest_replicas(needed: Callable[[int], int], zones: int, above: int) -> int | None:
    """The lowest count over `above` that an even spread across so many zones makes enough, if there is one."""
    counts = range(above + 1, above + _MOST_EXTRA_REPLICAS)
    return next((count for count in counts if left_at_best(count, zones) >= needed(count)), None)


def real_zones(state: ClusterState, nodes: NodeSet) -> list[str]:
    return [zone for zone in state.index.zones_within(nodes) if state.snapshot.is_real_zone(zone)]


def risks(state: ClusterState, census: Census, choice: Choice, needed: int) -> Iterator[Reason]:
    workload = census.workload
    if not needed or census.members or not census.pods:
        return
    allowed = state.index.allowed((workload.template or census.pods[0]).spec)
    autoscaler = state.snapshot.autoscaler_of.get(workload.key)
    if allowed == state.index.all and autoscaler is None:
        return
    zones = real_zones(state, allowed)
    in_use = {state.snapshot.zone_of.get(node, "") for node in census.nodes}
    if zones and not in_use.issubset(zones) and left_at_best(workload.replicas, len(zones)) < needed:
        only = f"{'zone' if len(zones) == 1 else 'zones'} {wording.listed(zones)}"
        message = (
            f"Its template allows only {only}, and its running pods predate that. Once they have restarted, the loss "
            f"of a zone leaves {left_at_best(workload.replicas, len(zones))} of the {needed} needed."
        )
        yield Reason(Risk.TEMPLATE_SINGLE_ZONE, message, {"zones": zones})
    if autoscaler and len(zones) > 1 and 0 < autoscaler.min_replicas < workload.replicas:
        least = autoscaler.min_replicas
        left, needed_then = left_at_best(least, len(zones)), needed_at(choice, least)
        if left < needed_then:
            message = (
                f"Autoscaler {autoscaler.name} may shrink it to {wording.plural(least, 'pod')}. "
                f"The loss of a zone then leaves {left} at best, of {needed_then} needed."
            )
            enough = fewest_replicas(lambda count: needed_at(choice, count), len(zones), above=least)
            yield Reason(
                Risk.AUTOSCALER_FLOOR, message, {"autoscaler": autoscaler.name, "minimum": least, "enough": enough}
            )


def beyond_placement(state: ClusterState, census: Census, needed: int) -> Iterator[str]:
    """Says so if no placement on the cluster's zones leaves enough."""
    zones = len(real_zones(state, state.index.all))
    if not zones or left_at_best(census.wanted, zones) >= needed:
        return
    counted = wording.plural(census.wanted, census.unit)
    where = {1: "one zone", 2: "two zones"}.get(zones, f"{zones} zones")
    yield f"On {where}, no placement of {counted} can pass: the best leaves {left_at_best(census.wanted, zones)}."
