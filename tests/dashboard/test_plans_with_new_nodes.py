"""What the command, the API and the pages say of a move into a zone that must grow."""

import json
from pathlib import Path

import pytest
from django.urls import reverse

from placement.engine.rebalance.guards import Guards
from placement.services.mirroring import clusters
from placement.services.rebalance import draining
from tests.services.rebalance.test_command import command
from tests.support.snapshots import node_pool

SAVED = Path(__file__).with_name("karpenter_zone_full.yaml").read_text()


@pytest.fixture
def growing(db, admin):
    return clusters.import_saved(admin, "prod", f"{SAVED}- {json.dumps(node_pool('g'))}\n".encode())[0]


def test_the_command_shows_the_node_and_takes_the_cap(growing):
    text = command("--all", "--dry-run")
    assert "c (new node of pool g, by surge)" in text
    assert "It costs 1 new node in c, in about 3 min." in text
    plan = json.loads(command("--all", "--dry-run", "-o", "json"))
    assert (
        plan["new_nodes"] == [plan["moves"][0]["new_node"]] == [{"pool": "g", "zone": "c", "nodes": 1, "seconds": 180}]
    )
    assert "the guards allow none (max_new_nodes)" in command("--all", "--dry-run", "--max-new-nodes", "0")
    assert "The cap on new nodes" in command("--all", "--dry-run", "--max-new-nodes=-1", status=2)


def test_can_grow_alone_names_what_is_missing(db, admin):
    clusters.configure(admin, clusters.import_saved(admin, "prod", SAVED.encode())[0], can_grow=True)
    text = command("--all", "--dry-run")
    assert ": 0 moves." in text
    assert "Pool g may add a node for it, but its NodePool was not read" in text


def test_the_pages_show_the_cost_and_a_drains_warning(growing, admin, sign_in):
    client, form = sign_in(), reverse("rebalance", args=["prod"])
    page = client.post(form, {"namespace": ""}, follow=True).text
    assert "It costs 1 new node in c, in about 3 min." in page
    assert "a new node of pool g, by surge" in page
    assert "Nothing to move" in client.post(form, {"max_new_nodes": 0}, follow=True).text
    drain = client.get(reverse("plan", args=[draining.plan(admin, growing, "b", Guards()).pk])).text
    assert "To keep the zone empty, take it out of pool g." in drain
    assert "would have no ready pod" not in drain
