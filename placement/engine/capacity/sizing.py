"""Works out a cluster's capacity: the way into this package."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from placement.engine.capacity import search, sketching, use, what_if
from placement.engine.capacity.answer import Addition, Capacity, Short, Unfixable, Unsure, ZoneLoss
from placement.engine.capacity.checking import Checker, Outcome
from placement.engine.capacity.sketching import Sketch
from placement.engine.capacity.sorts import Counts, Reach, Sorts
from placement.engine.capacity.what_if import Impossible, WhatIf
from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.pools import NODES, Pool
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.objectives import outlook
from placement.engine.objectives.outlook import Scenario
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.state import ClusterState

# The search for nodes that can go ends once its drills have gone through this many pods.
_MOST_PODS_DRILLED = 180_000
# What a drill of a small cluster spends on other orders of the pods, as a number of pods.
_PODS_A_DRILL_AT_LEAST = 1000
_NOT_SHOWN_MINIMAL = (
    "These nodes suffice, but the search ended before it had tried to do without each. "
    "`zonewise capacity --thorough` goes on until none can go."
)


def of(snapshot: Snapshot, zone: str = "", supposing: WhatIf | None = None, *, thorough: bool = False) -> Capacity:
    """Answers for the loss of one zone, or of any. Raises Impossible, or `search.Unsettled`.

    With `thorough`, the search goes on until no node can go, however large the cluster.
    """
    supposing = supposing or WhatIf()
    supposed = what_if.apply(snapshot, supposing)
    snapshot = supposed.snapshot
    state = ClusterState(snapshot)
    scenarios = _scenarios(state, zone)
    sorts = Sorts(snapshot, supposing.further_zones)
    checker = Checker(sorts, scenarios)
    sketches = [sketching.of(sorts, state, scenario) for scenario in scenarios]
    is_enough = [not sketch.short.pods and checker.suffices(Counter(), sketch.scenario) for sketch in sketches]

    counts = search.enough(checker, sketching.estimate(sorts, sketches))
    most_drills = _MOST_PODS_DRILLED // max(len(snapshot.pods), _PODS_A_DRILL_AT_LEAST)
    pruning = search.Pruning(checker, counts, None if thorough else most_drills)
    pruning.run()
    counts = pruning.counts

    outcomes = [checker.outcome(counts, scenario) for scenario in scenarios]
    unfixable = _unfixable(outcomes)
    notes = [*supposed.notes, *_notes(sorts, counts, scenarios)]
    return Capacity(
        add=_additions(sorts, counts, supposed.copies),
        unfixable=list(unfixable.values()),
        unknown=[unsure for key, unsure in _unsure(outcomes).items() if key not in unfixable],
        losses=[
            # A contest that no node ends is no lack of room.
            _loss(sorts, sketch, counts, enough=enough or not counts)
            for sketch, enough in zip(sketches, is_enough, strict=True)
        ],
        minimal=pruning.is_minimal,
        pools=[pool.name for pool in sorts.pools],
        notes=notes if pruning.is_minimal else [_NOT_SHOWN_MINIMAL, *notes],
    )


def _scenarios(state: ClusterState, zone: str) -> list[Scenario]:
    scenarios = outlook.scenarios(state)
    if not scenarios:
        raise Impossible("No node is in an availability zone, so there is no zone to lose.")
    if not zone:
        return scenarios
    nodes = state.index.names(state.index.zones.get(zone, 0))
    chosen = [scenario for scenario in scenarios if not scenario.nodes.isdisjoint(nodes)]
    if not chosen:
        raise Impossible(f"Zone {zone} has no node, or is not an availability zone.")
    return chosen


def _additions(sorts: Sorts, counts: Counts, copies: dict[str, str]) -> list[Addition]:
    found = []
    for position, nodes in counts.items():
        pool, zone, size, _ = sorts.all[position]
        like = copies.get(size.like, size.like)
        found.append(Addition(pool.name, zone, nodes, like, size.room.get("cpu", 0), size.room.get("memory", 0)))
    return sorted(found, key=lambda addition: (addition.pool, addition.zone, addition.like))


def _unfixable(outcomes: list[Outcome]) -> dict[Key, Unfixable]:
    found: dict[Key, Unfixable] = {}
    for outcome in outcomes:
        for failing in outcome.failing:
            if (known := found.setdefault(failing.key, failing)) is not failing:
                found[failing.key] = replace(
                    known,
                    causes=[cause for cause in Failure if cause in (*known.causes, *failing.causes)],
                    zones=[*known.zones, *failing.zones],
                    lasting=known.lasting or failing.lasting,
                )
    return dict(sorted(found.items()))


def _unsure(outcomes: list[Outcome]) -> dict[Key, Unsure]:
    return dict(sorted({unsure.key: unsure for outcome in outcomes for unsure in outcome.unsure}.items()))


def _loss(sorts: Sorts, sketch: Sketch, counts: Counts, *, enough: bool) -> ZoneLoss:
    uses = use.of(sorts, sketch, counts)
    short = [Short(key.kind, key.namespace, key.name, len(pods)) for key, pods in sorted(sketch.short.pods.items())]
    return ZoneLoss(
        zone=sketch.scenario.zone,
        enough=enough,
        short=[] if enough else sorted(short, key=lambda each: -each.pods),
        resources=uses,
        tightest=use.tightest(sketch, uses),
        autoscalers_add=sketch.autoscalers_add,
    )


def _notes(sorts: Sorts, counts: Counts, scenarios: list[Scenario]) -> Iterator[str]:
    chosen = [sorts.all[position] for position in sorted(counts)]
    for pool in sorts.pools:
        yield from _on_limits(sorts, counts, pool)
    outside = {(sort.pool.name, sort.zone) for sort in chosen if sort.reach is Reach.OUTSIDE_ITS_ZONES}
    for name, zone in sorted(outside):
        yield f"Pool {name} does not cover zone {zone} yet. Extend it, or make one like it there."
    if growing := sorted({sort.pool.name for sort in chosen if sort.pool.grows}):
        yield (
            f"An autoscaler removes idle nodes. Hold those of {wording.listed(growing)} with a minimum size, "
            "or with placeholder pods of a low priority."
        )
    if any(scenario.unsure for scenario in scenarios):
        yield "Nodes in no availability zone are taken to outlast every zone."
    if sorts.snapshot.fault_domains:
        yield wording.one_place(sorts.snapshot.fault_domains)


def _on_limits(sorts: Sorts, counts: Counts, pool: Pool) -> Iterator[str]:
    own = [(sorts.all[position].size, nodes) for position, nodes in counts.items() if sorts.all[position].pool is pool]
    for resource, limit in pool.limits.items() if own else ():
        needed = pool.used.get(resource, 0) + sum(size.counted.get(resource, 0) * nodes for size, nodes in own)
        stated = wording.plural(limit, "node") if resource == NODES else f"{wording.amount(resource, limit)} {resource}"
        verdict = "Raise it: these nodes bring the pool to" if needed > limit else "With these nodes it has"
        yield f"Pool {pool.name} has a limit of {stated}. {verdict} {wording.amount(resource, needed)}."
