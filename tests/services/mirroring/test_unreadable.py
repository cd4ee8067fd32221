"""One bad object never stops the rest: it alone is unknown, with its cause."""

import json
import random

import pytest

from placement import models
from placement.engine.cluster.objects import Key, UnreadableObject
from placement.engine.findings import assess
from placement.kube import containing, read, resources
from placement.sandbox import manifests as m
from placement.services.base.errors import ClusterError, Refused
from placement.services.editing import previews
from placement.services.mirroring import clusters, mirror, node_rows, sync, version
from placement.services.reports import drills, forecasts, safety
from tests.support import mutations, snapshots
from tests.support.definitions import defined

EVERY_KIND = pytest.mark.parametrize("resource", resources.RESOURCES, ids=lambda resource: resource.field)
# Without these an object has no name to be found by, and no API server would send it.
NAMING = {("metadata",), ("metadata", "name"), ("metadata", "namespace")}


def specimen(resource, name="specimen"):
    document = mutations.filled(resource.wire_type)
    document["metadata"] |= {"name": name, "namespace": "elsewhere" if resource.namespaced else ""}
    # Either would keep most of the other fields from being looked at.
    document["metadata"]["deletionTimestamp"] = None
    if "workloadRef" in document.get("spec", {}):
        document["spec"]["workloadRef"] = None
    return document


def decoded(resource, document):
    return containing.from_json(resource, json.dumps(document).encode())


def from_the_database(cluster):
    mirror._remembered.clear()
    return mirror.load(cluster)


@EVERY_KIND
def test_any_value_in_any_field_is_read_or_is_named_as_the_cause(resource):
    sound = specimen(resource)
    assert not isinstance(decoded(resource, sound), UnreadableObject), decoded(resource, sound)
    chance = random.Random(1)
    causes = 0
    for path in mutations.paths(sound):
        for spoiler in chance.sample(mutations.SPOILERS, 3):
            value = decoded(resource, mutations.spoiled(sound, path, spoiler))
            if isinstance(value, UnreadableObject):
                causes += 1
                named = mutations.spelled(path[:-1] if spoiler is mutations.REMOVED else path)
                assert value.cause.startswith(named) or path in NAMING, (path, spoiler, value.cause)
                assert (len(value.name) <= 253, len(value.namespace) <= 63) == (True, True)
            else:
                assert resource.value_decoder.decode(mirror.encode(value)) == value
    assert causes


def spoiled_copies(resource, chance):
    """By name, a copy of the kind's specimen for each field, with that field spoiled, and one sound copy."""
    copies = {"copy-sound": specimen(resource, "copy-sound")}
    for number, path in enumerate(mutations.paths(specimen(resource))):
        if path not in NAMING:
            name = f"copy-{number}"
            copies[name] = mutations.spoiled(specimen(resource, name), path, chance.choice(mutations.SPOILERS))
    return copies


def test_a_sync_ends_whichever_field_is_spoiled_and_loses_no_object(world, proxied, proxy, admin):
    world.nodes()
    bystander = world.deploy("web", 3, rules=[m.sound_spread("web")])
    chance = random.Random(2)
    copies = {resource.path(): spoiled_copies(resource, chance) for resource in resources.RESOURCES}

    def with_copies(method, path, body):
        address, _, query = path.partition("?")
        if address not in copies or query != f"limit={read.PAGE_SIZE}":
            return body
        # The sandbox serves no custom kind, and answers with plain text.
        page = json.loads(body) if body.startswith(b"{") else {"metadata": {}}
        return page | {"items": [*page.get("items", []), *copies[address].values()]}

    custom = {resource.path() for resource in resources.RESOURCES if resource.group in ("argoproj.io", "karpenter.sh")}
    proxy.before = lambda method, path: (
        (200, with_copies(method, path, b"") or {"metadata": {}}) if path.partition("?")[0] in custom else None
    )
    proxy.after, proxy.speaks_only_json = with_copies, True
    snapshot = sync.fresh(proxied)
    assert (proxied.error, snapshot) == ("", from_the_database(proxied))
    for resource in resources.RESOURCES:
        stored = models.UnreadableObject.objects.filter(kind=resource.kind).exclude(cause="")
        unreadable = set(stored.values_list("name", flat=True))
        readable = {name for _, name in snapshot.objects(resource.field) if name.startswith("copy-")}
        assert unreadable and "copy-sound" in readable, resource.kind
        assert sorted([*unreadable, *readable]) == sorted(copies[resource.path()])
    assert not models.Workload.objects.filter(unknown_cause__contains="failed to assess").exists()
    assert not [loss for loss in drills.drill(admin, proxied, ["a"]).workloads if "failed to" in str(loss.unknown)]
    row = models.Workload.objects.get(**bystander._asdict())
    assert (row.unknown_cause, row.verdicts["survives_zone_loss"]["answer"]) == ("", "yes")

    copies.clear()
    proxy.before = lambda method, path: None
    assert (sync.fresh(proxied).unreadable, models.UnreadableObject.objects.count()) == ({}, 0)


def test_a_malformed_rollout_alone_is_unknown_until_it_is_mended_or_deleted(world, cluster, admin):
    def canary():
        sync.sync(admin, cluster)
        assert (cluster.error, mirror.load(cluster)) == ("", from_the_database(cluster))
        assert models.Workload.objects.get(name="web").health == models.Workload.Health.OK
        return models.Workload.objects.filter(name="canary").first()

    def change(**spec):
        world.api.patch("Rollout", world.ns, "canary", {"spec": spec})

    world.nodes()
    world.deploy("web", 3, rules=[m.sound_spread("web"), m.sound_spread("web", "kubernetes.io/hostname", hard=False)])
    key = Key(world.ns, "Rollout", "canary")
    with defined(world, "argoproj.io/v1alpha1", "Rollout"):
        world.api.create(
            m.workload("Rollout", world.ns, "canary", 2, spec={"strategy": {"canary": {"maxSurge": "12.5%"}}})
        )
        listed = canary()
        assert {verdict["answer"] for verdict in listed.verdicts.values()} == {"unknown"}
        assert "spec.strategy.canary.maxSurge: '12.5%' is neither" in listed.unknown_cause
        forecasts.refresh(cluster.name)
        assert safety.of(admin, cluster).detail == "1 workload could not be judged."
        with pytest.raises(Refused, match=r"maxSurge.*Mend that first"):
            previews.preview_edit(admin, cluster, key, "zones=a,b")

        change(strategy={"canary": {"maxSurge": "12%"}})
        assert (canary().unknown_cause, models.UnreadableObject.objects.count()) == ("", 0)
        # The mirror has not seen this yet, so it is the preview's own read that meets it.
        change(replicas=-1)
        with pytest.raises(ClusterError, match=r"spec\.replicas: expected int >= 0"):
            previews.preview_edit(admin, cluster, key, "zones=a,b")
        change(replicas=2, template=m.template("canary", memory="512MB"))
        assert "containers[0].resources.requests.memory: '512MB' is not a quantity" in canary().unknown_cause
        world.api.delete("Rollout", world.ns, "canary")
        assert (canary(), models.UnreadableObject.objects.count()) == (None, 0)


def imported(admin, *objects):
    return clusters.import_saved(admin, "saved", json.dumps([*snapshots.nodes(), *objects]).encode())[0]


def test_a_value_that_an_earlier_release_stored_unchecked_is_unreadable(db, admin, monkeypatch):
    cluster = imported(admin, *snapshots.deployment("a1 b1", rules=[m.spread("web", max_skew=7)]))
    row = models.Workload.objects.get()
    models.Workload.objects.update(value=row.value.replace('"max_skew":7', '"max_skew":0'))
    monkeypatch.setattr(version, "current", lambda: "next")
    mirror._remembered.clear()
    sync.poll(cluster.name)
    assert "stored copy is malformed" in models.Workload.objects.get().unknown_cause
    assert list(from_the_database(cluster).unreadable) == ["deployments"]


def test_an_exception_in_one_assessment_is_that_workloads_alone_and_passes(db, admin, monkeypatch):
    def rule_met(subject, *more, real=assess._rule_met):
        return 1 / 0 if subject.workload.name == "cursed" else real(subject, *more)

    with monkeypatch.context() as patched:
        patched.setattr(assess, "_rule_met", rule_met)
        cluster = imported(admin, *snapshots.deployment("a1 b1"), *snapshots.deployment("a1 b1", name="cursed"))
    assert dict(models.Workload.objects.values_list("name", "unknown_cause")) == {
        "web": "",
        "cursed": "Zonewise failed to assess it (ZeroDivisionError: division by zero).",
    }
    assert safety.of(admin, cluster).detail == "1 workload could not be judged."
    sync.reanalyse(cluster)
    assert not models.Workload.objects.exclude(unknown_cause="").exists()


def test_an_unforeseen_failure_of_a_sync_is_the_clusters_error(world, cluster, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(node_rows, "writes", lambda *_: 1 / 0)
        sync.poll(cluster.name)
    assert "ZeroDivisionError: division by zero" in models.Cluster.objects.get().stale_reason
    sync.poll(cluster.name)
    assert not models.Cluster.objects.get().stale
