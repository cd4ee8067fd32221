"""What each event of a history shows, wherever the polls happened to fall."""

from datetime import UTC, datetime, timedelta

import pytest

from placement.models import Change, Cluster, Outage, Sample, Workload
from placement.services.reports import history

KEY = {"namespace": "shop", "kind": "Deployment", "name": "web"}
START = datetime(2026, 1, 1, tzinfo=UTC)
OPEN, UNSEEN = "not settled yet", "not seen"


def at(second):
    return START + timedelta(seconds=second)


def sample(second, counts, template="v1", *, replicas=6, pending=0, rolling=False):
    """`counts` has a digit for each of the zones a, b and c, and then one for pods in no zone."""
    zones = {zone: int(count) for zone, count in zip(["a", "b", "c", ""], counts, strict=False) if int(count)}
    state = {"replicas": replicas, "pending": pending, "rolling": rolling, "template_digest": template}
    return Sample(cluster="live", **KEY, at=at(second), zones=zones, **state)


def outage(began, ended=None, *, whole_zone=True):
    return Outage(cluster="live", zone="c", began_at=at(began), ended_at=ended and at(ended), whole_zone=whole_zone)


def change(second, action="apply", field="affinity"):
    return Change(cluster="live", **KEY, at=at(second), action=action, after={field: "new"})


STORIES = {
    "a rollout settles": ([sample(15, "322", "v2", rolling=True), sample(30, "321", "v2")], ["321"]),
    "a rollout is under way": ([sample(15, "322", "v2", rolling=True)], [OPEN]),
    "a rollout hangs": ([sample(15, "222", "v2", rolling=True, pending=1)], ["222"]),
    "pods drift after a rollout": ([sample(15, "222", "v2"), sample(30, "321", "v2")], ["222"]),
    "an outage overtakes a rollout": (
        [sample(15, "322", "v2", rolling=True), sample(30, "330", "v2"), outage(30)],
        [UNSEEN, "330"],
    ),
    "one poll sees a rollout and an outage": ([sample(15, "330", "v2"), outage(15)], [UNSEEN, "330"]),
    "one poll sees a return and a rollout": (
        [sample(15, "330"), outage(15, 30), sample(30, "222", "v2")],
        ["330", UNSEEN, "222"],
    ),
    "pods linger": ([outage(15)], [OPEN]),
    "pods outlive their Nodes": ([outage(15), sample(15, "2202")], [OPEN]),
    "pods are evicted later": ([outage(15, 90), sample(60, "330")], ["330", "330"]),
    "pods are evicted just before the return": ([outage(15, 30), sample(30, "330")], ["330", "330"]),
    "the zone is back before any eviction": ([outage(15, 30)], ["222", "222"]),
    "part of the zone fails": ([outage(15, whole_zone=False), sample(30, "321")], ["321"]),
    "Pending pods follow the return": (
        [outage(15, 30), sample(15, "220", pending=2), sample(45, "222")],
        ["220", "222"],
    ),
    "an edit rolls": (
        [change(5), sample(15, "232", "v2", rolling=True), sample(30, "033", "v2")],
        ["033", "033"],
    ),
    "an edit has not been polled": ([change(5)], [OPEN]),
    "an edit restarts nothing": ([change(5, field="maxUnavailable"), sample(15, "321", "v2")], ["222", "321"]),
    "two moves": (
        [change(5, "evict"), sample(6, "122"), sample(7, "132"), change(8, "evict"), sample(9, "042")],
        ["132", "042"],
    ),
    "an outage overtakes a move": ([change(5, "evict"), outage(15), sample(15, "330")], [UNSEEN, "330"]),
    "a move within a zone": ([change(5, "evict")], ["222"]),
    "a surge": ([change(5, "surge"), sample(6, "232", replicas=7), sample(7, "132")], ["132", "232", "132"]),
    "scaling finds no room": ([sample(15, "222", replicas=7, pending=1), outage(16)], ["222", OPEN]),
}


def shown(event):
    if event.afterwards is None:
        return UNSEEN if event.overtaken else OPEN
    return "".join(str(event.afterwards.zones.get(zone, 0)) for zone in "abc")


@pytest.mark.parametrize(("records", "expected"), STORIES.values(), ids=STORIES)
def test_an_event_shows_its_own_result_or_none(db, admin, records, expected):
    cluster = Cluster.objects.create(name="live", synced_at=at(100))
    for record in (sample(0, "222"), *records):
        record.save()
    timeline = history.timeline(admin, Workload(cluster=cluster, **KEY), at(100))
    assert [shown(event) for event in timeline.events] == expected
