import re
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

from django.db.models import F
from django.utils import timezone

from placement.engine.cluster import labels
from placement.engine.rebalance.guards import Guards
from placement.models import Cluster, Exemption, Observation, Preview, Role, Workload
from placement.sandbox import manifests as m
from placement.services.accounts import tokens
from placement.services.editing import applying, previews
from placement.services.mirroring import mutes, sync
from placement.services.rebalance import plans
from placement.services.reports.evidence import gathering
from placement.services.worker import retention, runner
from tests.support.imports import imported as imported_objects
from tests.support.prometheus import Scrape
from tests.support.snapshots import deployment, nodes


def test_a_scrape_needs_a_token_and_a_session_will_not_do(sign_in):
    reply = sign_in().get("/metrics", headers={"Authorization": "Bearer wrong"})
    assert (reply.status_code, "zonewise token create" in reply.text) == (401, True)


def test_skew_findings_age_jobs_and_predictions_follow_the_cluster(world, cluster, admin):
    token = tokens.create(admin, "prometheus", Role.VIEWER)
    world.nodes("a", 1)
    web = world.deploy("web", 2, rules=[m.sound_spread("web", hard=False)])
    world.nodes("b", 1)
    sync.fresh(cluster)
    Cluster.objects.update(synced_at=F("synced_at") - timedelta(hours=1))
    before = Scrape(token)
    assert before.values("workload_skew", cluster="test", workload_namespace=world.ns, workload="web") == [2]
    assert before.values("workload_finding", workload="web", code="single-zone", severity="critical") == [1]
    assert (before.values("mirror_age_seconds")[0] >= 3600, before.values("mirror_stale")) == (True, [1])
    assert set(before.values("jobs_total") + before.values("predictions_total")) == {0}

    sync.fresh(cluster)
    job = plans.start(admin, plans.make(admin, cluster, web, Guards(min_pod_age_seconds=0)))
    assert Scrape(token).values("jobs_open", state="queued") == [1]
    runner.run(job.pk)
    assert Scrape(token).values("workload_skew", workload="web") == [0]
    evidence = gathering.gather(admin, cluster.name)
    assert (Observation.objects.count(), [gap.cause for gap in evidence.gaps]) == (1, ["before-records"])
    (lapse,) = evidence.objectives[0].lapses
    assert (lapse.ended_by.code, [row.job for row in lapse.ended_by.changes]) == ("job", [job.pk])
    for line, cordoned in (("spread=hard", False), ("host-skew=2 hosts=soft", True)):
        preview = previews.preview_edit(admin, cluster, web, line)
        with world.sandbox.scheduler_held() if cordoned else nullcontext():
            world.sandbox.cordon(["b1"], cordoned)
        runner.run(applying.start(admin, preview, force=True).pk)
    after = Scrape(token)
    assert (after.values("mirror_stale"), after.values("jobs_open")) == ([0], [0, 0])
    assert [after.values("jobs_total", action=each, state="succeeded") for each in ("rebalance", "apply")] == [[1], [2]]
    hits_and_misses = [after.values("predictions_total", action=each) for each in ("move", "rollout")]
    assert hits_and_misses == [[1, 0], [1, 1]]

    retention.prune(timezone.now() + timedelta(days=31))
    assert not Preview.objects.exists()
    for counter in ("jobs_total", "predictions_total"):
        assert Scrape(token).values(counter) == after.values(counter)


def test_the_judgement_is_reported_and_what_is_not_known_has_no_sample(db, admin):
    garbled = deployment("a1 b1", name="garbled")
    garbled[0]["metadata"]["annotations"] = {labels.OBJECTIVE: "keep=lots"}
    objects = [*deployment("a1 b1 c1"), *deployment("a1 a2", name="lopsided"), *deployment("- -", name="down")]
    saved = imported_objects(admin, *nodes(), *objects, *garbled)
    until = timezone.now().replace(microsecond=0) + timedelta(days=3)
    Exemption.objects.create(cluster="saved", namespace="shop", kind="Deployment", name="lopsided", until=until)
    sync.reanalyse(saved)
    scrape = Scrape(tokens.create(admin, "prometheus", Role.VIEWER))
    assert [scrape.values("objectives", result=each) for each in ("pass", "fail", "unknown", "exempt")] == [[1]] * 4
    assert scrape.values("workload_objective", workload="garbled", result="unknown") == [1]
    numbers = ("workload_objective_left", "workload_objective_needed", "workload_recovery_seconds")
    back_after = Workload.objects.get(name="web").judged.back_after_seconds
    assert [scrape.values(each, workload="web") for each in numbers] == [[2], [1], [back_after]]
    assert [scrape.values(each, workload="garbled") for each in numbers] == [[], [], []]
    assert scrape.values("workload_down") == scrape.values("workload_down", workload="down") == [1]
    assert scrape.values("workload_exemption_end_timestamp_seconds") == [until.timestamp()]


def test_a_muted_finding_is_not_reported(imported, admin):
    token = tokens.create(admin, "prometheus", Role.VIEWER)
    assert Scrape(token).values("findings", code="single-zone") == [1]
    mutes.mute(admin, Workload.objects.get(name="web"), "single-zone", "known")
    assert [Scrape(token).values(each, code="single-zone") for each in ("findings", "workload_finding")] == [[], []]


def test_the_manual_lists_every_metric_and_the_example_rules_use_no_other(db, admin):
    root = Path(__file__).parents[2]
    served = set(re.findall(r"^# TYPE (\w+)", Scrape(tokens.create(admin, "prometheus")).text, re.MULTILINE))
    assert set(re.findall(r"`(zonewise_\w+)`", (root / "docs" / "alerts.md").read_text())) == served
    assert set(re.findall(r"zonewise_\w+", (root / "deploy" / "prometheus" / "rules.yml").read_text())) <= served
