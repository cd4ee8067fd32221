"""What happens to a real cluster can be read off a workload's history, and an outage is held against its drill."""

from datetime import timedelta

from django.utils import timezone

from dashboard import charts
from placement.sandbox import manifests as m
from placement.services.reports import forecasts, history, outages, safety
from tests.support.actions import apply, mirrored


def test_each_cause_of_a_skew_is_marked(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 3, rules=[m.sound_spread("web")])
    mirrored(cluster, key)
    for happen in (
        lambda: world.sandbox.scale(key.kind, key.namespace, key.name, 6),
        lambda: world.sandbox.restart(key.kind, key.namespace, key.name),
        lambda: world.sandbox.kill(["c1", "c2"]),
        lambda: world.sandbox.revive(["c1", "c2"]),
        lambda: apply(admin, cluster, key, "max-skew=2"),
    ):
        happen()
        world.settle(key)
        workload = mirrored(cluster, key)

    now = timezone.now()
    timeline = history.timeline(admin, workload, now)
    assert [each.cause for each in timeline.events] == ["scaling", "rollout", "outage", "outage", "edit", "rollout"]
    assert timeline.events[0].text == "Scaled from 3 to 6 pods."
    assert timeline.events[2].afterwards.zones == {"a": 3, "b": 3}
    chart = charts.history(timeline, ["a", "b", "c"])
    assert [(band.label, len(band.downs)) for band in chart.bands[:3]] == [("a", 0), ("b", 0), ("c", 1)]
    quiet = history.timeline(admin, workload, now + timedelta(hours=2), timedelta(hours=1))
    assert (quiet.events, [each.zones for each in quiet.samples]) == ([], [workload.zones])


def test_an_outage_is_compared_with_the_drill_from_before_it(world, cluster, admin):
    world.nodes()
    stuck = world.deploy("stuck", 6, rules=[m.spread("stuck")])
    sound = world.deploy("sound", 6, rules=[m.sound_spread("sound")])
    grown = world.deploy("grown", 3, affinity=m.apart("grown"))
    mirrored(cluster, stuck)
    forecasts.refresh(cluster.name)

    world.sandbox.kill(["c1", "c2"])
    world.sandbox.scale(grown.kind, grown.namespace, grown.name, 4)
    for key, pending in ((stuck, 2), (sound, 0), (grown, 2)):
        world.settle(key, pending)
    mirrored(cluster, stuck)
    forecasts.refresh(cluster.name)
    (comparison,) = outages.ongoing(admin, cluster)
    assert [(row.key.name, row.predicted, row.actual, row.outcome) for row in comparison.rows] == [
        ("stuck", 2, 2, "as predicted"),
        ("sound", 0, 0, "as predicted"),
        ("grown", 1, 0, "set aside"),
    ]
    cluster.refresh_from_db()
    assert safety.of(admin, cluster).headline == "Zone c is failing"

    world.sandbox.revive(["c1", "c2"])
    mirrored(cluster, stuck)
    assert outages.ongoing(admin, cluster) == []
