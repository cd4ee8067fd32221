"""Finds Services whose routing by zone overloads one of the workload's pods, or is silently switched off."""

from collections.abc import Iterator

from msgspec.structs import replace

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Routing, Service
from placement.engine.findings.subject import REBALANCE, Finding, FindingCode, Subject
from placement.engine.predict.explain import Fix
from placement.engine.traffic import changes, scaling
from placement.engine.traffic.answer import Traffic, percent, times
from placement.engine.traffic.routing import Router
from placement.engine.traffic.scaling import Scaling


def zone_routing(subject: Subject) -> Iterator[Finding]:
    for service in changes.routed_by_zone(subject.state, subject.workload.key):
        router = Router(subject.state)
        now = router.of(service)
        has_a_question = (
            now.hints_off or now.is_overloaded or subject.workload.key in subject.state.snapshot.autoscaler_of
        )
        if now.peak_load is not None and has_a_question:
            routed = _Routed(subject, router, service, now)
            yield from routed.hints_off()
            yield from routed.overload()


class _Routed:
    def __init__(self, subject: Subject, router: Router, service: Service, now: Traffic) -> None:
        self.subject, self.router, self.service, self.now = subject, router, service, now
        self.scaling = Scaling(router, service, now, subject.workload)
        # Then no number of pods would bring the hints back.
        self.nodes_are_at_fault = bool(now.hints_off) and (
            bool(router.sizes.fault) or not router.with_endpoints(service, now.endpoints).hints_off
        )

    def hints_off(self) -> Iterator[Finding]:
        now, scaled = self.now, self.scaling
        without = (
            [] if self.nodes_are_at_fault else [count for count in scaled.autoscaled if scaled.at(count).hints_off]
        )
        sentences = []
        if now.hints_off:
            sentences.append(
                f"Service {now.name} asks for routing by zone and gets none, because {now.hints_off}. "
                f"{percent(now.cross_zone_share)} of its requests cross zones."
            )
        if without:
            sentences.append(
                f"Service {now.name} has no routing by zone at {scaling.spans(without)} replicas, "
                "which the autoscaler may choose."
            )
        if sentences:
            yield self._finding(FindingCode.TRAFFIC_HINTS_OFF, sentences, without, is_warning=True)

    def overload(self) -> Iterator[Finding]:
        now, scaled = self.now, self.scaling
        overloaded = [count for count in scaled.autoscaled if scaled.at(count).is_overloaded and not now.hints_off]
        sentences = []
        if now.is_overloaded:
            sentences.append(
                f"Service {now.name} is routed by zone ({wording.counts(now.endpoints)}), so a pod in "
                f"{wording.zone_name(now.busiest_zone)} carries {times(now.peak_load)} the mean load."
            )
        if overloaded:
            peak = max(scaled.at(count).peak_load or 0 for count in overloaded)
            sentences.append(
                f"At {scaling.spans(overloaded)} replicas, which the autoscaler may choose, a pod behind Service "
                f"{now.name} can carry up to {times(peak)} the mean load, even with the zones as even as can be."
            )
        if sentences:
            # A rollout passes through uneven counts, and an overload that is only possible must not hide a mended one.
            is_warning = now.is_overloaded and not self.subject.rolling
            yield self._finding(FindingCode.TRAFFIC_OVERLOAD, sentences, overloaded, is_warning=is_warning)

    def _finding(self, code: FindingCode, sentences: list[str], counts: list[int], *, is_warning: bool) -> Finding:
        scaled = self.scaling
        working = [] if self.nodes_are_at_fault else scaled.counts_that_work()
        minimum = scaled.lowest_sound_minimum() if counts else None
        if working and not counts and self.subject.workload.replicas not in working:
            sentences.append(f"Replica counts that work: {', '.join(map(str, working))}.")
        other_routing = self._other_routing()
        return Finding(
            code=code,
            severity="warning" if is_warning else "info",
            message=" ".join(sentences),
            fixes=tuple(self._fixes(working, minimum, other_routing)),
            fields={
                "service": self.now.name,
                "peak_load": self.now.peak_load,
                "autoscaled": counts,
                "replicas_that_work": working,
                "minimum": minimum,
                "other_routing": other_routing,
                "by_hand": self._by_hand(working),
            },
        )

    def _other_routing(self) -> str:
        """Returns the other way of routing by zone if it would work at today's count and the autoscaler's."""
        other = Routing.PREFER_CLOSE if self.service.routing is Routing.AUTO else Routing.AUTO
        switched = replace(self.service, routing=other)
        then = self.router.of(switched)
        if then.hints_off or then.is_overloaded:
            return ""
        scaled = Scaling(self.router, switched, then, self.subject.workload)
        return other.value if all(map(scaled.works, scaled.autoscaled)) else ""

    def _by_hand(self, working: list[int]) -> str:
        """Says what to do where neither the placement nor the count is at fault."""
        wanted = self.subject.workload.replicas
        if self.nodes_are_at_fault:
            return "Have ready nodes in two zones or more, each with its zone label and allocatable CPU"
        return f"Get all {wanted} pods ready" if self.now.hints_off and wanted in working else ""

    def _fixes(self, working: list[int], minimum: int | None, other_routing: str) -> Iterator[Fix]:
        wanted, autoscaler = self.subject.workload.replicas, self.scaling.autoscaler
        if by_hand := self._by_hand(working):
            yield Fix(by_hand)
        elif wanted in working and self.now.is_overloaded:
            yield REBALANCE
            yield Fix("Spread evenly across zones", "spread=hard max-skew=1")
        if minimum and autoscaler:
            both = "minReplicas" if minimum <= autoscaler.max_replicas else "minReplicas and maxReplicas"
            yield Fix(f"Raise {both} of autoscaler {autoscaler.name} to {minimum}")
        elif working and wanted not in working and not autoscaler:
            yield Fix(f"Run {' or '.join(map(str, working[:2]))} replicas")
        if other_routing:
            yield Fix(f"Route Service {self.now.name} with {Routing(other_routing).setting} instead")
        elif not working:
            yield Fix(f"Take the routing by zone off Service {self.now.name}")
