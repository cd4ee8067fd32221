"""Fixes against the real scheduler and controllers."""

import json

from placement.engine.cluster import labels
from placement.engine.cluster.objects import SYSTEM_PRIORITY, Key
from placement.models import Change, Job
from placement.sandbox import manifests as m
from placement.services.base import jobs
from placement.services.base.leases import LeaseLost
from placement.services.fixing import fix_plans, progress
from placement.services.mirroring import sync
from placement.services.worker import runner
from tests.support.actions import apply, command, findings, finish, mirrored, undo


def test_a_namespace_is_fixed_verified_and_then_has_nothing_to_do(world, cluster, admin):
    critical = {"priorityClassName": "system-cluster-critical"}
    world.nodes("a")
    lopsided = world.deploy("lopsided", 3)
    relay = world.deploy("relay", 2, rules=[m.spread("relay", "zone", hard=False)])
    dns = world.deploy("dns", 2, rules=[m.sound_spread("dns", hard=False)], **critical)
    in_git = m.deployment(lopsided.namespace, "in-git", 3, rules=[m.spread("in-git")])
    in_git["metadata"]["annotations"] = {labels.ARGO_TRACKING: "shop:apps/Deployment:shop/in-git"}
    in_git = world.run(in_git)
    world.nodes("bc")
    assert sync.fresh(cluster).pods_of(dns)[0].spec.priority >= SYSTEM_PRIORITY
    rules_in_git = world.pod_spec(in_git)["topologySpreadConstraints"]

    rows = {row["name"]: row for row in json.loads(command("fix", "-n", lopsided.namespace, "-o", "json")[0])}
    actions = {name: [step["action"] for step in row["steps"]] for name, row in rows.items()}
    assert actions == {"lopsided": ["move"], "relay": ["edit"], "dns": ["move"], "in-git": ["move"]}
    assert rows["dns"]["steps"][0]["guards"]["surge"]
    for key in (lopsided, relay, dns, in_git):
        assert mirrored(cluster, key).result == "pass"
        assert findings(cluster, key).keys().isdisjoint(rows[key.name]["clears"])
        assert rows[key.name]["job"]["steps"][-1]["state"] == "succeeded"
    assert world.pod_spec(in_git)["topologySpreadConstraints"] == rules_in_git
    assert "nodeTaintsPolicy" in rows["in-git"]["delivery"]["kustomize"]
    assert Change.objects.filter(action="fix").count() == 1

    again = json.loads(command("fix", "-n", lopsided.namespace, "-o", "json")[0])
    assert [(row["name"], row["steps"]) for row in again] == [("in-git", [])]
    assert undo(admin, cluster, relay).state == "succeeded"
    assert "topology-key-missing" in findings(cluster, relay)


def test_a_fix_stops_at_the_first_surprise(world, cluster, admin):
    world.nodes("abc", 1)
    first, second = (world.deploy(name, 3, rules=[m.spread(name)]) for name in ("first", "second"))
    sync.fresh(cluster)
    plan = fix_plans.make(admin, cluster, Key(first.namespace, "", ""))
    world.patch_pod_spec(first, nodeSelector={labels.ZONE: "a"})
    world.settle(first)
    untouched = world.uids(second)
    job = finish(fix_plans.start(admin, plan))
    assert (job.state, job.result["fixed"], job.result["not_started"]) == ("failed", 0, 1)
    assert "Someone changed the placement" in job.message
    assert world.uids(second) == untouched


def test_a_fix_resumes_after_each_crash_repeats_nothing_and_can_be_cancelled(world, cluster, admin, monkeypatch):
    world.nodes("abc", 1)
    first, second = (world.deploy(name, 3, rules=[m.spread(name)]) for name in ("first", "second"))
    sync.fresh(cluster)
    untouched = world.uids(second)
    plan = fix_plans.make(admin, cluster, Key(first.namespace, "", ""))
    job = fix_plans.start(admin, plan)
    end, crashed_at = jobs.Run.end, []

    def crash_before_each_outcome_is_recorded(handle, step, *outcome, **data):
        if handle.job.pk == job.pk and step.action not in crashed_at:
            crashed_at.append(step.action)
            raise LeaseLost
        end(handle, step, *outcome, **data)

    def cancel_at_the_second(message):
        if message.startswith(f"Fixing {second}"):
            jobs.cancel(admin, job)

    monkeypatch.setattr(jobs.Run, "end", crash_before_each_outcome_is_recorded)
    runner.run_and_wait(job, cancel_at_the_second)
    assert crashed_at == ["apply", "verify"]
    assert (job.state, job.result["fixed"], job.result["edited"]) == ("cancelled", 1, [str(first)])
    assert (Job.objects.filter(action="apply").count(), world.uids(second)) == (1, untouched)
    assert ("rollout-skew" in findings(cluster, first), "rollout-skew" in findings(cluster, second)) == (False, True)
    rows = progress.of(job, fix_plans.remedies_of(plan))
    assert [(row.state, row.can_undo) for row in rows] == [("succeeded", True), ("not-started", False)]


def test_pods_that_allow_one_a_zone_run_again_after_a_zone_is_lost(world, cluster, admin):
    world.nodes("abc", 1)
    by_line, by_fix = (world.deploy(name, 3, affinity=m.apart(name)) for name in ("by-line", "by-fix"))
    world.sandbox.kill(["c1"])
    for key in (by_line, by_fix):
        world.settle(key, pending=1)
    (waiting,) = mirrored(cluster, by_line).pending_pods
    (constraints,) = [fix["constraints"] for fix in waiting["fixes"] if fix["constraints"]]
    for job in (
        apply(admin, cluster, by_line, constraints),
        finish(fix_plans.start(admin, fix_plans.make(admin, cluster, by_fix))),
    ):
        assert job.state == "succeeded", job.message
    assert [sum(world.zones(key).values()) for key in (by_line, by_fix)] == [3, 3]


def test_an_overload_that_the_rule_allows_is_previewed_and_mended(world, cluster):
    world.nodes("a", 3)
    web = world.deploy("web", 3, rules=[m.sound_spread("web", max_skew=2)])
    for zone, replicas in (("b", 5), ("c", 6)):
        world.nodes(zone, 3)
        world.api.patch(web.kind, web.namespace, web.name, {"spec": {"replicas": replicas}})
        world.settle(web)
    world.api.create(m.service(web.namespace, "web", trafficDistribution="PreferClose"))

    def traffic():
        (row,) = json.loads(command("traffic", "-n", web.namespace, "-o", "json")[0])
        return row["endpoints"], row["peak_load"]

    assert traffic() == ({"a": 3, "b": 2, "c": 1}, 2)
    previewed, *_ = command("apply", "deploy/web", "-n", web.namespace, "--constraints", "max-skew=1", "--dry-run")
    assert "/web: 2.00x with 6 pods -> 1.00x with 6 pods" in previewed
    (fixed,) = json.loads(command("fix", "deploy/web", "-n", web.namespace, "-o", "json")[0])
    assert (fixed["clears"], fixed["job"]["steps"][-1]["state"]) == (["traffic-overload"], "succeeded")
    assert traffic() == ({"a": 2, "b": 2, "c": 2}, 1)
