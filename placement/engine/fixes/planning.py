"""Fixes for many workloads, each tried on the cluster as the earlier ones leave it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster.kinds import Update
from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import ownership
from placement.engine.findings.subject import SEVERITIES, FindingCode, Severity
from placement.engine.fixes import advice, edits, looks
from placement.engine.fixes.advice import Adviser
from placement.engine.fixes.looks import Look, Ranks
from placement.engine.fixes.remedies import AdviceCode, Delivery, Remainder, Remedy
from placement.engine.fixes.search import Search, Way
from placement.engine.fixes.workbench import Workbench
from placement.engine.objectives.judgement import UNKNOWN, Result
from placement.engine.objectives.outlook import Comebacks
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.state import ClusterState

_MOST_ALTERNATIVES = 2
# A fix can open the way to another of the same workload, as when it lets Pending pods run that can then be moved.
_MOST_ROUNDS = 3
_MOST_REORDERINGS = 3


@dataclass
class Request:
    keys: Sequence[Key]
    now: float
    # The least severe findings to fix.
    least: Severity = "warning"
    muted: Mapping[Key, Collection[str]] = field(default_factory=dict)
    # Workloads whose edits go to a repository although nothing in the cluster says so, each with its name for that.
    delivered: Mapping[Key, str] = field(default_factory=dict)
    # Reasons from outside the snapshot not to move a workload's pods.
    held: Mapping[Key, Reason] = field(default_factory=dict)
    # Asks the cluster about an edit that the model accepts, and returns what speaks against it.
    vet: Callable[[ClusterState, Workload, str], Reason | None] | None = None
    # Stored drills, for a cluster too large to drill after each fix. Only the fixed workload is then judged anew.
    drills: Mapping[str, Comebacks] | None = None
    with_alternatives: bool = False
    # For a repository: every workload but an operator's is edited as if Zonewise could patch it, and no pod is moved.
    edits_only: bool = False
    # Told how many workloads of a round have been tried, and how many it has.
    on_progress: Callable[[int, int], None] = lambda done, total: None


def plan(snapshot: Snapshot, request: Request) -> list[Remedy]:
    """Returns a remedy for each workload that needs one, in the order in which to carry them out."""
    last: list[Key] = []
    vetted: dict[tuple[Key, str], Reason | None] = {}
    best = latest = _Planner(snapshot, request, vetted).run(last)
    # A workload has one turn in the job, so one that could go further after the others' fixes is tried after them.
    while latest.too_early and latest.too_early not in last and len(last) < _MOST_REORDERINGS:
        last.append(latest.too_early)
        latest = _Planner(snapshot, request, vetted).run(last)
        best = min(best, latest, key=lambda found: (found.leaves, found.too_early is not None))
    return best.remedies


class _Plan(NamedTuple):
    remedies: list[Remedy]
    # How many targets of each severity it leaves.
    leaves: tuple[int, ...]
    # A fixed workload for which a second run would find more steps.
    too_early: Key | None


class _Planner:
    def __init__(self, snapshot: Snapshot, request: Request, vetted: dict[tuple[Key, str], Reason | None]) -> None:
        self.request = request
        # The cluster is asked about each edit once, however often it is planned.
        self.vetted = vetted
        self.bench = Workbench(snapshot)
        self.is_thorough = request.drills is None
        self.looks = self._survey(snapshot.workloads if self.is_thorough else request.keys)

    def _survey(self, keys: Iterable[Key]) -> dict[Key, Look]:
        judge = self.bench.judge(self.request.drills)
        return {key: self.bench.look_with(judge, key) for key in keys}

    def _targets(self, key: Key, look: Look) -> dict[str, int]:
        return look.targets(self.request.least, self.request.muted.get(key, ()))

    def run(self, last: Sequence[Key]) -> _Plan:
        """Takes the workloads by urgency, but for those in `last`, which come after all others."""
        remedies: dict[Key, Remedy] = {}
        waiting = [*sorted(set(self.request.keys).difference(last), key=self._urgency), *last]
        # One workload's fix can free the room, or mend the count, that another's needs.
        while True:
            fixed = set()
            for done, key in enumerate(waiting):
                self.request.on_progress(done, len(waiting))
                remedies.pop(key, None)
                if remedy := self._remedy(key):
                    remedies[key] = remedy
                    if remedy.steps:
                        fixed.add(key)
            waiting = [key for key in waiting if key not in fixed]
            if not (fixed and self.is_thorough):
                break
        ends = dict(self.looks)
        found = sorted(remedies.values(), key=lambda remedy: not remedy.steps)
        too_early = None
        if self.is_thorough:
            found, too_early = self._as_they_end(found)
        scope = set(self.request.keys)
        for key in sorted(scope.difference(remedies)):
            found += _not_its_own_fault(key, ends[key], scope)
        left = [rank for key in scope for rank in self._targets(key, ends[key]).values()]
        return _Plan(found, tuple(left.count(rank) for rank in range(len(SEVERITIES))), too_early)

    def _as_they_end(self, remedies: list[Remedy]) -> tuple[list[Remedy], Key | None]:
        """Allows for what later fixes change for each fixed workload, and names one that could then go further."""
        ends = dict(self.looks)
        fixed = [remedy for remedy in remedies if remedy.steps]
        ended, too_early = [], None
        for remedy in fixed[:-1]:
            look = ends[remedy.key]
            remains = {left.code: left for left in remedy.remains if left.code in self._targets(remedy.key, look)}
            again = None if too_early else self._remedy(remedy.key)
            if again and again.steps:
                too_early = remedy.key
            elif again:
                # The edit to deliver was found before the moves, and stands.
                to_deliver = {code: left for code, left in remains.items() if left.advice[0].code is AdviceCode.DELIVER}
                remains = {left.code: left for left in again.remains} | to_deliver
            ended.append(replace(remedy, result_after=look.result, remains=list(remains.values())))
        return [*ended, *remedies[len(ended) :]], too_early

    def _urgency(self, key: Key) -> tuple[bool, bool, int, Key]:
        """What others depend on comes first, then what is down, and then the most severe."""
        look = self.looks[key]
        is_down = bool(look.judgement and look.judgement.down)
        return FindingCode.DEPENDENCY_FRAGILE not in look.ranks, not is_down, min(look.ranks.values(), default=9), key

    def _remedy(self, key: Key) -> Remedy | None:
        before = self.looks[key]
        targets = self._targets(key, before)
        if not targets:
            return None
        state = self.bench.state
        workload = state.snapshot.workloads[key]
        holder = edits.template_holder(state, workload)
        deliver_to = self._owner_of_manifest(workload, holder)
        not_now = edits.why_not_now(state, workload)
        search = self._search(key, targets, may_restart=not deliver_to)
        delivery = self._delivery(search, holder, deliver_to) if deliver_to and holder and not not_now else None
        taken: list[Way] = []
        others: list[Way] = []
        for _ in range(0 if not_now else _MOST_ROUNDS):
            # A second edit would be a second restart, and could not be previewed on the cluster as it is.
            may_edit = not deliver_to and not any(way.edits for way in taken)
            chosen, passed_over = self._choose(search, may_edit=may_edit)
            others = others or passed_over
            if chosen is None:
                break
            taken.append(chosen)
            if not (left := self._targets(key, self.looks[key])):
                break
            search = self._search(key, left, may_restart=not deliver_to)
        after = self.looks[key]
        with_downtime = next((way for way in others if way.downtime), None)
        adviser = Adviser(search, after, delivery, not_now, with_downtime)
        clears, eases = looks.progress(targets, after.ranks)
        harmless = [way.option for way in others if not way.downtime]
        return Remedy(
            **key._asdict(),
            before=before.assessment.zones,
            result_before=before.result,
            result_after=after.result,
            steps=[step for way in taken for step in way.option.steps],
            clears=clears,
            eases=eases,
            remains=[adviser.remainder(code) for code in self._targets(key, after)],
            delivery=delivery,
            alternatives=harmless[:_MOST_ALTERNATIVES] if taken else [],
        )

    def _search(self, key: Key, targets: Ranks, *, may_restart: bool) -> Search:
        known = self.looks[key]
        is_about_rules = FindingCode.RECOVERY_BLOCKED in known.ranks and not known.judgement_has(Failure.NO_ROOM)
        # A drill that has found the rules to block recovery has said all that another could.
        alone = known if is_about_rules and not self.is_thorough else self.bench.look(key)
        # What shows only when all displaced pods share the room would seem to be mended by anything at all.
        visible = {code: rank for code, rank in targets.items() if code in alone.ranks}
        return Search(self.bench, key, visible, alone, self.request.now, may_restart, self.request.held.get(key))

    def _owner_of_manifest(self, workload: Workload, holder: Workload | None) -> str:
        """Names who would revert a patch, or returns a blank if Zonewise may make it."""
        if holder is None:
            return ""
        if self.request.edits_only and holder.owner is None:
            return ""
        if managers := ownership.managers(holder):
            return " and ".join(map(str, managers))
        if workload.traits.update is Update.BY_CANARY:
            return self.request.delivered.get(holder.key) or "its manifest, since the edit starts a canary"
        return self.request.delivered.get(holder.key, "")

    def _choose(self, search: Search, *, may_edit: bool) -> tuple[Way | None, list[Way]]:
        """Keeps the best way that stands up, and returns it with the others that were found."""
        ways: list[Way] = []
        for way in self._ways(search, may_edit=may_edit):
            # The candidates come in order, so the first that leaves nothing and costs no node is the best.
            is_best = way.is_complete and not way.needs_new_nodes and self._is_harmless(search, way)
            if is_best and not self.request.with_alternatives:
                if self._keep_if_it_stands(search, way):
                    return way, []
            else:
                ways.append(way)
        ways.sort(key=Way.rank)
        for position, way in enumerate(ways):
            if not self._is_harmless(search, way):
                continue
            others = [other for other in ways[position + 1 :] if self.request.with_alternatives]
            # Moves alone are the alternative that differs most, even where they cost a node.
            others.sort(key=lambda other: bool(other.edits))
            standing = [other for other in others[:_MOST_ALTERNATIVES] if self._survey_if_it_stands(search, other)]
            if self._keep_if_it_stands(search, way):
                return way, [*(other for other in ways[:position] if other.downtime), *standing]
        return None, [way for way in ways if way.downtime]

    def _is_harmless(self, search: Search, way: Way) -> bool:
        """A workload that is down already has nothing to lose by a restart."""
        return not way.downtime or bool(search.before.judgement and search.before.judgement.down)

    def _ways(self, search: Search, *, may_edit: bool) -> Iterator[Way]:
        may_move = not self.request.edits_only
        if search.targets and may_move:
            yield from search.by_moves()
        if search.targets and may_edit:
            yield from search.by_edits(with_moves=may_move)

    def _keep_if_it_stands(self, search: Search, way: Way) -> bool:
        survey = self._survey_if_it_stands(search, way)
        if survey:
            self.bench.keep(way.change)
            self.looks |= survey
        return bool(survey)

    def _survey_if_it_stands(self, search: Search, way: Way, *, vetted: bool = True) -> dict[Key, Look] | None:
        """Returns the looks after the way, unless the whole cluster or the API server speaks against it."""
        key = search.key
        if self.is_thorough:
            with self.bench.assuming(way.change):
                survey = self._survey(self.looks)
        else:
            survey = {key: _with_shared_room(self.looks[key], way.look)}
        if not any(looks.progress(search.targets, survey[key].ranks)):
            return None
        for other, look in survey.items():
            if harm := looks.harm(self.looks[other], look):
                search.refuse_as_harmful(way.option, other, harm)
                return None
        for step in way.edits if vetted else ():
            if refusal := self._vet(key, step.constraints):
                search.refusals.insert(0, refusal)
                return None
        return survey

    def _vet(self, key: Key, constraints: str) -> Reason | None:
        vet, state = self.request.vet, self.bench.state
        if vet and (key, constraints) not in self.vetted:
            self.vetted[key, constraints] = vet(state, state.snapshot.workloads[key], constraints)
        return self.vetted.get((key, constraints))

    def _delivery(self, search: Search, holder: Workload, to: str) -> Delivery | None:
        """Finds the edit for the manifest's owner. It is not kept, since nobody knows when it will arrive."""
        ways = []
        for way in search.by_edits(with_moves=False) if search.targets else ():
            ways.append(way)
            if way.is_complete and not way.downtime and not way.needs_new_nodes:
                break
        for way in sorted(ways, key=Way.rank):
            if survey := self._survey_if_it_stands(search, way, vetted=False):
                (step,) = way.edits
                clears, eases = looks.progress(search.targets, survey[search.key].ranks)
                return Delivery(
                    to,
                    holder.kind,
                    holder.name,
                    step.constraints,
                    step.restarts,
                    step.after,
                    clears,
                    eases,
                    way.downtime,
                    step.new_nodes,
                )
        return None


def _with_shared_room(stored: Look, alone: Look) -> Look:
    """Keeps the objective failing if it did for want of room, which a look at one workload alone cannot see."""
    if not stored.judgement_has(Failure.NO_ROOM):
        return alone
    code = FindingCode.OBJECTIVE_MISSED
    findings = [finding for finding in alone.assessment.findings if finding.code != code]
    findings += [finding for finding in stored.assessment.findings if finding.code == code]
    return Look(replace(alone.assessment, findings=findings), stored.judgement)


def _not_its_own_fault(key: Key, look: Look, scope: set[Key]) -> list[Remedy]:
    """Explains a workload that has no finding to fix and still does not pass, unless its roots' own rows do."""
    if look.judgement is None or look.judgement.result not in (Result.FAIL, Result.UNKNOWN):
        return []
    judgement = look.judgement.within([key.namespace])
    if judgement.fails_only_by_dependency and not scope.issuperset(look.judgement.roots):
        remainder = Remainder(Failure.DEPENDENCY, "critical", judgement.summary, [advice.ON_A_DEPENDENCY])
    elif judgement.result is Result.UNKNOWN:
        remainder = Remainder(UNKNOWN, "warning", judgement.summary, [advice.ON_THE_UNKNOWN])
    else:
        return []
    return [Remedy(*key, look.assessment.zones, look.result, look.result, remains=[remainder])]
