import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.groups import Group
from placement.engine.constraints import line, scheduler_config, syntax
from placement.engine.constraints.defaults import Default, History, standing
from placement.engine.constraints.policy import PolicyError
from placement.sandbox import manifests as m
from tests.support.snapshots import assessed, deployment, nodes, state_of, stateful_set, workload_in


def default(name="all", constraints="max-skew=1", selector="", **more):
    return Default(name, line.parse(constraints), selector=syntax.label_selector("selector", selector), **more)


def standing_of(objects, *defaults, **history):
    objects[0]["status"] = {"availableReplicas": objects[0]["spec"]["replicas"]}
    state = state_of(*nodes(), *objects)
    return standing(state, workload_in(state), defaults or [default()], History(**history))


def test_the_most_specific_default_wins_and_says_why():
    ladder = [
        default("cluster"),
        default("namespace", namespace="shop"),
        default("label", selector="app"),
        default("labels", selector="app in (web,db), !legacy"),
        default("both", namespace="shop", selector="app=web"),
    ]
    others = [default("elsewhere", namespace="vault"), default("other", selector="app!=web")]
    for height in range(1, 6):
        assert standing_of(deployment("a1 a2"), *others, *ladder[:height]).default == ladder[height - 1].name
    assert "more specific than cluster (the whole cluster)" in standing_of(deployment("a1 a2"), *ladder[:2]).why
    assert standing_of(deployment("a1 a2"), *others) is None


@pytest.mark.parametrize(
    ("objects", "options", "code", "constraints"),
    [
        (deployment("a1 a2"), {}, "due", "spread=soft max-skew=1"),
        (deployment("a1 a2", rules=[m.spread("web", max_skew=5)]), {}, "own-rule", ""),
        (deployment("a1 b1", affinity=m.apart("web")), {}, "own-rule", ""),
        (deployment("a1 a2", affinity=m.in_zones("a")), {"constraints": "zones=b,c"}, "due", "spread=soft"),
        (
            deployment("a1 a2", rules=[m.spread("web", labels.HOSTNAME)]),
            {"constraints": "hosts=off"},
            "due",
            "spread=soft",
        ),
        (deployment("a1"), {}, "skipped", ""),
        (deployment("a1"), {"include_sole_replicas": True}, "due", "spread=soft max-skew=1"),
        (deployment("a1 a2", spec={"strategy": {"type": "Recreate"}}), {}, "skipped", ""),
        (stateful_set("a1 a2", storage="zonal"), {}, "skipped", ""),
        (stateful_set("a1 a2"), {"constraints": "scale-down=even"}, "due", "spread=soft"),
    ],
)
def test_a_default_is_soft_and_never_overrides_a_workloads_own_rule(objects, options, code, constraints):
    found = standing_of(objects, default(**options))
    assert (found.code, found.constraints) == (code, constraints)


def test_a_changed_default_replaces_its_own_rule_but_still_not_the_workloads_limit():
    placed = deployment("a1 b1", affinity=m.in_zones("a", "b"), rules=[m.sound_spread("web", hard=False)])
    original = {"affinity": m.in_zones("a", "b")}
    assert standing_of(placed, default(constraints="zones=c"), original=original).code == "compliant"
    assert (
        standing_of(placed, default(constraints="zones=c max-skew=2"), original=original).constraints
        == "spread=soft max-skew=2"
    )


def test_a_default_goes_to_the_scheduler_and_comes_back():
    configuration = scheduler_config.from_policy(line.parse("max-skew=2 hosts=off"), labels.ZONE)
    expected = {
        "maxSkew": 2,
        "topologyKey": labels.ZONE,
        "whenUnsatisfiable": "ScheduleAnyway",
        "nodeTaintsPolicy": "Honor",
    }
    assert scheduler_config.default_constraints(configuration) == [expected]
    with pytest.raises(PolicyError, match="only spread rules"):
        scheduler_config.from_policy(line.parse("zones=a"), labels.ZONE)
    with pytest.raises(PolicyError, match="not a KubeSchedulerConfiguration"):
        scheduler_config.default_constraints({"kind": "Pod"})


@pytest.mark.parametrize(
    ("names", "zones", "group"),
    [
        (["ingester-zone-a", "ingester-zone-b"], "ab", "ingester"),
        (["kafka-a", "kafka-b"], "ab", "kafka"),
        (["es-az1-data", "es-az2-data"], "ab", "es-data"),
        (["kafka-a", "redis-b"], "ab", None),
        (["shard-0", "shard-1"], "ab", None),
        (["db-zone-1", "db-zone-2"], "aa", None),
    ],
)
def test_per_zone_stateful_sets_are_recognised_by_name(names, zones, group):
    sets = [
        each
        for name, zone in zip(names, zones, strict=True)
        for each in stateful_set(f"{zone}1 {zone}2", name, affinity=m.in_zones(zone))
    ]
    state = state_of(*nodes(), *sets)
    assert {each.name for each in state.snapshot.groups.values()} == ({group} if group else set())
    assert ("single-zone" in {each.code for each in assessed(state, names[0]).findings}) == (group is None)


def test_a_declared_group_that_is_all_in_one_zone_is_still_single_zone():
    state = state_of(
        *nodes(),
        *stateful_set("a1", "x"),
        *stateful_set("a1 a2", "y"),
        declared_groups=(Group("shop", "g", ("x", "y")),),
    )
    assert assessed(state, "y").findings[0].message.startswith("All 3 pods of the group are in a")
