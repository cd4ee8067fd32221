"""The verdict on clusters as kubeadm and AKS make them."""

import pytest

from placement.models import Workload
from placement.sandbox import manifests as m
from placement.services.mirroring import missing
from placement.services.monitoring import metrics
from placement.services.reports import drills, forecasts, safety
from tests.support.judging import requiring
from tests.support.snapshots import NS, deployment, nodes, running

AKS = {"kubernetes.azure.com/cluster": "MC_shop"}


def pool(*zones, **more):
    return [m.node(f"n{zone}", zone, **more) for zone in zones]


def verdict(admin, cluster):
    forecasts.refresh(cluster.name)
    cluster.refresh_from_db()
    return safety.of(admin, cluster)


def lone_pod(name, owner_kind=None):
    pod = m.pod(NS, name, nodeName="a1")
    pod["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    if owner_kind:
        pod["metadata"]["ownerReferences"] = [{"kind": owner_kind, "name": name, "controller": True}]
    return pod


def test_pods_that_nothing_replaces_are_listed_and_decide_nothing(mirror, admin, sign_in):
    job = m.job(NS, "settle")
    job["spec"]["backoffLimit"] = 0
    pods = [lone_pod("etcd", "Node"), lone_pod("debug"), lone_pod("agent", "DaemonSet"), *running(job, "a1")]
    cluster = mirror(*nodes(), *deployment("a1 b1 c1"), *pods)
    found = verdict(admin, cluster)
    assert (found.answer, found.costs["a"]["lost"], found.costs["a"]["dark"]) == ("safe", 5, 0)
    (dark,) = [family for family in metrics.collect(admin) if family.name == "zone_loss_dark_workloads"]
    assert ("prod", "a", 0) in dark.samples
    page = sign_in().get("/clusters/prod/drill/?zone=a").text
    assert (page.count(">not replaced<"), page.count(">Job fails<"), "goes dark<" in page) == (3, 1, False)


def test_kinds_that_few_answers_need_are_not_missed_in_general(mirror):
    cluster = mirror(*nodes(), *deployment("a1 b1 c1"))
    assert {"services", "csi_nodes"} <= set(cluster.missing_kinds)
    assert not {"services", "csi_nodes"} & missing.consequences(cluster).keys()


@pytest.mark.parametrize("known_by", ["labels", "provider ID"])
def test_fault_domains_are_one_place(mirror, admin, sign_in, known_by):
    racks = pool("0", "1", "2", extra_labels=AKS if known_by == "labels" else {})
    if known_by == "provider ID":
        for node in racks:
            node["spec"]["providerID"] = "azure:///subscriptions/x"
    cluster = mirror(*racks, *deployment("n0 n1 n2", rules=[m.sound_spread("web")]))
    found = verdict(admin, cluster)
    assert (found.answer, "AKS fault domains (0, 1, 2)" in found.detail) == ("unsafe", True)
    web = Workload.objects.get()
    assert (web.verdicts["survives_zone_loss"]["answer"], web.verdicts["rule_met"]["answer"]) == ("no", "yes")
    assert "AKS fault domains" in web.findings.get(code="single-zone").message
    assert drills.drill(admin, cluster, ["1"]).workloads[0].goes_dark
    assert sign_in().get("/clusters/prod/").text.count("An AKS fault domain") == 3


def test_numbered_zones_elsewhere_are_real(mirror, admin):
    assert verdict(admin, mirror(*pool("1", "2", "3"), *deployment("n1 n2 n3"))).answer == "safe"


@pytest.mark.parametrize(
    ("placed", "cpu", "survives", "answer"),
    [
        ("neast-1 neast-2", "1", "yes", "safe"),
        ("neast-1 neast-2", "3", "yes", "safe"),
        ("neast-1 n1", "1", "unknown", "unknown"),
        ("n1 n2", "1", "no", "unsafe"),
    ],
    ids=["two zones", "room only outside zones", "a zone and a rack", "two racks"],
)
def test_a_cluster_with_both_kinds_of_pool(mirror, admin, placed, cpu, survives, answer):
    cluster = mirror(*pool("1", "2", "east-1", "east-2", extra_labels=AKS), *deployment(placed, cpu=cpu))
    found = verdict(admin, cluster)
    # The fault domains are drilled as one, under the name of the first.
    assert (found.answer, "2" in found.costs) == (answer, False)
    web = Workload.objects.get()
    assert web.verdicts["survives_zone_loss"]["answer"] == survives
    if survives != "yes":
        assert web.findings.get(code="single-zone").fixes[0]["constraints"] == "zones=east-1,east-2 spread=hard"


def test_room_outside_the_zones_does_not_assure_a_recovery(mirror, admin):
    web = requiring("recover=10m", deployment("neast-1 neast-2", cpu="3"))
    assert verdict(admin, mirror(*pool("1", "2", "east-1", "east-2", extra_labels=AKS), *web)).answer == "unknown"
