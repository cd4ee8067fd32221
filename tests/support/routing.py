"""Shorthand for the tests of traffic."""

from placement.engine.cluster import labels
from placement.engine.traffic.routing import Router
from placement.sandbox import manifests as m
from tests.support.snapshots import NS


def close(name="web", annotations=None, **spec):
    return m.service(NS, name, annotations, **{"trafficDistribution": "PreferClose", **spec})


def auto(name="web", **spec):
    return m.service(NS, name, {labels.TOPOLOGY_MODE: "Auto"}, **spec)


def plain(name="web", **spec):
    return m.service(NS, name, **spec)


def placed(*counts):
    """Nodes for so many pods in zones a, b and c, taking each zone's two nodes in turn."""
    return " ".join(f"{zone}{1 + n % 2}" for zone, pods in zip("abc", counts, strict=False) for n in range(pods))


def scaled(least, most, name="web"):
    autoscaler = m.autoscaler(NS, name, most)
    autoscaler["spec"]["minReplicas"] = least
    return autoscaler


def traffic_of(state, name="web"):
    return Router(state).of(state.snapshot.objects("services")[NS, name])
