"""What a new user meets first: help, completion, progress, and an answer with nothing registered."""

import json
import os
import pty
import shlex
import subprocess
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import pytest
from django.core.management import find_commands

from dashboard import command_list
from placement.engine.cluster.profiles import Profile
from placement.models import Cluster
from placement.sandbox import manifests as m
from placement.services.base.errors import Invalid
from placement.services.gating import snapshots
from placement.services.mirroring import clusters, mirror
from tests.support.actions import command
from tests.support.gating import web
from tests.support.imports import imported
from tests.support.snapshots import nodes, running

ROOT = Path(__file__).parents[2]


def test_help_lists_every_command():
    assert set(command_list.SUMMARIES) == set(find_commands(str(ROOT / "dashboard" / "management")))


@pytest.mark.parametrize(("flag", "printed"), [("--help", "  verify  "), ("--version", "0.")])
def test_help_and_the_version_load_nothing_slow(product, flag, printed):
    product.env["PYTHONPROFILEIMPORTTIME"] = "1"
    result = product.run(flag)
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert printed in result.stdout and "dashboard" in packages
    assert packages.isdisjoint({"django", "kubernetes", "celery", "numpy", "msgspec", "google"})


def test_bash_completes_commands_flags_and_choices_and_nothing_is_stored(product):
    script = product.run("completion", "bash").stdout

    def completed(line):
        session = f"""
            zonewise() {{ {shlex.join(product.command)} "$@"; }}
            {script}
            COMP_LINE={shlex.quote(line)} COMP_POINT={len(line)} COMP_TYPE=9
            _python_argcomplete zonewise
            printf '%s\\n' "${{COMPREPLY[@]}}"
        """
        return subprocess.run(["bash", "-c", session], env=product.env, capture_output=True, text=True).stdout.split()

    assert completed("zonewise dr") == ["drill", "drain"]
    assert completed("zonewise verify --al") == ["--all-clusters", "--allow-unknown"]
    assert completed("zonewise cluster add prod --ku") == ["--kubeconfig"]
    assert completed("zonewise gate x.yaml -o s") == ["sarif"]
    assert "--from SAVED" in product.run("verify", "--help").stdout
    assert not product.home.exists()


def on_a_terminal(product, *arguments):
    """Returns standard output, which is a pipe, and what the terminal got."""
    terminal, stderr = pty.openpty()
    env = product.env | {"TERM": "xterm"}
    with subprocess.Popen([*product.command, *arguments], env=env, stdout=subprocess.PIPE, stderr=stderr) as child:
        os.close(stderr)
        shown = b""
        # Linux ends a terminal's input with an error.
        with suppress(OSError):
            while chunk := os.read(terminal, 4096):
                shown += chunk
        os.close(terminal)
        return child.stdout.read().decode(), shown.decode()


def test_an_unregistered_cluster_is_verified_and_nothing_is_left_behind(world, account, product, tmp_path):
    world.nodes()
    world.deploy("web", 3, affinity=m.in_zones("c"))
    world.deploy("api", 3, rules=[m.sound_spread("api")])
    # Neither the installation's database nor its queue is touched.
    product.env |= {"TMPDIR": str(tmp_path), "DATABASE_URL": "postgres://127.0.0.1:1/x", "SECRET_KEY": "x" * 50}
    scope = ("verify", "-n", world.ns)
    rows = product.json(*scope, "--kubeconfig", account.kubeconfig, status=1)
    assert [(row["name"], row["result"]) for row in rows] == [("web", "fail"), ("api", "pass")]
    assert rows[0]["fixes"][0]["tried"]

    product.env["KUBECONFIG"] = str(account.kubeconfig)
    piped = product.run(*scope, "--context", rows[0]["cluster"], status=1)
    assert piped.stdout.startswith("Not safe if a zone goes") and "zonewise cluster add NAME" in piped.stderr
    assert "\x1b" not in piped.stderr

    printed, shown = on_a_terminal(product, *scope, "-l", "app=api", "--kubeconfig", str(account.kubeconfig))
    assert printed.startswith("Safe if a zone goes") and "\x1b" not in printed
    assert "Reading " in shown and "Judging the loss of each zone" in shown and shown.endswith("\r\x1b[K\r")

    assert "nowhere" in product.run("verify", "--context", "nowhere", status=1).stderr
    assert not product.home.exists() and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--from", "x.json", "--kubeconfig", "y"], 2, "Give one of"),
        (["--context", "c", "--cluster", "prod"], 2, "Give one of"),
        (["--kubeconfig="], 2, "--kubeconfig is empty"),
        (["--from", "absent.json"], 1, "Cannot read absent.json"),
    ],
)
def test_a_source_that_is_unclear_is_refused(product, flags, status, message):
    assert message in product.run("verify", *flags, status=status).stderr


@pytest.fixture
def configured(transactional_db, admin):
    cluster = imported(admin, *nodes(), *running(web(3), "a1 b1 c1"), *running(web(2, "old"), "a1 a2"))
    scheduler = {
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"pluginConfig": [{"name": "PodTopologySpread", "args": {"defaultingType": "List"}}]}],
    }
    rule = {"maxSkew": 2, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"}
    scheduler["profiles"][0]["pluginConfig"][0]["args"]["defaultConstraints"] = [rule]
    clusters.configure(
        admin,
        cluster,
        can_grow=True,
        declared_zones=["d"],
        scheduler_configuration=json.dumps(scheduler).encode(),
        scheduler_profiles=[f"packing={list(Profile)[-1].value}"],
        node_controller={"node_eviction_rate": "0.5"},
    )
    command("objective", "set", "-l", "app in (web,x),!y", "--require", "keep=3")
    command("objective", "exempt", "deploy/old", "-n", "shop", "--reason", "Going", "--until", in_a_month())
    return cluster


def in_a_month():
    return str(date.today() + timedelta(days=30))


def test_a_snapshot_is_verified_with_its_objectives_and_settings(configured, admin, product, tmp_path):
    data = snapshots.write(admin, configured)
    restored, _ = clusters.import_saved(admin, "restored", data, with_settings=True)
    assert mirror.settings_of(restored) == mirror.settings_of(configured)
    (tmp_path / "prod.json").write_bytes(data)
    rows = product.json("verify", "--from", tmp_path / "prod.json", status=1)
    assert [(row["cluster"], row["name"], row["result"]) for row in rows] == [
        ("prod", "web", "fail"),
        ("prod", "old", "exempt"),
    ]
    with pytest.raises(Invalid, match="damaged"):
        clusters.import_saved(admin, "damaged", data.replace(in_a_month().encode(), b"soon"), with_settings=True)
    assert not Cluster.objects.filter(name="damaged").exists()
