"""The command line, as real processes with no server running."""

import json
import signal
import stat

import pytest

from placement.kube import saved
from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for


def test_report_apply_and_undo(world, zonewise):
    world.nodes()
    key = world.deploy("web", 4, affinity=m.in_zones("c"))
    (row,) = zonewise.json("report", "-n", world.ns)
    assert (row["kind"], row["name"], row["replicas"], row["zones"], row["pending"]) == (
        "Deployment",
        "web",
        4,
        {"a": 0, "b": 0, "c": 4},
        0,
    )
    assert (row["findings"][0]["code"], row["findings"][0]["severity"]) == ("single-zone", "critical")
    apply = ("apply", "deploy/web", "-n", world.ns, "--constraints")

    shown = zonewise.run(*apply, "zones=a,b", "--dry-run").stdout
    assert "+                - a" in shown
    assert "4 pods will restart" in shown
    assert "no zone d" in zonewise.run(*apply, "zones=d", status=1).stderr
    assert world.get(key)["metadata"]["generation"] == 1

    assert zonewise.json(*apply, "zones=a,b")["job"]["result"]["zones"] == world.zones(key) == {"a": 2, "b": 2}
    zonewise.run("report", "--fail-on", "warning")
    zonewise.run("undo", "deployment.apps/web", "-n", world.ns)
    assert world.zones(key) == {"c": 4}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_resuming_finishes_an_interrupted_apply(world, zonewise, number):
    world.nodes()
    key = world.deploy("web", 3, affinity=m.apart("web"))
    spec = world.get(key)["spec"]
    command = zonewise.start(
        "apply", "apply", "deploy/web", "-n", world.ns, "--constraints", "spread=hard", "--force", "--deadline", "8"
    )
    zonewise.output("apply", "1 Pending")
    command.send_signal(number)
    assert command.wait() == (130 if number == signal.SIGINT else -9)
    assert "rolled back, and the workload is whole again" in zonewise.run("job", "resume", status=1).stderr
    assert (world.get(key)["spec"], world.get(key)["metadata"]["generation"]) == (spec, 3)


def test_a_cluster_is_pinned_to_the_context_that_it_was_added_with(world, product, tmp_path):
    config = json.loads(world.sandbox.kubeconfig.read_text())
    config["users"].append({"name": "other", "user": {"token": "wrong"}})
    config["contexts"].append({"name": "other", "context": {"cluster": "sandbox", "user": "other"}})
    file = tmp_path / "config"
    file.write_text(json.dumps(config))
    product.run("cluster", "add", "prod", "--kubeconfig", file)
    file.write_text(json.dumps(config | {"current-context": "other"}))
    assert product.json("sync")["cluster"] == "prod"
    assert (
        "one of: sandbox, other"
        in product.run("cluster", "add", "x", "--kubeconfig", file, "--context", "y", status=1).stderr
    )
    assert "401" in product.run("cluster", "add", "x", "--kubeconfig", file, status=1).stderr
    assert [each["name"] for each in product.json("cluster", "list")] == ["prod"]


def test_an_import_of_real_kubectl_output_reports_what_the_live_cluster_does(world, zonewise, tmp_path):
    world.nodes()
    world.sandbox.create(
        m.storage_class("zonal"), m.budget(world.ns, "web", "web", maxUnavailable=0), m.autoscaler(world.ns, "web", 9)
    )
    world.deploy("web", 6, rules=[m.spread("web")])
    world.stateful("db", 2, storage="zonal")
    results = {}
    for source in ("test", "json", "yaml"):
        if source != "test":
            (tmp_path / source).write_bytes(world.kubectl(*saved.COMMAND.split()[1:-1], source))
            zonewise.run("cluster", "import", source, tmp_path / source)
        report = [row | {"cluster": ""} for row in zonewise.json("report", "--cluster", source)]
        results[source] = report, zonewise.json("drill", "a", "--cluster", source)
    assert results["json"] == results["yaml"] == results["test"]
    assert [
        (each["lost"], each["rescheduled"], each["pending"]) for each in results["test"][1] if each["name"] == "web"
    ] == [(2, 0, 2)]
    assert "several clusters" in zonewise.run("report", status=2).stderr


def test_an_imported_cluster_names_what_is_missing_and_stays_read_only(product, saved_file):
    notes = product.run("cluster", "import", "prod", saved_file).stderr
    assert "1 ConfigMap" in notes
    assert "No budgets in the file. Not judged: disruption budgets." in notes
    assert stat.S_IMODE((product.home / "secret-key").stat().st_mode) == 0o600
    assert "(under minDomains 9) = 3 > maxSkew 1" in product.run("pending").stdout
    assert "goes dark" in product.run("drill", "a").stdout
    assert (
        "read-only" in product.run("apply", "deploy/web", "-n", "shop", "--constraints", "spread=soft", status=1).stderr
    )
    product.run("report", "-n", "vault", "--fail-on", "info", status=1)
    product.run("mute", "deploy/keys", "-n", "vault", "no-spread", "--reason", "small")
    product.run("report", "-n", "vault", "--fail-on", "info")
    saved_file.write_text("{")
    product.run("cluster", "import", "prod", saved_file, status=1)
    assert len(product.json("report")) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["reprot"], 2, "Did you mean report?"),
        (["apply", "web", "--constraints", "zones=a"], 2, "not KIND/NAME"),
        (["report"], 1, "There is no cluster yet"),
        (["cluster", "add", "x", "--kubeconfig", "absent"], 1, "no kubeconfig at"),
        (["token", "create", "a b"], 1, "cannot be a user name"),
    ],
)
def test_bad_input_names_its_cause(product, arguments, status, cause):
    result = product.run(*arguments, status=status)
    assert (result.stdout, cause in result.stderr) == ("", True)


def test_commands_started_together_on_a_new_folder_migrate_it_once(product):
    started = [product.start(f"token{n}", "token", "create", f"user{n}") for n in range(3)]
    wait_for(lambda: all(each.poll() is not None for each in started), "the commands")
    assert [each.returncode for each in started] == [0, 0, 0]
    assert len(product.json("token", "list")) == 3


def test_in_an_outage_a_report_gives_the_last_good_data_and_fails(world, product, proxy):
    world.nodes()
    world.deploy("web", 3)
    product.run("cluster", "add", "test", "--kubeconfig", proxy.kubeconfig)
    good = product.json("report")
    proxy.before = lambda *_: (401, {})
    stale = product.run("report", "-o", "json", status=1)
    assert (json.loads(stale.stdout), "Stale" in stale.stderr, "401" in stale.stderr) == (good, True, True)


def test_a_pipeline_does_not_pass_on_a_file_that_cannot_be_judged(product, tmp_path):
    (tmp_path / "file").write_text(json.dumps(m.deployment("shop", "web", 3)))
    product.run("cluster", "import", "partial", tmp_path / "file")
    assert "no nodes or pods" in product.run("report", "--fail-on", "critical", status=1).stderr
