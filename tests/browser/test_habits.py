"""What every page does alike: the address, live updates, the keyboard, copying, and long names."""

import json
import re
import shlex
from urllib.parse import urlsplit

from playwright.sync_api import expect

from placement.sandbox import manifests as m
from tests.browser.steps import follow, inspect, open_dashboard, open_import, press, row
from tests.support.product import http
from tests.support.snapshots import deployment, down, moved, nodes


def test_the_address_keeps_search_order_and_page(product, page, tmp_path):
    apps = [each for number in range(60) for each in deployment("a1 b1", name=f"app-{number:02}")]
    open_import(page, product, tmp_path, [*nodes(), *apps, *deployment("a1 a2")])
    follow(page, "Workloads")
    names = page.locator("td.name a")
    page.wait_for_load_state()
    page.keyboard.press("/")
    page.keyboard.type("app")
    expect(names.first).to_have_text("app-00")
    expect(page.get_by_label("Search by name")).to_be_focused()
    follow(page, "Workload")
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("Workload")
    follow(page, "Next")
    expect(names.first).to_have_text("app-50")
    assert sorted(urlsplit(page.url).query.split("&")) == ["page=2", "q=app", "sort=name"]
    page.reload()
    expect(names).to_have_count(10)
    with page.expect_download() as saving:
        follow(page, "Export CSV")
    assert len(saving.value.path().read_text().splitlines()) == 61
    page.go_back()
    expect(names.first).to_have_text("app-00")

    press(page, "Theme")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_live_updates_keep_focus_scroll_and_a_half_filled_form(world, product, proxy, page):
    world.nodes("a")
    key = world.deploy("web", 2)
    product.run("cluster", "add", "test", "--kubeconfig", proxy.kubeconfig)
    product.run("cluster", "set", "test", "--poll-seconds", "1")
    open_dashboard(page, product)
    follow(page, "web")
    line = page.get_by_label("Constraint line", exact=True)
    line.fill("zones=a,")
    expect(page.locator("#line-simulation")).not_to_be_empty()
    where = line.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0
    world.sandbox.scale(key.kind, key.namespace, key.name, 5)
    expect(page.get_by_text("All 5 pods are in a")).to_be_visible()
    proxy.before = lambda *_: (401, {})
    expect(page.locator("#staleness")).to_contain_text(
        "This is the last good data. The cluster rejected the credentials"
    )
    expect(line).to_have_value("zones=a,")
    expect(line).to_be_focused()
    assert abs(line.bounding_box()["y"] - where) < 3
    inspect(page)
    product.processes.stop("server")
    expect(page.get_by_text("This page is no longer updating")).to_be_visible()


def test_the_keyboard_alone_fixes_a_workload(world, zonewise, page):
    world.nodes("a")
    key = world.deploy("web", 3)
    world.nodes("bc")
    open_dashboard(page, zonewise)
    for name in ("Fix the cluster", "Start: fix 1 workload"):
        expect(page.get_by_role("button", name=name)).to_be_visible()
        for stroke in ("Tab", "Enter"):
            page.keyboard.press(stroke)
        expect(page.locator("main")).to_be_focused()
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.innerText") == name:
                break
        page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_contain_text("succeeded")
    assert world.zones(key) == {"a": 1, "b": 1, "c": 1}


def test_picks_outlive_a_filter_and_are_applied_together(world, zonewise, page):
    world.nodes()
    keys = [world.deploy(name, 2) for name in ("one", "two", "three")]
    open_dashboard(page, zonewise)
    follow(page, "Workloads")
    page.get_by_label("Pick one").check()
    page.get_by_label("Search by name").fill("two")
    expect(page.locator("td.name")).to_have_count(1)
    page.get_by_label("Pick every workload on this page").check()
    expect(page.get_by_text("2 picked, 1 out of sight")).to_be_visible()
    inspect(page)
    press(page, "Preview for all")
    expect(page.get_by_text("4 pods in 2 workloads will restart")).to_be_visible()
    inspect(page)
    press(page, "Apply and restart 4 pods")
    expect(page.locator("#outcome")).to_contain_text("Applied the line to 2 of 2 workloads")
    assert ["topologySpreadConstraints" in world.pod_spec(key) for key in keys] == [True, True, False]


def test_a_copied_api_call_does_what_the_page_did(product, page, tmp_path):
    open_import(page, product, tmp_path, [*nodes(), *deployment("a1 a2")])
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    follow(page, "Drill a")
    page.get_by_text("The same drill through the API").click()
    press(page, "Copy API call")
    expect(page.locator("#announcer")).to_have_text("Copied")
    *_, url, _, body = shlex.split(page.evaluate("navigator.clipboard.readText()").replace("\\\n", ""))
    token = product.run("token", "create", "tester").stdout.strip()
    status, drill = http("POST", url, json.loads(body), Authorization=f"Bearer {token}")
    assert (status, [(each["name"], each["lost"]) for each in drill["workloads"]]) == (200, [("web", 2)])


def test_the_map_lights_up_a_workload_among_a_thousand_nodes(product, page, tmp_path):
    *healthy, last = nodes("abcd", 250)
    filler = [each for n in range(12) for each in deployment("a1 a10 b1 b10 c1 c10 d1 d10", name=f"app-{n}")]
    open_import(page, product, tmp_path, [*healthy, down(last), *filler, *deployment("a200 b100 d99 -")])
    follow(page, "Zone map")
    page.get_by_label("Workload to light up").fill("shop/web")
    press(page, "Show")
    expect(page.locator(".box .picked")).to_have_count(3)
    expect(page.locator(".waiting .picked")).to_have_count(1)
    inspect(page)
    page.locator(".fine [title=c123]").click()
    expect(page.get_by_role("heading", name="Pods on c123")).to_be_visible()
    page.locator(".box .tile[title^=app-3-]").first.click()
    expect(page).to_have_url(re.compile("workload=shop/Deployment/app-3$"))
    expect(page.locator(".box .picked")).to_have_count(8)


def test_every_page_bears_the_longest_names(product, page, tmp_path):
    zones, name = ["x" * 63, "y" * 63, "z" * 63], "w" * 63
    machines = [m.node(f"{zone[0]}{'n' * 62}", zone) for zone in zones]
    placed = " ".join([machines[0]["metadata"]["name"]] * 3 + ["-"])
    app = deployment(placed, name=name, rules=[m.spread(name, minDomains=9)])
    open_import(page, product, tmp_path, [*machines, *moved(app, "s" * 63)], name="c" * 63)
    inspect(page, extreme_names=True)
    for link in ("Workloads", "Zone map", "Zones and nodes", f"Drill {zones[0]}", "Pending pods", name):
        follow(page, link)
        inspect(page, extreme_names=True)
    follow(page, "Even")
    press(page, "Preview")
    expect(page.get_by_role("heading", name="Preview:")).to_be_visible()
    inspect(page, extreme_names=True)
    for link in ("Rebalance", "Policies", "Settings", "Changes", "All clusters", "Manual"):
        follow(page, link)
        inspect(page, extreme_names=True)
    follow(page, "Concepts")
    expect(row(page, "Skew")).to_be_visible()
