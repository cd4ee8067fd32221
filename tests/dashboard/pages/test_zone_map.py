import re

from placement.engine.cluster.objects import Key
from placement.services.reports import zone_map
from tests.support.snapshots import deployment, down, moved, nodes

WEB = Key("shop", "Deployment", "web")


def test_pods_lie_on_their_nodes_and_pending_ones_have_a_place(mirror, admin):
    drawn = zone_map.draw(admin, mirror(*nodes("ab", 1), *deployment("a1 a1 -"), *deployment("a1 b1", name="api")), WEB)
    boxes = [box for each in drawn.columns for box in each.shown]
    assert {box.name: [(tile.owner.name, tile.picked) for tile in box.tiles] for box in boxes} == {
        "a1": [("web", True), ("web", True), ("api", False)],
        "b1": [("api", False)],
    }
    assert [(tile.name, tile.picked) for tile in drawn.pending] == [("web-2", True)]


def test_of_a_thousand_nodes_those_that_matter_come_first_and_paging_reaches_all(mirror, admin):
    *healthy, last = nodes("abcd", 250)
    cluster = mirror(*healthy, down(last), *deployment("a200 d99"))
    first = zone_map.draw(admin, cluster, WEB, node="b77")
    assert [[box.name for box in each.shown[:2]] for each in first.columns] == [
        ["a200", "a1"],
        ["b77", "b1"],
        ["c1", "c10"],
        ["d99", "d250"],
    ]
    pages = [zone_map.draw(admin, cluster, WEB, page=number) for number in range(1, first.pages + 1)]
    shown = [[box.name for each in page.columns for box in each.shown] for page in pages]
    assert max(map(len, shown)) == zone_map.NODES_A_PAGE
    assert len({name for page in shown for name in page}) == 1000


def test_a_name_that_is_mistyped_or_ambiguous_is_explained(mirror, sign_in):
    mirror(*nodes(), *deployment("a1"), *moved(deployment("b1"), "vault"))
    client = sign_in()

    def asked(text):
        return client.get("/clusters/prod/map/", {"workload": text}).context

    assert asked("shop/deployment/web")["picked"] == asked(" shop/web ")["picked"] == WEB
    assert "shop/Deployment/web, vault/Deployment/web" in str(asked("web")["problem"])
    assert "Did you mean web" in str(asked("shop/webb")["problem"])


def test_a_booting_node_is_not_shown_as_down(mirror, sign_in):
    booting, dead = nodes("a")
    booting["status"]["conditions"] = []
    mirror(booting, down(dead))
    page = sign_in().get("/clusters/prod/map/").text
    badges = re.findall(r'opened-node">(\w+)</a>\s*<span class="badge.*?</span> (\w+)', page)
    assert badges == [("a1", "booting"), ("a2", "down")]
