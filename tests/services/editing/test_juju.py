"""Juju's constraint lines, as typed, on the real scheduler."""

import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from placement.sandbox import manifests as m
from placement.services.base.errors import Invalid, Refused
from placement.services.editing import previews
from tests.support.actions import apply


@pytest.fixture
def web(world):
    for number in (1, 2, 3):
        for host in "xy":
            more = {labels.REGION: "north" if number < 3 else "south", "disk": "ssd" if host == "x" else "hdd"}
            world.sandbox.create(m.node(f"{host}{number}", f"z{number}", extra_labels=more))
    return world.deploy("web", 4)


@pytest.mark.parametrize(
    "constraints",
    [
        "zones=z1,z2 mem=4G",
        f"zones=z1,z2 tags=topology-spread.topologyKey={labels.ZONE},topology-spread.maxSkew=1",
        "regions=north",
    ],
)
def test_limits_the_zones_and_spreads_across_them(world, cluster, admin, web, constraints):
    assert apply(admin, cluster, web, constraints).result["zones"] == world.zones(web) == {"z1": 2, "z2": 2}


def test_topology_keys_and_tags(world, cluster, admin, web):
    def hosts():
        return sorted(pod["spec"]["nodeName"] for pod in world.sandbox.pods(world.ns, "web"))

    apply(admin, cluster, web, f"topology-key={labels.ZONE} tags=^disk=hdd|tape")
    assert (set(hosts()), sorted(world.zones(web).values())) == ({"x1", "x2", "x3"}, [1, 1, 2])
    world.deploy("cache", 1, nodeSelector={labels.HOSTNAME: "x2"})
    apply(admin, cluster, web, "spread=off tags=pod.app=cache")
    assert hosts() == ["x2"] * 4


def test_an_anti_pod_topology_key_is_really_set_on_the_term(world, cluster, admin, web):
    assert apply(admin, cluster, web, "tags=anti-pod.topology-key=kubernetes.io/hostname").state == "succeeded"
    assert world.pod_spec(web)["affinity"]["podAntiAffinity"][REQUIRED][0]["topologyKey"] == labels.HOSTNAME
    assert len({pod["spec"]["nodeName"] for pod in world.sandbox.pods(world.ns)}) == 4


def test_slips_are_refused_with_what_was_meant(cluster, admin, web):
    with pytest.raises(Invalid, match=r"Did you mean topology-spread\.maxSkew"):
        apply(admin, cluster, web, "tags=topolocyspread.maxSkew=1")
    with pytest.raises(Refused, match=r"No node has the label topology\.kubernetes\.io/node"):
        apply(admin, cluster, web, "tags=anti-pod.topology-key=topology.kubernetes.io/node")
    assert (
        "Ignored mem, cores"
        in previews.preview_edit(admin, cluster, web, "zones=z1,z2 mem=4G cores=2").warnings[0]["message"]
    )
