"""Looks for the smallest change to a manifest that spares its regressions. The caller gates all such together."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Budget, HorizontalPodAutoscaler, Key, Namespace, Workload
from placement.engine.cluster.rules import Document
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import fields, line
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.findings.subject import SEVERITIES, FindingCode
from placement.engine.fixes import edits
from placement.engine.fixes.workbench import Workbench
from placement.engine.gate import comparing, rolling, weakening
from placement.engine.gate.answer import Regression, TriedFix
from placement.engine.gate.applying import Applied
from placement.engine.gate.comparing import Reading, Worsening
from placement.engine.gate.proposal import Manifest
from placement.engine.objectives import choosing, coming
from placement.engine.objectives.choosing import Chooser

_MOST_EDITS_TRIED = 10


class Mended(NamedTuple):
    manifest: Manifest
    fix: TriedFix


class _Draft(NamedTuple):
    """A workload with some changes, each described, and the manifest's fields for them."""

    workload: Workload
    descriptions: tuple[str, ...] = ()
    patch: Document = {}

    def and_also(self, workload: Workload, description: str, patch: Document) -> "_Draft":
        return _Draft(workload, (*self.descriptions, description), _merged(self.patch, patch))


def _merged(first: Document, second: Document) -> Document:
    both = {name for name in first.keys() & second.keys() if isinstance(first[name], dict)}
    return first | second | {name: _merged(first[name], second[name]) for name in both}


def _fix(manifest: Manifest, description: str, patch: Document) -> TriedFix:
    header = {"apiVersion": manifest.api_version, "kind": manifest.kind, "metadata": {"name": manifest.key.name}}
    return TriedFix(f"{description[0].upper()}{description[1:]}.", _merged(header, patch))


def _annotated(objective: str | None) -> Document:
    return {"metadata": {"annotations": {labels.OBJECTIVE: objective}}}


class Mender:
    def __init__(
        self,
        before: Snapshot,
        applied: Applied,
        old: Mapping[Key, Reading],
        new: Mapping[Key, Reading],
        counts: Callable[[Key, Worsening], bool],
    ) -> None:
        """`counts` tells whether a worsening would fail the gate."""
        self._before, self._applied, self._old, self._new, self._counts = before, applied, old, new, counts
        self._bench = Workbench(applied.without_new_disks)

    def mend(self, manifest: Manifest, regressions: list[Regression]) -> Mended | None:
        """`regressions` are those that the manifest is blamed for."""
        if manifest.key in self._applied.wanted:
            return self._workload(manifest, [each for each in regressions if each.key == manifest.key])
        value, codes = manifest.value, {regression.code: regression.key for regression in regressions}
        earlier = self._before.objects(manifest.field).get((value.namespace, value.name))
        if isinstance(value, Budget) and FindingCode.BUDGET_BLOCKS in codes:
            value = replace(value, min_available=None, max_unavailable=1)
            change = "let one pod be evicted at a time", {"spec": {"minAvailable": None, "maxUnavailable": 1}}
        elif isinstance(value, HorizontalPodAutoscaler) and (least := self._enough_for(codes, earlier)):
            value = replace(value, min_replicas=least, max_replicas=max(value.max_replicas, least))
            change = (
                f"keep at least {least} replicas",
                {"spec": {"minReplicas": least, "maxReplicas": value.max_replicas}},
            )
        elif isinstance(value, Namespace) and earlier and earlier.objective != value.objective:
            value = replace(value, objective=earlier.objective)
            change = "keep the namespace's objective as it was", _annotated(earlier.objective)
        else:
            return None
        return Mended(manifest._replace(value=value), _fix(manifest, *change))

    def _enough_for(self, codes: Mapping[str, Key], earlier: HorizontalPodAutoscaler | None) -> int | None:
        if key := codes.get(FindingCode.AUTOSCALER_FLOOR):
            enough: int | None = self._new[key].look.finding(FindingCode.AUTOSCALER_FLOOR).fields["enough"]
            return enough
        return earlier.min_replicas if earlier else None

    def _workload(self, manifest: Manifest, own: list[Regression]) -> Mended | None:
        key, snapshot = manifest.key, self._bench.state.snapshot
        if not own or key in snapshot.borrowers or not snapshot.workloads[key].editable:
            return None
        best, least = None, {regression.code for regression in own}
        for draft in self._drafts(key, own):
            left = self._codes_left(draft.workload)
            if left < least:
                best, least = draft, left
            if not least:
                break
        if best is None:
            return None
        states_replicas = manifest.states_replicas or "replicas" in best.patch.get("spec", {})
        mended = manifest._replace(value=best.workload, states_replicas=states_replicas)
        return Mended(mended, _fix(manifest, ", and ".join(best.descriptions), best.patch))

    def _codes_left(self, wanted: Workload) -> set[str]:
        """Plays the manifest from the workload's pods as they were, among the others as the change leaves them."""
        bench, key = self._bench, wanted.key
        with bench.assuming(self._applied.starts[key]):
            rolled = rolling.play(bench.state, wanted)
            with bench.assuming(rolled.changes[key]):
                workload = bench.state.snapshot.workloads[key]
                choice = Chooser(bench.state).choose(workload) if choosing.has_objective(workload) else None
                reading = Reading(bench.look(key), choice)
        found = comparing.worsenings(self._old.get(key), reading, rolled.predictions.get(key))
        return {worse.code for worse in found if self._counts(key, worse)}

    def _drafts(self, key: Key, own: list[Regression]) -> Iterator[_Draft]:
        """Yields the changes that keep most of what the author wrote first, and those that take it back last."""
        wanted, was = self._applied.wanted[key], self._applied.starts[key].workload
        codes = {regression.code for regression in own}
        draft = _Draft(wanted)
        objective = Chooser(self._bench.state).annotation(was) if was.replicas else None
        if not codes.isdisjoint(weakening.CODES) and objective != Chooser(self._bench.state).annotation(wanted):
            annotations = {name: text for name, text in wanted.annotations.items() if name != labels.OBJECTIVE}
            annotations |= {labels.OBJECTIVE: objective} if objective else {}
            restored = replace(wanted, annotations=annotations)
            draft = draft.and_also(restored, "keep the objective as it was", _annotated(objective))
            yield draft
        placements = list(islice(self._placements(key, own), _MOST_EDITS_TRIED))
        if was.replicas and was.placement != wanted.placement:
            placements.append(("keep its placement as it was", was.placement))
        for count in dict.fromkeys((wanted.replicas, *self._replica_counts(key, was, wanted))):
            resized = draft
            if count != wanted.replicas:
                more = replace(draft.workload, replicas=count)
                resized = draft.and_also(more, f"run {count} replicas", {"spec": {"replicas": count}})
                yield resized
            yield from (_placed(resized, *placement) for placement in placements)

    def _placements(self, key: Key, own: list[Regression]) -> Iterator[tuple[str, Document]]:
        state, look = self._bench.state, self._new[key].look
        holder = state.snapshot.workloads[key]
        targets = {each.code: SEVERITIES.index(each.severity) for each in own if each.code in look.ranks}
        policies = list(edits.candidates(state, holder, look, targets))
        if any(regression.code in comparing.OF_STRANDING for regression in own):
            stop_first = Policy(max_unavailable=1)
            loosened = edits.candidates(state, holder, look, targets | {FindingCode.RESTART_PENDING: 0})
            policies = [stop_first, *loosened, Policy(spread="soft", min_domains=0), *policies]
        seen = [holder.placement]
        for policy in dict.fromkeys(policies):
            for variant in edits.variants(state, holder, look, policy):
                try:
                    placement = edit(state, holder, variant).placement
                except PolicyError:
                    continue
                if placement not in seen:
                    seen.append(placement)
                    yield f"set its placement to {line.format_line(variant)}", placement

    def _replica_counts(self, key: Key, was: Workload, wanted: Workload) -> Iterator[int]:
        state, choice = self._bench.state, self._new[key].choice
        if key in state.snapshot.autoscaler_of:
            return
        if choice and choice.objective:
            zones = len(coming.real_zones(state, state.index.all))
            if enough := coming.fewest_replicas(lambda count: coming.needed_at(choice, count), zones, wanted.replicas):
                yield enough
        if was.replicas:
            yield was.replicas


def _placed(draft: _Draft, description: str, placement: Document) -> _Draft:
    before = draft.workload.placement
    workload = fields.with_placement(draft.workload, placement)
    if fields.restarts_pods(before, placement):
        workload = replace(workload, content_digest="")
    changed = {name: placement.get(name) for name in (*before, *placement) if before.get(name) != placement.get(name)}
    return draft.and_also(workload, description, fields.as_manifest(workload.kind, changed))
