"""Says what would help where no edit or move does, so that no finding is a dead end."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from placement.engine.cluster import pools, replicas, wording
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.snapshot import Restatement
from placement.engine.constraints import fields, line
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.findings.subject import OF_TRAFFIC, Finding, FindingCode
from placement.engine.fixes import edits, looks, moving, on_growth, on_traffic, rebuilding
from placement.engine.fixes.looks import Look
from placement.engine.fixes.remedies import Advice, AdviceCode, Delivery, Remainder
from placement.engine.fixes.search import HARMS_ANOTHER, Search, Way
from placement.engine.objectives import coming, outlook
from placement.engine.objectives.choosing import Chooser
from placement.engine.objectives.judgement import Judgement
from placement.engine.predict import trying
from placement.engine.predict.stranding import Failure
from placement.engine.rebalance.guards import ObstacleCode
from placement.engine.scheduler.nodeset import union

ON_THE_UNKNOWN = Advice(AdviceCode.BY_HAND, "Nothing is changed on a guess. Mend what is unknown, and ask again.")
ON_A_DEPENDENCY = Advice(AdviceCode.FIX_DEPENDENCY, "Fix what it depends on first, which `zonewise verify` names.")

_OF_TOO_FEW_PODS = (FindingCode.OBJECTIVE_MISSED, FindingCode.DEPENDENCY_FRAGILE)
_OF_UNEVEN_ZONES = {*edits.OF_UNEVEN_ZONES, FindingCode.VOLUME_PINNED}
_MOST_ZONES = 9
_WAYS_PAST = {
    ObstacleCode.LOCAL_STORAGE: "If the files may go, rebalance it with --toward-objective --move-local-storage.",
    ObstacleCode.BUDGET_BLOCKS: "Let the budget allow one eviction, or add a replica.",
    ObstacleCode.BUDGET_OVERLAP: "Delete or narrow all but one of the budgets.",
    ObstacleCode.BREAKS_OBJECTIVE: "Add a replica or, if that moment is acceptable, rebalance it yourself.",
    ObstacleCode.OPTED_OUT: "Remove the annotation if its pods may move.",
    ObstacleCode.BACKING_OFF: "To try again now, rebalance it with --retry.",
    ObstacleCode.VOLUME_PINNED: "To move a pod, replace its claim and let the application copy the data.",
}


@dataclass
class Adviser:
    """Advises on one workload as the workbench has it now, which is after its steps."""

    search: Search
    look: Look
    delivery: Delivery | None = None
    not_now: str = ""
    with_downtime: Way | None = None

    @property
    def _workload(self) -> Workload:
        return self.search.bench.state.snapshot.workloads[self.search.key]

    def remainder(self, code: str) -> Remainder:
        finding = self.look.finding(code)
        advice = list(self._ready_made(code)) or list(self._from_the_model(finding))
        advice = advice or [*self._by_hand(finding), *self._obstacles(finding)]
        return Remainder(code, finding.severity, finding.message, advice or [self._last_resort(finding)])

    def _last_resort(self, finding: Finding) -> Advice:
        if delivery := self.delivery:
            message = f"First deliver {delivery.constraints} through {delivery.to}. Then ask again for what is left."
            return Advice(AdviceCode.NOT_NOW, message)
        return _accept(finding)

    def _ready_made(self, code: str) -> Iterator[Advice]:
        delivery, way = self.delivery, self.with_downtime
        # The moves can bring a missing host rule to light, after the delivery's findings were listed.
        adds_host_rule = delivery and code == FindingCode.NO_HOST_SPREAD and line.parse(delivery.constraints).hosts
        if delivery and (adds_host_rule or code in (*delivery.clears, *delivery.eases)):
            message = f"Deliver {delivery.constraints} through {delivery.to}."
            if delivery.new_nodes:
                message += f" Its rollout needs {pools.describe(delivery.new_nodes)}."
            yield Advice(AdviceCode.DELIVER, message, {"constraints": delivery.constraints})
        elif way and code in (*way.option.clears, *way.option.eases):
            constraints = way.edits[0].constraints
            message = f"Applying {constraints} mends it, at the cost of downtime, so do that yourself. {way.downtime}"
            yield Advice(AdviceCode.WITH_DOWNTIME, message, {"constraints": constraints})
        elif self.not_now and code in (*moving.MENDED_BY_MOVES, *edits.MENDED_BY_EDITS):
            yield Advice(AdviceCode.NOT_NOW, self.not_now)

    def _from_the_model(self, finding: Finding) -> Iterator[Advice]:
        judgement = self.look.judgement
        if finding.code in _OF_UNEVEN_ZONES and self._rebuilt_disks and finding.code in self._rebuilt_disks[1]:
            yield self._rebuilt_disks[0]
        elif finding.code in _OF_TOO_FEW_PODS and judgement:
            yield from self._more_replicas(finding.code, judgement)
            yield from self._more_zones(judgement)
            yield from self._on_its_group(judgement)
        elif finding.code in OF_TRAFFIC:
            yield from on_traffic.advice(self.search.bench, self.search.key, finding)
        if finding.code == FindingCode.AUTOSCALER_FLOOR and finding.fields["enough"]:
            message = f"Raise minReplicas of autoscaler {finding.fields['autoscaler']} to {finding.fields['enough']}."
            yield Advice(AdviceCode.AUTOSCALER_MINIMUM, message, {"minimum": finding.fields["enough"]})
        if finding.code == FindingCode.OBJECTIVE_MISSED and judgement:
            yield from self._on_recovery(judgement)
        if judgement and (finding.fields.get("autoscaler_waits") or _lacks_a_node(finding)):
            yield from on_growth.after_a_loss(judgement)

    def _by_hand(self, finding: Finding) -> Iterator[Advice]:
        """The finding's own suggestions that are neither an edit nor a move. Those have been tried, and did not do."""
        if finding.code in OF_TRAFFIC:
            yield on_traffic.without_routing(finding)
        # Of a workload without a manifest, a suggested edit has no line, and is not told from the others by that.
        elif self._workload.editable or finding.code not in (FindingCode.NO_SPREAD, FindingCode.SINGLE_ZONE):
            for fix in finding.fixes:
                if not (fix.constraints or fix.rebalance or fix.search):
                    yield Advice(AdviceCode.BY_HAND, f"{fix.description}.", {"manifest": fix.manifest})

    def _obstacles(self, finding: Finding) -> Iterator[Advice]:
        obstacle, refusal = self.search.obstacle, self.search.refusal_for(finding.code)
        is_movable = finding.code in moving.MENDED_BY_MOVES
        if not is_movable and finding.code not in edits.MENDED_BY_EDITS:
            return
        if obstacle and is_movable:
            way_past = _WAYS_PAST.get(ObstacleCode(obstacle.code), "")
            message = f"No pod can be moved. {obstacle.message} {way_past}".strip()
            yield Advice(AdviceCode.CANNOT_MOVE, message, {"obstacle": obstacle.code})
            if obstacle.code in (ObstacleCode.NO_ROOM, ObstacleCode.WOULD_NOT_HELP):
                yield from self._room_in_the_emptiest_zone()
                yield from on_growth.for_a_move(obstacle)
        if refusal:
            message = refusal.message if refusal.code == HARMS_ANOTHER else f"No edit is safe. {refusal.message}"
            yield Advice(AdviceCode.EDIT_REFUSED, message, {"refusal": refusal.code})
        elif edits.template_holder(self.search.bench.state, self._workload) is None:
            message = f"Zonewise cannot edit a {self._workload.kind}. Change the placement where its pod template is."
            yield Advice(AdviceCode.BY_HAND, message)

    def _room_in_the_emptiest_zone(self) -> Iterator[Advice]:
        state = self.search.bench.state
        pod = replicas.specimen(state.snapshot, self._workload)
        counts = self.look.assessment.zones
        full = union(nodes for _, _, nodes in state.without_room(pod))
        open_nodes = state.index.open_to(pod.spec)
        emptiest = min(coming.real_zones(state, open_nodes), key=lambda zone: counts.get(zone, 0), default=None)
        if emptiest and not state.index.zones[emptiest] & open_nodes & ~full:
            message = f"Make room for {self._a_pod()} in zone {emptiest}, and ask again."
            yield Advice(AdviceCode.MORE_ROOM, message, {"zone": emptiest})

    def _a_pod(self, count: int = 1) -> str:
        requests = replicas.specimen(self.search.bench.state.snapshot, self._workload).spec.requests
        size = " and ".join(f"{wording.amount(resource, amount)} {resource}" for resource, amount in requests)
        return wording.plural(count, "pod") + (f" of {size}" if size else "")

    def _mended_by(self, change: Restatement) -> list[str]:
        """Returns the findings that the change would mend, or none if it leaves a pod Pending."""
        bench = self.search.bench
        with bench.assuming(change):
            after = bench.look(self.search.key)
        clears, eases = looks.progress(self.look.ranks, after.ranks)
        return [] if after.assessment.pending else [*clears, *eases]

    def _more_replicas(self, code: str, judgement: Judgement) -> Iterator[Advice]:
        state, workload = self.search.bench.state, self._workload
        choice = Chooser(state).choose(workload)
        if not workload.editable or judgement.group or choice.objective is None:
            return
        allowed = len(coming.real_zones(state, state.index.open_to(replicas.specimen(state.snapshot, workload).spec)))
        living = len(coming.real_zones(state, state.index.all & ~state.index.unready))
        tries = [(allowed, Policy(spread="hard")), (allowed, Policy())]
        if allowed < living:
            tries.append((living, Policy(zones=(), spread="hard")))
        for zones, policy in tries:
            is_enough = workload.replicas > 1 and coming.left_at_best(workload.replicas, zones) >= (
                judgement.needed or 0
            )
            count = coming.fewest_replicas(
                lambda count: coming.needed_at(choice, count), zones, above=workload.replicas
            )
            if is_enough or count is None:
                continue
            try:
                edited = fields.with_placement(workload, edit(state, workload, policy).placement)
            except PolicyError:
                continue
            if code in self._mended_by(trying.rolled_out(state, workload, replace(edited, replicas=count))):
                constraints = line.format_line(policy) if edited.placement != workload.placement else ""
                message = f"Run {count} replicas" + (f" with {constraints}" if constraints else "")
                message += ", if the application can share its data between them." if workload.claim_templates else "."
                yield Advice(AdviceCode.MORE_REPLICAS, message, {"replicas": count, "constraints": constraints})
                return

    def _more_zones(self, judgement: Judgement) -> Iterator[Advice]:
        state = self.search.bench.state
        living = coming.real_zones(state, state.index.all & ~state.index.unready)
        zones, needed = len(living), judgement.needed or 0
        if zones > 1 and coming.left_at_best(judgement.wanted, zones) >= needed:
            yield from self._closed_zones(judgement, living)
            return
        if down := outlook.down_zones(state):
            yield Advice(AdviceCode.MORE_ZONES, f"Bring zone {wording.listed(down)} back.", {"down": down})
            return
        for enough in range(max(zones + 1, 2), _MOST_ZONES):
            left = coming.left_at_best(judgement.wanted, enough)
            if left >= needed:
                which = {2: "a second zone", 3: "a third zone"}.get(enough, "another zone")
                message = f"Add nodes in {which if enough == zones + 1 else f'{enough - zones} more zones'}."
                if needed:
                    message += f" Spread over {enough}, it keeps {left}, and it needs {needed}."
                yield Advice(AdviceCode.MORE_ZONES, message, {"zones": enough})
                return

    def _closed_zones(self, judgement: Judgement, living: list[str]) -> Iterator[Advice]:
        """The cluster has zones enough, but those that would take its pods may be too few."""
        state = self.search.bench.state
        usable = coming.real_zones(state, state.index.open_to(replicas.specimen(state.snapshot, self._workload).spec))
        closed = [zone for zone in living if zone not in usable]
        left = coming.left_at_best(judgement.wanted, len(usable)) if usable else 0
        if closed and not judgement.group and left < (judgement.needed or 0):
            message = (
                f"Open zone {wording.listed(closed)} to its pods: a taint, a cordon or their node rules keep them out. "
                f"Spread over {len(living)} zones, it keeps {coming.left_at_best(judgement.wanted, len(living))}, "
                f"and it needs {judgement.needed}."
            )
            yield Advice(AdviceCode.MORE_ZONES, message, {"closed": closed})

    def _on_its_group(self, judgement: Judgement) -> Iterator[Advice]:
        state = self.search.bench.state
        if Failure.TOO_FEW_LEFT in judgement.causes:
            for sibling in state.snapshot.siblings(self.search.key):
                if zone := rebuilding.zone_of_its_own(state, sibling):
                    message = f"{sibling.name}, in the same group, has to move to zone {zone}. See its own fix."
                    yield Advice(AdviceCode.FIX_DEPENDENCY, message, {"member": sibling.name, "zone": zone})

    @cached_property
    def _rebuilt_disks(self) -> tuple[Advice, list[str]] | None:
        """Tries the workload with some disks made anew in other zones, and returns the findings that this mends."""
        state, workload = self.search.bench.state, self._workload
        rebuilds, change = rebuilding.of(state, workload)
        if not rebuilds:
            return None
        named = wording.listed(f"{rebuild.claim} in {rebuild.zone}" for rebuild in rebuilds)
        rule = f"zones={rebuilds[0].zone}" if workload.key in state.snapshot.groups else "a hard zone rule"
        message = (
            f"Rebuild {'one disk' if len(rebuilds) == 1 else 'these disks, one at a time'}: {named}. "
            f"With {rule} in its template, delete the claim and its pod, and let the application copy the data."
        )
        if full := sorted({rebuild.zone for rebuild in rebuilds if rebuild.needs_room}):
            message += f" First make room for {self._a_pod()} in zone {wording.listed(full)}."
        facts = {"rebuilds": [rebuild._asdict() for rebuild in rebuilds]}
        return Advice(AdviceCode.REBUILD_DISKS, message, facts), self._mended_by(change)

    def _on_recovery(self, judgement: Judgement) -> Iterator[Advice]:
        if Failure.WAITS_FOR_ZONE in judgement.causes:
            message = "Put its data on a disk that a second zone can reach or, if it may wait, set recover=no."
            yield Advice(AdviceCode.BY_HAND, message)
        if Failure.NO_ROOM in judgement.causes:
            short = [zone for zone in judgement.zones if Failure.NO_ROOM in zone.causes]
            lost = max(zone.lost for zone in short)
            message = (
                f"Keep room for {self._a_pod(lost)} outside zone {wording.listed(zone.zone for zone in short)}, "
                "beyond what the other displaced pods take. `zonewise capacity` gives the nodes to add."
            )
            yield Advice(AdviceCode.MORE_ROOM, message, {"pods": lost})
        if Failure.TOO_SLOW in judgement.causes:
            yield from on_growth.instead_of_waiting(judgement)
            yield _speed_up(judgement)
        if Failure.DEPENDENCY in judgement.causes:
            yield ON_A_DEPENDENCY


def _lacks_a_node(finding: Finding) -> bool:
    causes = finding.fields["causes"] if finding.code == FindingCode.OBJECTIVE_MISSED else ()
    return Failure.NO_ROOM in causes or Failure.BLOCKED_BY_RULE in causes


def _speed_up(judgement: Judgement) -> Advice:
    longest = max((zone.back_after_seconds or 0 for zone in judgement.zones), default=0)
    if not longest and judgement.needs_new_nodes and not judgement.needs_node_deletion:
        return Advice(AdviceCode.SPEED_UP, "Allow more time in its objective's recover.")
    if not longest:
        return Advice(AdviceCode.SPEED_UP, "Have something delete dead Nodes promptly, and set recover=eventually.")
    message = f"Lower the pods' tolerationSeconds for node.kubernetes.io/unreachable, or allow recover={longest}s."
    return Advice(AdviceCode.SPEED_UP, message, {"seconds": longest})


def _accept(finding: Finding) -> Advice:
    is_objective = finding.code == FindingCode.OBJECTIVE_MISSED
    way_out = "lower its objective or exempt it" if is_objective else "mute the finding with a reason"
    message = f"No edit or move mends it without making something else worse. Add nodes, or {way_out}."
    return Advice(AdviceCode.ACCEPT, message)
