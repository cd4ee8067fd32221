"""What fails the gate, and what does not. tests/services/gating holds it against the real controllers."""

import random

import pytest
import yaml

from placement.engine.cluster import labels
from placement.engine.cluster.declared import DeclaredObjective, Exemption, Scope
from placement.engine.cluster.objects import Key
from placement.engine.findings.subject import Muting
from placement.sandbox import manifests as m
from tests.services.gating.changes import Repository
from tests.support.gating import annotated, codes, gated, pasted_into, sound, web
from tests.support.judging import service, webhook
from tests.support.snapshots import NS, judged, karpenter_nodes, node_pool, nodes, running, state_of

WEB = Key(NS, "Deployment", "web")
IN_A = m.in_zones("a")
ZONAL = m.storage_class("zonal")
ONE_ZONE = [("web", "objective-missed"), ("web", "recovery-blocked"), ("web", "single-zone")]


def live(manifest, placed="a1 b1 c1", *more, on=None):
    return [*(on or nodes()), *running(manifest, placed), *more]


def quorum(name="db", replicas=3, **more):
    manifest = m.stateful_set(NS, name, replicas, storage="zonal", **more)
    return annotated(manifest, **{labels.OBJECTIVE: "keep=majority"})


def scaler(least, most=9):
    manifest = m.autoscaler(NS, "web", most)
    manifest["spec"]["minReplicas"] = least
    return manifest


def without_replicas(manifest):
    del manifest["spec"]["replicas"]
    return manifest


def test_an_unchanged_manifest_changes_nothing_however_sick_it_is():
    sick = web(affinity=m.apart("web"), line="keep=3")
    answer = gated([sick], live(sick))
    assert (answer.passed, answer.changed, answer.minor) == (True, 0, [])


def test_holding_a_workload_to_one_zone_fails_and_names_the_manifest():
    answer = gated([m.budget(NS, "other", "other", minAvailable=1), web(affinity=IN_A)], live(web()))
    assert (answer.passed, codes(answer.regressions)) == (False, ONE_ZONE)
    missed = next(each for each in answer.regressions if each.code == "objective-missed")
    assert (missed.file, missed.line, missed.severity) == ("change.yaml", 11, "critical")
    assert missed.message == "Without zone a, 0 of 3 pods are left, and it needs 1."


def test_an_old_problem_does_not_block_and_its_mending_is_listed():
    sick = web(affinity=IN_A)
    cluster = live(sick, "a1 a2 a1")
    assert gated([web(affinity=IN_A, image="-2")], cluster).passed
    mended = gated([web(rules=sound())], cluster)
    assert mended.passed
    assert set(ONE_ZONE) <= set(codes(mended.improvements))


def test_an_old_failure_that_gets_deeper_fails():
    cluster = live(web(line="keep=3", rules=sound()))
    assert gated([web(line="keep=3", rules=sound(), image="-2")], cluster).passed
    deeper = gated([web(line="keep=3", rules=sound(), affinity=m.in_zones("a", "b"))], cluster)
    assert ("web", "objective-missed") in codes(deeper.regressions)


def test_a_new_image_fails_if_its_rollout_would_hang_and_the_fix_lets_it_through():
    apart = {"affinity": m.apart("web")}
    (hang,) = gated([web(image="-2", **apart)], live(web(**apart))).regressions
    assert (hang.code, hang.message) == (
        "rollout-deadlock",
        "The rollout would hang with 1 pod Pending and 3 old pods left.",
    )
    assert hang.fix.patch["spec"] == {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}


def test_larger_requests_count_although_the_present_pods_are_small():
    answer = gated([web(cpu="5", rules=sound())], live(web(rules=sound())))
    (hang,) = answer.regressions
    assert (hang.code, hang.fix) == ("rollout-deadlock", None)
    assert "less than 5 cpu free" in hang.detail
    assert "accept.zonewise.io/rollout-deadlock" in hang.advice


def test_a_sidecar_that_admission_added_is_added_again():
    cluster = live(web(cpu="1", rules=sound()), on=nodes(per_zone=1, cpu="5"))
    for pod in cluster[-3:]:
        pod["spec"]["containers"].append({"name": "proxy", "resources": {"requests": {"cpu": "1"}}})
    assert gated([web(cpu="1500m", rules=sound())], cluster).changed == 1
    assert ("web", "rollout-deadlock") in codes(gated([web(cpu="2500m", rules=sound())], cluster).regressions)


def test_a_rule_that_counts_old_pods_is_judged_in_many_orders_of_their_stopping():
    rules = [m.spread("web")]
    cluster = live(web(6, rules=rules), "a1 b1 c1 c2 d1 d2", on=nodes("abcd"))
    assert ("web", "skew-exceeded") in codes(gated([web(6, rules=rules, image="-2")], cluster).regressions)


def test_pods_with_no_host_rule_are_judged_by_the_node_that_each_old_one_may_leave():
    pod = {"rules": [m.sound_spread("web")], "affinity": m.in_zones("a", "b")}
    cluster = live(web(4, cpu="1500m", **pod), "a1 a2 b1 b1", on=[*nodes("a"), *nodes("bc", 1)])
    (regression,) = gated([web(4, cpu="500m", **pod)], cluster).regressions
    assert (regression.code, regression.certain) == ("no-host-spread", False)


def test_pods_may_stack_in_an_end_that_is_not_the_worst_for_the_zones():
    pod = {"rules": [m.spread("another")], "cpu": "1"}
    cluster = live(web(6, **pod), "b1 b1 b2 c1 c1 c2", on=[*nodes("a", 1), *nodes("bc")])
    cluster += running(web(3, "other", cpu="1"), "a1 a1 b1")
    found = {each.code: each for each in gated([web(6, image="-2", **pod)], cluster).regressions}
    assert "its rollout can leave pods on one node" in found["no-host-spread"].message
    assert found["no-host-spread"].fix


def test_a_pod_that_is_pending_takes_the_room_that_a_restart_frees():
    def database(image):
        manifest = m.stateful_set(NS, "web", 2, cpu="3")
        manifest["spec"]["template"]["spec"]["containers"][0]["image"] += image
        return manifest

    cluster = live(database(""), "a1 b1", on=nodes("ab", 1))
    assert gated([database("-2")], cluster).regressions == []
    cluster += running(web(1, "other", cpu="2"), "-")
    first, *_ = gated([database("-2")], cluster).regressions
    assert first.code == "rollout-deadlock"
    assert "A pod that is Pending now can take the room" in first.detail
    assert [refusal.code for refusal in judged(state_of(*cluster), "spread=soft").refusals] == ["rollout-deadlock"]


def test_a_scale_down_is_judged_by_the_worst_choice_of_pods():
    answer = gated([web(2, rules=sound())], live(web(6, rules=sound()), "a1 a2 b1 b2 c1 c2"))
    assert {"objective-missed", "single-zone"} <= {each.code for each in answer.regressions}
    assert not any(each.certain for each in answer.regressions)


@pytest.mark.parametrize(
    ("change", "cluster", "pods"),
    [
        ([without_replicas(web(affinity=IN_A))], live(web(4), "a1 b1 c1 c2"), 4),
        ([without_replicas(web(affinity=IN_A)), scaler(5)], None, 5),
        ([web(2, affinity=IN_A), scaler(5)], None, 5),
    ],
    ids=["the live count", "the autoscaler's minimum", "raised to that minimum"],
)
def test_how_many_replicas_a_manifest_gets(change, cluster, pods):
    messages = [each.message for each in gated(change, cluster).regressions]
    assert f"Without zone a, 0 of {pods} pods are left, and it needs 1." in messages


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ({"line": "keep=2"}, {"line": "keep=1"}, "objective-weakened"),
        ({"line": "keep=1 recover=10m"}, {"line": "keep=1 recover=20m"}, "objective-weakened"),
        ({"line": "keep=1 recover=eventually"}, {"line": "keep=1"}, "objective-weakened"),
        ({"line": "room=standing"}, {"line": "recover=eventually"}, "objective-weakened"),
        ({"line": "keep=2"}, {"line": "kep=2"}, "objective-weakened"),
        ({}, {"line": "keep=0"}, "objective-weakened"),
        ({}, {"replicas": 1}, "objective-weakened"),
        ({"line": "keep=1"}, {}, "objective-removed"),
        ({"line": "keep=1"}, {"line": "keep=1", "replicas": 0}, "objective-removed"),
        ({"line": "keep=1"}, {"line": "keep=2"}, None),
        ({"line": "keep=2"}, {"line": "keep=majority"}, None),
        ({"replicas": 1}, {"replicas": 3}, None),
        ({"replicas": 1, "line": "keep=0"}, {"replicas": 3, "line": "keep=0"}, None),
        ({}, {"replicas": 0}, None),
    ],
)
def test_an_objective_may_not_ask_for_less(before, after, code):
    answer = gated([web(rules=sound(), **after)], base=[web(rules=sound(), **before)])
    assert [each.code for each in answer.regressions][:1] == ([code] if code else [])
    assert not (code and answer.improvements)


def test_a_namespaces_objective_counts_for_workloads_that_are_not_in_the_change():
    def namespace(line):
        return {"kind": "Namespace", "metadata": {"name": NS, "annotations": {labels.OBJECTIVE: line}}}

    cluster = live(web(rules=sound()), "a1 b1 c1", namespace("keep=2"))
    for line, code in (("keep=1", "objective-weakened"), ("keep=3", "objective-missed")):
        (found,) = gated([namespace(line)], cluster).regressions
        assert (found.code, found.caused_by) == (code, f"namespace/{NS}")
        assert found.fix.patch["metadata"]["annotations"] == {labels.OBJECTIVE: "keep=2"}


def test_taking_a_zone_rule_away_fails_although_the_pods_happen_to_be_even():
    assert codes(gated([web()], base=[web(rules=sound())]).regressions) == [("web", "no-spread")]
    assert codes(gated([web()]).minor) == [("web", "no-spread")]


@pytest.mark.parametrize(
    ("change", "code", "spec"),
    [
        (m.budget(NS, "web", "web", minAvailable=3), "budget-blocks", {"minAvailable": None, "maxUnavailable": 1}),
        (scaler(1), "autoscaler-floor", {"minReplicas": 2, "maxReplicas": 9}),
    ],
)
def test_a_budget_or_an_autoscaler_alone_counts(change, code, spec):
    (found,) = gated([change], live(web(rules=sound()))).regressions
    assert (found.name, found.code, found.fix.patch["spec"]) == ("web", code, spec)


def test_a_webhook_in_one_zone_harms_a_workload_that_the_change_does_not_touch():
    guard = [*running(web(1, "guard", affinity=IN_A), "a1"), service("guard")]
    cluster = live(web(line="keep=1 recover=eventually", rules=sound()), "a1 b1 c1", *guard)
    answer = gated([webhook("guard")], cluster)
    assert {("web", "objective-missed"), ("guard", "dependency-fragile")} <= set(codes(answer.regressions))
    assert {each.caused_by for each in answer.regressions} == {"validatingwebhookconfiguration/guard"}
    assert gated([webhook("guard", failurePolicy="Ignore")], cluster).passed


def test_mending_the_root_mends_those_that_need_it():
    needy = running(web(name="api", line="needs=deploy/web", rules=sound("api")), "a1 b1 c1")
    answer = gated([web(affinity=IN_A)], live(web(), "a1 b1 c1", *needy))
    (harmed,) = (each for each in answer.regressions if each.name == "api")
    assert (harmed.caused_by, harmed.fix.patch["metadata"]) == (str(WEB), {"name": "web"})


def recovering():
    """Its lost pod has just the room that it needs."""
    return live(web(line="keep=1 recover=eventually", cpu="2"), on=nodes(per_zone=1))


@pytest.mark.parametrize(
    "greedy",
    [web(name="greedy", cpu="1", rules=sound("greedy")), m.workload("DaemonSet", NS, "greedy", None, cpu="1")],
    ids=["Deployment", "DaemonSet"],
)
def test_taking_the_room_that_another_needs_to_recover_fails(greedy):
    harmed = next(each for each in gated([greedy], recovering()).regressions if each.name == "web")
    assert (harmed.code, harmed.caused_by.rpartition("/")[2]) == ("objective-missed", "greedy")
    assert "zonewise capacity" in harmed.advice


def test_the_victims_of_a_new_priority_are_named():
    urgent = {"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 100}
    greedy = web(name="greedy", cpu="3", priorityClassName="urgent", rules=sound("greedy"))
    assert ("web", "strands-pods") in codes(gated([urgent, greedy], recovering()).regressions)
    unknown = gated([greedy], recovering())
    assert ("greedy", "strands-pods") in codes(unknown.regressions)
    assert "priority class urgent" in unknown.notes[0]


def test_a_victims_successor_is_placed_before_the_rollout_has_given_its_room_back():
    def pinned(image):
        return web(1, "pinned", "keep=0 recover=no", image, cpu="2", affinity=m.in_zones("c"), priority=100)

    cluster = live(web(rules=[m.sound_spread("web", hard=False)]), on=nodes(per_zone=1)) + running(pinned(""), "c1")
    assert ("web", "skew-exceeded") in codes(gated([pinned("-2")], cluster).regressions)


def test_a_rollout_may_use_the_room_that_a_later_one_gives_back():
    big = web(name="zoo", cpu="3", rules=sound("zoo"))
    cluster = live(big, on=nodes(per_zone=1))
    newcomer = web(name="app", cpu="1500m", rules=sound("app"))
    assert ("app", "strands-pods") in codes(gated([newcomer], cluster).regressions)
    assert gated([newcomer, web(name="zoo", cpu="100m", rules=sound("zoo"))], cluster).passed


def test_a_node_pool_that_loses_a_zone_loses_its_nodes_there():
    cluster = live(web(line="keep=2", rules=sound()), "a1 b1 c1", node_pool(), on=karpenter_nodes())
    assert gated([node_pool(weight=5)], cluster).passed
    answer = gated([node_pool(zones="ab")], cluster)
    assert ("web", "objective-missed", "nodepool/general") in [
        (e.name, e.code, e.caused_by) for e in answer.regressions
    ]


def test_a_lower_limit_on_a_node_pool_fails_what_counts_on_new_nodes():
    manifest = web(line="keep=1 recover=eventually", cpu="3")
    cluster = live(manifest, "a1 b1 c1", node_pool(), on=karpenter_nodes())
    assert ("web", "objective-missed") in codes(gated([node_pool(limits={"cpu": "8"})], cluster).regressions)


def test_a_new_pods_disk_holds_it_in_its_zone():
    single = m.stateful_set(NS, "db", 1, storage="zonal")
    assert "waits for the zone" in gated([single]).regressions[0].message
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    assert ("web", "single-zone") in codes(gated([m.claim(NS, "data"), web(volumes=volumes)]).regressions)
    assert gated([m.claim(NS, "data", accessModes=["ReadWriteMany"]), web(volumes=volumes)]).passed


def test_a_quorum_needs_three_zones():
    db = quorum(rules=[m.spread("db", nodeTaintsPolicy="Honor"), m.spread("db", labels.HOSTNAME, hard=False)])
    assert gated([db]).passed
    assert ("db", "objective-missed") in codes(gated([db], zones=2).regressions)


def test_what_the_base_has_and_the_change_lacks_is_deleted():
    api, guard = web(name="api", line="needs=deploy/web", rules=sound("api")), web(rules=sound())
    (found,) = gated([api], base=[api, guard]).regressions
    assert (found.name, found.code, found.advice) == (
        "api",
        "objective-unknown",
        "Keep Deployment web, which this change deletes.",
    )
    assert gated([guard], base=[api, guard]).passed


def test_what_any_restart_of_the_base_could_do_is_an_old_problem():
    rules = [m.spread("web")]
    assert gated([web(6, rules=rules, image="-2")], base=[web(6, rules=rules)]).passed


def test_a_paused_deployment_is_judged_as_it_will_be():
    assert codes(gated([web(affinity=IN_A, spec={"paused": True})], live(web())).regressions) == ONE_ZONE


def test_an_argo_rollout_runs_the_template_that_it_borrows():
    rollout = m.workload("Rollout", NS, "canary", 3, spec={"workloadRef": {"kind": "Deployment", "name": "web"}})
    del rollout["spec"]["template"]
    rollout["spec"]["selector"] = {"matchLabels": {"app": "web"}}
    answer = gated([rollout, web(0, affinity=IN_A)], base=[rollout, web(0)])
    assert ("canary", "objective-missed", str(WEB)) in [(e.name, e.code, e.caused_by) for e in answer.regressions]


def test_what_the_model_does_not_know_does_not_pass():
    found = codes(gated([web(schedulerName="volcano", rules=sound())]).regressions)
    assert found == [("web", "rollout-unknown")]
    before, after = web(schedulerName="volcano", rules=sound()), web(schedulerName="volcano", rules=sound(), image="-2")
    assert gated([after], live(before)).passed


@pytest.mark.parametrize(("fail_on", "passes"), [("critical", True), ("warning", False)])
def test_fail_on_sets_the_severity(fail_on, passes):
    answer = gated([scaler(1)], live(web(rules=sound())), fail_on=fail_on)
    assert (answer.passed, len(answer.minor)) == (passes, passes)


def test_mutes_exemptions_and_annotations_excuse_only_what_they_name():
    change, cluster = web(affinity=IN_A), live(web())
    exempt = (Exemption(Scope(*WEB), "moving", "ana", "2999"),)
    assert codes(gated([change], cluster, exemptions=exempt).accepted) == ONE_ZONE[:1]
    assert codes(gated([change], cluster, mutes={WEB: {"single-zone": Muting("known", "")}}).accepted) == ONE_ZONE[2:]
    assert not gated([change], cluster, mutes={WEB: {"single-zone": Muting("known", "warning")}}).accepted
    accepting = {f"accept.zonewise.io/{code}": "staging only" for _, code in ONE_ZONE}
    answer = gated([annotated(change, **accepting)], cluster)
    assert (answer.passed, {each.excuse for each in answer.accepted}) == (True, {"Accepted: staging only"})


def test_what_a_workload_accepts_for_itself_it_has_not_accepted_for_others():
    greedy = annotated(
        web(name="greedy", cpu="1", rules=sound("greedy")), **{"accept.zonewise.io/objective-missed": "mine"}
    )
    assert ("web", "objective-missed") in codes(gated([greedy], recovering()).regressions)
    assert gated([annotated(greedy, **{"accept.zonewise.io/harms-others": "agreed"})], recovering()).passed


def test_an_objective_that_is_set_in_zonewise_applies():
    declared = (DeclaredObjective(Scope(NS), "keep=2"),)
    change, cluster = [web(rules=sound(), affinity=m.in_zones("a", "b"))], live(web(rules=sound()))
    assert (gated(change, cluster).passed, gated(change, cluster, objectives=declared).passed) == (True, False)


@pytest.mark.parametrize(
    "more",
    [
        {"nodeSelector": {"pool": "gpu", labels.ARCH: "arm64"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]},
        {"affinity": m.in_zones("eu-west-1a", "eu-west-1b", "eu-west-1c")},
        {"affinity": m.apart("web", labels.HOSTNAME), "replicas": 30},
        {"affinity": m.apart("web", "example.com/rack")},
        {"cpu": "500", "priorityClassName": "gold"},
        {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "from-elsewhere"}}]},
    ],
)
def test_the_ideal_cluster_has_what_the_manifests_ask_for(more):
    assert gated([web(rules=sound(), **more)]).regressions == []


@pytest.mark.parametrize(
    "key", ["zone", "kubernetes.io/zone", "topology.kubernetes.io/zones", "topology.kuberentes.io/zone"]
)
def test_the_ideal_cluster_lacks_a_misspelt_label(key):
    assert ("web", "topology-key-missing") in codes(gated([web(rules=[m.spread("web", key, hard=False)])]).regressions)


@pytest.mark.parametrize("seed", range(40))
def test_a_fix_that_is_pasted_in_clears_what_it_is_given_for(seed):
    repository = Repository(seed, NS, "urgent")
    base = list(repository.manifests.values())
    for _ in range(random.Random(seed).randint(1, 4)):
        repository.change()
    cluster = [*repository.nodes, m.storage_class("gate-disk")] if seed % 2 else None
    answer = gated(repository.manifests.values(), cluster, base)
    fixed = dict(repository.manifests)
    for regression in answer.regressions:
        assert bool(regression.fix) != bool(regression.advice)
        if regression.fix:
            patch = yaml.safe_load(yaml.safe_dump(regression.fix.patch))
            identity = patch["kind"], patch["metadata"]["name"]
            fixed[identity] = pasted_into(repository.manifests[identity], patch)
    promised = set(codes(each for each in answer.regressions if each.fix))
    assert promised.isdisjoint(codes(gated(fixed.values(), cluster, base).regressions))
