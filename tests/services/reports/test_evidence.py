"""What the evidence says of a history that the test lays out hour by hour."""

from datetime import date, timedelta

import pytest

from dashboard.templatetags.evidence import percent
from placement.engine.cluster.objects import Key
from placement.models import Change, Cluster, Job, Observation, Outage, ResultSpan, Role
from placement.services.base import audit, jobs
from placement.services.base.access import Actor, Scope, trusted
from placement.services.base.errors import Forbidden, Invalid, NotFound
from placement.services.mirroring import clusters, sync
from placement.services.objectives import exemptions, objectives
from placement.services.objectives.targets import Target
from placement.services.reports import forecasts
from placement.services.reports.evidence import coverage, gathering, periods, revisions
from placement.services.worker import retention
from tests.support.imports import WEB, imported
from tests.support.snapshots import deployment, down, moved, nodes
from tests.support.timeline import START, Timeline, held_to

HOUR = 3600
SPREAD, LOPSIDED = deployment("a1 b1"), deployment("a1 a2")


@pytest.fixture
def timeline(db, monkeypatch):
    return Timeline(monkeypatch)


@pytest.fixture
def gather(admin):
    return lambda since="2026-01-01", actor=admin, **more: gathering.gather(actor, "prod", since, **more)


def hours(record):
    parts = ("total", "met", "failed", "unknown", "exempt", "no_data")
    return {part: seconds / HOUR for part in parts if (seconds := getattr(record.seconds, part))}


def test_changes_are_stored_and_not_samples_and_time_without_data_is_never_met(timeline, gather):
    timeline.poll(SPREAD, hours=1)
    timeline.poll(hours=1)
    timeline.poll(deployment("a1 c1"), hours=1)
    assert (ResultSpan.objects.count(), Observation.objects.count()) == (1, 1)
    began = timeline.poll(LOPSIDED, hours=1)
    ended = timeline.poll(SPREAD, hours=1)
    timeline.poll(hours=6)
    timeline.poll(SPREAD, deployment("a1 b1", name="late"), hours=1)
    timeline.poll(hours=4)
    timeline.wait(minutes=5)

    evidence = gather()
    late, web = evidence.objectives
    assert hours(web) == {"total": 16, "met": 8, "failed": 1, "no_data": 7}
    assert (web.met_share, web.met_share_of_observed, web.result) == (0.5, 0.888888, "pass")
    assert (hours(late), late.met_share) == ({"total": 4, "met": 4}, 1)
    assert [(gap.cause, gap.seconds / HOUR) for gap in evidence.gaps] == [("before-records", 1), ("no-poll", 6)]
    (lapse,) = web.lapses
    assert (lapse.began_at, lapse.ended_at, lapse.causes) == (began, ended, ["too-few-left"])
    assert (lapse.ended_by.code, lapse.may_have_begun_earlier) == ("cluster", False)
    assert (evidence.summary.always_met, evidence.summary.lapsed, evidence.summary.observed_share) == (1, 1, 0.5625)

    (cut,) = gather("2026-01-01T04:15", until="2026-01-01T04:45").objectives
    assert (hours(cut), cut.result) == ({"total": 0.5, "failed": 0.5}, "fail")
    assert (cut.lapses[0].may_have_begun_earlier, cut.lapses[0].ended_by) == (True, None)
    timeline.wait(hours=5)
    assert (gather().objectives[1].result, gather().objectives[1].seconds.met) == (None, 8 * HOUR)


def test_a_failed_poll_makes_a_gap_however_short(timeline, gather, tmp_path):
    Cluster.objects.update(kubeconfig=str(tmp_path / "absent"))
    timeline.poll(SPREAD)
    timeline.poll(hours=1)
    sync.poll("prod")
    timeline.poll(hours=1)
    assert [(gap.cause, gap.seconds) for gap in gather().gaps] == [("poll-failed", HOUR)]
    assert hours(gather().objectives[0]) == {"total": 2, "met": 1, "no_data": 1}


def test_a_longer_poll_interval_does_not_cover_up_an_earlier_gap(timeline, gather):
    timeline.poll(SPREAD)
    Cluster.objects.update(poll_seconds=86400)
    timeline.poll(hours=6)
    assert ([gap.seconds for gap in gather().gaps], gather().poll_seconds) == ([6 * HOUR], 86400)


def evict(timeline, admin, key=WEB, **state):
    job = jobs.create(admin, "rebalance", "prod", key, {})
    audit.record("alice", "evict", "prod", key, "Evicted a pod.", job=job, **state)
    Change.objects.update(at=timeline.wait(minutes=1))
    Job.objects.update(finished_at=timeline.wait(minutes=1))


def by_job(timeline, admin):
    evict(timeline, admin)
    timeline.poll(SPREAD, hours=1)


def after_a_job_that_did_not_mend_it(timeline, admin):
    evict(timeline, admin)
    timeline.poll(hours=1)
    timeline.poll(SPREAD, hours=1)


def beside_a_job_on_another_workload(timeline, admin):
    evict(timeline, admin, Key("shop", "Deployment", "other"))
    timeline.poll(SPREAD, hours=1)


def beside_a_change_that_failed(timeline, admin):
    evict(timeline, admin, state="failed")
    timeline.poll(SPREAD, hours=1)


def by_settings(timeline, admin):
    clusters.configure(admin, timeline.cluster, can_grow=True)
    Change.objects.update(at=timeline.now)
    timeline.poll(SPREAD, hours=1)


def while_paused(timeline, admin):
    clusters.configure(admin, timeline.cluster, paused=True)
    Change.objects.update(at=timeline.now)
    timeline.poll(SPREAD, hours=1)


def through_an_unknown_result(timeline, admin):
    timeline.poll(held_to("keep=lots", "a1 a2"), hours=1)
    timeline.poll(SPREAD, hours=1)


def by_removal(timeline, admin):
    timeline.wait(hours=1)
    clusters.remove(admin, timeline.cluster)


ENDINGS = [
    (by_job, "job", "of alice was changing it"),
    (after_a_job_that_did_not_mend_it, "cluster", "No Zonewise job"),
    (beside_a_job_on_another_workload, "cluster", "No Zonewise job"),
    (beside_a_change_that_failed, "cluster", "No Zonewise job"),
    (by_settings, "settings", "settings changed"),
    (while_paused, "cluster", "No Zonewise job"),
    (through_an_unknown_result, "cluster", "No Zonewise job"),
    (by_removal, "unknown", "removed from Zonewise"),
    (lambda timeline, _: timeline.poll(held_to("keep=0", "a1 a2"), hours=1), "objective", "to keep=0 recover=no"),
    (lambda timeline, _: timeline.poll(deployment("a1"), hours=1), "objective", "went from 2 to 1"),
    (lambda timeline, _: timeline.poll(held_to("keep=2", "a1 b1 c1"), hours=1), "cluster", "No Zonewise job"),
    (lambda timeline, _: timeline.poll([], hours=1), "deletion", "deleted"),
    (lambda timeline, _: timeline.poll(deployment(""), hours=1), "no-objective", "scaled to zero"),
    (lambda timeline, _: timeline.poll(SPREAD, hours=9), "unknown", "no data"),
    (lambda timeline, _: timeline.poll(SPREAD, hours=1, build="next"), "unknown", "upgraded"),
]


@pytest.mark.parametrize(("happen", "code", "words"), ENDINGS)
def test_what_ended_a_lapse(timeline, gather, admin, happen, code, words):
    timeline.poll(LOPSIDED)
    timeline.poll(hours=1)
    happen(timeline, admin)
    (lapse,) = gather().objectives[0].lapses
    assert (lapse.ended_by.code, lapse.ended_at) == (code, timeline.now)
    assert words in lapse.ended_by.message


def test_an_operators_workload_that_loses_its_last_pod_is_not_said_to_be_deleted(timeline, gather):
    pods = [each for each in deployment("a1 a2") if each["kind"] == "Pod"]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [{"kind": "Database", "name": "db", "controller": True}]
    timeline.poll(pods)
    timeline.poll([], hours=1)
    timeline.poll(hours=1)
    (record,) = gather().objectives
    assert (record.lapses[0].ended_by.code, hours(record)) == ("unknown", {"total": 2, "failed": 1, "no_data": 1})


def test_an_exemption_is_not_met_and_stays_in_the_evidence_once_deleted(timeline, gather):
    timeline.poll(LOPSIDED)
    began = timeline.wait(hours=1)
    granted = exemptions.exempt(trusted("bob"), timeline.cluster, Target("shop"), "Moving out", date(2026, 1, 30))
    timeline.poll(LOPSIDED, deployment("a1 b1", name="x"), hours=1)
    until, ended = granted.until, timeline.wait(hours=1)
    exemptions.end(trusted("bob"), granted)
    Change.objects.update(at=ended)
    timeline.poll(hours=1)
    evidence = gather()
    web = evidence.objectives[0]
    assert (hours(web), ResultSpan.objects.filter(name="web").count()) == ({"total": 4, "failed": 2, "exempt": 2}, 3)
    assert [lapse.ended_by and lapse.ended_by.message for lapse in web.lapses] == [
        "An exemption by bob: Moving out",
        None,
    ]
    (exemption,) = evidence.exemptions
    assert (exemption.scope, exemption.author, exemption.until) == ("namespace shop", "bob", until)
    assert (exemption.applied_from, exemption.applied_until, exemption.failing) == (began, ended, [str(WEB)])
    assert [row.action for row in evidence.decisions] == ["exempt", "end-exemption"]


def test_a_weakened_objective_shows_with_its_author_although_it_never_failed(timeline, gather):
    timeline.poll(held_to("keep=2", "a1 b1 c1"))
    timeline.wait(minutes=1)
    objectives.save(trusted("carol"), timeline.cluster, Target(*WEB), "keep=1")
    Change.objects.update(at=timeline.now)
    evidence = gather()
    (revision,) = evidence.objectives[0].revisions
    assert (revision.direction, revision.source, [row.actor for row in revision.changes]) == (
        "weaker",
        "workload",
        ["carol"],
    )
    assert (evidence.summary.weakened, evidence.decisions) == (1, revision.changes)


@pytest.mark.parametrize(
    "between", [held_to("keep=lots", "a1 b1 c1"), [], deployment("")], ids=["garbled", "deleted", "zero"]
)
def test_nothing_in_between_hides_that_an_objective_was_weakened(timeline, gather, between):
    for objects in (held_to("keep=2", "a1 b1 c1"), between, held_to("keep=1", "a1 b1 c1")):
        timeline.poll(objects, hours=1)
    assert gather().objectives[0].revisions[-1].direction == "weaker"


@pytest.mark.parametrize(
    ("before", "after", "direction"),
    [
        ("keep=majority recover=no", "keep=2 recover=no", "weaker"),
        ("keep=majority recover=no", "keep=60% recover=no", "equal"),
        ("keep=1 recover=5m", "keep=1 recover=6m", "weaker"),
        ("keep=1 recover=5m", "keep=1 recover=eventually", "weaker"),
        ("keep=1 recover=eventually", "keep=4 recover=no", "weaker"),
        ("keep=1 recover=no needs=deploy/db", "keep=1 recover=no", "weaker"),
        ("keep=1 recover=no", "keep=1 recover=eventually", "stronger"),
        ("keep=1 recover=5m room=standing", "keep=1 recover=5m", "weaker"),
        ("keep=1 recover=5m room=any", "keep=1 recover=5m", "equal"),
        ("keep=1 recover=no", "keep=lots", "unknown"),
    ],
)
def test_the_direction_of_a_change_for_five_replicas(before, after, direction):
    assert revisions.direction(before, after, 5) == direction


def test_pruning_keeps_what_held_at_the_cutoff_and_flatters_nothing_before_it(timeline, gather, settings):
    settings.EVIDENCE_DAYS, settings.HISTORY_DAYS = 2, 1
    Cluster.objects.update(poll_seconds=86400)
    timeline.poll(LOPSIDED)
    timeline.poll(SPREAD, days=1)
    Outage.objects.create(cluster="prod", zone="a", began_at=timeline.now, ended_at=timeline.wait(hours=36))
    timeline.poll(hours=36)
    before = gather("2d")
    retention.prune(timeline.now)
    assert (gather("2d"), len(before.outages), ResultSpan.objects.count()) == (before, 1, 1)
    assert hours(gather().objectives[0]) == {"total": 96, "met": 48, "no_data": 48}


def test_evidence_outlives_the_cluster_and_the_time_away_is_a_gap(timeline, gather, admin):
    timeline.poll(SPREAD)
    timeline.poll(hours=1)
    clusters.remove(admin, timeline.cluster)
    timeline.wait(hours=1)
    assert hours(gather().objectives[0]) == {"total": 2, "met": 1, "no_data": 1}
    timeline.register()
    timeline.poll()
    timeline.poll(hours=1)
    assert (hours(gather().objectives[0])["met"], [gap.cause for gap in gather().gaps]) == (2, ["cluster-removed"])


def test_an_outage_is_held_against_its_prediction_and_grants_decide_what_shows(timeline, gather):
    def everything(placed):
        needy = held_to("needs=vault/deployment/keys", "a1 b1", name="needy")
        return deployment(placed), needy, moved(deployment("a1 a2", name="keys"), "vault")

    timeline.poll(*everything("a1 b1"))
    forecasts.refresh("prod")
    timeline.nodes = [*map(down, nodes("a")), *nodes("bc")]
    timeline.poll(*everything("c1 b1"), hours=1)
    Outage.objects.update(began_at=timeline.now)
    (outage,) = gather().outages
    assert {row.name: row.outcome for row in outage.workloads}["web"] == "as predicted"
    assert gather().objectives[0].lapses[0].depends_on == ["vault/deployment/keys"]

    viewer = Actor("dana", (Scope(Role.VIEWER, "prod", "shop"),))
    mine = gather(actor=viewer)
    assert (mine.namespaces, mine.summary.objectives, len(mine.outages[0].workloads)) == (["shop"], 2, 2)
    assert "keys" not in repr(mine).replace("needs=vault/deployment/keys", "")
    assert [row.name for row in gather(namespaces=["vault"]).outages[0].workloads] == ["keys"]
    with pytest.raises(Forbidden):
        gather(actor=viewer, namespaces=["vault"])
    with pytest.raises(NotFound, match="no namespace shpo"):
        gather(namespaces=["shpo"])


def test_an_import_is_one_moment_and_stores_no_history(db, admin):
    imported(admin, *nodes(), *LOPSIDED, *deployment("a1 b1", name="x"))
    evidence = gathering.gather(admin, "saved")
    assert (evidence.imported, evidence.since, evidence.gaps) == (True, evidence.until, [])
    assert [(record.result, record.met_share) for record in evidence.objectives] == [("fail", None), ("pass", None)]
    assert (evidence.summary.always_met, evidence.summary.lapsed, ResultSpan.objects.count()) == (1, 1, 0)


def test_only_the_whole_is_a_hundred_percent():
    whole = timedelta(days=3660)
    parts = (whole, whole - timedelta.resolution, whole * 0.29, timedelta())
    assert [percent(coverage.share(part, whole)) for part in parts] == ["100%", "99.99%", "29%", "0%"]


def test_a_period_includes_its_last_day():
    assert periods.read(" 2W", "2025-12-30", START) == (START - timedelta(days=14), START - timedelta(days=1))


@pytest.mark.parametrize(
    ("since", "words"),
    [("3m", "minutes or months"), ("90", "such as 12h"), ("2025-02-30", "not '2025"), ("0d", "must begin before"),
     ("2027-01-01", "must begin before"), ("999999w", "such as 12h"), ("9999d", "up to 3660 days")],
)  # fmt: skip
def test_a_bad_period_is_named(since, words):
    with pytest.raises(Invalid, match=words):
        periods.read(since, "", START)
