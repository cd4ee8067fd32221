"""From a red row to a green one."""

from playwright.sync_api import expect

from placement.sandbox import manifests as m
from tests.browser.steps import follow, inspect, open_dashboard, press, row


def test_a_red_row_turns_green_in_two_clicks_and_the_edit_can_be_undone(world, zonewise, page):
    world.nodes("a")
    key = world.deploy("webhook-relay", 2, rules=[m.spread("webhook-relay", "zone", hard=False)])
    world.nodes("bc")
    open_dashboard(page, zonewise)
    expect(row(page, "webhook-relay")).to_contain_text("fail")
    row(page, "webhook-relay").get_by_role("button", name="Fix").click()
    expect(page.locator("#remedies")).to_contain_text("topology-key=topology.kubernetes.io/zone")
    inspect(page)
    press(page, "Start: fix 1 workload")
    expect(page.locator("#outcome")).to_contain_text("Fixed and verified 1 workload")
    expect(row(page, "webhook-relay")).to_contain_text("pass")
    expect(row(page, "webhook-relay").get_by_role("link", name="Job")).to_be_visible()
    assert list(world.zones(key).values()) == [1, 1]
    inspect(page)
    job = page.url
    follow(page, "Workloads")
    expect(row(page, "webhook-relay")).to_contain_text("pass")

    page.goto(job)
    press(page, "Undo the edit of webhook-relay")
    press(page, "Undo and restart 2 pods")
    expect(page.locator("#outcome")).to_contain_text("succeeded")
    page.goto(job)
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)
