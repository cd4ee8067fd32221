"""How a Service that is routed by zone would fare with other replica counts of a workload behind it."""

from collections.abc import Iterable
from itertools import groupby

from placement.engine.cluster import replicas, wording
from placement.engine.cluster.objects import Service, Workload
from placement.engine.traffic import shares
from placement.engine.traffic.answer import Traffic
from placement.engine.traffic.routing import Router

# Further up, one pod more or fewer in a zone changes nothing that matters, so the rest of a range is skipped.
_MOST_COUNTS = 100
_FURTHEST_ADVISED = 30


def spans(counts: Iterable[int]) -> str:
    """Rising numbers as people write them, such as "4, 5, 8 to 11"."""
    parts = []
    for _, run in groupby(enumerate(counts), lambda numbered: numbered[1] - numbered[0]):
        numbers = [number for _, number in run]
        parts += [f"{numbers[0]} to {numbers[-1]}"] if len(numbers) > 2 else list(map(str, numbers))
    return wording.listed(parts, most=8)


class Scaling:
    """The workload's pods are taken to be even over the zones open to them, with the odd ones where they help least."""

    def __init__(self, router: Router, service: Service, now: Traffic, workload: Workload) -> None:
        self._router, self._service, self._workload = router, service, workload
        state = router.state
        snapshot = state.snapshot
        self.autoscaler = snapshot.autoscaler_of.get(workload.key)
        own = snapshot.distribution(pod for pod in snapshot.pods_of(workload.key) if pod.ready)
        self._of_others = {zone: max(pods - own.get(zone, 0), 0) for zone, pods in now.endpoints.items()}
        callers = shares.summed((flow.callers_in, flow.share) for flow in now.flows)
        open_nodes = state.index.open_to(replicas.specimen(snapshot, workload).spec) & ~state.index.unready
        zones = state.index.zones_within(open_nodes) or list(now.endpoints)
        self._zones = sorted(zones, key=lambda zone: callers.get(zone, 0))
        self._known: dict[int, Traffic] = {}

    def at(self, count: int) -> Traffic:
        if count not in self._known:
            endpoints = dict(self._of_others)
            each, odd = divmod(count, len(self._zones))
            for position, zone in enumerate(self._zones):
                endpoints[zone] = endpoints.get(zone, 0) + each + (position < odd)
            present = {zone: pods for zone, pods in endpoints.items() if pods}
            self._known[count] = self._router.with_endpoints(self._service, present)
        return self._known[count]

    def works(self, count: int) -> bool:
        return not (self.at(count).hints_off or self.at(count).is_overloaded)

    @property
    def autoscaled(self) -> list[int]:
        """The counts that its autoscaler may choose. None without one."""
        if self.autoscaler is None:
            return []
        return _counts(max(self.autoscaler.min_replicas, 1), self.autoscaler.max_replicas)

    def counts_that_work(self) -> list[int]:
        """Returns the nearest one below today's count and the next few from it on."""
        now = max(self._workload.replicas, 1)
        below = [count for count in range(max(now - _FURTHEST_ADVISED, 2), now) if self.works(count)]
        onwards = [count for count in range(now, now + _FURTHEST_ADVISED) if self.works(count)]
        return [*below[-1:], *onwards[:3]]

    def lowest_sound_minimum(self) -> int | None:
        """Returns the least minReplicas from which every count works. It may be above today's maximum."""
        assert self.autoscaler is not None
        most = self.autoscaler.max_replicas
        least = max((count + 1 for count in self.autoscaled if not self.works(count)), default=self.autoscaled[0])
        if least <= most:
            return least if all(map(self.works, _counts(least, most))) else None
        return next((count for count in range(least, least + _FURTHEST_ADVISED) if self.works(count)), None)


def _counts(least: int, most: int) -> list[int]:
    first = list(range(least, min(most, least + _MOST_COUNTS) + 1)) or [least]
    return first if first[-1] >= most else [*first, most]
