"""Which changes of a zone's nodes, from one poll to the next, are an outage."""

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from placement.engine.cluster.objects import UnreadableObject
from placement.models import Change, Cluster, Forecast, Outage, Role, Zone
from placement.sandbox import manifests as m
from placement.services.accounts import tokens
from placement.services.base.errors import Conflict, NotFound
from placement.services.base.leases import Lease
from placement.services.mirroring import clusters, mirror, sync, zones
from placement.services.rebalance import schedules
from placement.services.reports import forecasts, outages, safety
from tests.support.judging import service, webhook
from tests.support.prometheus import Scrape
from tests.support.snapshots import deployment, nodes, state_of

CREATED = "2026-01-01T10:00:00Z"


def node(name="c1", status="True", *, uid="first", cordoned=False, taint="", **condition):
    manifest = m.node(name, "c", taints=[{"key": taint, "effect": "NoSchedule"}] if taint else [])
    manifest["metadata"] |= {"uid": uid, "creationTimestamp": CREATED}
    manifest["spec"]["unschedulable"] = cordoned
    manifest["status"]["conditions"] = [{"type": "Ready", "status": status, **condition}] if status else []
    return manifest


UP, DEAD, BOOTING = node(), node(status="Unknown"), node(status="False", lastTransitionTime=CREATED)
REPLACEMENT = node("c9", "False", lastTransitionTime=CREATED)
PODS = deployment("a1 b1 c1")


@pytest.fixture
def cluster(db):
    return Cluster.objects.create(name="live")


def poll(cluster, *objects):
    """Stores zones a and b and these objects, as a poll that found them would."""
    store(cluster, state_of(*nodes("ab"), *objects).snapshot)


def store(cluster, found):
    mirror.reread(cluster)
    with Lease.take(cluster) as lease:
        sync.store(cluster, lease, mirror.load(cluster), found, synced_at=timezone.now())


STORIES = {
    "dead, then deleted": ([[UP], [DEAD], [], PODS], "-xxx"),
    "deleted between two polls": ([[UP], []], "-x"),
    "replaced between two polls": ([[UP], [REPLACEMENT], [node("c9")]], "-x-"),
    "replaced under the same name": ([[UP], [node(status="False", uid="second")], [node(uid="second")]], "-x-"),
    "a replacement boots beside the dead": ([[UP], [DEAD], [DEAD, REPLACEMENT], [REPLACEMENT], []], "-xxxx"),
    "cordoned after it died": ([[UP], [node(status="Unknown", cordoned=True)], []], "-xx"),
    "cordoned, and died with its pods": ([[node(cordoned=True), *PODS], [node(status="Unknown", cordoned=True)]], "-x"),
    "failed soon after it came up": ([[UP], [BOOTING], [node(status="False", taint="more")]], "-xx"),
    "dead at first sight": ([[DEAD]], "x"),
    "not ready at first sight": ([[node(status="False", lastTransitionTime="2026-01-01T12:00:00Z")]], "x"),
    "came up and died unseen": ([[BOOTING], [DEAD, *PODS]], "-x"),
    "booting": ([[], [node(status="")], [node(status="Unknown", reason="NodeStatusNeverUpdated")], [UP]], "----"),
    "never came up": ([[BOOTING], [DEAD], []], "---"),
    "growing": ([[UP], [UP, REPLACEMENT]], "--"),
    "cordoned, then deleted": ([[node(cordoned=True), *PODS], []], "--"),
    "drained, shut down, deleted": ([[node(cordoned=True)], [node(status="Unknown", cordoned=True)], []], "---"),
    "scaled down": ([[node(taint="ToBeDeletedByClusterAutoscaler"), *PODS], [DEAD], []], "---"),
    "relabelled": (
        [[UP], [UP | {"metadata": UP["metadata"] | {"labels": m.node("c1", "b")["metadata"]["labels"]}}]],
        "--",
    ),
}


@pytest.mark.parametrize(("polls", "down"), STORIES.values(), ids=STORIES)
def test_an_outage_is_open_just_while_the_zone_is_down(cluster, polls, down):
    """`down` has an x for each poll after which it is."""
    seen = ""
    for objects in polls:
        poll(cluster, *objects)
        seen += "x" if Outage.objects.filter(zone="c", ended_at=None).exists() else "-"
    assert (seen, Outage.objects.count()) == (down, "x" in down)


@pytest.mark.parametrize(("pods", "outages_seen"), [([], 0), (PODS, 1)], ids=["idle", "in use"])
def test_a_cluster_that_can_grow_may_scale_an_idle_zone_to_zero(cluster, pods, outages_seen):
    Cluster.objects.update(can_grow=True, declared_zones=["c"])
    poll(cluster, UP, *pods)
    poll(cluster)
    assert (Outage.objects.count(), Zone.objects.get(name="c").failing) == (outages_seen, bool(outages_seen))


def test_a_partial_outage_sets_aside_the_workloads_that_it_left_in_the_zone(cluster, admin):
    objects = [node("c2"), *deployment("a1 b1 c2", name="spared")]
    poll(cluster, UP, *objects, *PODS)
    forecasts.refresh(cluster.name)
    poll(cluster, DEAD, *objects, *PODS)
    (comparison,) = outages.ongoing(admin, cluster)
    assert [(row.key.name, row.set_aside, row.still_in_zone) for row in comparison.rows] == [
        ("web", None, 1),
        ("spared", "partial-outage", 0),
    ]


def test_what_cannot_be_read_is_not_taken_for_deleted(cluster, admin):
    def poll_with_unreadable(field, kind, name, *objects):
        found = state_of(*nodes("ab"), *objects).snapshot
        broken = UnreadableObject(*name, kind=kind, cause="odd", mirrored_as=field)
        store(cluster, found.with_objects({field: {**found.objects(field), name: broken}}))

    poll(cluster, UP, *PODS)
    forecasts.refresh(cluster.name)
    poll_with_unreadable("nodes", "Node", ("", "c1"), UP, *PODS)
    assert not Outage.objects.exists()
    poll_with_unreadable("deployments", "Deployment", ("shop", "web"), DEAD, *PODS)
    assert [row.set_aside for row in outages.ongoing(admin, cluster)[0].rows] == ["unreadable"]
    poll(cluster, DEAD, *PODS)
    assert [row.outcome for row in outages.ongoing(admin, cluster)[0].rows] == ["not replaced yet"]


@pytest.fixture
def lost(cluster):
    poll(cluster, UP, *PODS)
    forecasts.refresh(cluster.name)
    poll(cluster, *deployment("a1 b1 a2"))
    forecasts.refresh(cluster.name)
    cluster.refresh_from_db()
    return cluster


def test_a_zone_with_no_nodes_left_is_down_everywhere(lost, admin, admin_client):
    assert safety.of(admin, lost).headline == "Zone c is failing"
    assert schedules.automatic_pause(lost) == "Paused while zone c is unhealthy."
    assert Forecast.objects.get(zone="c").lost == 1
    shown = admin_client.get("/api/v1/zones/").json()["results"][-1]
    assert (shown["name"], shown["nodes"], shown["healthy"], shown["failing"]) == ("c", 0, False, True)
    scrape = Scrape(tokens.create(admin, "prometheus", Role.VIEWER))
    assert [scrape.values("zone_failing", zone=zone) for zone in "ac"] == [[0], [1]]
    for page in ("/clusters/live/", "/clusters/live/nodes/"):
        text = admin_client.get(page).text
        assert ("</span> down</span>" in text, "Retire zone c" in text) == (True, True)


@pytest.mark.parametrize("way", ["page", "api"])
def test_retiring_a_zone_ends_its_outage_for_good_and_is_audited(lost, admin, admin_client, way):
    if way == "page":
        assert admin_client.post("/clusters/live/nodes/retire-zone/", {"zone": "c"}).status_code == 302
    else:
        assert admin_client.post(f"/api/v1/zones/{Zone.objects.get(name='c').pk}/retire/").status_code == 204
    poll(lost, *deployment("a1 b1 b2"))
    outage = Outage.objects.get()
    assert (outage.retired, bool(outage.ended_at), len(outages.compare(admin, outage).rows)) == (True, True, 1)
    assert (schedules.automatic_pause(lost), "c" in safety.of(admin, lost).costs) == ("", False)
    assert [zone.name for zone in Zone.objects.all()] == ["a", "b"]
    change = Change.objects.get(action="retire-zone")
    assert (change.actor, change.summary) == (User.objects.get().username, "Retired zone c.")


def test_only_a_zone_without_nodes_can_be_retired(cluster, admin):
    poll(cluster, DEAD)
    with pytest.raises(Conflict, match=r"still has 1 node\. Delete its Nodes"):
        zones.retire(admin, cluster, "c")
    with pytest.raises(NotFound, match="no zone d"):
        zones.retire(admin, cluster, "d")
    assert (Outage.objects.get().ended_at, Change.objects.count()) == (None, 0)


def test_removing_a_cluster_ends_its_outages(lost, admin):
    clusters.remove(admin, lost)
    assert Outage.objects.get().ended_at


def test_pods_that_a_webhook_refuses_are_predicted_to_have_no_node(cluster, admin):
    guarded = [*PODS, *deployment("c1", name="policy"), service("policy"), webhook("policy")]
    poll(cluster, UP, *guarded)
    forecasts.refresh(cluster.name)
    poll(cluster, DEAD, *[manifest for manifest in guarded if manifest.get("spec", {}).get("nodeName") != "c1"])
    (comparison,) = outages.ongoing(admin, cluster)
    rows = [(row.key.name, row.predicted, row.actual, row.outcome) for row in comparison.rows]
    assert rows == [("policy", 1, 1, "as predicted"), ("web", 1, 1, "as predicted")]
