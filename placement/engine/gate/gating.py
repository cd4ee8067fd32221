"""Gates a change: the way into this package."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from placement.engine.cluster import pools, wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.findings.subject import SEVERITIES, FindingCode, Muting, Severity
from placement.engine.fixes.workbench import Workbench
from placement.engine.gate import applying, comparing, weakening
from placement.engine.gate.answer import Answer, GateCode, Improvement, Regression
from placement.engine.gate.applying import Applied
from placement.engine.gate.blaming import Blame
from placement.engine.gate.comparing import Reading, Worsening
from placement.engine.gate.mending import Mended, Mender
from placement.engine.gate.proposal import ACCEPT, Manifest, Proposal
from placement.engine.objectives import outlook
from placement.engine.objectives.outlook import Comebacks
from placement.engine.predict.stranding import Failure
from placement.engine.scheduler.state import ClusterState
from placement.engine.traffic import changes
from placement.engine.traffic.answer import LoadChange

MOST_MANIFESTS_MENDED = 50
_OF_OBJECTIVES = (FindingCode.OBJECTIVE_MISSED, GateCode.OBJECTIVE_UNKNOWN, *weakening.CODES)
_OF_WHERE_PODS_LAND = (
    *(FindingCode.OBJECTIVE_MISSED, FindingCode.SINGLE_ZONE, FindingCode.SKEW_EXCEEDED, FindingCode.VOLUME_PINNED),
    *(FindingCode.ROLLOUT_DEADLOCK, FindingCode.DEPENDENCY_FRAGILE, GateCode.STRANDS_PODS),
    FindingCode.TRAFFIC_OVERLOAD,
)


@dataclass
class Question:
    snapshot: Snapshot
    # What the answer calls the cluster.
    against: str
    proposal: Proposal
    base: Proposal | None = None
    fail_on: Severity = "warning"
    mutes: Mapping[Key, Mapping[str, Muting]] = field(default_factory=dict)
    # Drills every zone, which is most of the work.
    drill: Callable[[ClusterState], Mapping[str, Comebacks]] = outlook.of


def gate(question: Question) -> Answer:
    before = applying.apply(question.snapshot, question.base).snapshot if question.base else question.snapshot
    applied = applying.apply(before, question.proposal, question.base)
    workloads = sum(manifest.workload is not None for manifest in question.proposal.values())
    answer = Answer(True, question.against, workloads, len(applied.changed), notes=_notes(applied))
    return _Gate(question, before, applied).judge(answer) if applied.changed else answer


@dataclass
class _Comparison:
    readings: dict[Key, Reading]
    # Each with the manifest that it is blamed on.
    regressions: list[tuple[Regression, Manifest]] = field(default_factory=list)
    improvements: list[Improvement] = field(default_factory=list)


class _Gate:
    def __init__(self, question: Question, before: Snapshot, applied: Applied) -> None:
        self.question, self.before, self.applied = question, before, applied
        # Base manifests do not say where their pods are, so what any restart of them could do is an old problem.
        self.old = self._readings(applying.restarted(before, applied) if question.base else before)

    def _readings(self, snapshot: Snapshot) -> dict[Key, Reading]:
        bench = Workbench(snapshot)
        judge = bench.judge(self.question.drill(bench.state))
        readings = {}
        for key, workload in snapshot.workloads.items():
            if workload.traits.keeps_replicas_running:
                look = bench.look_with(judge, key)
                readings[key] = Reading(look, judge.chooser.choose(workload) if look.judgement else None)
        return readings

    def judge(self, answer: Answer) -> Answer:
        compared = self._compare(self.applied)
        found = sorted(compared.regressions, key=lambda pair: self._urgency(*pair))
        open_ones = [(regression, manifest) for regression, manifest in found if not regression.excuse]
        failing = [(regression, manifest) for regression, manifest in open_ones if self._fails(regression.severity)]
        return replace(
            answer,
            passed=not failing,
            regressions=self._with_fixes(failing, compared.readings),
            minor=[regression for regression, _ in open_ones if not self._fails(regression.severity)],
            accepted=[regression for regression, _ in found if regression.excuse],
            improvements=compared.improvements,
            traffic=self._traffic(),
        )

    def _traffic(self) -> list[LoadChange]:
        snapshots = self.before, self.applied.snapshot
        # Where no Service is routed by zone, this spares building the two states.
        if not any(service.routing.is_by_zone for each in snapshots for service in each.objects("services").values()):
            return []
        return changes.between(*map(ClusterState, snapshots))

    def _urgency(self, regression: Regression, manifest: Manifest) -> tuple[bool, int]:
        return regression.key != manifest.key, SEVERITIES.index(regression.severity)

    def _fails(self, severity: Severity) -> bool:
        return SEVERITIES.index(severity) <= SEVERITIES.index(self.question.fail_on)

    def _compare(self, applied: Applied) -> _Comparison:
        compared, blame = _Comparison(self._readings(applied.snapshot)), Blame(applied)
        for key, new in compared.readings.items():
            old, judgement = self.old.get(key), new.look.judgement
            worsenings = comparing.worsenings(old, new, applied.predictions.get(key))
            if key in applied.stacking:
                worsenings = comparing.with_stacking(worsenings, old, new, has_base=bool(self.question.base))
            for worse in worsenings:
                manifest = blame.of(key, worse.code, judgement)
                regression = Regression(
                    **key._asdict(),
                    **worse._asdict(),
                    **manifest.origin._asdict(),
                    caused_by="" if manifest.key == key else str(manifest.key).removeprefix("/"),
                    certain=_is_certain(applied, key, worse),
                    excuse=self._excuse(key, worse, new, manifest),
                )
                compared.regressions.append((regression, manifest))
            for code, message in comparing.improvements(old, new, worsenings) if old else ():
                compared.improvements.append(Improvement(**key._asdict(), code=code, message=message))
        return compared

    def _excuse(self, key: Key, worse: Worsening, reading: Reading, blamed: Manifest | None = None) -> str:
        own = self.question.proposal.get(key)
        if own and worse.code in own.accepted:
            return f"Accepted: {own.accepted[worse.code]}"
        if blamed and blamed.key != key and blamed.key in self.question.proposal:
            # What a workload accepts for itself, it has not accepted for others.
            codes = [GateCode.HARMS_OTHERS] if blamed.workload else [worse.code, GateCode.HARMS_OTHERS]
            if reason := next((blamed.accepted[code] for code in codes if code in blamed.accepted), ""):
                return f"Accepted: {reason}"
        mute = self.question.mutes.get(key, {}).get(worse.code)
        if mute and mute.covers(worse.severity):
            return f"Muted: {mute.reason}"
        judgement = reading.look.judgement
        if judgement and judgement.exemption and worse.code in _OF_OBJECTIVES:
            return f"Exempt: {judgement.exemption.reason}"
        return ""

    def _with_fixes(self, failing: list[tuple[Regression, Manifest]], readings: dict[Key, Reading]) -> list[Regression]:
        """A fix is given only if the regression is gone when the change is gated again with all the fixes in it."""
        mended = self._mended(failing, readings)
        left: set[tuple[Key, str]] = set()
        if mended:
            proposal = {**self.question.proposal, **{key: found.manifest for key, found in mended.items()}}
            again = applying.apply(self.before, proposal, self.question.base)
            known = {(regression.key, regression.code) for regression, _ in failing}
            for regression, manifest in self._compare(again).regressions if again.changed else ():
                if not regression.excuse and self._fails(regression.severity):
                    left.add((regression.key, regression.code))
                    if (regression.key, regression.code) not in known:
                        mended.pop(manifest.key, None)
        found = []
        for regression, manifest in failing:
            if manifest.key in mended and (regression.key, regression.code) not in left:
                found.append(replace(regression, fix=mended[manifest.key].fix))
            else:
                found.append(replace(regression, advice=self._advice(regression, manifest, readings[regression.key])))
        return found

    def _mended(self, failing: list[tuple[Regression, Manifest]], readings: dict[Key, Reading]) -> dict[Key, Mended]:
        blamed_for: dict[Key, list[Regression]] = defaultdict(list)
        for regression, manifest in failing:
            if manifest.key in self.question.proposal:
                blamed_for[manifest.key].append(regression)
        if not blamed_for:
            return {}

        def counts(key: Key, worse: Worsening) -> bool:
            return self._fails(worse.severity) and not self._excuse(key, worse, readings[key])

        mender = Mender(self.before, self.applied, self.old, readings, counts)
        first = islice(blamed_for.items(), MOST_MANIFESTS_MENDED)
        return {key: found for key, own in first if (found := mender.mend(self.question.proposal[key], own))}

    def _advice(self, regression: Regression, manifest: Manifest, reading: Reading) -> str:
        look, subject = reading.look, f"{manifest.kind} {manifest.key.name}"
        if manifest.key not in self.question.proposal:
            return f"Keep {subject}, which this change deletes."
        is_own_finding = regression.code in look.ranks and not regression.caused_by
        hints = look.finding(regression.code).fixes if is_own_finding else ()
        hint = next((hint for hint in hints if not hint.search and not hint.rebalance), None)
        if regression.code == FindingCode.OBJECTIVE_MISSED and look.judgement_has(Failure.NO_ROOM):
            way = f"Add the room that `zonewise capacity` works out, or ask for less in {subject}"
        elif regression.code in comparing.OF_STRANDING:
            way = f"Add a node that would take the pods, or ask for less in {subject}"
        else:
            way = f"{hint.description} (not tried)" if hint else f"Take back the change to {subject}"
        code = GateCode.HARMS_OTHERS if regression.caused_by and manifest.workload else regression.code
        return f'{way}. To accept it instead, annotate {subject} with {ACCEPT}{code}: "your reason".'


def _is_certain(applied: Applied, key: Key, worse: Worsening) -> bool:
    if worse.code == FindingCode.NO_HOST_SPREAD and worse.severity == "warning":
        # No rule decides which node of a zone a pod gets.
        return False
    return key not in applied.by_chance or worse.code not in _OF_WHERE_PODS_LAND


def _notes(applied: Applied) -> list[str]:
    notes = []
    if applied.unknown_classes:
        names = wording.listed(sorted(applied.unknown_classes))
        notes.append(f"No pod or manifest shows the value of priority class {names}, so it is taken to be 0.")
    for key, prediction in applied.predictions.items():
        if prediction.new_nodes:
            notes.append(f"{key} needs {pools.describe(prediction.new_nodes)}.")
    return notes
