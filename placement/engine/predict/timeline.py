"""Lays a drill out in time: when the nodes are noticed and tainted, and when the pods are back, if ever."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum

from placement.engine.cluster import kinds, wording
from placement.engine.cluster.rules import Value
from placement.engine.predict.losses import Loss
from placement.engine.predict.timing import Pace


class PhaseCode(StrEnum):
    """In the order in which they are listed. The values are public."""

    NOTICED = "noticed"
    TAINTED = "tainted"
    EVICTIONS_STOP = "evictions-stop"
    BACK = "back"
    BACK_AFTER_WEBHOOK = "back-after-webhook"
    BACK_ON_NEW_NODES = "back-on-new-nodes"
    AWAITS_DELETION = "awaits-deletion"
    NEVER = "never"
    NOT_REPLACED = "not-replaced"
    UNKNOWN = "unknown"


class Phase(Value, frozen=True, omit_defaults=False):
    code: PhaseCode
    # Nodes in the first three phases, and pods in the rest. Each lost pod is in exactly one phase.
    count: int
    # Seconds from the failure, for the first and the last of them. None where no time can be given.
    from_seconds: int | None
    until_seconds: int | None
    message: str

    @property
    def when(self) -> str:
        if self.from_seconds is None or self.until_seconds is None:
            return _WITHOUT_A_TIME[self.code]
        if self.from_seconds == self.until_seconds:
            return wording.duration(self.from_seconds)
        return f"{wording.duration(self.from_seconds)} to {wording.duration(self.until_seconds)}"


_WITHOUT_A_TIME = {
    PhaseCode.EVICTIONS_STOP: "never",
    PhaseCode.AWAITS_DELETION: "on deletion",
    PhaseCode.NEVER: "never",
    PhaseCode.NOT_REPLACED: "never",
    PhaseCode.UNKNOWN: "unknown",
}
_OF_PODS = {
    PhaseCode.BACK: "ready again on other nodes",
    PhaseCode.BACK_AFTER_WEBHOOK: "ready again, after waiting for a webhook",
    PhaseCode.BACK_ON_NEW_NODES: "ready again on nodes that an autoscaler adds",
    PhaseCode.AWAITS_DELETION: "back only once the dead Nodes are deleted",
    PhaseCode.NEVER: "not back while the nodes are down",
    PhaseCode.NOT_REPLACED: "that nothing replaces",
    PhaseCode.UNKNOWN: "that may or may not come back",
}


def of(paces: list[Pace], losses: Iterable[Loss]) -> list[Phase]:
    counts: Counter[PhaseCode] = Counter()
    times: dict[PhaseCode, list[int]] = defaultdict(list)
    for loss in losses:
        for code, pods in _fates(loss):
            counts[code] += pods
            if pods and code not in _WITHOUT_A_TIME:
                times[code] += _first_and_last(loss, code)
    phases = list(_of_nodes(paces))
    for code, fate in _OF_PODS.items():
        if pods := counts[code]:
            message = f"{wording.plural(pods, 'pod')} {fate}"
            phases.append(Phase(code, pods, min(times[code], default=None), max(times[code], default=None), message))
    return phases


def _first_and_last(loss: Loss, code: PhaseCode) -> tuple[int, ...]:
    """When the workload's pods in this phase are ready.

    Those on standing room keep the later end too, because which of its pods must wait for a node depends on timing.
    """
    comeback = loss.comeback
    first, last = comeback.first_seconds, comeback.last_seconds
    if first is None or last is None:
        return ()
    if code is PhaseCode.BACK_ON_NEW_NODES:
        return min(first + min((new.seconds for new in comeback.new_nodes), default=0), last), last
    return first, last


def _of_nodes(paces: list[Pace]) -> Iterator[Phase]:
    if not paces:
        return
    nodes, noticed = sum(pace.nodes for pace in paces), paces[0].noticed_seconds
    yield Phase(PhaseCode.NOTICED, nodes, noticed, noticed, f"{wording.plural(nodes, 'node')} seen to be down")
    for pace in paces:
        which = f"{wording.plural(pace.nodes, 'node')} in {f'zone {pace.zone}' if pace.zone else 'no zone'}"
        if pace.last_tainted_seconds is None:
            yield Phase(PhaseCode.EVICTIONS_STOP, pace.nodes, None, None, f"{which} not tainted: evictions stop")
        else:
            message = f"{which} tainted, one by one" if pace.nodes > 1 else f"{which} tainted"
            yield Phase(PhaseCode.TAINTED, pace.nodes, noticed, pace.last_tainted_seconds, message)


def _fates(loss: Loss) -> Iterator[tuple[PhaseCode, int]]:
    """Divides the workload's lost pods among the phases."""
    comeback = loss.comeback
    if not kinds.of(loss.kind).is_replaced:
        yield PhaseCode.NOT_REPLACED, loss.lost
        return
    if loss.unknown or comeback.unknown:
        yield PhaseCode.UNKNOWN, loss.lost
        return
    unreplaced = 0 if loss.is_refused else loss.unreplaced
    placed = loss.rescheduled + loss.pending - loss.pending_if_nodes_deleted
    unaided = 0 if comeback.last_seconds is None else min(loss.rescheduled, placed)
    yield PhaseCode.NOT_REPLACED, unreplaced
    yield PhaseCode.NEVER, loss.lost - unreplaced - placed
    if comeback.causes_if_nodes_deleted and not loss.pending_if_nodes_deleted:
        # The drill found each a node, but other pods may take that room first, or a webhook may stay dark.
        yield PhaseCode.UNKNOWN, placed
        return
    on_new_nodes = min(loss.on_new_nodes, unaided)
    yield PhaseCode.BACK_AFTER_WEBHOOK if comeback.webhook else PhaseCode.BACK, unaided - on_new_nodes
    yield PhaseCode.BACK_ON_NEW_NODES, on_new_nodes
    yield PhaseCode.AWAITS_DELETION, placed - unaided
