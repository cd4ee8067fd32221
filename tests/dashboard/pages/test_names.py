"""A workload's name is read in the same way wherever it can be typed."""

import json

import pytest
from django.core.management import call_command

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.models import Change, Job
from tests.support.snapshots import deployment, moved, nodes, stateful_set

CART = Key("shop", "Deployment", "cart")


@pytest.fixture
def client_of_shop(mirror, sign_in):
    elsewhere = moved(stateful_set("b1 -", name="cart"), "vault")
    mirror(*nodes(), *deployment("a1 b1 - -", name="cart"), *deployment("a1 -"), *elsewhere)
    for key in (CART, Key("vault", "StatefulSet", "cart")):
        Job.objects.create(cluster="prod", **key._asdict())
        Change.objects.create(cluster="prod", **key._asdict())
    return sign_in()


@pytest.mark.parametrize(
    "typed",
    [
        "deploy/cart",
        "Deployment/cart",
        "deployments.apps/cart",
        "shop/cart",
        "shop/Deployment/cart",
        "shop/deploy/cart",
    ],
)
def test_every_box_finds_the_workload(client_of_shop, typed):
    assert client_of_shop.get("/clusters/prod/map/", {"workload": typed}).context["picked"] == CART
    for address, rows in (("workloads",) * 2, ("pending", "workloads"), ("jobs",) * 2, ("changes",) * 2):
        found = client_of_shop.get(f"/clusters/prod/{address}/", {"q": typed}).context[rows]
        assert [row.key for row in found] == [CART], address
    listed = client_of_shop.get("/api/v1/workloads/", {"search": typed}).json()["results"]
    assert [Key(row["namespace"], row["kind"], row["name"]) for row in listed] == [CART]


@pytest.mark.parametrize("words", ["deploy/cart -n shop", "shop/deployment/cart", "shop/Deployment/cart -n shop"])
def test_commands_take_a_name_as_messages_print_it(client_of_shop, capsys, words):
    call_command("rebalance", *words.split(), "--dry-run", "-o", "json")
    plan = json.loads(capsys.readouterr().out)
    assert Key(plan["namespace"], plan["kind"], plan["name"]) == CART


def test_a_command_refuses_two_namespaces_for_one_workload(client_of_shop, capsys):
    with pytest.raises(SystemExit, match="2"):
        call_command("mute", "shop/deploy/cart", "-n", "vault", "no-spread", "--off")
    assert "not in namespace vault" in capsys.readouterr().err


def test_a_name_with_too_many_parts_finds_nothing(client_of_shop):
    typed = "prod/shop/deploy/cart"
    assert not client_of_shop.get("/clusters/prod/workloads/", {"q": typed}).context["workloads"]
    assert "There is no workload" in client_of_shop.get("/clusters/prod/map/", {"workload": typed}).text


def test_the_maps_summary_counts_pending_pods(client_of_shop):
    text = " ".join(client_of_shop.get("/clusters/prod/map/", {"workload": "shop/cart"}).text.split())
    assert "1 in a, 1 in b, 0 in c, and 2 Pending." in text


@pytest.mark.parametrize(
    ("zones", "prefix"),
    [
        ("ap-southeast-1a ap-southeast-1b ap-southeast-1c", "ap-southeast-"),
        ("us-central1-a us-central1-f", "us-central1-"),
        ("germanywestcentral-1 germanywestcentral-2", "germanywestcentral-"),
        ("us-east-1a us-west-2a", "us-"),
        ("ap-southeast-1a", "ap-southeast-"),
        ("a b c", ""),
        ("north south", ""),
        ("dc dc-2", ""),
        ("", ""),
    ],
)
def test_zone_columns_leave_out_whole_words_that_all_zones_share(zones, prefix):
    assert wording.shared_prefix(zones.split()) == prefix
