"""From a Service's picture to its workload's finding, and to a what-if."""

from playwright.sync_api import expect

from tests.browser.steps import A, cloud_nodes, follow, inspect, open_import, row
from tests.support.routing import auto, close, placed, plain
from tests.support.snapshots import deployment


def test_an_overloaded_service_leads_to_its_finding_and_a_what_if_ranks_the_rest(product, page, tmp_path):
    objects = [
        *cloud_nodes(per_zone=2),
        *deployment(placed(3, 1, 0), "checkout"),
        *deployment(placed(4, 4, 3), "ledger"),
        *deployment(placed(2, 2, 2), "recommendation-engine"),
        *(close("checkout"), auto("ledger"), plain("recommendation-engine")),
    ]
    open_import(page, product, tmp_path, objects)
    follow(page, "Traffic")
    expect(row(page, "ledger")).to_contain_text("hints off")
    expect(page.locator("#service")).to_contain_text("1.67x")
    expect(page.locator("#service path.crosses")).to_have_count(2)
    inspect(page)
    page.locator("#service").get_by_role("link", name="checkout").click()
    expect(page.locator("#findings")).to_contain_text("Routing by zone overloads a pod")
    expect(page.locator("#findings")).to_contain_text("Traffic of Service checkout")
    inspect(page)
    follow(page, "Traffic")
    page.get_by_label("Routing").select_option("PreferClose")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".lead")).to_contain_text("2 of 2 Services could switch safely")
    inspect(page)
    page.goto(f"{product.url}/clusters/saved/drill/?zone={A}")
    expect(page.locator("section", has_text="Peak load")).to_contain_text("not routed by zone")
    inspect(page)
