import json

import pytest
from django.contrib.auth.models import User

from placement import models
from placement.engine.cluster import labels
from placement.models import Grant, Role
from placement.sandbox import manifests as m
from placement.services.mirroring import clusters, mirror, outage_rows, sync
from placement.services.reports import forecasts
from tests.support.inboxes import Webhook
from tests.support.snapshots import deployment, nodes
from tests.support.tenants import Tenant


@pytest.fixture
def saved_file(tmp_path):
    """shop/web is all in zone a and has a Pending pod; vault/keys is in a namespace of its own."""
    keys = json.loads(json.dumps(deployment("a1 b1", name="keys")).replace('"shop"', '"vault"'))
    items = [
        *nodes(),
        *deployment("a1 a2 -", rules=[m.spread("web", minDomains=9)], affinity=m.in_zones("a")),
        *keys,
        {"kind": "ConfigMap"},
    ]
    file = tmp_path / "cluster.json"
    file.write_text(json.dumps({"kind": "List", "items": items}))
    return file


@pytest.fixture
def imported(db, admin, saved_file):
    return clusters.import_saved(admin, "prod", saved_file.read_bytes())[0]


@pytest.fixture
def sign_in(client, db):
    def as_role(role=Role.ADMIN, **scope):
        user = User.objects.create(username=f"user{User.objects.count()}")
        if role:
            Grant.objects.create(user=user, role=role, **scope)
        client.force_login(user)
        return client

    return as_role


@pytest.fixture
def webhook(settings):
    receiver = Webhook()
    settings.NOTIFY_URLS, settings.PUBLIC_URL = f"{receiver.url}/hook/{receiver.secret}", "https://zonewise.example.com"
    yield receiver
    receiver.close()


@pytest.fixture
def tenants(db, world, account, admin, webhook):
    """The namespaces shop and covert of a live cluster. Nothing is committed, and no job is run."""
    world.nodes("ab", 1, extra_labels={labels.REGION: "north"})
    both = [Tenant(world, word) for word in ("shop", "covert")]
    for each in both:
        each.settle(world)
    cluster = clusters.add(admin, "test", str(account.kubeconfig))
    sync.fresh(cluster)
    forecasts.refresh(cluster.name)
    outage = models.Outage.objects.create(cluster=cluster.name, zone="a")
    for each in both:
        each.add_records(admin, cluster)
    # Zone a is up, so the syncs above ended the outage. It is opened again, with its comparison.
    outage.save()
    snapshot = mirror.load(cluster)
    outage_rows.compare(outage, cluster.zones.get(name="a"), snapshot, snapshot)
    models.Tally.objects.create(cluster="test", namespace=both[1].ns, subject="job", action="covert", count=1)
    return both
