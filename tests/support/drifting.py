"""A small, tight, seeded cluster in which a few objects of any kind change at each step."""

import dataclasses
from random import Random

import msgspec
from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from placement.engine.cluster.snapshot import KINDS, Snapshot, by_name
from placement.kube.resources import BY_KIND
from placement.sandbox import manifests as m
from tests.differential import random_rules
from tests.differential.random_rules import NAMESPACES, NODE_LABELS, POD_LABELS, sometimes
from tests.support import snapshots

_NODES = ("a1", "a2", "b1", "b2", "c1", "c2")
_HOMES = ("red", "green")
_VARIANTS = 3
_OFTEN = {"pods": 14, "deployments": 2, "stateful_sets": 2, "replica_sets": 2, "claims": 2, "volumes": 2}


def _pod_fields(random, app):
    fields = {"cpu": random.choice(["100m", "250m", "500m", "1"]), "priority": random.choice([0, 0, 5])}
    draw = random.random()
    if draw < 0.3:
        fields["rules"] = random_rules.spread_rules(random, app, [1, 1, 2])
    elif draw < 0.5:
        fields["rules"] = [m.spread(app, hard=random.random() < 0.4)]
    elif draw < 0.65:
        fields["affinity"] = random_rules.affinity(random, app, _NODES, rate=2)
    elif draw < 0.75:
        fields["affinity"] = m.apart(random.choice(POD_LABELS["app"]), random.choice([labels.ZONE, labels.HOSTNAME]))
    elif draw < 0.82:
        fields["affinity"] = m.apart("visitor")
        fields["affinity"]["podAntiAffinity"][REQUIRED][0]["namespaceSelector"] = {}
    elif draw < 0.9:
        fields["containers"] = [{"name": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]
    return fields


def _workloads(random):
    def running(manifest, nodes=(*_NODES * 5, "-")):
        manifest["status"] = {"availableReplicas": manifest["spec"]["replicas"]}
        return snapshots.running(manifest, " ".join(random.choices(nodes, k=manifest["spec"]["replicas"])))

    for app in POD_LABELS["app"][:3]:
        yield from running(m.deployment("", app, random.randint(1, 4), **_pod_fields(random, app)))
    # It shares a label with another workload, whose rules and budget then count it.
    yield from running(m.deployment("", "canary", random.randint(1, 3), pod_labels={"app": "web"}))
    yield from running(m.stateful_set("", "queue", 2, storage="zonal", **_pod_fields(random, "queue")), _NODES)
    for zone in "ab":
        pinned = sometimes(random, affinity=(0.8, m.in_zones(zone)))
        yield from running(m.stateful_set("", f"log-zone-{zone}", 1, **pinned), [f"{zone}1", f"{zone}2"])
    parent = {"kind": random.choice(["CronJob", "Pipeline"]), "name": "nightly", "controller": True}
    job = m.job("", "nightly-1")
    job["metadata"]["ownerReferences"] = [parent]
    yield from snapshots.running(job, random.choice(_NODES))
    for app in ("web", "queue"):
        yield m.budget("", app, app, **random.choice([{"minAvailable": random.randint(1, 6)}, {"maxUnavailable": 1}]))
    yield m.autoscaler("", "web", random.randint(4, 9))


def _manifests(random):
    for name in _NODES:
        own = {key: random.choice(values) for key, values in NODE_LABELS.items() if key != labels.ZONE}
        yield m.node(name, name[0], cpu=random.choice("233"), pods=random.choice([7, 110]), extra_labels=own)
    for name in NAMESPACES:
        yield {"kind": "Namespace", "metadata": {"name": name, "labels": random.choice(list(NAMESPACES.values()))}}
    yield m.storage_class("zonal", waits=random.random() < 0.5)
    for namespace in _HOMES:
        for manifest in _workloads(random):
            if "namespace" in manifest["metadata"]:
                manifest["metadata"]["namespace"] = namespace
            if manifest["kind"] == "PersistentVolumeClaim" and random.random() < 0.3:
                manifest["spec"]["accessModes"] = ["ReadWriteOncePod"]
            yield manifest


def _variant(random):
    kinds = {kind: {} for kind in KINDS}
    for manifest in _manifests(random):
        resource = BY_KIND[manifest["kind"]]
        value = resource.convert(resource.object_decoder.decode(msgspec.json.encode(manifest)))
        kinds[resource.field][value.namespace, value.name] = value
    return kinds


def _altered(random, kind, value, variants):
    if kind == "pods":
        other = random.choice(list(random.choice(variants)["pods"].values()))
        edits = [
            *[{"node": random.choice(_NODES)}] * 4,
            {"ready": not value.ready},
            {"terminating": True},
            {"phase": "Succeeded"},
            {"labels": other.labels},
            {"controller": other.controller},
            *[{"claims": (f"data-queue-{random.randrange(2)}",)}] * 2,
            {"namespace": "blue", "labels": {"app": "visitor"}},
            {"spec": other.spec},
        ]
        return replace(value, **random.choice(edits))
    if kind == "replica_sets":
        return replace(value, **random.choice([{}, {"owner": None}, {"template_hash": "v2"}]))
    return value


def history(seed, steps):
    """Snapshots, of which each shares its unchanged values with the one before, as after a poll."""
    random = Random(seed)
    variants = [_variant(random) for _ in range(_VARIANTS)]
    kinds = [kind for kind in KINDS if variants[0][kind]]
    snapshot = Snapshot(**variants[0], minor_version=34)
    for _ in range(steps):
        yield snapshot
        for kind in random.choices(kinds, [_OFTEN.get(each, 1) for each in kinds], k=random.choice([1, 1, 2, 4])):
            name, value = random.choice(list(random.choice(variants)[kind].items()))
            objects = {key: each for key, each in getattr(snapshot, kind).items() if key != name}
            if random.random() < 0.8:
                objects |= by_name([_altered(random, kind, value, variants)])
            snapshot = dataclasses.replace(snapshot, **{kind: objects})
