"""The demo from its start to its end, as a newcomer meets it. It is one test because each start and outage is slow."""

import re
import signal
import socket
from pathlib import Path

from playwright.sync_api import expect

from placement.sandbox.processes import wait_for
from tests.browser.steps import follow, inspect, open_dashboard, press, row


def expect_step(page, title):
    expect(page.locator("[aria-current=step] h2")).to_contain_text(title)


def expect_fates(page, step, seen):
    """`seen` holds a pattern for each workload that the step must list, and it must list no other."""
    expect(page.locator(f"#step-{step} .fates li")).to_have_count(len(seen))
    for name, pattern in seen.items():
        expect(page.locator(f"#{step}-{name}")).to_contain_text(re.compile(pattern, re.DOTALL))


def find_its_troubles_with_the_commands(product):
    product.env["ZONEWISE_HOME"] = product.output("server", r"ZONEWISE_HOME=(\S+)")[1]
    report = product.json("report")
    codes = {finding["code"] for row in report for finding in row["findings"]}
    assert len(report) >= 24
    assert sum(row["health"] == "ok" for row in report) >= 6
    assert codes >= {
        "single-zone",
        "skew-exceeded",
        "selector-mismatch",
        "selector-shared",
        "topology-key-missing",
        "rollout-deadlock",
        "rollout-skew",
        "budget-blocks",
        "volume-binding-immediate",
    }
    assert not (product.home.exists() or Path(product.env["KUBECONFIG"]).exists())
    assert "6 of 26 workloads miss their objective" in product.run("verify", status=1).stdout


def verify_and_read_the_causes(page):
    expect(page.locator("#demo")).to_contain_text("step 1 of 5")
    follow(page, "Follow the story")
    press(page, "Verify the cluster")
    causes = page.locator("#step-verify")
    expect(causes).to_contain_text(re.compile(r"(\d+) of \1 pods are ready"))
    expect(causes).to_contain_text("Not safe if a zone goes")
    expect(causes.get_by_role("heading", level=3)).to_have_text(
        [
            "A quorum: zookeeper",
            "A webhook: policy-webhook",
            "A rule that blocks recovery: cart",
            "An overloaded Service: catalog",
        ]
    )
    expect(causes).to_contain_text("2.0 times the mean load")
    inspect(page)


def kill_and_see_it_come_true(page):
    expect_step(page, "2. Kill a zone")
    press(page, "Kill zone a")
    expect_step(page, "3. Revive the zone")
    expect(page.locator("#step-kill")).to_contain_text("That is just what was predicted")
    seen = {
        "zookeeper": "fell to 1 of 3 pods, and needs 2",
        "policy-webhook": "fell to 0 of 3 pods",
        "fraud-check": "fell to 2 of 3 pods.*must also recover, and did not",
        "cart": "fell to 4 of 6 pods.*must also recover, and did not",
        "storefront": "needs cart",
        "catalog": "fell to 2 of 6 pods, and needs 4",
    }
    expect_fates(page, "kill", {name: rf"Seen:\W+fail.*{pattern}" for name, pattern in seen.items()})
    inspect(page)
    follow(page, "Drill page")
    expect(row(page, "fraud-check")).to_contain_text("as predicted")
    expect(row(page, "postgres")).to_contain_text("not replaced yet")
    follow(page, "Follow the story")
    return list(seen)


def revive_and_fix(page):
    press(page, "Revive zone a")
    expect_step(page, "4. Fix the cluster")
    expect(page.locator("#step-fix")).to_contain_text("Not safe if a zone goes")
    press(page, "Plan the fix")
    for name in ("zookeeper", "policy-webhook", "cart", "catalog"):
        expect(page.locator("#remedies")).to_contain_text(name)
    press(page, "Start: fix")
    expect(page.locator("#outcome")).to_contain_text("Fixed and verified")
    follow(page, "Follow the story")
    expect(page.locator("#step-fix")).to_contain_text("Safe if a zone goes: every workload meets its objective")


def kill_again_and_stay_green(page, failed_before):
    expect_step(page, "5. Kill the zone again")
    press(page, "Kill zone a again")
    expect(page.locator("#step-kill_again")).to_contain_text(re.compile(r"all \d\d objectives held"))
    expect_fates(page, "kill_again", dict.fromkeys(failed_before, r"Seen:\W+pass"))
    expect(page.get_by_role("heading", name="That is the story")).to_be_visible()
    page.get_by_text("Other things to try").click()
    inspect(page)


def act_on_catalog(page, control):
    page.get_by_text("Other things to try").click()
    page.get_by_label("Deployment to roll or scale").select_option("shop/catalog")
    press(page, control)


def try_the_other_controls(page):
    press(page, "Delete the Nodes of a")
    follow(page, "Drill page")
    expect(page.get_by_text(re.compile(r"^\s*(\d+) of \1 workloads\s+came out as predicted"))).to_be_visible()
    inspect(page)
    follow(page, "Overview")
    expect(page.get_by_text("Zone a is failing")).to_be_visible()
    expect(page.get_by_role("button", name="Retire zone a")).to_be_visible()
    inspect(page)

    follow(page, "Follow the story")
    press(page, "Revive zone a")
    expect(page.get_by_text("Zone a is back")).to_be_visible()
    act_on_catalog(page, "Scale down to half")
    expect(row(page.locator("#history"), "Scaled from 6 to 3 pods")).to_be_visible()
    follow(page, "Follow the story")
    act_on_catalog(page, "Roll")
    expect(page.locator("#history .chart")).to_contain_text(re.compile("Rollouts.*Scalings.*Moves.*Outages", re.S))
    inspect(page)


def end_with_kill_9_and_leave_nothing_behind(product):
    folder = Path(product.output("server", r"--kubeconfig (\S+)/kubeconfig")[1])
    port = int((folder / "kubeconfig").read_text().split("127.0.0.1:")[1].split('"')[0])
    product.processes.running["server"].send_signal(signal.SIGKILL)
    wait_for(
        lambda: not folder.exists() and not Path(product.env["ZONEWISE_HOME"]).exists(), "the demo's folders to go"
    )

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) != 0

    wait_for(refuses_connections, "the API server to end")


def test_a_healthy_looking_cluster_fails_as_predicted_and_holds_once_it_is_fixed(product, page):
    open_dashboard(page, product, command="demo")
    find_its_troubles_with_the_commands(product)
    expect(page.locator(".figures", has_text="pods lost")).to_have_count(3)
    expect(row(page, "policy-webhook")).to_contain_text("1 workload falls with it")
    verify_and_read_the_causes(page)
    failed = kill_and_see_it_come_true(page)
    revive_and_fix(page)
    kill_again_and_stay_green(page, failed)
    try_the_other_controls(page)
    end_with_kill_9_and_leave_nothing_behind(product)
