"""Holds the judgement after a what-if against the one before it, and finds the met objectives that it would break."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from placement.engine.cluster import secrecy, wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.rules import Value
from placement.engine.objectives import choosing, outlook
from placement.engine.objectives.judge import Judge
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict import providers
from placement.engine.predict.harm import ProblemCode
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.state import ClusterState
from placement.engine.traffic import changes as traffic_changes
from placement.engine.traffic.answer import LoadChange

# Up to this many pods, every workload is judged. Above it, drilling every zone twice takes too long for a preview.
MOST_PODS_JUDGED_IN_FULL = 500
_MOST_WARNINGS = 5


class Gist(Value, frozen=True, omit_defaults=False):
    """The part of a judgement that is shown before and after."""

    result: Result
    worst_zone: str | None
    left: int | None
    needed: int | None
    causes: tuple[Failure, ...]
    needs_new_nodes: bool = False

    @classmethod
    def of(cls, judgement: Judgement) -> "Gist":
        return cls(
            judgement.result,
            judgement.worst_zone,
            judgement.left,
            judgement.needed,
            judgement.causes,
            judgement.needs_new_nodes,
        )


class ObjectiveChange(Value, frozen=True, omit_defaults=False):
    namespace: str
    kind: str
    name: str
    objective: str
    before: Gist
    after: Gist

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.kind, self.name)

    @property
    def is_broken(self) -> bool:
        return self.before.result is Result.PASS and self.after.result in (Result.FAIL, Result.UNKNOWN)


class Impact(Value, frozen=True, omit_defaults=False):
    # The changed workloads, and every other whose result changes. Broken objectives come first.
    changes: list[ObjectiveChange] = []
    # One for each broken objective. `fields` holds the workload, the result, the causes and the changed culprits.
    warnings: list[Reason] = []
    # False if recovery was judged without the other workloads' displaced pods, which compete for the room.
    room_is_shared: bool = True
    # The Services that are routed by zone, and that the changed workloads serve or call.
    traffic: list[LoadChange] = []

    def told_to(self, namespace: str) -> "Impact":
        """What a record in this namespace may hold, with a few warnings and a count of the rest. A blank is all."""
        changes = [change for change in self.changes if namespace in ("", change.namespace)]
        named = [warning for warning in self.warnings if namespace in ("", warning.fields["namespace"])]
        warnings = [_within(warning, namespace) if namespace else warning for warning in named[:_MOST_WARNINGS]]
        if rest := len(self.warnings) - len(warnings):
            whose = wording.plural(rest, "more workload" if warnings else "workload")
            where = "" if len(named) > len(warnings) else " in other namespaces"
            message = f"It would break the objective of {whose}{where}."
            warnings.append(Reason(ProblemCode.BREAKS_OBJECTIVE, message, {"workloads": rest}))
        traffic = [change for change in self.traffic if namespace in ("", change.namespace)]
        return replace(self, changes=changes, warnings=warnings, traffic=traffic)


def _within(warning: Reason, namespace: str) -> Reason:
    culprits = [culprit for culprit in warning.fields["culprits"] if culprit[0] == namespace]
    return Reason(warning.code, secrecy.within(warning.message, [namespace]), warning.fields | {"culprits": culprits})


def compare(
    before: ClusterState, after: ClusterState, changed: Collection[Key], doubts: Mapping[Key, str] | None = None
) -> Impact:
    """Compares two states that differ in the pods or the templates of the `changed` workloads.

    `doubts` says of a changed workload why its pods may not end up where `after` has them.
    """
    reached = _reached(before, changed)
    if reached is None:
        old, new = Judge(before, thrifty=True), Judge(after, thrifty=True)
        room_is_shared = True
    else:
        recovering = _asking_for_recovery(before, reached)
        old, new = _judge_of_few(before, recovering), _judge_of_few(after, recovering)
        room_is_shared = not recovering
    changes, warnings = [], []
    judged = before.snapshot.workloads if reached is None else reached
    for key in sorted(judged, key=lambda key: (key not in changed, key)):
        was = old.of(key)
        will_be = new.of(key) if key in after.snapshot.workloads else None
        if was is None or will_be is None:
            continue
        if doubts and key in doubts and will_be.result is Result.PASS:
            will_be = replace(will_be, result=Result.UNKNOWN, reasons=(Reason(Result.UNKNOWN, doubts[key]),))
        if key in changed or was.result is not will_be.result:
            change = ObjectiveChange(*key, will_be.objective, Gist.of(was), Gist.of(will_be))
            changes.append(change)
            if change.is_broken:
                warnings.append(_warning(after, key, will_be, changed))
    traffic = traffic_changes.of_workloads(before, after, changed)
    return Impact(sorted(changes, key=lambda change: not change.is_broken), warnings, room_is_shared, traffic)


def _warning(after: ClusterState, key: Key, judgement: Judgement, changed: Collection[Key]) -> Reason:
    suspects = (key, *(sibling.key for sibling in after.snapshot.siblings(key)), *judgement.roots)
    # With none of those changed, it has lost the room that it would recover in, to any of them.
    culprits = [suspect for suspect in suspects if suspect in changed] or sorted(changed)
    verb = "would" if judgement.result is Result.FAIL else "may"
    message = f"It {verb} break the objective of {key} ({judgement.objective}), which is met now. {judgement.summary}"
    fields = {"result": judgement.result, "causes": list(judgement.causes), "culprits": list(map(list, culprits))}
    return Reason(ProblemCode.BREAKS_OBJECTIVE, message, key._asdict() | fields)


def _reached(state: ClusterState, changed: Collection[Key]) -> set[Key] | None:
    """Returns the changed workloads with those that stand or fall with them, or None if all are to be judged."""
    snapshot = state.snapshot
    if len(snapshot.pods) <= MOST_PODS_JUDGED_IN_FULL:
        return None
    for provider in (providers.cluster_dns(state), *providers.webhooks(state)):
        if provider and any(key in changed for key in provider.workloads):
            return None
    reached = set(changed)
    for key in changed:
        reached.update(sibling.key for sibling in snapshot.siblings(key))
    judge = Judge(state, {})
    dependants: dict[Key, list[Key]] = defaultdict(list)
    for key in snapshot.workloads if snapshot.mentions_needs else ():
        for needed in judge.needs(key):
            dependants[needed].append(key)
    to_follow = list(reached)
    while to_follow:
        found = set(dependants[to_follow.pop()]) - reached
        reached |= found
        to_follow += found
    return reached


def _asking_for_recovery(state: ClusterState, keys: Collection[Key]) -> set[Key]:
    """Returns those whose judgement takes a drill, among these workloads and all that they need."""
    judge = Judge(state, {})
    found, seen, to_follow = set(), set(keys), list(keys)
    while to_follow:
        workload = state.snapshot.workloads.get(to_follow.pop())
        if workload is None or not choosing.has_objective(workload):
            continue
        objective = judge.chooser.choose(workload).objective
        if objective and objective.asks_for_recovery:
            found.add(workload.key)
        needed = set(judge.needs(workload.key)) - seen
        seen |= needed
        to_follow += needed
    return found


def _judge_of_few(state: ClusterState, recovering: set[Key]) -> Judge:
    """Drills only these workloads, and only the zones in which they have pods."""
    nodes = {pod.node for key in recovering for pod in state.snapshot.pods_of(key)}
    # Whether a webhook comes back decides whether they do.
    only = recovering.union(*(webhook.workloads for webhook in providers.webhooks(state)))
    drills = {}
    for scenario in outlook.scenarios(state):
        if not scenario.nodes.isdisjoint(nodes):
            drills[scenario.zone] = outlook.comebacks(outlook.drilled(state, scenario, only))
    return Judge(state, drills)
