"""What the model says of one Service. Commands, the API and the pages all show these values."""

from collections.abc import Iterable

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key, Routing
from placement.engine.cluster.rules import Value
from placement.engine.traffic.shares import Flow

# A pod with more than this many times the mean load is overloaded: 2/2/1 in three equal zones is, and 2/1/1 is not.
OVERLOAD = 1.5
CAVEAT = (
    "These are shares from a model of kube-proxy, not measured bytes. "
    "A service mesh, an ingress controller or a load balancer may route otherwise."
)


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.0%}"


def times(load: float | None) -> str:
    return "unknown" if load is None else f"{load:.2f}x"


class Traffic(Value, frozen=True, omit_defaults=False):
    namespace: str
    name: str
    routing: Routing
    # Ready pods by zone.
    endpoints: dict[str, int]
    # Whether requests are kept in the caller's zone where they can be. These three are None if there is no telling.
    zone_local: bool | None = None
    cross_zone_share: float | None = None
    # The busiest pod's requests over the mean.
    peak_load: float | None = None
    # Why there is no telling.
    unknown: str = ""
    # Why routing is not by zone although the Service asks for it.
    hints_off: str = ""
    # With hints, how many endpoints serve each zone.
    serving: dict[str, int] = {}
    # False if a tie decides which zones lend and borrow pods. The figures are then those of the worst case.
    certain: bool = True
    # The workload that makes the requests, if one is named.
    caller: str = ""
    flows: list[Flow] = []
    load: dict[str, float] = {}
    # Under `internalTrafficPolicy: Local`, the share of callers whose node has no endpoint.
    dropped_share: float = 0
    workloads: list[Key] = []
    notes: list[str] = []

    @property
    def is_overloaded(self) -> bool:
        return self.routing.is_by_zone and self.peak_load is not None and self.peak_load > OVERLOAD

    @property
    def needs_attention(self) -> bool:
        return bool(self.is_overloaded or self.hints_off or self.dropped_share or self.unknown)

    @property
    def busiest_zone(self) -> str:
        return max(self.load, key=self.load.__getitem__)

    @property
    def state(self) -> str:
        """The one word for a list."""
        if self.unknown or not self.endpoints:
            return "unknown" if self.unknown else "no pods"
        if self.hints_off or self.is_overloaded:
            return "hints off" if self.hints_off else "overloaded"
        if self.dropped_share:
            return "drops requests"
        return "zone-local" if self.zone_local else "any zone"

    @property
    def remarks(self) -> list[str]:
        """What the figures do not say, in sentences."""
        found = [f"Unknown, because {self.unknown}."] if self.unknown else []
        if self.hints_off:
            found.append(f"It is not routed by zone, because {self.hints_off}.")
        if self.dropped_share:
            found.append(f"{percent(self.dropped_share)} of callers have no pod on their node, and get no answer.")
        if not self.certain:
            found.append("A tie decides which zones lend and borrow pods, and this is the worst case.")
        return [*found, *self.notes]


class Switch(Traffic, frozen=True, omit_defaults=False):
    """A Service as it would be under another routing."""

    routing_now: Routing = Routing.NONE
    cross_zone_share_now: float | None = None
    peak_load_now: float | None = None
    # The share of its requests that would no longer cross zones.
    saves: float | None = None
    safe: bool = False
    # What speaks against it.
    risk: str = ""


class LoadChange(Value, frozen=True, omit_defaults=False):
    """A Service that is routed by zone, before and after a what-if. A load is None with no pod, or if unknown."""

    namespace: str
    name: str
    routing: Routing
    peak_load_before: float | None
    peak_load_after: float | None
    pods_before: int
    pods_after: int
    zone_local_before: bool | None
    zone_local_after: bool | None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}: {self.before} -> {self.after}"

    @property
    def before(self) -> str:
        return _gist(self.peak_load_before, self.pods_before, self.zone_local_before)

    @property
    def after(self) -> str:
        return _gist(self.peak_load_after, self.pods_after, self.zone_local_after)

    @property
    def overloads(self) -> bool:
        return (self.peak_load_after or 0) > OVERLOAD


def _gist(load: float | None, pods: int, zone_local: bool | None) -> str:
    if not pods:
        return "no pods"
    return f"{times(load)} with {wording.plural(pods, 'pod')}{', not routed by zone' if zone_local is False else ''}"


def worst_first(changes: Iterable[LoadChange]) -> list[LoadChange]:
    return sorted(changes, key=lambda change: (-(change.peak_load_after or 0), change.namespace, change.name))
