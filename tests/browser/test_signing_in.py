"""Signing in each way, and managing people, in a browser that enforces the content policy."""

from contextlib import closing

from playwright.sync_api import expect

from placement.sandbox.processes import free_port
from tests.browser.steps import follow, inspect, press, row
from tests.support.inboxes import Webhook
from tests.support.oidc_provider import CLIENT_ID, CLIENT_SECRET, Provider

PASSWORD = "a horse with batteries"


def test_an_admin_by_single_sign_on_invites_someone_who_chooses_a_password(page, product):
    with closing(Provider()) as provider, closing(Webhook()) as webhook:
        provider.claims = {"sub": "1", "preferred_username": "lee", "groups": ["platform"]}
        product.env |= {
            "ZONEWISE_OIDC_ISSUER": provider.url,
            "ZONEWISE_OIDC_CLIENT_ID": CLIENT_ID,
            "ZONEWISE_OIDC_CLIENT_SECRET": CLIENT_SECRET,
            "ZONEWISE_OIDC_GROUPS": "platform=admin;shop=operator:*/shop",
            "ZONEWISE_NOTIFY": f"{webhook.url} http://127.0.0.1:{free_port()}",
        }
        product.serve()
        page.goto(f"{product.url}/notifications/")
        inspect(page)
        follow(page, "Sign in with single sign-on")
        press(page, "Allow")
        press(page, "Send a test message")
        expect(page.get_by_text("was taken by: Webhook.")).to_be_visible()
        assert webhook.titles == ["Test notification from Zonewise"]
        inspect(page)

    follow(page, "People")
    page.get_by_label("User name", exact=True).fill("ana")
    page.get_by_label("Namespace").fill("shop")
    press(page, "Add, and make a sign-in link")
    link = page.locator("#secret").inner_text()
    inspect(page)
    follow(page, "People")
    expect(row(page, "ana")).to_contain_text("viewer")
    inspect(page)
    follow(page, "REST API")
    page.get_by_placeholder("Filter by tag").fill("workloads")
    expect(page.get_by_text("/api/v1/workloads/").first).to_be_visible()
    page.go_back()
    press(page, "Sign out")

    page.goto(link)
    page.get_by_label("New password", exact=True).fill(PASSWORD)
    page.get_by_label("New password again").fill(PASSWORD)
    press(page, "Set a password")
    expect(page.get_by_text("Your password is set")).to_be_visible()
    press(page, "Sign out")
    page.get_by_label("User name").fill("ana")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in with a password")
    follow(page, "ana")
    expect(page.get_by_role("link", name="People")).to_have_count(0)
    page.get_by_label("Token name").fill("reports")
    press(page, "Create a token")
    product.token = page.locator("#secret").inner_text()
    inspect(page)
    assert [each["username"] for each in product.api("GET", "users/")["results"]] == ["ana"]
    page.get_by_role("link", name="Revoke token").click()
    inspect(page)
    press(page, "Revoke token")
    expect(page.get_by_text("Revoked token")).to_be_visible()
    product.api("GET", "users/", status=401)
