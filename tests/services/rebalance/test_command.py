"""`zonewise rebalance`, and what becomes of a move when its process is killed outright."""

import io
import json
import signal

import pytest
from django.core.management import call_command

from placement.engine.cluster import labels
from placement.services.mirroring import clusters
from placement.services.rebalance import plans
from tests.services.rebalance.scene import Gate, Witness, app, arrange, nodes

EVEN = {"a": 2, "b": 2, "c": 2}


@pytest.fixture
def web(world):
    return arrange(world, nodes(), app(world, "web", "a1 a1 a1 b1 b1 b1"))[0]


def command(*arguments, status=0):
    """What it printed: its result, or else its errors."""
    out, errors, ended_with = io.StringIO(), io.StringIO(), 0
    try:
        call_command("rebalance", *arguments, stdout=out, stderr=errors)
    except SystemExit as stop:
        ended_with = stop.code
    assert ended_with == status, errors.getvalue()
    return (errors if status else out).getvalue()


def test_a_dry_run_shows_each_move_and_changes_nothing(world, cluster, web):
    with Witness(world) as seen:
        title, header, *rows, on_objectives, change = command("deploy/web", "-n", world.ns, "--dry-run").splitlines()
        plan = json.loads(command("--all", "--dry-run", "-o", "json"))
    assert title.endswith(": 2 moves.")
    assert header.split() == ["NAMESPACE", "POD", "FROM", "TO", "RULE"]
    assert sorted(row.split()[2:] for row in rows) == [["a", "(a1)", "c", "hard"], ["b", "(b1)", "c", "hard"]]
    assert (on_objectives, "(3 left, needs 2) -> pass (4 left, needs 2)" in change) == (
        "If a zone is lost, now -> afterwards:",
        True,
    )
    assert (plan["job"], plan["workloads"][0]["after"], seen.removed) == (None, EVEN, {})


def test_it_explains_why_nothing_can_move_and_succeeds(world, cluster, web):
    world.sandbox.cordon(["c1"])
    assert f"{web}: no-room: A replacement would stay Pending." in command("-n", world.ns)


def test_retry_clears_a_back_off_and_guards_are_flags(world, cluster, web):
    plans.back_off("test", web, "It went wrong.")
    assert "backing-off" in command("--all")
    assert "Moved 1 pod. The cap of 1 move a run is reached." in command("--all", "--retry", "--max-per-run", "1")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([], 2),
        (["--all", "-n", "default"], 2),
        (["--all", "--max-per-run", "-1"], 2),
        (["--all", "--selector", "a in ("], 2),
        (["deploy/absent", "-n", "default"], 1),
        (["-n", "absent"], 1),
    ],
    ids=str,
)
def test_exit_status(cluster, arguments, status):
    assert "Error: " in command(*arguments, status=status)


def test_it_fails_while_paused_and_when_a_move_fails(world, cluster, admin, web):
    clusters.configure(admin, cluster, paused=True)
    assert "paused" in command("--all", status=1)
    clusters.configure(admin, cluster, paused=False)
    Gate(world)
    assert "not available" in command("--all", "--ready-timeout-seconds", "1", status=1)


def test_as_a_process_it_prints_json_to_stdout_and_progress_to_stderr(world, zonewise, web):
    result = zonewise.run("rebalance", "-n", world.ns, "-o", "json")
    plan = json.loads(result.stdout)
    assert (len(plan["moves"]), plan["job"]["state"], world.zones(web)) == (2, "succeeded", EVEN)
    assert [step["details"]["landed_zone"] for step in plan["job"]["steps"]] == ["c", "c"]
    assert "as predicted" in result.stderr


@pytest.mark.parametrize(("flags", "fewest_ready"), [([], 5), (["--surge"], 6)], ids=["eviction", "surge"])
def test_after_kill_9_in_mid_move_resuming_repeats_nothing(world, zonewise, web, flags, fewest_ready):
    gate = Gate(world)
    with Witness(world) as seen:
        zonewise.start("rebalance", "rebalance", "--all", *flags)
        gate.waiting()
        zonewise.processes.stop("rebalance")
        assert world.get(web)["spec"]["replicas"] == fewest_ready + 1
        gate.open()
        assert "Resuming job" in zonewise.run("job", "resume").stderr
    assert (seen.removed, min(seen.ready("web")), world.zones(web)) == ({"web": 2}, fewest_ready, EVEN)
    assert world.get(web)["spec"]["replicas"] == 6
    assert labels.SURGE not in world.get(web)["metadata"]["annotations"]


def test_after_ctrl_c_resuming_only_takes_the_surge_back(world, zonewise, web):
    before, gate = world.uids(web), Gate(world)
    # A shell starts background commands with SIGINT ignored, which the child would inherit.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = zonewise.start("rebalance", "rebalance", "--all", "--surge")
    signal.signal(signal.SIGINT, inherited)
    zonewise.output("rebalance", "under way")
    gate.waiting()
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    zonewise.run("job", "resume")
    world.settle(web)
    assert world.uids(web) == before
