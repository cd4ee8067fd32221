"""An operator in a real browser, on `zonewise serve` and the sandbox."""

import json
import shlex

from playwright.sync_api import expect

from placement.sandbox import manifests as m
from tests.browser.steps import A, B, C, cloud_nodes, follow, inspect, open_dashboard, press, row
from tests.support.snapshots import deployment


def test_fix_a_skewed_deployment_and_undo_it(world, zonewise, page):
    world.sandbox.create(*cloud_nodes([A]))
    key = world.deploy("web", 4)
    world.sandbox.create(*cloud_nodes([B, C]))
    open_dashboard(page, zonewise)
    expect(page.get_by_text("Not safe if a zone goes")).to_be_visible()
    expect(row(page, "web").locator(".heat")).to_have_text(["4", "0", "0"])
    inspect(page)

    follow(page, "web")
    for zone in (A, B):
        page.get_by_role("group", name="Allowed zones").get_by_label(zone).check()
    expect(page.locator("#form-simulation")).to_contain_text("4 pods would restart")
    inspect(page)
    press(page, "Preview")
    expect(page.get_by_text("4 pods will restart")).to_be_visible()
    expect(page.locator(".diff .added").filter(has_text="whenUnsatisfiable: DoNotSchedule")).to_be_visible()
    assert world.get(key)["metadata"]["generation"] == 1
    inspect(page)
    press(page, "Apply and restart 4 pods")
    expect(page.locator("#outcome")).to_contain_text(f"Applied. Pods by zone: {A}: 2, {B}: 2.")
    assert world.zones(key) == {A: 2, B: 2}
    inspect(page)

    follow(page, "Back to web")
    expect(page.get_by_role("group", name="Allowed zones").get_by_label(B)).to_be_checked()
    expect(page.get_by_label("Spread across zones")).to_have_value("hard")
    press(page, "Undo the last change")
    press(page, "Undo and restart")
    expect(page.locator("#outcome")).to_contain_text("succeeded")
    assert "affinity" not in world.pod_spec(key)
    follow(page, "Changes")
    expect(row(page, f"zones={A},{B}")).to_contain_text("undone")
    inspect(page)


def test_a_harmful_edit_is_refused_and_its_way_out_works(world, zonewise, page):
    world.sandbox.create(*cloud_nodes())
    key = world.deploy("web", 3, affinity=m.apart("web"))
    open_dashboard(page, zonewise)
    follow(page, "web")
    page.get_by_label("Constraint line", exact=True).fill("spread=hard")
    press(page, "Preview the line")
    expect(page.get_by_role("alert")).to_contain_text("The rollout would hang")
    expect(page.get_by_role("button", name="Apply")).to_have_count(0)
    inspect(page)

    follow(page, "Replace the zone anti-affinity with the spread rule")
    expect(page.get_by_label("Pods down during a rollout")).to_have_value("1")
    press(page, "Preview")
    press(page, "Apply and restart 3 pods")
    expect(page.locator("#outcome")).to_contain_text("succeeded")
    assert ("affinity" in world.pod_spec(key), world.zones(key)) == (False, {A: 1, B: 1, C: 1})


def test_drill_kill_the_zone_and_compare(world, zonewise, page):
    world.sandbox.create(*cloud_nodes())
    key = world.deploy("web", 6, rules=[m.spread("web")])
    open_dashboard(page, zonewise)
    expect(page.locator(".figures", has_text=" lost")).to_have_count(3)
    follow(page, f"Drill {C}")
    expect(page.locator(".lead")).to_contain_text("takes 2 pods: 0 come back elsewhere, 2 stay Pending")
    inspect(page)
    follow(page, "Drill")
    world.sandbox.kill(["c1", "c2"])
    world.settle(key, pending=2)
    expect(page.get_by_text("1 of 1 workload came out as predicted")).to_be_visible()
    expect(row(page, "web").locator(".number")).to_have_text(["2", "2", "2"])
    inspect(page)
    follow(page, "See why")
    expect(page.get_by_text("2 here + 1 new - 0 lowest = 3 > maxSkew 1")).to_have_count(2)
    inspect(page)
    follow(page, "Zones and nodes")
    expect(row(page, "c1")).to_contain_text("down")


def test_schedule_a_rebalance_and_see_it_run(world, zonewise, page):
    world.sandbox.create(*cloud_nodes([A, B]))
    key = world.deploy("web", 6, rules=[m.sound_spread("web")])
    world.sandbox.create(*cloud_nodes([C]))
    open_dashboard(page, zonewise)
    follow(page, "Schedules")
    follow(page, "New schedule")
    page.get_by_label("Name", exact=True).fill("Often")
    page.get_by_label("When (cron)").fill("* * * * *")
    page.get_by_label("Mode", exact=True).select_option("automatic")
    page.get_by_text("Guards: caps").click()
    page.get_by_label("Leave pods younger than").fill("0")
    page.get_by_label("Time zone").fill("Europe/Berln")
    press(page, "Save")
    expect(page.get_by_text("Did you mean Europe/Berlin?")).to_be_visible()
    inspect(page)
    page.get_by_label("Time zone").fill("Europe/Berlin")
    press(page, "Save")
    expect(row(page, "Often")).to_contain_text("Moved 2 pods", timeout=180_000)
    assert world.zones(key) == {A: 2, B: 2, C: 2}
    inspect(page)

    follow(page, "Rebalance")
    press(page, "Pause all rebalancing")
    expect(page.get_by_text("Rebalancing is paused")).to_be_visible()
    page.get_by_role("row").filter(has=page.get_by_role("cell", name="2", exact=True)).get_by_role("link").click()
    inspect(page)
    page.get_by_role("link", name="See job").click()
    expect(page.locator("#outcome")).to_contain_text("Moved 2 pods")
    inspect(page)
    follow(page, "Jobs")
    inspect(page)


def test_with_no_cluster_import_a_file_mute_a_finding_and_read_the_api_offline(product, page, tmp_path):
    file = tmp_path / "cluster.json"
    file.write_text(json.dumps([*cloud_nodes(), *deployment("a1 a2")]))
    open_dashboard(page, product)
    inspect(page)
    follow(page, "import saved kubectl output")
    inspect(page)
    page.get_by_label("Name", exact=True).fill("saved")
    page.get_by_label("Saved kubectl output").set_input_files(file)
    press(page, "Import")
    follow(page, "web")
    page.locator("summary", has_text="Mute").first.click()
    page.get_by_label("Reason for muting single-zone").fill("Staging only")
    press(page, "Mute")
    expect(page.get_by_text("Reason: Staging only")).to_be_visible()
    follow(page, "REST API")
    page.get_by_placeholder("Filter by tag").fill("workloads")
    expect(page.get_by_text("/api/v1/workloads/", exact=True)).to_be_visible()


def test_fetch_a_git_patch_for_a_managed_workload(world, zonewise, page):
    world.sandbox.create(*cloud_nodes())
    manifest = m.deployment(world.ns, "web", 2)
    manifest["metadata"]["labels"]["argocd.argoproj.io/instance"] = "shop"
    key = world.run(manifest)
    open_dashboard(page, zonewise)
    follow(page, "web")
    follow(page, "Even")
    press(page, "Preview")
    expect(page.get_by_text("It is managed by Argo CD (shop)")).to_be_visible()
    expect(page.locator("#kustomize")).to_contain_text("DoNotSchedule")
    command = page.locator("#kubectl").inner_text()
    inspect(page)
    press(page, "Deliver through Git")
    expect(page.get_by_text("the cluster has not caught up")).to_be_visible()
    assert world.get(key)["metadata"]["generation"] == 1
    world.kubectl(*shlex.split(command)[1:])
    expect(page.locator(".badge", has_text="caught up")).to_be_visible()
    inspect(page)


def test_apply_a_default_then_drain_a_zone_and_restore_it(world, zonewise, page):
    world.nodes()
    key = world.deploy("web", 3)
    open_dashboard(page, zonewise)
    follow(page, "Policies")
    follow(page, "New default")
    page.get_by_label("Name", exact=True).fill("fleet")
    page.get_by_label("Constraint line", exact=True).fill("spread=hard")
    press(page, "Save")
    inspect(page)
    press(page, "Preview it on every due workload")
    press(page, "Apply and restart 3 pods")
    expect(page.locator("#outcome")).to_contain_text("Applied fleet to 1 of 1 workload")

    follow(page, "Drain a zone")
    press(page, "Plan a drain of c")
    expect(page.get_by_text("If zone c went down undrained")).to_be_visible()
    press(page, "Cordon c (2 nodes): evict 1 pod")
    expect(page.locator("#outcome")).to_contain_text("0 pods left in c")
    assert "c" not in world.zones(key)
    follow(page, "Drain a zone")
    inspect(page)
    press(page, "Restore c")
    expect(page.locator("#outcome")).to_contain_text("offers 1 move")
