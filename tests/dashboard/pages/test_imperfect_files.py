"""Imports with a malformed object, without nodes or pods, and in place of an earlier one."""

import copy
import json
from contextlib import suppress

import pytest
from django.core.management import call_command
from django.urls import reverse
from django.utils import timezone

from placement import models
from placement.engine.cluster.objects import Key
from placement.engine.rebalance.guards import Guards
from placement.models import Role
from placement.sandbox import manifests as m
from placement.services.base import audit
from placement.services.editing import previews
from placement.services.mirroring import clusters
from placement.services.rebalance import plans
from placement.services.reports import forecasts, safety
from tests.support.snapshots import NS, deployment, moved, nodes

WEB = deployment("a1 a2 -")
MISLEADING = (
    *("Add a node", "ask an admin for a role", "after the first sync", "Every pod has a node", "No pod is Pending"),
    *(
        "No node has a zone",
        "No node matches",
        "has no zone",
        "Tick a zone",
        "No node can take it",
        "drills it shortly",
    ),
)


def printed(capsys, *arguments):
    with suppress(SystemExit):
        call_command(*arguments)
    return capsys.readouterr()


def test_an_unreadable_object_is_shown_with_its_cause_to_those_who_may_see_it(db, admin, sign_in, capsys):
    broken = copy.deepcopy(deployment("a1 b1", name="keys"))
    broken[0]["spec"]["replicas"] = -1
    objects = [*nodes(), m.node("c3", "c", cpu="many"), *deployment("a1 b1"), *moved(broken, "vault")]
    _, notes = clusters.import_saved(admin, "prod", json.dumps(objects).encode())
    cause = "cannot be read (spec.replicas: expected int >= 0)"
    assert f"Deployment vault/keys {cause}." in notes
    forecasts.refresh("prod")

    client = sign_in()
    for address in (
        reverse("overview", args=["prod"]),
        reverse("workload", args=["prod", "vault", "Deployment", "keys"]),
    ):
        assert "spec.replicas: expected int &gt;= 0" in client.get(address).text
    (listed,) = client.get("/api/v1/workloads/?name=keys").json()["results"]
    assert (listed["health"], listed["editable"], cause in listed["unknown_cause"]) == ("unknown", False, True)
    assert client.get("/api/v1/unreadable-objects/").json()["count"] == 3
    report = printed(capsys, "report", "--fail-on", "critical")
    assert (cause in report.out, "Node c3 cannot" in report.err, "1 workload could not" in report.err) == (True,) * 3

    client = sign_in(Role.VIEWER, cluster="prod", namespace=NS)
    assert [found["name"] for found in client.get("/api/v1/unreadable-objects/").json()["results"]] == ["c3"]
    overview = client.get(reverse("overview", args=["prod"])).text
    assert ("vault" in overview, "1 object cannot be read" in overview) == (False, True)
    assert sign_in(Role.VIEWER, cluster="other").get("/api/v1/unreadable-objects/").json()["count"] == 0


@pytest.mark.parametrize(
    ("objects", "absent"),
    [(WEB[2:], "nodes"), (WEB, "nodes"), (nodes(), "pods"), (WEB[:1], "nodes or pods")],
    ids=["pods", "workloads and pods", "nodes", "workloads"],
)
def test_every_page_and_command_names_what_the_file_lacks(mirror, sign_in, capsys, objects, absent):
    mirror(*objects)
    client = sign_in()
    names = ("overview", "workloads", "nodes", "map", "pending", "drill", "drain", "rebalance")
    addresses = [reverse(name, args=["prod"]) for name in names]
    addresses += [reverse("workload", args=["prod", *row.key]) for row in models.Workload.objects.all()]
    for address in addresses:
        page = client.get(address).text
        assert (f"has no {absent}" in page, [advice for advice in MISLEADING if advice in page]) == (True, []), address
    edit = ["apply", "deployment/web", "-n", NS, "--constraints", "zones=a,b", "--dry-run"]
    for command in (
        ["report"],
        ["sync"],
        ["pending"],
        ["drill", "a"],
        ["rebalance", "--all", "--dry-run"],
        ["drain", "a", "--dry-run"],
        edit,
    ):
        text = "".join(printed(capsys, *command))
        assert f"No {absent.split()[0]} in the file" in text, (command, text)
        assert [advice for advice in MISLEADING if advice in text] == [], (command, text)


def test_a_second_import_keeps_what_people_decided_and_nothing_of_the_first_file(mirror, admin):
    derived = (models.Forecast, models.Plan, models.Preview, models.Outage, models.Alert, models.AlertCursor)
    key = Key(NS, "Deployment", "web")
    cluster = mirror(*nodes(), *deployment("a1 b1 c1"), *deployment("a1 b1", name="gone"))
    forecasts.refresh("prod")
    cluster = clusters.configure(admin, cluster, can_grow=True)
    assert safety.of(admin, cluster).answer == "safe"
    plans.make(admin, cluster, audit.WHOLE_CLUSTER, Guards())
    previews.preview_edit(admin, cluster, key, "zones=a,b")
    models.Outage.objects.create(cluster="prod", zone="a")
    models.Alert.objects.create(cluster=cluster, **key._asdict(), code="no-spread", since=timezone.now())
    models.AlertCursor.objects.get_or_create(cluster=cluster)
    models.Mute.objects.create(cluster="prod", **key._asdict(), code="no-spread", reason="known")
    models.DefaultPolicy.objects.create(cluster="prod", name="usual", constraints="spread=soft")

    cluster = mirror(*nodes(), *deployment("a1 b1 c1", affinity=m.apart("web")))
    found = safety.of(admin, cluster)
    assert (found.headline, found.costs, forecasts.claim_due()) == ("Safe if a zone goes", {}, ["prod"])
    assert [model for model in derived if model.objects.exists()] == []
    assert list(models.Sample.objects.values_list("name", flat=True)) == ["web"]
    assert (cluster.can_grow, models.Mute.objects.count(), models.DefaultPolicy.objects.count()) == (True, 1, 1)
    assert models.Change.objects.filter(action="import-cluster").count() == 2

    clusters.remove(admin, cluster)
    assert not models.Sample.objects.exists()


def test_a_drill_of_the_first_file_that_ends_after_the_second_import_is_dropped(mirror, monkeypatch):
    def replaced_meanwhile(*given, real=forecasts._forecast_rows):
        mirror(*nodes(), *deployment("a1 a2"))
        return real(*given)

    mirror(*nodes(), *deployment("a1 b1"))
    monkeypatch.setattr(forecasts, "_forecast_rows", replaced_meanwhile)
    forecasts.refresh("prod")
    assert (models.Forecast.objects.count(), models.Cluster.objects.get().forecast_at) == (0, None)
