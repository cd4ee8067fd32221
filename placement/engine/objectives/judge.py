"""The one place that decides whether a workload survives the loss of a zone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.objectives import choosing, dependence, outlook, ruling
from placement.engine.objectives.choosing import Choice, Chooser, Source
from placement.engine.objectives.dependence import Fate
from placement.engine.objectives.judgement import Judgement, Result, Risk
from placement.engine.objectives.outlook import Comebacks, Scenario
from placement.engine.objectives.withstanding import Census, Drilled, Showing, show
from placement.engine.predict import providers
from placement.engine.predict.providers import Provider
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.state import ClusterState


class _Case(NamedTuple):
    census: Census
    choice: Choice


def unjudged(state: ClusterState, workload: Workload, cause: str) -> Judgement | None:
    """Stands in for a judgement that could not be made."""
    if not choosing.has_objective(workload):
        return None
    return ruling.unknown(Census(state.snapshot, workload, []), Choice(None, "", Source.DEFAULT, ""), cause, None)


class Judge:
    """Judges the workloads of one snapshot, each when it is asked for.

    `drills` holds the comebacks by zone. Without it, a zone is drilled when it first matters, and with `thrifty` only
    if an objective asks for recovery, so that other judgements lack their times and `recovery-blocked`.
    """

    def __init__(
        self,
        state: ClusterState,
        drills: Mapping[str, Comebacks] | None = None,
        *,
        scenarios: Sequence[Scenario] | None = None,
        thrifty: bool = False,
    ) -> None:
        self.state = state
        self.snapshot = state.snapshot
        self.scenarios = outlook.scenarios(state) if scenarios is None else scenarios
        self.chooser = Chooser(state)
        self._drilled = {zone: Drilled.of(comebacks) for zone, comebacks in (drills or {}).items()}
        self._may_drill = drills is None
        self._thrifty = thrifty
        self._cases: dict[Key, _Case] = {}

    def all(self) -> dict[Key, Judgement]:
        """Judges every workload that has an objective."""
        return {key: judgement for key in self.snapshot.workloads if (judgement := self.of(key))}

    def of(self, key: Key) -> Judgement | None:
        """Returns None for a workload that has no objective, such as a DaemonSet."""
        workload = self.snapshot.workloads[key]
        if not choosing.has_objective(workload):
            return None
        try:
            return self._judged(workload)
        except Exception as error:
            # A fault in the judgement of one workload must not keep the others from theirs.
            return unjudged(self.state, workload, f"Zonewise failed to judge it ({wording.failure(error)}).")

    def grounds(self, key: Key) -> object:
        """What a judgement rests on beyond the nodes, the settings, and the workload with its group and budgets.

        While none of that changes, a judgement that was made on the same grounds still holds. `drills` must be given.
        """
        if self.snapshot.mentions_needs and self.needs(key):
            return self.of(key)
        comebacks = [drilled.comebacks.get(key) for drilled in self._drilled.values()]
        return self._shared_grounds, comebacks, self._fragile_roots.get(key)

    @cached_property
    def _shared_grounds(self) -> str:
        dns = self._dns
        of_dns = dns and (dns.workloads, dns.doubt, sorted(self._without_dns), sorted(self._maybe_without_dns))
        return repr((of_dns, {zone: drilled.preempting for zone, drilled in self._drilled.items()}))

    def _judged(self, workload: Workload) -> Judgement:
        census, choice = self._case(workload.key)
        exemption = self.chooser.exemption(workload)
        if doubt := self._doubt(workload.key):
            return ruling.unknown(census, choice, doubt, exemption)
        showings = [self._with_dependencies(workload.key, scenario) for scenario in self.scenarios]
        fragility = self._fragile_roots.get(workload.key, [])
        return ruling.of(self.state, census, choice, showings, self.down_zones, fragility, exemption)

    @cached_property
    def down_zones(self) -> list[str]:
        return outlook.down_zones(self.state)

    def _case(self, key: Key) -> _Case:
        if key not in self._cases:
            workload = self.snapshot.workloads[key]
            census = Census(self.snapshot, workload, self.chooser.members(workload))
            self._cases[key] = _Case(census, self.chooser.choose(workload))
        return self._cases[key]

    def _doubt(self, key: Key) -> str:
        """Says why nothing can be said of the workload, or returns a blank."""
        if cause := self.snapshot.doubts.get(key):
            return f"{cause}."
        if unread := sorted(self.snapshot.missing & {"nodes", "pods"}):
            return f"The cluster's {' and '.join(unread)} were not read."
        choice = self._case(key).choice
        return "" if choice.objective else choice.why

    def _by_itself(self, key: Key, scenario: Scenario) -> Showing:
        census, choice = self._case(key)
        assert choice.objective is not None
        is_wanted = choice.objective.asks_for_recovery or not self._thrifty
        if self._may_drill and is_wanted and scenario.zone not in self._drilled:
            self._drilled[scenario.zone] = Drilled.of(outlook.comebacks(outlook.drilled(self.state, scenario)))
        return show(census, choice.objective, scenario, self._drilled.get(scenario.zone))

    def _with_dependencies(self, key: Key, scenario: Scenario) -> Showing:
        showing = self._by_itself(key, scenario)
        fallen = []
        dns = self._dns
        if dns and self._uses_dns(key):
            if dns.doubt:
                showing.doubts.append(f"it needs cluster DNS, and {dns.doubt}")
            elif scenario.zone in self._without_dns:
                fallen.append(f"it needs cluster DNS ({dependence.named(dns.workloads)}), which has no pod left")
                showing.roots += dns.workloads
            elif scenario.zone in self._maybe_without_dns:
                showing.doubts.append("it needs cluster DNS, whose other pods are on nodes in no availability zone")
        for chain in dependence.broken_chains(self, key, scenario) if self.needs(key) else ():
            if chain.fate.result is Result.FAIL:
                fallen.append(str(chain))
                showing.roots.append(chain.root)
            else:
                showing.doubts.append(str(chain))
        if fallen:
            earlier = showing.failures.get(Failure.DEPENDENCY)
            showing.failures[Failure.DEPENDENCY] = "; ".join([earlier, *fallen] if earlier else fallen)
        return showing

    @cached_property
    def _dns(self) -> Provider | None:
        return providers.cluster_dns(self.state)

    @cached_property
    def _without_dns(self) -> set[str]:
        return {scenario.zone for scenario in self.scenarios if self._dns and self._dns.goes_dark(scenario.nodes)}

    @cached_property
    def _maybe_without_dns(self) -> set[str]:
        dns = self._dns
        return {scenario.zone for scenario in self.scenarios if dns and dns.goes_dark(scenario.nodes | scenario.unsure)}

    def _uses_dns(self, key: Key) -> bool:
        pods = self.snapshot.pods_of(key)
        return self._dns is not None and key not in self._dns.workloads and bool(pods) and pods[0].spec.uses_cluster_dns

    def needs(self, key: Key) -> tuple[Key, ...]:
        """The workloads that this one's objective names."""
        if not choosing.has_objective(self.snapshot.workloads[key]):
            return ()
        objective = self._case(key).choice.objective
        if objective is None or not objective.needs:
            return ()
        named = [needed._replace(namespace=needed.namespace or key.namespace) for needed in objective.needs]
        return tuple(self._by_spelling.get(str(needed), needed) for needed in named)

    @cached_property
    def _by_spelling(self) -> dict[str, Key]:
        """The workloads as a line names them, in which a custom kind may be in any case."""
        return {str(key): key for key in self.snapshot.workloads}

    def fate(self, key: Key, scenario: Scenario) -> Fate:
        """What the scenario does to a workload that another needs. One that is down for a time takes them with it."""
        census = self._case(key).census
        has_objective = choosing.has_objective(census.workload)
        if key in self.snapshot.doubts or (has_objective and self._doubt(key)):
            return Fate(Result.UNKNOWN, "cannot be judged")
        if census.goes_dark(scenario):
            return Fate(Result.FAIL, "has no pod left")
        result = self._by_itself(key, scenario).result if has_objective else Result.PASS
        if result is Result.FAIL:
            return Fate(result, "misses its own objective")
        may_go_dark = (scenario.nodes | scenario.unsure).issuperset(census.serving_nodes)
        return Fate(Result.UNKNOWN, "cannot be judged") if may_go_dark else Fate(result, "cannot be judged")

    @cached_property
    def _fragile_roots(self) -> dict[Key, list[Reason]]:
        """Blames each workload whose loss takes others with it, once for all of them."""
        found: dict[Key, list[Reason]] = defaultdict(list)
        for key, zones, consequence in (*self._fragile_providers(), *self._fragile_needs()):
            message = f"{ruling.without(zones, len(self.scenarios))}, {consequence}."
            found[key].append(Reason(Risk.DEPENDENCY_FRAGILE, message, {"zones": zones}))
        return found

    def _fragile_providers(self) -> Iterator[tuple[Key, list[str], str]]:
        served: dict[tuple[Key, tuple[str, ...]], list[Provider]] = defaultdict(list)
        for provider in (*providers.webhooks(self.state), *([self._dns] if self._dns else [])):
            if zones := tuple(scenario.zone for scenario in self.scenarios if provider.goes_dark(scenario.nodes)):
                for key in provider.workloads:
                    served[key, zones].append(provider)
        for (key, zones), of_workload in served.items():
            if hooks := [provider.name for provider in of_workload if provider.webhook]:
                yield (
                    key,
                    list(zones),
                    f"{wording.listed(hooks, 3)} has no pod left, and refuses new pods",
                )
            else:
                yield key, list(zones), "cluster DNS has no pod left, and no workload can look up a name"

    def _fragile_needs(self) -> Iterator[tuple[Key, list[str], str]]:
        zones_of: dict[Key, dict[str, None]] = defaultdict(dict)
        dependants: Counter[Key] = Counter()
        for key in self.snapshot.workloads if self.snapshot.mentions_needs else ():
            roots = set()
            for scenario in self.scenarios if self.needs(key) else ():
                for chain in dependence.broken_chains(self, key, scenario):
                    if chain.fate.result is Result.FAIL:
                        zones_of[chain.root][scenario.zone] = None
                        roots.add(chain.root)
            dependants.update(roots)
        for root, zones in zones_of.items():
            others = wording.plural(dependants[root], "other workload")
            yield root, sorted(zones), f"it fails, and with it {others} that cannot do without it"
