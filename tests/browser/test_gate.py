from playwright.sync_api import expect

from placement.sandbox import manifests as m
from tests.browser.steps import A, cloud_nodes, follow, inspect, open_import, press
from tests.support.gating import as_yaml, sound, web
from tests.support.snapshots import running


def test_pasted_manifests_fail_with_a_fix_and_pass_once_mended(product, page, tmp_path):
    open_import(page, product, tmp_path, [*cloud_nodes(), *running(web(), "a1 b1 c1")])
    follow(page, "Check a change")
    page.get_by_label("Manifests").fill(as_yaml(web(affinity=m.in_zones(A))))
    press(page, "Check")
    expect(page.locator("#answer")).to_contain_text("Fails: 3 regressions in 1 workload, against cluster saved.")
    expect(page.locator("#fix-1")).to_contain_text("affinity: null")
    inspect(page)
    page.get_by_label("Manifests").fill(as_yaml(web(rules=sound())))
    press(page, "Check")
    expect(page.locator("#answer")).to_contain_text("Passes")
    expect(page.get_by_role("heading", name="Better")).to_be_visible()
