"""A drill with every sort of outcome fits its page."""

from playwright.sync_api import expect

from placement.sandbox import manifests as m
from tests.browser.steps import A, cloud_nodes, follow, inspect, open_import, row
from tests.support.judging import requiring
from tests.support.snapshots import deployment, stateful_set


def test_a_drill_leads_from_the_verdict_to_the_root(product, page, tmp_path):
    objects = [
        *cloud_nodes(per_zone=8),
        *deployment("a1 a2 b1 c1", name="storefront"),
        *requiring("needs=statefulset/sessions", deployment("b1 c1", name="recommendation-engine")),
        *stateful_set("a3", name="sessions"),
        *requiring("keep=majority recover=10m", deployment("a1 a2 b1", name="reports", affinity=m.in_zones(A))),
    ]
    open_import(page, product, tmp_path, objects)
    page.goto(f"{product.url}/clusters/saved/drill/?zone={A}")
    expect(page.locator(".lead")).to_contain_text("2 objectives fail.")
    expect(row(page, "recommendation-engine")).to_contain_text("which has no pod left")
    expect(page.locator(".timeline .node-mark")).to_have_count(8)
    inspect(page)
    follow(page, "shop/statefulset/sessions")
    expect(page.get_by_role("heading", level=1)).to_contain_text("sessions")
