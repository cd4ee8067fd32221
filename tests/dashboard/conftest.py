import json

import pytest
from django.contrib.auth.models import User

from placement.models import Grant, Role
from placement.sandbox import manifests as m
from placement.services import clusters
from tests.support.snapshots import deployment, nodes


@pytest.fixture
def saved_file(tmp_path):
    """shop/web is all in zone a and has a Pending pod; vault/keys is in a namespace of its own."""
    keys = json.loads(json.dumps(deployment("a1 b1", name="keys")).replace('"shop"', '"vault"'))
    items = [
        *nodes(),
        *deployment("a1 a2 -", rules=[m.spread("web", minDomains=9)], affinity=m.in_zones("a")),
        *keys,
        {"kind": "Service"},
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
