"""The first screen's sentence, and the fleet page that sorts clusters by it."""

import pytest

from placement.models import Cluster, Role, Workload
from placement.sandbox import manifests as m
from placement.services.reports import forecasts, safety
from tests.support.judging import requiring
from tests.support.snapshots import deployment, down, moved, nodes, stateful_set

SPREAD = deployment("a1 b1 c1")


def sentence(actor, cluster):
    cluster.refresh_from_db()
    found = safety.of(actor, cluster)
    return found.answer, f"{found.headline}: {found.detail}"


@pytest.mark.parametrize(
    ("objects", "answer", "words"),
    [
        (SPREAD, "safe", "every workload meets its objective."),
        (deployment("a1 a2"), "unsafe", "1 of 1 workload misses its objective."),
        (stateful_set("a1 a2 b1", name="etcd"), "unsafe", "1 of 1 workload misses its objective."),
        (stateful_set("a1 b1 c1", name="etcd", storage="zonal"), "safe", "every workload meets its objective."),
        ([*SPREAD, *deployment("a1", name="admin")], "safe", "every workload meets its objective."),
        (stateful_set("a1", storage="zonal"), "degraded", "1 of 1 workload misses its objective for recovery."),
        (deployment("a1 b1 c1", affinity=m.apart("web")), "safe", "every workload meets its objective."),
        (requiring("recover=10m", deployment("a1 b1 c1", affinity=m.apart("web"))), "degraded", "for recovery."),
        ([m.node("x1", None), *deployment("a1 x1")], "unknown", "1 workload could not be judged."),
        (deployment("a1", schedulerName="other"), "unknown", "1 workload could not be judged."),
        (deployment("- -"), "unsafe", "misses its objective, and 1 is down."),
        (
            [*map(down, nodes("d")), *SPREAD, *deployment("d1 d2", name="api")],
            "down",
            "Zone d was failing when this was saved: 1 of 2 workloads misses its objective, and 1 is down.",
        ),
    ],
    ids=[
        *("spread", "one zone", "a quorum at 2/1", "a quorum on disks", "a lone pod", "a lone pod on a disk"),
        *("nowhere to go", "nowhere to go in time", "no zone label", "another scheduler", "no pod", "a dead zone"),
    ],
)
def test_the_verdict(mirror, admin, objects, answer, words):
    cluster = mirror(*nodes(), *objects)
    forecasts.refresh(cluster.name)
    found, text = sentence(admin, cluster)
    assert (found, words in text) == (answer, True), text


def test_a_pod_that_is_not_ready_keeps_nothing_alive(mirror, admin):
    objects = deployment("a1 b1")
    objects[-1]["status"]["conditions"][0]["status"] = "False"
    cluster = mirror(*nodes(), *objects)
    forecasts.refresh(cluster.name)
    assert sentence(admin, cluster) == (
        "unsafe",
        "Not safe if a zone goes: 1 of 1 workload misses its objective.",
    )


def test_safe_is_not_said_of_an_earlier_releases_rows_or_without_pods(mirror, admin):
    cluster = mirror(*nodes(), *deployment("a1 a2"))
    Workload.objects.update(result="", judgement=None)
    Cluster.objects.update(mirror_version="")
    assert sentence(admin, cluster)[0] == "unknown"
    assert sentence(admin, mirror(*nodes(), SPREAD[0], name="bare")) == ("unknown", "Unknown: the file has no pods.")


def test_a_drill_is_claimed_once_for_each_change(mirror):
    mirror(*nodes(), *SPREAD)
    assert (forecasts.claim_due(), forecasts.claim_due()) == (["prod"], [])


def test_the_verdict_and_costs_cover_only_what_one_may_see(mirror, sign_in):
    forecasts.refresh(mirror(*nodes(), *SPREAD, *moved(deployment("a1 a2", name="keys"), "vault")).name)
    whole = sign_in().get("/api/v1/safety/prod/").json()
    assert (whole["answer"], whole["zones"]["a"]) == (
        "unsafe",
        {"lost": 3, "rescheduled": 3, "pending": 0, "dark": 1, "unknown": 0},
    )
    part = sign_in(Role.VIEWER, namespace="shop").get("/api/v1/safety/prod/").json()
    assert (part["answer"], part["zones"]["a"]["lost"]) == ("safe", 1)


def test_the_fleet_page_stands_above_several_clusters_worst_first(mirror, sign_in):
    client = sign_in()
    forecasts.refresh(mirror(*nodes(), *SPREAD, name="alpha").name)
    assert client.get("/").url == "/clusters/alpha/"
    forecasts.refresh(mirror(*nodes(), *deployment("a1 a2"), name="omega").name)
    shown = client.get("/", follow=True).context
    assert ([row[0].name for row in shown["rows"]], shown["safe"]) == (["omega", "alpha"], 1)


def test_each_workload_that_needs_attention_has_its_fix_as_a_button(mirror, sign_in):
    mirror(*nodes(), *deployment("a1 a2"), *deployment("a1 a2 b1 b2", name="api", rules=[m.sound_spread("api")]))
    text = sign_in().get("/clusters/prod/").text
    assert (text.count(">Fix</button>"), text.count(">Fix the cluster</button>")) == (2, 1)
