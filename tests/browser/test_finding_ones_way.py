"""Tables stay readable with a cloud's zone names, and what a click brings up is in view and has the focus."""

import re

from playwright.sync_api import expect

from placement.sandbox import manifests as m
from tests.browser.steps import NARROW, A, B, cloud_nodes, follow, inspect, open_import, row
from tests.support.snapshots import deployment


def go_to_the_drill_by_keyboard_on_a_phone(page):
    page.set_viewport_size({"width": NARROW, "height": 900})
    plan = page.get_by_role("group", name="Plan")
    expect(plan).to_be_hidden()
    page.get_by_role("button", name="Menu").press("Enter")
    inspect(page)
    page.set_viewport_size({"width": NARROW, "height": 900})
    page.get_by_role("group", name="Fix").get_by_role("link").last.press("Tab")
    expect(plan.get_by_role("link", name="Drill")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".side [aria-current=page]")).to_have_text("Drill")


def test_tables_fit_with_a_clouds_zone_names(product, page, tmp_path):
    stuck = deployment(
        "a1 a2 a1 -", name="recommendation-engine", rules=[m.spread("recommendation-engine", minDomains=9)]
    )
    open_import(
        page,
        product,
        tmp_path,
        [*cloud_nodes(), *stuck, *deployment("a1 b1 c1", name="checkout", schedulerName="other")],
    )
    inspect(page)
    page.get_by_role("link", name="1 of 2 workloads misses its objective").click()
    expect(row(page, "recommendation-engine").get_by_role("cell").nth(3)).to_contain_text("fail 0 left too few left")
    expect(row(page, "checkout")).to_have_count(0)
    page.get_by_label("Result").select_option("pass")
    expect(row(page, "checkout")).to_be_visible()
    expect(page).to_have_url(re.compile("result=pass"))
    page.get_by_label("Result").select_option("")
    expect(row(page, "recommendation-engine")).to_be_visible()
    inspect(page)
    for link in ("Workloads", "recommendation-engine", "Zones and nodes", f"Drill {A}"):
        follow(page, link)
        inspect(page)
    follow(page, "Workloads")
    expect(page.get_by_role("columnheader", name=B)).to_be_visible()
    go_to_the_drill_by_keyboard_on_a_phone(page)


def test_panels_and_pages_come_into_view_and_keep_the_focus(product, page, tmp_path):
    apps = [manifest for number in range(60) for manifest in deployment("a1 b1", name=f"app-{number:02}")]
    open_import(page, product, tmp_path, [*cloud_nodes(per_zone=14), *apps])
    page.set_viewport_size({"width": NARROW, "height": 700})
    page.goto(f"{product.url}/clusters/saved/map/")
    node = page.get_by_role("link", name="c5", exact=True)
    node.click()
    expect(page.get_by_role("heading", name="Pods on c5")).to_be_in_viewport()
    expect(page.locator("#opened-node")).to_be_focused()
    page.get_by_role("link", name="Close").press("Enter")
    expect(page.locator("#opened-node")).to_have_count(0)
    expect(node).to_be_focused()
    expect(node).to_be_in_viewport()

    page.goto(f"{product.url}/clusters/saved/workloads/?sort=name&page=2")
    for link, first in (("Previous", "app-00"), ("Next", "app-50")):
        page.get_by_role("link", name=link).press("Enter")
        expect(page.get_by_role("link", name=first)).to_be_in_viewport()
        expect(page.locator("#workloads")).to_be_focused()
