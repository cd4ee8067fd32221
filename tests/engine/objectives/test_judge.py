import pytest

from placement.engine.cluster import labels
from placement.engine.objectives import outlook
from placement.engine.objectives.judge import Judge
from placement.sandbox import manifests
from placement.sandbox.manifests import sound_spread, spread
from tests.support.judging import for_namespace, judgement, labelled, requiring
from tests.support.snapshots import NS, assessed, deployment, down, nodes, state_of, stateful_set, workload_in

ZONAL = manifests.storage_class("zonal")


def voters(placed, **more):
    return [*stateful_set(placed, **more), manifests.budget(NS, "voters", "web", minAvailable=2)]


def codes(state, name="web"):
    return {finding.code for finding in assessed(state, name).findings}


def members(*placed, pins=(None, None, None)):
    objects = []
    for letter, node, pin in zip("abc", placed, pins, strict=True):
        pinned = {"nodeSelector": {labels.ZONE: pin}} if pin else {}
        objects += labelled(stateful_set(node, name=f"db-zone-{letter}", **pinned), rollout_group="db")
    return objects


@pytest.mark.parametrize(
    ("zones", "objects", "result", "causes", "worst", "left", "needed"),
    [
        ("ab", voters("a1 a2 b1"), "fail", ["too-few-left"], "a", 1, 2),
        ("abc", voters("a1 b1 b2", storage="zonal"), "fail", ["too-few-left"], "b", 1, 2),
        ("abc", voters("a1 b1 c1", storage="zonal"), "pass", [], "a", 2, 2),
        ("abc", deployment("a1 " * 9 + "b1"), "fail", ["too-few-left"], "a", 1, 3),
        ("abc", deployment("b1"), "pass", [], "b", 0, 0),
        ("abc", stateful_set("b1"), "pass", [], "b", 0, 0),
        ("abc", stateful_set("b1", storage="zonal"), "fail", ["waits-for-zone"], "b", 0, 0),
        ("abc", deployment("b1", nodeSelector={labels.ZONE: "b"}), "fail", ["blocked-by-rule"], "b", 0, 0),
        ("a", deployment("a1"), "fail", ["waits-for-zone"], "a", 0, 0),
        ("abc", deployment("- -"), "fail", ["already-down", "too-few-left"], "a", 0, 1),
        ("abc", deployment("-"), "fail", ["already-down"], "a", 0, 0),
        ("abc", requiring("keep=4", deployment("a1 b1 c1")), "fail", ["too-few-left"], "a", 2, 4),
    ],
)
def test_results_with_the_worst_zone(zones, objects, result, causes, worst, left, needed):
    state = state_of(*nodes(zones), ZONAL, *objects)
    found = judgement(state)
    assert (found.result, list(found.causes)) == (result, causes)
    assert (found.worst_zone, found.left, found.needed) == (worst, left, needed)
    assert assessed(state).verdicts.survives_zone_loss.answer == {"pass": "yes", "fail": "no"}[result]
    assert ("objective-missed" in codes(state)) == (result == "fail")


@pytest.mark.parametrize(
    ("zones", "objects", "note"),
    [
        ("ab", voters("a1 a2 b1"), "On two zones, no placement of 3 pods can pass"),
        ("abc", voters("a1 b1 c1", storage="zonal"), "waits for its disk"),
        ("abc", deployment("b1"), "away for up to 6 min 15 s"),
        ("abc", stateful_set("b1"), "until someone deletes the dead Nodes"),
    ],
)
def test_notes(zones, objects, note):
    assert note in judgement(state_of(*nodes(zones), ZONAL, *objects)).notes[0]


@pytest.mark.parametrize(
    ("rule", "eventually"), [(spread("web"), []), (sound_spread("web", minDomains=3), ["blocked-by-rule"])]
)
def test_a_hard_rule_that_blocks_recovery_is_a_risk_until_recovery_is_asked_for(rule, eventually):
    web = deployment("a1 b1 c1", rules=[rule], cpu="3")
    state = state_of(*nodes(), *web)
    assert judgement(state).result == "pass"
    assert "recovery-blocked" in codes(state)
    assert (
        list(judgement(state_of(*nodes(), *web, objectives=for_namespace("recover=eventually"))).causes) == eventually
    )
    in_time = for_namespace("recover=10m")
    assert judgement(state_of(*nodes(), *web, objectives=in_time)).causes == ("blocked-by-rule",)
    for can_grow in (False, True):
        full = judgement(state_of(*nodes(per_zone=1), *web, objectives=in_time, can_grow=can_grow))
        assert (full.result, full.causes) == ("fail", ("blocked-by-rule", "no-room"))


def test_every_cause_is_given_at_once():
    db = stateful_set("a1 a2 b1", storage="zonal", cpu="3", rules=[sound_spread("web", minDomains=3)])
    filler = deployment("b2", name="filler", cpu="3")
    found = judgement(state_of(*nodes("ab"), ZONAL, *requiring("keep=2 recover=1m", db), *filler))
    assert found.causes == ("too-few-left", "waits-for-zone", "blocked-by-rule", "no-room", "too-slow")


def test_room_that_two_workloads_want_is_promised_to_neither():
    rivals = [*deployment("a1", cpu="3"), *deployment("a2", name="api", cpu="3")]
    state = state_of(*nodes("a"), *nodes("b", per_zone=1), *rivals)
    assert [judgement(state, name).causes for name in ("web", "api")] == [("no-room",)] * 2
    roomy = state_of(*nodes("ab"), *rivals)
    assert [judgement(roomy, name).result for name in ("web", "api")] == ["pass"] * 2


def test_small_pods_that_come_first_can_leave_no_gap_for_a_large_one():
    small = deployment("a2 a2", name="small", cpu="1500m")
    state = state_of(*nodes("ab"), *deployment("a1", name="large", cpu="3"), *small)
    assert judgement(state, "large").causes == ("no-room",)


def test_a_higher_priority_is_sure_of_contested_room():
    rivals = [*deployment("a1", cpu="3", priority=10), *deployment("a2", name="api", cpu="3")]
    state = state_of(*nodes("a"), *nodes("b", per_zone=1), *rivals)
    assert [judgement(state, name).result for name in ("web", "api")] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("objects", "settings", "doubt"),
    [
        ([*deployment("a1", cpu="3"), *deployment("b1", name="big", cpu="3")], {"can_grow": True}, "may add a node"),
        (deployment("a1", schedulerName="other"), {}, "scheduler other"),
    ],
)
def test_what_is_not_modelled_is_unknown_where_recovery_is_asked_for(objects, settings, doubt):
    state = state_of(*nodes("ab", per_zone=1), *objects, **settings)
    without_a = judgement(state).zones[0]
    assert without_a.result == "unknown"
    only_a = Judge(state, scenarios=outlook.scenarios(state)[:1]).of(workload_in(state).key)
    assert doubt in only_a.summary


def test_a_disk_fails_whatever_an_autoscaler_may_add():
    state = state_of(*nodes(), ZONAL, *stateful_set("a1", storage="zonal"), can_grow=True)
    assert judgement(state).causes == ("waits-for-zone",)


@pytest.mark.parametrize(
    ("placed", "result"), [("a1 n", "unknown"), ("n n", "unknown"), ("a1 b1 n", "pass"), ("n", "unknown")]
)
def test_nodes_in_no_zone_may_fail_with_any(placed, result):
    assert judgement(state_of(*nodes(), manifests.node("n", None), *deployment(placed))).result == result


def test_a_stale_drill_is_unknown_only_where_recovery_is_asked_for():
    before = state_of(*nodes(), *deployment("a1"), *deployment("a1 b1", name="api"))
    after = state_of(*nodes(), *deployment("b1"), *deployment("b1 c1", name="api"))
    results = {key.name: found.result for key, found in Judge(after, outlook.of(before)).all().items()}
    assert results == {"web": "unknown", "api": "pass"}


def test_a_zone_that_is_down_is_named_and_its_pods_do_not_count():
    cluster = [down(node) if node["metadata"]["name"][0] == "c" else node for node in nodes()]
    state = state_of(*cluster, *voters("a1 b1 c1"), *deployment("c1 c2", name="api"))
    assert outlook.down_zones(state) == ["c"]
    quorum, api = judgement(state), judgement(state, "api")
    assert (quorum.causes, quorum.down) == (("already-down", "too-few-left"), False)
    assert (api.down, api.reasons[0].message) == (True, "No pod is ready. Zone c is down.")


def test_a_template_that_allows_one_zone_is_a_risk_while_the_pods_predate_it():
    web = deployment("a1 b1 c1")
    web[0] = manifests.deployment(NS, "web", 3, nodeSelector={labels.ZONE: "a"}, spec={"paused": True})
    state = state_of(*nodes(), *web)
    assert judgement(state).result == "pass"
    assert "template-single-zone" in codes(state)
    assert "template-single-zone" not in codes(
        state_of(*nodes(), *deployment("a1 a2", nodeSelector={labels.ZONE: "a"}))
    )


@pytest.mark.parametrize(
    ("line", "minimum", "enough"), [(None, 1, 2), (None, 2, None), ("keep=majority", 2, 3), ("keep=3", 3, 5)]
)
def test_the_autoscalers_minimum_is_judged_too(line, minimum, enough):
    autoscaler = manifests.autoscaler(NS, "web", 9)
    autoscaler["spec"]["minReplicas"] = minimum
    web = deployment("a1 b1 c1 a2 b2 c2")
    found = judgement(state_of(*nodes(), autoscaler, *(requiring(line, web) if line else web)))
    assert found.result == "pass"
    assert [(risk.code, risk.fields["enough"]) for risk in found.risks] == (
        [("autoscaler-floor", enough)] if enough else []
    )


def test_an_unpinned_group_passes_with_a_note():
    found = judgement(state_of(*nodes(), *members("a1 a2", "b1 b2", "c1 c2")), "db-zone-a")
    assert (found.result, found.group, found.unit, found.left, found.needed) == ("pass", "db", "members", 2, 2)
    assert "Nothing keeps the group's members in zones of their own" in found.notes[0]


@pytest.mark.parametrize(
    "objects", [members("a1", "a2", "b1", pins="aab"), members("a1 b1", "b1 b2", "c1 c2")], ids=["pinned", "straying"]
)
def test_a_group_fails_when_one_zone_takes_pods_from_most_members(objects):
    judgements = Judge(state_of(*nodes(), *objects)).all().values()
    assert [(found.result, found.left) for found in judgements] == [("fail", 1)] * 3
