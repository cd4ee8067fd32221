"""The wanted count of a custom kind that owns pods."""

from django.urls import reverse

from placement import models
from placement.sandbox import manifests as m
from placement.services.mirroring import clusters, mirror, sync
from tests.support.accounts import Account, rules_for_custom_owner, rules_of
from tests.support.definitions import defined
from tests.support.proxy import Proxy

DATABASE = {"apiVersion": "example.invalid/v1", "kind": "Database"}
SCALE = {"specReplicasPath": ".spec.instances", "statusReplicasPath": ".status.instances"}


def test_the_count_comes_from_the_spec_or_the_scale_where_it_may_be_read(world, cluster, admin, admin_client):
    def counts():
        # As after a restart, so that whatever the poll relies on must be in the database.
        mirror._remembered.clear()
        sync.sync(admin, cluster)
        rows = models.Workload.objects.filter(kind="Database")
        return {row.name: row.replicas if row.replicas_known else None for row in rows}

    def asked(part):
        return sum(part in path for _, path in proxy.requests)

    world.nodes("a", 1)
    with defined(world, DATABASE["apiVersion"], "Database", scale=SCALE) as address:
        for name, spec in (("plain", {"replicas": 3}), ("scaled", {"instances": 4})):
            uid = world.api.call("POST", address, DATABASE | {"metadata": {"name": name}, "spec": spec})["metadata"][
                "uid"
            ]
            pod = m.pod(world.ns, f"{name}-1")
            pod["metadata"]["ownerReferences"] = [DATABASE | {"name": name, "uid": uid, "controller": True}]
            world.api.create(pod)
        assert (counts(), cluster.error) == ({"plain": None, "scaled": None}, "")
        assert (
            "Wanted: unknown"
            in admin_client.get(reverse("workload", args=["test", world.ns, "Database", "plain"])).text
        )

        wider = Account(world.sandbox, rules_of("read-only") + rules_for_custom_owner("example.invalid", "databases"))
        proxy = Proxy(world.sandbox.control_plane, wider.token)
        try:
            cluster = clusters.add(admin, cluster.name, str(proxy.kubeconfig))
            assert counts() == counts() == {"plain": 3, "scaled": 4}
            assert (asked("/scale"), asked("/databases?limit=1000")) == (1, 1)
            world.api.call("PATCH", f"{address}/scaled", {"spec": {"instances": 5}}, "application/merge-patch+json")
            assert counts() == {"plain": 3, "scaled": 5}

            proxy.before = lambda method, path: (503, {"message": "down"}) if "example.invalid" in path else None
            assert (counts(), cluster.error) == ({"plain": None, "scaled": None}, "")
        finally:
            proxy.close()


def test_a_rollout_with_its_template_elsewhere_keeps_its_count_in_the_mirror(db, admin):
    file = b"""{"kind": "Rollout", "metadata": {"name": "web"}, "spec": {"replicas": 2, "workloadRef": {}}}"""
    cluster, _ = clusters.import_saved(admin, "saved", file)
    mirror._remembered.clear()
    assert [(found.replicas, found.editable) for found in mirror.load(cluster).workloads.values()] == [(2, False)]
