"""Preemption in drills, previews, explanations and moves. tests/differential holds the choice itself."""

import random

import pytest

from placement.engine.cluster import labels, replicas
from placement.engine.fixes.workbench import Workbench
from placement.engine.objectives import judged_drill
from placement.engine.objectives.judge import Judge
from placement.engine.predict import drill
from placement.engine.rebalance.guards import Guards
from placement.engine.rebalance.plan import plan
from placement.engine.scheduler import placing, preemption
from placement.sandbox import manifests as m
from tests.support.judging import at_rest, judgement, requiring, service, webhook
from tests.support.snapshots import (
    NS,
    assessed,
    deployment,
    judged,
    karpenter_nodes,
    moved,
    node_pool,
    nodes,
    running,
    state_of,
    stateful_set,
    workload_in,
)

ZONAL = m.storage_class("zonal")


def cluster(**cpus):
    return [m.node("a1", "a", cpu="64"), *(m.node(name, name[0], cpu=cpu) for name, cpu in cpus.items())]


def vip(placed="a1", cpu="3", **more):
    return deployment(placed, name="vip", cpu=cpu, priority=100, **more)


def without_a(state, name="web"):
    found = judgement(state, name).zones[0]
    return found.result, *found.causes


def losses(state):
    return {loss.name: loss for loss in drill.drill(state, ["a1"]).workloads}


def fate(loss):
    return loss.lost, loss.rescheduled, loss.pending, loss.preempted, loss.preempted_back, loss.preempted_pending


def test_the_important_pod_runs_and_the_preempted_are_named():
    state = state_of(*cluster(b1="4"), *vip(), *deployment("b1 b1", name="batch", cpu="2"))
    found = losses(state)
    assert (fate(found["vip"]), fate(found["batch"])) == ((1, 1, 0, 0, 0, 0), (0, 0, 0, 2, 0, 2))
    assert found["batch"].collateral == "Pods of a higher priority preempt 2 of its own: 2 Pending."
    assert (without_a(state, "vip"), without_a(state, "batch")) == (("pass",), ("fail", "no-room"))


def test_lost_and_preempted_pods_of_one_workload_are_counted_apart():
    state = state_of(*cluster(b1="3", c1="1"), *vip(), *deployment("a1 b1 b1", cpu="1"))
    assert fate(losses(state)["web"]) == (1, 1, 0, 2, 0, 2)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("keep=1 recover=no", ("pass",)),
        ("keep=2 recover=no", ("fail", "no-room")),
        ("keep=0 recover=eventually", ("fail", "no-room")),
    ],
)
def test_a_victim_fails_if_it_must_recover_or_is_left_below_keep(line, expected):
    web = requiring(line, deployment("b1 c1", cpu="2"))
    assert without_a(state_of(*cluster(b1="3", c1="2"), *vip(), *web)) == expected


def test_placeholders_give_way_and_cast_no_doubt_on_others():
    placeholders = deployment("b1 c1", name="pause", cpu="3", priority=-10)
    state = state_of(*cluster(b1="4", c1="4"), *deployment("a1", cpu="3"), *deployment("b1", name="api"), *placeholders)
    assert (without_a(state), without_a(state, "api"), losses(state)["pause"].preempted) == (("pass",), ("pass",), 1)


def test_where_a_victim_stays_pending_its_peers_are_unknown_and_those_above_it_are_not():
    peers = [*deployment("b1", name="one", cpu="3"), *deployment("c1", name="two", cpu="3")]
    state = state_of(*cluster(b1="4", c1="4"), *vip(), *peers, *deployment("b1", priority=50))
    assert sorted(without_a(state, name) for name in ("one", "two")) == [("fail", "no-room"), ("unknown",)]
    assert without_a(state) == ("pass",)


def test_a_budget_turns_the_scheduler_to_a_higher_victim():
    guarded = [*deployment("b1", name="batch", cpu="3"), m.budget(NS, "batch", "batch", minAvailable=1)]
    state = state_of(*cluster(b1="4", c1="4"), *vip(), *guarded, *deployment("c1", cpu="3", priority=50))
    assert losses(state)["web"].preempted == 1


def test_a_spared_pod_that_could_not_move_is_unknown_though_the_named_victim_comes_back():
    pinned = stateful_set("c1 c1", name="db", cpu="1", storage="zonal")
    state = state_of(*cluster(b1="3", c1="3", d1="2"), ZONAL, *vip(), *deployment("b1", cpu="1"), *pinned)
    assert fate(losses(state)["web"]) == (0, 0, 0, 1, 1, 0)
    assert (without_a(state), without_a(state, "db")) == (("pass",), ("unknown",))


@pytest.mark.parametrize(("line", "expected"), [("", ("pass",)), ("room=standing", ("fail", "no-room"))])
def test_a_pod_preempts_before_it_gets_a_node_and_its_victim_gets_one(line, expected):
    web = requiring(f"recover=eventually {line}", deployment("b1", cpu="3"))
    state = state_of(*karpenter_nodes("ab"), node_pool(zones="ab"), *vip(), *web)
    result = drill.drill(state, ["a1"])
    found = {loss.name: loss for loss in result.workloads}
    assert (found["vip"].on_new_nodes, fate(found["web"])) == (0, (0, 0, 0, 1, 1, 0))
    assert [(new.zone, new.nodes) for new in result.new_nodes] == [("b", 1)]
    assert without_a(state) == expected


@pytest.mark.parametrize(("grace", "expected"), [(30, ("pass",)), (600, ("fail", "too-slow"))])
def test_a_pod_waits_for_its_victim_to_stop(grace, expected):
    batch = deployment("b1", name="batch", cpu="3", terminationGracePeriodSeconds=grace)
    state = state_of(*cluster(b1="4"), *requiring("recover=10m", vip()), *batch)
    assert (without_a(state, "vip"), losses(state)["vip"].comeback.last_seconds) == (expected, 365 + grace)


def test_a_victim_that_nothing_replaces_is_named_too():
    job = m.job(NS, "settle", 1)
    job["spec"]["backoffLimit"] = 0
    state = state_of(*cluster(b1="3", c1="1"), *vip(), *running(job, "b1"))
    assert losses(state)["settle"].collateral.endswith("1 not replaced.")


def test_pods_that_need_a_webhook_are_unknown_if_its_last_pod_is_preempted():
    gate = [*deployment("b1", name="gate", cpu="3"), service("gate"), webhook("gate")]
    assert without_a(state_of(*cluster(b1="4"), *vip(), *gate), "vip") == ("unknown",)


def test_a_drill_hides_the_victims_of_other_namespaces():
    state = state_of(*cluster(b1="4"), *vip(), *moved(deployment("b1", name="batch", cpu="3"), "secret"))
    assert "batch" not in repr(judged_drill.of(state, ["a1"], shown=[NS], known=[NS]))


@pytest.mark.parametrize(
    ("namespace", "whose"), [(NS, "1 pod of shop/deployment/batch"), ("secret", "1 pod in other namespaces")]
)
def test_previews_and_pending_pods_say_whom_they_preempt(namespace, whose):
    batch = moved(deployment("b1", name="batch", cpu="3"), namespace)
    result = judged(state_of(*cluster(b1="4"), *batch, *deployment("a1", cpu="3", priority=9)), "zones=b")
    (warning,) = [warning for warning in result.warnings if warning.code == "preempts"]
    assert (result.refusals, result.rollout.after, warning.fields["stranded"]) == ([], {"b": 1}, 0)
    assert whose in warning.message
    (pending,) = assessed(state_of(*nodes("b", 1), *batch, *deployment("-", cpu="3", priority=9))).pending_pods
    assert f"should preempt {whose} on b1" in pending.summary


@pytest.mark.parametrize(("priority", "moves"), [(100, 1), (0, 0)])
def test_no_move_lets_a_replacement_preempt_while_the_old_pod_stops(priority, moves):
    """A stopping pod keeps the replacement out of its zone, and zone c has room only without the other pod."""
    rules = {"affinity": m.apart("web"), "nodeSelector": {"fast": "yes"}}
    fast = {"extra_labels": {"fast": "yes"}}
    its_nodes = [m.node("a1", "a"), m.node("a2", "a", **fast), m.node("b1", "b", **fast), m.node("c1", "c", **fast)]
    web = at_rest(deployment("a1 b1", cpu="3", priority=10, **rules))
    state = state_of(*its_nodes, *web, *deployment("c1", name="other", cpu="3", priority=priority))
    assert len(plan(state, [workload_in(state)], Guards(), now=1e9).moves) == moves


def test_a_move_does_not_count_on_preemption():
    web = at_rest(deployment("a1 a1", cpu="2", priority=10, rules=[m.spread("web")]))
    state = state_of(*cluster(b1="4"), *web, *deployment("b1", name="batch", cpu="3"))
    assert plan(state, [workload_in(state)], Guards(), now=1e9).moves == []


def test_among_many_nodes_the_scheduler_may_miss_the_few_placeholders():
    def ceiling(placeholders):
        names = [f"b{number}" for number in range(1, 121)]
        low = deployment(" ".join(names[:placeholders]), name="pause", cpu="3", priority=-10)
        state = state_of(*nodes("b", 120), *low, *deployment(" ".join(names[placeholders:]), cpu="3"), *vip("-"))
        chosen = preemption.choose(state, state.snapshot.unplaced_pods[0])
        return chosen.cost.highest_priority, chosen.ceiling

    assert (ceiling(2), ceiling(40)) == ((-10, 0), (-10, -10))


def mixed_cluster(seed):
    chance = random.Random(seed)
    names = [f"{zone}{number}" for zone in "abc" for number in (1, 2)]
    objects, room = [ZONAL], {name: chance.choice([0, 300, 1000]) for name in names}
    for number in range(7):
        name, placed, millicores = f"app{number}", chance.sample(names, chance.randint(1, 3)), chance.choice([300, 900])
        pod = {"cpu": f"{millicores}m", "priority": chance.choice([-10, 0, 0, 10, 100])}
        pod |= chance.choice([{}, {}, {"rules": [m.spread(name)]}, {"affinity": m.apart(name, labels.HOSTNAME)}])
        make = chance.choice([deployment, deployment, stateful_set])
        objects += requiring("keep=0 recover=eventually", make(" ".join(placed), name, **pod))
        objects += [m.budget(NS, name, name, maxUnavailable=1)] * (chance.random() < 0.3)
        for node in placed:
            room[node] += millicores
    grows = [node_pool()] * (seed % 3 == 0)
    pooled = {"karpenter.sh/nodepool": "general"}
    return objects + grows + [m.node(name, name[0], cpu=f"{room[name]}m", extra_labels=pooled) for name in names]


def test_a_kept_state_answers_as_a_fresh_one_and_no_pass_leaves_a_pod_pending():
    preempted = 0
    for seed in range(20):
        state = state_of(*mixed_cluster(seed))
        result = drill.drill(state, ["a1", "a2"])
        assert "Zonewise failed" not in repr(result), seed
        judgements = Judge(state).all()
        for loss in result.workloads:
            preempted += loss.preempted
            assert loss.rescheduled + loss.pending == loss.lost, seed
            assert loss.preempted_back + loss.preempted_pending == loss.preempted, seed
            assert judgements[loss.key].zones[0].result != "pass" or not loss.pending_if_nodes_deleted, seed
        bench = Workbench(state.snapshot)
        looks = [bench.look(key).judgement for key in judgements]
        assert [bench.look(key).judgement for key in judgements] == looks, seed
        assert looks[-1] == Workbench(state.snapshot).look(list(judgements)[-1]).judgement, seed
    assert preempted > 10


def test_what_preemption_remembers_of_a_node_follows_its_pods():
    for seed in range(20):
        state = state_of(*mixed_cluster(seed))
        newcomers = [replicas.unbound(pod) for pod in state.snapshot.pods.values()]
        for pod in newcomers:
            placing.place(state, pod, preempts=True)
            remembered = [preemption.choices(state, other) for other in newcomers[::4]]
            state._tenants = None
            assert [preemption.choices(state, other) for other in newcomers[::4]] == remembered, seed


@pytest.mark.parametrize(("placed", "expected"), [("a1 c1 d1", ("unknown",)), ("c1 d1 e1", ("pass",))])
def test_a_quorum_that_one_more_victim_would_break_is_unknown(placed, expected):
    quorum = requiring("keep=majority recover=no", stateful_set(placed, name="db", cpu="3", storage="zonal"))
    full = cluster(b1="3", **{node: "3" for node in placed.split() if node != "a1"})
    state = state_of(*full, ZONAL, *vip(), *deployment("b1", cpu="3"), *quorum)
    assert losses(state)["web"].preempted == 1
    assert without_a(state, "db") == expected
