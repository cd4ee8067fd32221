import pytest

from placement.sandbox import manifests as m
from tests.support.imports import imported
from tests.support.snapshots import deployment, moved, nodes, stateful_set


@pytest.fixture
def objects():
    """shop/web is at 2/1/1, shop has the per-zone group db, and vault/keys is in a namespace of its own."""
    found = [*nodes(), *deployment("a1 a2 b1 c1"), *moved(deployment("a1 b1", name="keys"), "vault")]
    for zone in "abc":
        found += stateful_set(f"{zone}1", name=f"db-{zone}", affinity=m.in_zones(zone))
    return found


@pytest.fixture
def prod(db, admin, objects):
    return imported(admin, *objects)
