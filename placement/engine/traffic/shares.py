"""The shares of a Service's requests that follow from kube-proxy's choice of endpoints."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from placement.engine.cluster.rules import Value

# A zone, and a node in it. The node is blank where routing does not tell nodes apart.
Place = tuple[str, str]
_DIGITS = 4


class Flow(Value, frozen=True, omit_defaults=False):
    """The share of all requests that callers in one zone send to pods in one zone."""

    callers_in: str
    pods_in: str
    share: float


class Endpoints(NamedTuple):
    """Pods that kube-proxy cannot tell apart."""

    zone: str
    node: str
    pods: int
    # The zone that their hint names. None without hints.
    serves: str | None = None


class Shares(NamedTuple):
    flows: list[Flow]
    # By zone, its busiest pod's requests over the mean of all pods.
    load: dict[str, float]
    cross_zone_share: float
    dropped_share: float

    @property
    def peak_load(self) -> float:
        return max(self.load.values())


def with_loans(own: Mapping[str, int], serving: Mapping[str, int]) -> list[Endpoints]:
    """Pairs the zones that lend pods with those that borrow. Which lends to which changes no share but a flow's."""
    found = [Endpoints(zone, "", min(pods, serving.get(zone, 0)), zone) for zone, pods in own.items()]
    spare = {zone: pods - serving.get(zone, 0) for zone, pods in own.items()}
    for borrower, pods in serving.items():
        lacking = pods - own.get(borrower, 0)
        for lender in spare:
            if (lent := min(lacking, spare[lender])) > 0:
                found.append(Endpoints(lender, "", lent, borrower))
                spare[lender] -= lent
                lacking -= lent
    return [endpoints for endpoints in found if endpoints.pods]


def of(callers: Mapping[Place, float], endpoints: Sequence[Endpoints], *, only_own_node: bool = False) -> Shares:
    """A caller uses its own node's endpoints, or else those hinted for its zone, or else all, and uses them evenly."""
    on_node = {each.node: each for each in endpoints if each.node}
    received: dict[Endpoints, float] = dict.fromkeys(endpoints, 0)
    flows: dict[tuple[str, str], float] = defaultdict(float)

    def send(zone: str, share: float, targets: Sequence[Endpoints]) -> None:
        pods = sum(target.pods for target in targets)
        for target in targets:
            received[target] += share * target.pods / pods
            flows[zone, target.zone] += share * target.pods / pods

    leaving = []
    for (zone, node), share in callers.items():
        if node in on_node:
            send(zone, share, [on_node[node]])
        else:
            leaving.append((zone, share))
    for zone, share in () if only_own_node else summed(leaving).items():
        send(zone, share, [each for each in endpoints if each.serves == zone] or endpoints)

    mean = sum(received.values()) / sum(each.pods for each in endpoints)
    load: dict[str, float] = {}
    for each, share in received.items():
        load[each.zone] = max(load.get(each.zone, 0), rounded(share / each.pods / mean) if mean else 0)
    return Shares(
        flows=[Flow(*zones, rounded(share)) for zones, share in sorted(flows.items())],
        load=load,
        cross_zone_share=rounded(sum(share for (origin, target), share in flows.items() if origin != target)),
        dropped_share=rounded(sum(share for _, share in leaving)) if only_own_node else 0,
    )


def summed(shares: Iterable[tuple[str, float]]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for zone, share in shares:
        sums[zone] += share
    return dict(sorted(sums.items()))


def rounded(share: float) -> float:
    return round(float(share), _DIGITS)
