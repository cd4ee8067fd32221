from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.browser.steps import follow, inspect, open_import, press, row
from tests.support.snapshots import deployment, nodes


def test_an_objective_is_set_missed_excused_and_deleted(page, product, tmp_path):
    open_import(page, product, tmp_path, [*nodes(), *deployment("a1 a2 b1 c1")])
    follow(page, "Workloads")
    follow(page, "web")
    follow(page, "Set its objective")
    page.get_by_label("Objective", exact=True).fill("kep=75% recover=10m")
    press(page, "Save")
    expect(page.get_by_text("Did you mean keep?")).to_be_visible()
    inspect(page)
    page.get_by_label("Objective", exact=True).fill("keep=75% recover=10m")
    press(page, "Save")
    follow(page, "Objectives")
    expect(row(page, "keep=75% recover=10m")).to_contain_text("fail")

    follow(page, "Add an exemption")
    page.get_by_label("these labels").fill("app=web")
    page.get_by_label("Reason").fill("Until <b>zone c</b> has more nodes")
    page.get_by_label("Last day").fill(f"{datetime.now(UTC) + timedelta(days=7):%Y-%m-%d}")
    press(page, "Exempt")
    expect(row(page, "keep=75% recover=10m")).to_contain_text("exempt")
    expect(row(page, "Until <b>zone c</b> has more nodes")).to_contain_text("all namespaces")
    inspect(page)

    follow(page, "End the exemption of the labels app=web in all namespaces")
    press(page, "End this exemption")
    expect(row(page, "keep=75% recover=10m")).to_contain_text("fail")
    follow(page, "Delete the objective of shop/deployment/web")
    press(page, "Delete this objective")
    expect(page.get_by_text("Annotations and the defaults below apply")).to_be_visible()
