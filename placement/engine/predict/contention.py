"""Finds the workloads that got room in a drill only because of the order in which it placed the pods.

In a real outage the nodes are emptied in an order that nobody chooses, so such a workload cannot count on the room.
Priority does not help a pod that comes late, unless it preempts, and then others pay for it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key, Pod, PodSpec
from placement.engine.cluster.rules import Rules
from placement.engine.predict import orders
from placement.engine.predict.recovery import Order, Preempting, Recovery, recover, take_back
from placement.engine.scheduler import spread
from placement.engine.scheduler.escapes import doubts_about_room
from placement.engine.scheduler.fit import LACK_OF_ROOM, feasible_nodes, fit
from placement.engine.scheduler.nodeset import NodeSet, Numbers, from_flags, union
from placement.engine.scheduler.state import ClusterState
from placement.engine.scheduler.tenants import amounts_of

# Spare room counts as safe once it would outlast this many of the largest displaced pods on each node.
_STRAYING_PODS = 2
_ANY_WORKLOAD = Key("", "", "")
_FILLS_A_NODE = PodSpec(requests=(("pods", 2**20),))


@dataclass
class Contest:
    # The workloads that are left out in some order, each with the ways in which it might run all the same.
    losers: dict[Key, list[str]] = field(default_factory=dict)
    # Those that in some order get their room only by preempting.
    preempting: dict[Key, Preempting] = field(default_factory=dict)
    # Whether in some order a preempted pod finds no other node.
    strands_victims: bool = False

    # Those that have little or no room to spare, whatever came of the orders that were tried.
    doubtful: list[Key] = field(default_factory=list)
    # For those that in some order need a new node: why it may not come.
    doubts: dict[Key, list[str]] = field(default_factory=dict)

    def note_preempting(self, key: Key, preempting: Preempting | None) -> None:
        if preempting:
            self.preempting[key] = preempting.joined(self.preempting.get(key))


def of(
    state: ClusterState,
    recoveries: Mapping[Key, Recovery],
    last: ClusterState,
    if_nodes_deleted: Mapping[Key, Recovery],
    entangled: Collection[Key],
    among: Collection[Key] | None = None,
) -> tuple[Contest, Contest]:
    """Returns the contest for room while the dead Nodes stay, and once they have been deleted.

    Each state holds every pod that its recoveries placed, and is left as it was. Workloads that are not `among` are
    known to be sure of their room.
    """
    keys = [key for key in recoveries if among is None or key in among]
    at_last = _contest(last, if_nodes_deleted, entangled, among=keys)
    narrowed = {key for key in keys if _counts_dead_nodes(recoveries[key])}
    if last is state or not narrowed:
        return at_last, at_last
    # Until the deletion, a rule that counts the dead nodes leaves its pods fewer to choose from, and what they take
    # there stays taken.
    at_first = _contest(state, recoveries, entangled, among=sorted({*narrowed, *at_last.doubtful}))
    lasting = {key: ways for key, ways in at_first.losers.items() if key not in narrowed}
    for key, preempting in at_first.preempting.items():
        at_last.note_preempting(key, preempting)
    strands_victims = at_first.strands_victims or at_last.strands_victims
    doubts = at_first.doubts | at_last.doubts
    return (
        Contest(at_last.losers | at_first.losers, at_last.preempting, strands_victims, doubts=doubts),
        Contest(at_last.losers | lasting, at_last.preempting, strands_victims, doubts=doubts),
    )


def _counts_dead_nodes(recovery: Recovery) -> bool:
    rules = recovery.created[0].spec.rules.spread if recovery.created else ()
    return any(rule.hard and not rule.honor_taints for rule in rules)


def _contest(
    state: ClusterState, recoveries: Mapping[Key, Recovery], entangled: Collection[Key], among: Collection[Key]
) -> Contest:
    """Tries other orders for those workloads `among` the recoveries that got all their pods placed."""
    contest = Contest()
    served = [key for key in among if not recoveries[key].pending]
    if len(recoveries) < 2 or not served:
        return contest
    room = SpareRoom(state)
    wanted = _wanted_by_the_stranded(state, recoveries)
    # Room that is spare only because a larger pod was left out is gone when that pod comes first.
    all_wanted = union(wanted.values())
    doubtful = [key for key in served if key in entangled or not room.suffices(recoveries[key], all_wanted)]
    contest.doubts = {key: room.doubts[id(recoveries[key])] for key in served if id(recoveries[key]) in room.doubts}
    created = {key: recovery.created for key, recovery in recoveries.items()}
    if doubtful:
        _add_outrun(contest, state, recoveries, doubtful, wanted)
        doubted = [key for key in doubtful if key not in contest.losers]
        _replay(contest, state, recoveries, doubted, orders.each_last(doubted, created))
    contest.doubtful = doubtful
    if orders.can_shuffle(created):
        # In another order the others land elsewhere, and may take the room that is spare in this one.
        exposed = _exposed(state, room, recoveries, [key for key in served if key not in doubtful], all_wanted)
        contest.doubtful = [*doubtful, *exposed]
        doubted = [key for key in contest.doubtful if key not in contest.losers]
        _replay(contest, state, recoveries, doubted, orders.shuffled(doubted, created))
    return contest


def _exposed(
    state: ClusterState, room: "SpareRoom", recoveries: Mapping[Key, Recovery], keys: list[Key], wanted: NodeSet
) -> list[Key]:
    """Returns the workloads whose spare room is gone if a few pods of the others go to another node."""
    asked: dict[str, list[tuple[int, Key]]] = defaultdict(list)
    for key, recovery in recoveries.items():
        for pod in recovery.placed:
            for name, amount in amounts_of(pod):
                asked[name].append((amount, key))
    for amounts in asked.values():
        amounts.sort(reverse=True)
    exposed = []
    for key in keys:
        cramped = 0
        for pod in recoveries[key].placed[:1]:
            for name, amount in amounts_of(pod):
                largest = islice((theirs for theirs, rival in asked[name] if rival != key), _STRAYING_PODS)
                cramped |= from_flags(state.free(name) < amount + sum(largest))
        if cramped and not room.suffices(recoveries[key], wanted | cramped):
            exposed.append(key)
    return exposed


def _replay(
    contest: Contest, state: ClusterState, recoveries: Mapping[Key, Recovery], keys: list[Key], tried: Iterable[Order]
) -> None:
    """Places all the pods anew in each order, and adds those of the workloads that are left out in one."""
    new_pods = {key: recovery.new_pods for key, recovery in recoveries.items()}
    for order in tried:
        undecided = [key for key in keys if key not in contest.losers]
        if not undecided:
            return
        with state.trial():
            take_back(state, recoveries)
            _add_left_out(contest, state, recover(state, new_pods, order), undecided)


def _add_left_out(contest: Contest, state: ClusterState, replayed: Mapping[Key, Recovery], keys: list[Key]) -> None:
    for key, recovery in replayed.items():
        contest.note_preempting(key, recovery.preempting)
        contest.strands_victims |= bool(recovery.victims and recovery.pending)
    for key in keys:
        recovery = replayed[key]
        if recovery.pending:
            contest.losers[key] = recovery.unknown
        elif state.grows and recovery.unknown:
            contest.doubts[key] = recovery.unknown
    served = [key for key in keys if not replayed[key].pending]
    _add_outrun(contest, state, replayed, served, _wanted_by_the_stranded(state, replayed))


class SpareRoom:
    """Tells whether pods that have been placed would have found a node after all the others, too."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._with_room: dict[object, NodeSet] = {}
        # By the id of a recovery: why the new nodes that its pods would then need may not come.
        self.doubts: dict[int, list[str]] = {}

    def _nodes_with_room(self, pod: Pod) -> NodeSet:
        if pod.spec.requests not in self._with_room:
            full = union(nodes for _, _, nodes in self._state.without_room(pod))
            self._with_room[pod.spec.requests] = (
                self._state.index.all & ~self._state.index.unready & ~self._state.index.new & ~full
            )
        return self._with_room[pod.spec.requests]

    def suffices(self, recovery: Recovery, without: NodeSet = 0) -> bool:
        """The room on the nodes in `without` is not counted on."""
        if not recovery.placed:
            return True
        without |= self._short_of_attachments(recovery.placed)
        return self._is_plentiful(recovery.placed, without) or self._takes_them_again(recovery, without)

    def takes_elsewhere(self, bound: list[Pod]) -> bool:
        """Whether there is room for these pods on other nodes than theirs, which does not hang on anything unknown."""
        with self._state.trial():
            for node in {pod.node for pod in bound}:
                self._state.add(Pod("", node, spec=_FILLS_A_NODE, node=node))
            again = self._placed_again(bound, self._short_of_attachments(bound), preempts=False)
        return again is not None and not again.unknown

    def by_preempting(self, recovery: Recovery) -> Preempting | None:
        """Returns what it takes to place the pods once more by preempting, or None if that is not enough."""
        spec = recovery.placed[0].spec
        if not spec.preempts or spec.priority <= self._state.lowest_priority:
            return None
        without = self._short_of_attachments(recovery.placed)
        again = self._placed_again(recovery.placed, without, preempts=True)
        return again.preempting if again else None

    def _short_of_attachments(self, placed: list[Pod]) -> NodeSet:
        """Returns the nodes that could not attach as many volumes again as these pods have."""
        state = self._state
        if not (placed[0].claims or placed[0].new_claims) or not state.attach_limits:
            return 0
        return union(nodes for _, nodes in state.attachments.full_for(placed, state.attach_limits, as_new=True))

    def _is_plentiful(self, placed: list[Pod], without: NodeSet) -> bool:
        """A quick answer for the usual case: there is a spare node for each pod, wherever its rules may send it."""
        state, example = self._state, placed[0]
        required_terms = [term for term in example.spec.rules.pod_terms if not term.weight]
        if (
            example.claims
            or example.new_claims
            or any(not term.anti or term.key != labels.HOSTNAME for term in required_terms)
        ):
            return False
        hard_rules = [rule for rule in spread.rules_of(state, example) if rule.hard]
        if not hard_rules:
            spare = (
                feasible_nodes(state, replace(example, node="")) & ~state.index.unready & ~state.index.new & ~without
            )
            return spare.bit_count() >= len(placed)
        if required_terms or example.spec.host_ports or any(rule.key not in labels.ZONE_KEYS for rule in hard_rules):
            return False
        spare = self._nodes_with_room(example) & state.index.open_to(example.spec) & ~without
        in_zones = Counter(state.snapshot.zone_of[pod.node] for pod in placed)
        # Another order may leave the odd pod of a spread to another zone.
        return all((spare & state.index.zones[zone]).bit_count() > pods for zone, pods in in_zones.items())

    def _takes_them_again(self, first: Recovery, without: NodeSet) -> bool:
        again = self._placed_again(first.placed, without, preempts=False)
        if again and again.unknown:
            self.doubts[id(first)] = again.unknown
        return again is not None

    def _placed_again(self, placed: list[Pod], without: NodeSet, *, preempts: bool) -> Recovery | None:
        """Places the pods once more, while the room that they have now stays taken. None if not all find a node."""
        state = self._state
        with state.trial():
            for pod in placed:
                state.remove(pod)
                room_only = replace(pod.spec, rules=Rules(), host_ports=())
                state.add(Pod("", pod.name, spec=room_only, node=pod.node))
            again = {_ANY_WORKLOAD: [replace(pod, node="") for pod in placed]}
            recovery = recover(state, again, explained=False, preempts=preempts)[_ANY_WORKLOAD]
            is_placed = not recovery.pending and not state.index.named(pod.node for pod in recovery.placed) & without
            return recovery if is_placed else None


def _wanted_by_the_stranded(state: ClusterState, recoveries: Mapping[Key, Recovery]) -> dict[int, NodeSet]:
    """Returns, by priority, the nodes that would have taken a pod that was left out, had it come first."""
    wanted: dict[int, NodeSet] = defaultdict(int)
    short = [recovery.stranded[0] for recovery in recoveries.values() if recovery.short_of_room and recovery.stranded]
    taken = _taken_by(state, recoveries) if short else {}
    for pod in short:
        barred = union(each.nodes for each in fit(state, pod).rejections if each.cause not in LACK_OF_ROOM)
        for name, amount in amounts_of(pod):
            barred |= from_flags(state.free(name) + taken[name] + _held_below(state, pod, name) < amount)
        wanted[pod.spec.priority] |= state.index.all & ~barred
    return wanted


def _held_below(state: ClusterState, pod: Pod, resource: str) -> Numbers | int:
    """Returns what the pod could free on each node by preempting."""
    if not pod.spec.preempts or pod.spec.priority <= state.lowest_priority:
        return 0
    tenants = state.tenants
    return sum(tenants.held_at(priority, resource) for priority in tenants.priorities_below(pod.spec.priority))


def _taken_by(state: ClusterState, recoveries: Mapping[Key, Recovery]) -> dict[str, Numbers]:
    """Returns, by resource, what the placed pods hold on each node."""
    taken: dict[str, Numbers] = defaultdict(lambda: np.zeros(len(state.index.nodes), dtype=np.int64))
    for recovery in recoveries.values():
        for pod in recovery.placed:
            for name, amount in amounts_of(pod):
                taken[name][state.index.position[pod.node]] += amount
    return taken


def _add_outrun(
    contest: Contest,
    state: ClusterState,
    recoveries: Mapping[Key, Recovery],
    keys: list[Key],
    wanted: Mapping[int, NodeSet],
) -> None:
    """Adds the workloads that have no room to spare, and hold some that a pod which was left out wants."""
    room = SpareRoom(state)
    left_out = [recovery.stranded[0] for recovery in recoveries.values() if recovery.stranded]
    for key in keys if wanted else ():
        placed = recoveries[key].placed
        held = state.index.named(pod.node for pod in placed)
        rivals = [priority for priority, nodes in wanted.items() if nodes & held]
        if not rivals or room.suffices(recoveries[key]):
            continue
        spec = placed[0].spec
        if spec.preempts and spec.priority > max(rivals):
            contest.note_preempting(key, _against_rivals(state, spec.priority, left_out, max(rivals)))
            contest.strands_victims = True
        elif preempting := room.by_preempting(recoveries[key]):
            contest.note_preempting(key, preempting)
            contest.strands_victims = True
        else:
            contest.losers[key] = [doubt.message for doubt in doubts_about_room(state, replace(placed[0], node=""))]


def _against_rivals(state: ClusterState, priority: int, left_out: list[Pod], highest_rival: int) -> Preempting:
    """Evicting the rivals would do, so the scheduler takes no higher victim, unless that spares a budget."""
    rivals = [pod for pod in left_out if pod.spec.priority <= highest_rival]
    ceiling = priority - 1 if any(map(state.budgets_of, rivals)) else highest_rival
    return Preempting(ceiling, max(pod.spec.grace_seconds for pod in rivals))
