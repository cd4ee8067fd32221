"""A case that random clusters reach only once in thousands: a namespace selector that only excludes."""

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from placement.sandbox import manifests
from tests.differential import recording
from tests.differential.comparison import Comparison
from tests.differential.random_cluster import RandomCluster

EXCLUDING_GREEN = [
    {"key": "stage", "operator": "DoesNotExist"},
    {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["green"]},
]


def affinity(kind, app, exclusion):
    term = {
        "topologyKey": labels.HOSTNAME,
        "labelSelector": {"matchLabels": {"app": app}},
        "namespaceSelector": {"matchExpressions": [exclusion]},
    }
    return {kind: {REQUIRED: [term]}}


class Excluding(RandomCluster):
    def __init__(self, seed, newcomers):
        super().__init__(seed, newcomers)
        self.nodes = [manifests.node(name, "a") for name in ("n0", "n1", "n2")]
        self.storage = []
        repelling = affinity("podAntiAffinity", "guest", EXCLUDING_GREEN[0])
        self.residents = [
            manifests.pod("green", "db", nodeName="n0"),
            manifests.pod("red", "db", nodeName="n1", affinity=repelling),
        ]
        self.fates = ["Running"] * 2
        self.newcomers = [
            manifests.pod("red", f"{kind.lower()}-{number}", affinity=affinity(kind, "db", exclusion))
            for kind in ("podAffinity", "podAntiAffinity")
            for number, exclusion in enumerate(EXCLUDING_GREEN)
        ]
        self.newcomers += [manifests.pod(namespace, f"guest-{namespace}", "guest") for namespace in ("red", "green")]


def test_the_model_follows_the_scheduler_on_selectors_that_only_exclude(monkeypatch):
    monkeypatch.setattr(recording, "RandomCluster", Excluding)
    with recording.stage() as (sandbox, observer):
        [recorded] = recording.record(sandbox, observer, 6)
    result = Comparison()
    result.add(recorded)
    assert (result.cases, result.unschedulable, result.disagreements) == (6, 0, [])
