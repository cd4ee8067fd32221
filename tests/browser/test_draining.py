from playwright.sync_api import expect

from placement.sandbox import manifests as m
from tests.browser.steps import follow, inspect, open_dashboard, press, row
from tests.services.rebalance.scene import app, arrange, nodes


def test_a_drain_warns_first_and_shows_what_it_leaves(world, zonewise, page):
    apps = app(world, "web", "a1 b1", hard=False), app(world, "sole", "a1"), app(world, "strict", "a1 b1")
    arrange(world, nodes("ab"), *apps)
    world.api.create(m.workload("DaemonSet", world.ns, "agent", None))
    zonewise.run("sync")
    open_dashboard(page, zonewise)
    follow(page, "Drain a zone")
    press(page, "Plan a drain of a")
    notices = page.locator("main .notice:visible")
    expect(notices.first).to_contain_text("This breaks an objective that is met now")
    expect(notices.nth(1)).to_contain_text("goes dark when the zone goes down")
    expect(row(page, "strict")).to_contain_text("Make its spread rule soft")
    inspect(page)
    press(page, "Cordon a")
    expect(page.locator("#outcome")).to_contain_text("incomplete")
    expect(row(page, "sole")).to_contain_text("It has one replica")
    inspect(page)

    zonewise.api("POST", "schedules/", {"name": "nightly", "cron": "0 3 * * *", "mode": "automatic"}, 201)
    follow(page, "Schedules")
    expect(row(page, "nightly")).to_contain_text("Paused while zone a is unhealthy")
    expect(row(page, "nightly")).to_contain_text("by tester")
    inspect(page)
