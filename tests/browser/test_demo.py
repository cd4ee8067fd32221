"""The story that the demo tells a newcomer, with its own controls."""

import re

from playwright.sync_api import expect

from tests.browser.steps import follow, inspect, open_dashboard, press, row


def test_the_skew_appears_the_drill_comes_true_and_a_rebalance_repairs_it(product, page):
    open_dashboard(page, product, command="demo")
    expect(page.get_by_text("If it goes")).to_have_count(3)
    expect(page.locator(".figures", has_text="pods lost")).to_have_count(3)
    expect(row(page, "zookeeper")).to_contain_text("1 of 3 pods is left, and it needs 2")
    expect(row(page, "checkout")).to_contain_text("1 workload falls with it")
    inspect(page)
    press(page, "Kill zone c")
    expect(row(page, "storefront")).to_contain_text("as predicted")
    expect(row(page, "postgres")).to_contain_text("not replaced yet")
    inspect(page)
    press(page, "Delete the Nodes of c")
    all_as_predicted = page.get_by_text(re.compile(r"^\s*(\d\d) of \1 workloads\s+came out as predicted"))
    expect(all_as_predicted).to_be_visible()
    follow(page, "Overview")
    expect(page.get_by_text("Zone c is failing")).to_be_visible()
    expect(page.get_by_role("button", name="Retire zone c")).to_be_visible()
    inspect(page)

    press(page, "Restore zone c")
    expect(page.get_by_text("If it goes")).to_have_count(3)
    follow(page, "Drill")
    expect(page.get_by_role("heading", name="Zone c failed: the drill against what happened")).to_be_visible()
    expect(row(page, "storefront")).to_contain_text("as predicted")
    follow(page, "Workloads")
    expect(row(page, "storefront").locator(".heat")).to_have_text(["3", "3", "0"])
    expect(row(page, "storefront")).to_contain_text("skew-exceeded")
    inspect(page)
    follow(page, "storefront")
    press(page, "Plan a rebalance")
    press(page, "Run: evict 2 pods")
    expect(page.locator("#outcome")).to_contain_text("Moved 2 pods")

    follow(page, "Back to storefront")
    press(page, "Scale down to half")
    expect(row(page.locator("#history"), "Scaled from 6 to 3 pods")).to_be_visible()
    press(page, "Roll")
    expect(page.locator("#history .chart")).to_contain_text(re.compile("Rollouts.*Scalings.*Moves.*Outages", re.S))
    inspect(page)


def test_the_controls_exist_only_in_the_demo(world, zonewise, page):
    world.nodes("a")
    open_dashboard(page, zonewise)
    expect(page.get_by_role("heading", name="Zone a")).to_be_visible()
    expect(page.get_by_text("Demo controls")).to_have_count(0)
    form = {"kill": "a", "csrfmiddlewaretoken": page.locator("[name=csrfmiddlewaretoken]").first.input_value()}
    assert page.request.post(f"{zonewise.url}/clusters/test/demo/", form=form).status == 404
