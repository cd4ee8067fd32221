"""One description is all that a mirrored kind needs, and a new version of the mirror starts afresh."""

import json
from importlib import import_module

import pytest

from placement import models
from placement.kube import kinds, read, resources, saved
from placement.sandbox import manifests as m
from placement.services.mirroring import analysis, clusters, mirror, missing, sync, version
from placement.services.reports import drills
from tests.support import snapshots
from tests.support.accounts import Account, rules_of

LIMIT_RANGES = """
from placement.engine.cluster.objects import Object
from placement.kube import wire
from placement.kube.mirrored import Resource


class LimitRange(Object, frozen=True):
    labels: dict[str, str] = {}


def limit_range(source: wire.Object) -> LimitRange:
    return LimitRange(source.metadata.namespace, source.metadata.name, source.metadata.labels or {})


RESOURCE = Resource(
    "limit_ranges", "LimitRange", "v1", "limitranges", wire.Object, limit_range, optional=True, needed_for="limits"
)
"""


@pytest.fixture
def add_kind(tmp_path, monkeypatch):
    """Drops one module among the kinds, as a later release would."""

    def add():
        (tmp_path / "limit_ranges.py").write_text(LIMIT_RANGES)
        monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
        described = resources._collect()
        for module in (resources, read):
            monkeypatch.setattr(module, "RESOURCES", described)
        monkeypatch.setitem(saved.BY_KIND, "LimitRange", described[-1])
        monkeypatch.setattr(version, "current", lambda: "with limit ranges")
        return import_module("placement.kube.kinds.limit_ranges").RESOURCE

    return add


def limit_range(namespace, tier="gold"):
    metadata = {"namespace": namespace, "name": "usual", "labels": {"tier": tier}}
    return {"kind": "LimitRange", "metadata": metadata, "spec": {"limits": []}}


def stored_tiers(cluster):
    mirror._remembered.clear()
    return [value.labels["tier"] for value in mirror.load(cluster).objects("limit_ranges").values()]


def test_a_new_kind_is_listed_watched_stored_and_missing_when_forbidden(world, cluster, admin, add_kind):
    world.nodes()
    world.api.create(limit_range(world.ns))
    sync.sync(admin, cluster)
    resource = add_kind()

    # The released role may not read it, and everything else goes on working.
    assert len(sync.sync(admin, cluster).nodes) == 6
    assert ("limit_ranges" in mirror.load(cluster).missing, stored_tiers(cluster)) == (True, [])
    assert missing.notes(cluster) == ["The limit ranges are not served, or may not be read. Not judged: limits."]
    assert "Not judged, because limit ranges were not read: limits." in drills.drill(admin, cluster, ["a"]).notes

    rules = [
        {"apiGroups": [need.group], "resources": [need.resource], "verbs": [need.verb]} for need in resource.permissions
    ]
    wider = Account(world.sandbox, rules_of("read-write") + rules)
    cluster = clusters.add(admin, cluster.name, str(wider.kubeconfig))
    sync.sync(admin, cluster)
    assert (missing.notes(cluster), stored_tiers(cluster)) == ([], ["gold"])
    world.api.patch("LimitRange", world.ns, "usual", {"metadata": {"labels": {"tier": "silver"}}})
    sync.sync(admin, cluster)
    assert stored_tiers(cluster) == ["silver"]
    world.api.delete("LimitRange", world.ns, "usual")
    sync.sync(admin, cluster)
    assert (stored_tiers(cluster), models.OtherObject.objects.filter(kind="limit_ranges").count()) == ([], 0)


def test_a_kind_that_the_cluster_does_not_serve_is_missing(world, proxied, proxy, admin):
    absent = (404, {"kind": "Status", "code": 404, "message": "the server could not find the requested resource"})
    proxy.before = lambda method, path: absent if "/rollouts" in path else None
    assert sync.sync(admin, proxied).missing == {"node_pools", "rollouts"}
    assert (models.Cluster.objects.get().missing_kinds, missing.notes(proxied)) == (["node_pools", "rollouts"], [])


def test_a_custom_workload_kind_is_missed_only_where_it_owns_pods(db, admin):
    def notes_on_rollouts(*objects):
        _, notes = clusters.import_saved(admin, "saved", json.dumps([*snapshots.nodes(), *objects]).encode())
        return [note for note in notes if "rollouts in the file" in note]

    pod = m.pod(snapshots.NS, "canary-1", nodeName="a1")
    assert notes_on_rollouts(pod) == []
    pod["metadata"]["ownerReferences"] = [{"kind": "Rollout", "name": "canary", "controller": True}]
    assert len(notes_on_rollouts(pod)) == 1


def test_a_new_kind_is_imported_and_is_missing_from_earlier_imports(db, admin, add_kind):
    file = json.dumps([*snapshots.nodes(), limit_range("shop")]).encode()
    earlier, _ = clusters.import_saved(admin, "earlier", file)
    assert sync.claim_due() == []
    add_kind()
    later, _ = clusters.import_saved(admin, "later", file)
    assert (stored_tiers(later), "limit_ranges" in later.missing_kinds) == (["gold"], False)
    assert sync.claim_due() == [earlier]
    sync.poll("earlier")
    assert "limit_ranges" in mirror.load(earlier).missing
    assert earlier.mirror_version == later.mirror_version


def test_a_new_version_lists_and_analyses_again_although_nothing_changed(world, proxied, proxy, admin, monkeypatch):
    def pod_lists():
        return sum(path.startswith(f"/api/v1/pods?limit={read.PAGE_SIZE}") for _, path in proxy.requests)

    def as_another_version_left_it():
        models.Finding.objects.update(message="An old finding.")
        models.Namespace.objects.filter(name=world.ns).update(value=f'{{"namespace":"","name":"{world.ns}"}}')
        mirror._remembered.clear()

    def is_old():
        labels = mirror.load(proxied).namespaces["", world.ns].labels
        return not labels, models.Finding.objects.filter(message="An old finding.").exists()

    world.nodes("a")
    world.deploy("web", 2)
    sync.sync(admin, proxied)
    as_another_version_left_it()
    sync.sync(admin, proxied)
    assert (pod_lists(), is_old()) == (1, (True, True))

    monkeypatch.setattr(version, "current", lambda: "next")
    # An analysis of the mirror alone must not pass for the fresh list.
    assert analysis._code_digest() == "next"
    sync.reanalyse(proxied)
    sync.sync(admin, proxied)
    assert (pod_lists(), is_old()) == (2, (False, False))
    sync.sync(admin, proxied)
    assert pod_lists() == 2
