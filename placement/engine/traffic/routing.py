"""Finds a Service's ready pods and its callers in a cluster state, and routes the one to the other."""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property

from msgspec.structs import replace

from placement.engine.cluster import kinds, labels, selectors
from placement.engine.cluster.objects import Key, Routing, Service
from placement.engine.scheduler.state import ClusterState
from placement.engine.traffic import hints, shares
from placement.engine.traffic.answer import Traffic
from placement.engine.traffic.shares import Endpoints, Place, Shares

CALLER_FORM = "KIND/NAME or NAMESPACE/KIND/NAME"
_BY_NODE = (Routing.PREFER_SAME_NODE, Routing.LOCAL, Routing.EXTERNAL_LOCAL)


class _Unknown(Exception):
    """Its text follows "Unknown, because"."""


def parse_caller(text: str, namespace: str) -> Key | None:
    parts = [part.strip() for part in text.split("/")]
    if len(parts) not in (2, 3) or not all(parts):
        return None
    return Key(parts[0] if len(parts) == 3 else namespace, kinds.from_spelling(parts[-2]), parts[-1])


def services(state: ClusterState) -> list[Service]:
    return [service for _, service in sorted(state.snapshot.objects("services").items()) if service.sends_to_pods]


class _Nodes:
    """What all Services share: each node's place, and the zones' weights."""

    def __init__(self, state: ClusterState, lost: frozenset[str]) -> None:
        nodes = state.index.nodes
        self.places: list[Place] = [(node.zone, node.name) for node in nodes]
        self.living = {position for position, node in enumerate(nodes) if node.ready and node.name not in lost}
        self.unlabelled = {position for position, node in enumerate(nodes) if not node.labels.get(labels.ZONE)}
        self.sizes = hints.zone_sizes(nodes[position] for position in sorted(self.living))
        # A cluster of control plane nodes alone runs its workloads on those.
        callers = [position for position in self.living if hints.is_worker(nodes[position])] or self.living
        self._cpu = {self.places[position]: nodes[position].allocatable.get("cpu", 0) for position in sorted(callers)}
        self.answers: dict[Hashable, Traffic] = {}

    @cached_property
    def callers_by_node(self) -> dict[Place, float]:
        return _as_shares(self._cpu)

    @cached_property
    def callers_by_zone(self) -> dict[Place, float]:
        return _by_zone(self.callers_by_node)


def _as_shares(weights: Mapping[Place, int]) -> dict[Place, float]:
    total = sum(weights.values())
    return {place: weight / total for place, weight in weights.items() if weight}


def _by_zone(callers: Mapping[Place, float]) -> dict[Place, float]:
    by_zone = shares.summed((zone, share) for (zone, _), share in callers.items())
    return {(zone, ""): share for zone, share in by_zone.items()}


class Router:
    def __init__(self, state: ClusterState, lost: frozenset[str] = frozenset()) -> None:
        """The `lost` nodes have just failed, with their pods and callers, and nothing has been replaced yet."""
        self.state = state
        # Like the spread rules' answers, this holds for as long as the nodes do.
        question = _Nodes, lost
        if question not in state.spread_answers:
            state.spread_answers[question] = _Nodes(state, lost)
        self._nodes: _Nodes = state.spread_answers[question]

    @property
    def sizes(self) -> hints.ZoneSizes:
        return self._nodes.sizes

    def of(self, service: Service) -> Traffic:
        snapshot, places = self.state.snapshot, self._nodes.places
        groups = [group for group in self.state.groups(service.namespace, service.selector) if group.present]
        ready: dict[int, int] = {}
        for group in groups:
            for position, pods in (group.present if service.serves_unready else group.counted).items():
                if not service.serves_unready:
                    pods -= group.unready.get(position, 0)
                if pods and position in self._nodes.living:
                    ready[position] = ready.get(position, 0) + pods
        by_zone: dict[str, int] = {}
        for position, pods in ready.items():
            by_zone[places[position][0]] = by_zone.get(places[position][0], 0) + pods
        counted = Traffic(
            namespace=service.namespace,
            name=service.name,
            routing=service.routing,
            endpoints=dict(sorted(by_zone.items())),
            caller=service.caller,
            workloads=sorted({snapshot.top_owner(group.example) for group in groups}),
            notes=_notes(service),
        )
        try:
            self._check_readable(service)
            return self._routed(service, counted, ready) if ready else counted
        except _Unknown as cause:
            return replace(counted, unknown=str(cause))

    def with_endpoints(self, service: Service, endpoints: dict[str, int]) -> Traffic:
        """The Service if it had these ready pods by zone. Routing by node is taken for routing by zone."""
        counted = Traffic(service.namespace, service.name, service.routing, endpoints)
        return self._by_hints(counted, self._callers(service, by_node=False))

    def _check_readable(self, service: Service) -> None:
        snapshot = self.state.snapshot
        if service.routing is Routing.OTHER:
            raise _Unknown("it asks for a routing that only its network plugin knows")
        if unread := sorted(snapshot.missing & {"nodes", "pods"}):
            raise _Unknown(f"the cluster's {' and '.join(unread)} were not read")
        if snapshot.unreadable_of("nodes"):
            raise _Unknown("a node cannot be read")
        for pod in self.state.uncounted_pods:
            is_selected = pod.labels is None or selectors.matches(service.selector, pod.labels)
            if pod.namespace == service.namespace and is_selected:
                raise _Unknown(f"it may select {pod.description}")

    def _routed(self, service: Service, counted: Traffic, ready: Mapping[int, int]) -> Traffic:
        routing, places = service.routing, self._nodes.places
        if routing.is_by_zone and (unlabelled := self._nodes.unlabelled.intersection(ready)):
            _, node = places[min(unlabelled)]
            counted = replace(counted, hints_off=f"a pod is on node {node}, which has no label {labels.ZONE}")
        if routing not in _BY_NODE or counted.hints_off:
            return self._by_hints(counted, self._callers(service, by_node=False))
        on_nodes = [Endpoints(*places[position], pods, places[position][0]) for position, pods in sorted(ready.items())]
        if routing is Routing.EXTERNAL_LOCAL:
            # The load balancer's health check finds the nodes that have a pod, and it uses those evenly.
            callers = _as_shares({(each.zone, each.node): 1 for each in on_nodes})
        else:
            callers = self._callers(service, by_node=True)
        found = shares.of(callers, on_nodes, only_own_node=routing is Routing.LOCAL)
        return _with_shares(counted, found, zone_local=True)

    def _by_hints(self, counted: Traffic, callers: Mapping[Place, float]) -> Traffic:
        # Thousands of Services, and the counts in their autoscalers' ranges, share a few hundred distributions.
        question = counted.routing, counted.hints_off, *counted.endpoints.items(), *callers.items()
        answers = self._nodes.answers
        if question not in answers:
            answers[question] = self._worked_out(counted, callers)
        return replace(
            answers[question],
            namespace=counted.namespace,
            name=counted.name,
            caller=counted.caller,
            workloads=counted.workloads,
            notes=counted.notes,
        )

    def _worked_out(self, counted: Traffic, callers: Mapping[Place, float]) -> Traffic:
        own = counted.endpoints
        if counted.routing is Routing.AUTO and (cause := hints.why_withheld(self.sizes, sum(own.values()))):
            counted = replace(counted, hints_off=cause)
        if counted.hints_off or not counted.routing.is_by_zone:
            found = shares.of(callers, [Endpoints(zone, "", pods) for zone, pods in own.items()])
            return _with_shares(counted, found, zone_local=False)
        allotments = hints.allotments(self.sizes, own) if counted.routing is Routing.AUTO else [own]
        outcomes = [(shares.of(callers, shares.with_loans(own, serving)), serving) for serving in allotments]
        worst, serving = max(outcomes, key=lambda outcome: (outcome[0].peak_load, outcome[0].cross_zone_share))
        return _with_shares(replace(counted, serving=serving, certain=len(outcomes) == 1), worst, zone_local=True)

    def _callers(self, service: Service, *, by_node: bool) -> dict[Place, float]:
        if not service.caller:
            if not self._nodes.callers_by_node:
                raise _Unknown("no ready node has allocatable CPU, by which callers are placed")
            return self._nodes.callers_by_node if by_node else self._nodes.callers_by_zone
        key = parse_caller(service.caller, service.namespace)
        if key is None:
            raise _Unknown(f"its annotation {labels.CALLER} is not {CALLER_FORM}")
        positions = [self.state.index.position.get(pod.node) for pod in self.state.pods_of_another(key) if pod.ready]
        living = Counter(self._nodes.places[at] for at in positions if at is not None and at in self._nodes.living)
        if not living:
            raise _Unknown(f"its caller, {service.caller}, has no ready pod")
        return _as_shares(living) if by_node else _by_zone(_as_shares(living))


def _with_shares(traffic: Traffic, found: Shares, *, zone_local: bool) -> Traffic:
    return replace(traffic, **found._asdict(), peak_load=found.peak_load, zone_local=zone_local)


def _notes(service: Service) -> list[str]:
    if service.headless:
        return ["It is headless: callers pick a pod from DNS themselves, and no routing applies."]
    if service.routing is Routing.EXTERNAL_LOCAL:
        return ["These are its requests from outside, from the node on. Callers inside the cluster use any pod."]
    if service.external_local:
        return ["Requests from outside stay on the node that they reach, and are not counted here."]
    return []
