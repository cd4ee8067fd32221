"""The capacity page, on a cluster that counts as large, so that a child process works each answer out."""

from playwright.sync_api import expect

from placement.sandbox import manifests as m
from tests.browser.steps import A, cloud_nodes, follow, inspect, open_import, row
from tests.support.snapshots import deployment

_PATIENCE_MS = 120_000


def test_a_lack_of_room_leads_to_the_nodes_to_add_and_to_a_what_if(product, page, tmp_path):
    product.env["ZONEWISE_LARGE_CLUSTER"] = "1"
    objects = [
        *cloud_nodes(per_zone=2),
        *deployment("a1 a2 b1 b2 c1 c2", name="recommendation-engine", cpu="3"),
        *deployment("a1", name="reports", affinity=m.in_zones(A)),
    ]
    open_import(page, product, tmp_path, objects)
    page.goto(f"{product.url}/clusters/saved/drill/?zone={A}")
    follow(page, "See which nodes to add")
    expect(page.locator(".lead")).to_contain_text("Add 3 nodes", timeout=_PATIENCE_MS)
    expect(row(page, "reports")).to_contain_text("Blocked by")
    inspect(page)
    page.get_by_label("Pool", exact=True).fill("other-nodes")
    page.get_by_label("In zone").fill(A)
    page.get_by_label("More or fewer nodes").fill("1")
    page.get_by_role("button", name="Try it").click()
    expect(page.locator(".lead")).to_contain_text("Add 2 nodes", timeout=_PATIENCE_MS)
    assert "nodes=1" in page.url
