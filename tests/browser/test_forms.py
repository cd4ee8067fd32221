"""What only a browser shows of forms: double clicks, the Enter key, presets, and errors in a live region."""

from playwright.sync_api import expect

from tests.browser.steps import follow, inspect, press
from tests.browser.test_habits import open_import
from tests.support.snapshots import deployment, nodes

KEY = "() => [...new Set([...document.getElementsByName('form_key')].map((field) => field.value))]"


def test_forms_forgive(product, page, tmp_path):
    open_import(page, product, tmp_path, [*nodes(), *deployment("a1 a2")])
    overview = page.url
    follow(page, "web")
    zone_b = page.get_by_role("group", name="Allowed zones").get_by_label("b")
    zone_b.check()
    page.get_by_label("Constraint line", exact=True).fill("zones=a,")
    follow(page, "Zones and hosts")
    expect(page.get_by_label("Spread across nodes")).to_have_value("soft")
    follow(page, "Even")
    expect(page.get_by_label("Spread across nodes")).to_have_value("")
    expect(page.locator("#edited-line")).to_have_text("zones=b spread=hard max-skew=1")
    expect(page.get_by_label("Constraint line", exact=True)).to_have_value("zones=a,")

    page.get_by_text("Mute", exact=True).first.click()
    page.get_by_placeholder("Why is this acceptable?").first.fill("  ")
    press(page, "Mute")
    expect(page.get_by_text("Say why")).to_be_visible()
    [key] = page.evaluate(KEY)
    product.run("mute", "deployment/web", "-n", "shop", "no-spread", "--reason", "known")
    expect(page.locator("#placement")).to_contain_text("Muted no-spread")
    assert page.evaluate(KEY) == [key]
    expect(page.get_by_text("Say why")).to_be_visible()
    inspect(page)

    follow(page, "Workloads")
    page.get_by_label("Pick web").check()
    page.get_by_label("Constraint line").fill("zones=a,b spread=soft")
    press(page, "Even")
    expect(page.get_by_label("Constraint line")).to_have_value("zones=a,b spread=hard max-skew=1")

    page.goto(f"{overview}drain/")
    page.get_by_text("Guards: caps").click()
    excluded = page.get_by_label("Never these namespaces")
    excluded.fill("shpo")
    page.evaluate("window.sent = 0; addEventListener('submit', () => window.sent++)")
    excluded.press("Enter")
    assert page.evaluate("window.sent") == 0
    press(page, "Plan a drain of b")
    expect(page.get_by_text("Did you mean shop?")).to_be_visible()
    inspect(page)
    page.get_by_label("Insist").check()
    press(page, "Plan a drain of b")
    expect(page.get_by_text("Drains zone b")).to_be_visible()
    expect(page.get_by_text("There is no namespace shpo")).to_be_visible()
    inspect(page)

    follow(page, "admin")
    page.get_by_label("Token name").fill("ci")
    # The first click's reply never reaches the page, as when the second click cancels it.
    page.evaluate("""async () => {
      const { form } = document.getElementById("token_name");
      await fetch(location.href, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    }""")
    press(page, "Create a token")
    expect(page.locator("#secret")).to_contain_text("zw_")
    expect(page.get_by_role("row").filter(has_text="ci #")).to_have_count(1)

    page.goto(f"{overview}changes/")
    inspect(page)
    follow(page, "Change 1")
    inspect(page)
    page.goto(f"{overview}policies/99/")
    inspect(page)
    follow(page, "Settings")
    follow(page, "Remove this import")
    inspect(page)
    press(page, "Remove import saved")
    expect(page.get_by_text("There is no cluster yet")).to_be_visible()
