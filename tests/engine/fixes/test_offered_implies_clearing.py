"""Whatever the search offers on a random cluster holds when it is judged again from nothing."""

import random
from functools import cache, cached_property

import pytest

from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints.policy import Policy
from placement.engine.findings.subject import CODES, OF_TRAFFIC
from placement.engine.objectives import outlook
from placement.engine.predict import trying
from placement.engine.scheduler.state import ClusterState
from tests.engine.fixes.replaying import afresh, after_edit, after_steps, planned, replayed
from tests.engine.test_any_cluster import odd_cluster
from tests.services.fixing import judge
from tests.support import sick_clusters

SEEDS = [*range(50), 64, 106, 118, 135, 207]
ONLY_ADVICE = {"volume-pinned", "volume-binding-immediate", "budget-blocks", "budget-overlap", "autoscaler-floor"}
# The search never sees these at the severity of a warning. They come from Zonewise's own records.
FROM_RECORDS = {"policy-drift", "foreign-mark", "unsupported-field"}


@cache
def case(seed):
    snapshot = sick_clusters.draw(seed).snapshot()
    return snapshot, planned(snapshot)


def check(snapshot, remedies):
    end, faults = replayed(snapshot, remedies)
    assert faults == [], faults
    explained = {}
    for remedy in remedies:
        assert all(remainder.advice for remainder in remedy.remains)
        assert bool(remedy.steps) == bool(remedy.clears or remedy.eases)
        explained[remedy.name] = {remainder.code for remainder in remedy.remains} & set(CODES)
    for name, standing in judge.standings(end).items():
        left = {code for code, severity in standing.findings.items() if severity != "info"}
        assert explained.get(name, set()) == left, name
    assert [(remedy.name, remedy.steps) for remedy in planned(end) if remedy.steps] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_plan_is_accepted_clears_harms_nothing_and_leaves_nothing_to_do(seed):
    check(*case(seed))


def test_the_clusters_reach_every_code():
    mended, advised = set(), set()
    for seed in SEEDS:
        for remedy in case(seed)[1]:
            mended.update(remedy.clears, remedy.eases)
            advised.update(remainder.code for remainder in remedy.remains)
    # These clusters have no Service that is routed by zone. tests/engine/traffic/test_fixes.py adds some.
    assert mended == set(CODES) - ONLY_ADVICE - FROM_RECORDS - set(OF_TRAFFIC)
    assert advised >= ONLY_ADVICE


def test_a_plan_depends_neither_on_chance_nor_on_the_order_of_the_objects():
    for seed in SEEDS[:8]:
        snapshot, remedies = case(seed)
        backwards = {kind: dict(reversed(snapshot.objects(kind).items())) for kind in ("pods", "deployments")}
        assert planned(snapshot.with_objects(backwards), keys=list(reversed(snapshot.workloads))) == remedies, seed


def check_one(snapshot, key):
    """Returns how many alternatives and deliveries it has checked."""
    before, checked = judge.standings(snapshot), 0
    for remedy in planned(snapshot, keys=[key], with_alternatives=True):
        ends = [(list(after_steps(snapshot, key, each.steps))[-1], each) for each in remedy.alternatives]
        if delivery := remedy.delivery:
            moved = [snapshot, *after_steps(snapshot, key, remedy.steps)][-1]
            ends.append((after_edit(moved, key, delivery.constraints, excused=["operator-owned"]), delivery))
        for end, offer in ends:
            after = judge.standings(end)
            assert judge.unkept(offer.clears, offer.eases, after[key.name]) == [], offer
            assert list(judge.of_the_steps([], [before, after])) == [], offer
            checked += 1
    return checked


def test_alternatives_and_deliveries_hold_too():
    checked = 0
    for seed in SEEDS[:15]:
        snapshot, remedies = case(seed)
        checked += sum(check_one(snapshot, remedy.key) for remedy in remedies)
    assert checked > 15


def check_large(snapshot, remedies):
    """Returns whether the plan from stored drills has the steps of the thorough one."""
    from_drills = planned(snapshot, drills=outlook.of(ClusterState(snapshot)))
    # It judges only the fixed workload anew, so it can take the room that another needs for a restart.
    faults = replayed(snapshot, from_drills)[1]
    assert [fault for fault in faults if fault[0] != "findings made worse" or "restart-pending" not in fault[1]] == []
    return {each.key: each.steps for each in from_drills if each.steps} == {
        each.key: each.steps for each in remedies if each.steps
    }


def test_a_plan_from_stored_drills_holds_and_is_nearly_always_the_thorough_one():
    assert sum(check_large(*case(seed)) for seed in SEEDS[:30]) >= 27


def check_odd(seed):
    snapshot = odd_cluster(random.Random(seed)).snapshot
    remedies = planned(snapshot)
    assert "Zonewise failed" not in repr(remedies)
    check(snapshot, remedies)


@pytest.mark.parametrize("batch", range(2))
def test_odd_clusters(batch):
    for seed in range(batch * 40, batch * 40 + 40):
        check_odd(seed)


LOOKUPS = [name for name, value in vars(Snapshot).items() if isinstance(value, cached_property)]


def check_restated(snapshot):
    for workload in snapshot.workloads.values():
        if not workload.editable:
            continue
        state = ClusterState(snapshot)
        edited, _, _ = trying.try_edit(state, workload, Policy(spread="hard"), ways_out=False)
        restated = snapshot.restated(trying.rolled_out(state, workload, edited))
        rebuilt = afresh(restated)
        for name in LOOKUPS:
            kept, worked_out = getattr(restated, name), getattr(rebuilt, name)
            if name.startswith("_") and name.endswith("_by_owner"):
                kept, worked_out = (_without_blanks(lookup) for lookup in (kept, worked_out))
            assert kept == worked_out, name


def _without_blanks(lookup):
    return {key: found for key, found in lookup.items() if found}


def test_a_restated_snapshot_equals_one_built_afresh():
    for seed in SEEDS[:20]:
        check_restated(case(seed)[0])
        check_restated(odd_cluster(random.Random(seed)).snapshot)
