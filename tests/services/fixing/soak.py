"""Runs `fix --all` on the demo and on random sick clusters: python -m tests.services.fixing.soak --clusters 100"""

import argparse
import io
import json
import os
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import django
from django.core.management import call_command

from placement.sandbox import demo
from placement.sandbox.cluster import Sandbox
from placement.sandbox.tools import SandboxError
from tests.services.fixing import judge, scene
from tests.services.rebalance.scene import Witness
from tests.support import sick_clusters
from tests.support.world import World

MUST_BE_ZERO = (
    "runs that stopped at a surprise",
    "promises unkept",
    "workloads with a pod stranded",
    "met objectives broken after a step",
    "dips that the plan did not announce",
    "findings made worse",
    "bystanders that lost a pod",
    "workloads left without a ready pod",
    "workloads that lost more pods than planned",
    "remainders without advice",
    "steps in a second run",
)


def _fix_all(*flags):
    out = io.StringIO()
    # A job that fails ends the command with status 1, after it has printed its rows.
    with suppress(SystemExit):
        call_command("fix", "--all", "-o", "json", *flags, stdout=out, stderr=io.StringIO())
    return json.loads(out.getvalue())


def _fix_and_look_after_each_step(api):
    """Returns the command's rows, and the cluster's objects as each edit or move left them."""
    # Models can be imported only once Django is set up.
    from placement.services.base.jobs import Run

    end, listings = Run.end, []

    def end_and_look(handle, step, *arguments, **data):
        end(handle, step, *arguments, **data)
        if handle.job.action == "fix" and step.action != "verify":
            with suppress(SandboxError):
                scene.wait_until_at_rest(api, timeout=20)
            listings.append(scene.listed(api))

    with patch.object(Run, "end", end_and_look):
        return _fix_all(), listings


def fix_and_judge(sandbox, name, keep_in=None):
    """Returns the figures of one cluster, and prints each fault. `keep_in` gets the objects of a faulty run."""
    api = sandbox.api
    listings = [scene.listed(api)]
    namespaces = {each["metadata"]["namespace"] for each in listings[0] if each["kind"] == "Pod"}
    with ExitStack() as watches:
        scopes = [SimpleNamespace(api=api, ns=namespace) for namespace in namespaces]
        witnesses = [watches.enter_context(Witness(scope)) for scope in scopes]
        rows, after_steps = _fix_and_look_after_each_step(api)
    listings += [*after_steps, scene.listed(api)]
    moments = [judge.standings(scene.snapshot_of(objects)) for objects in listings]

    job = next((row["job"] for row in rows if row["job"]), None)
    stopped = job is not None and job["state"] != "succeeded"
    # A run that stops says so, and owes only what it had called verified.
    done = [row for row in rows if row["steps"]][: job["result"].get("fixed", 0) if job else 0]
    events = list(judge.of_the_steps(done, moments))
    for witness in witnesses:
        events += judge.of_the_watch(rows, moments[0], witness.states, sandbox.zone_of_nodes())
    remainders = [remainder for row in rows for remainder in row["remains"]]
    events += [("remainders without advice", each["code"]) for each in remainders if not each["advice"]]
    if stopped:
        events.append(("runs that stopped at a surprise", job["message"]))
    else:
        for row in _fix_all("--dry-run"):
            events += [("steps in a second run", f"{row['name']}: {step['description']}") for step in row["steps"]]
    for figure, subject in events:
        print(f"{name}: {figure}: {subject}", file=sys.stderr)

    figures = Counter(figure for figure, _ in events)
    if keep_in and faults(figures):
        (keep_in / f"{name}.json").write_text(json.dumps({"rows": rows, "listings": listings}))
    figures.update({"clusters": 1, "workloads fixed": len(done), "remainders": len(remainders)})
    for row in done:
        figures["findings promised"] += len(row["clears"]) + len(row["eases"])
        figures["edits that announced a dip"] += sum(step["may_dip"] for step in row["steps"])
        figures.update(f"{step['action']} steps" for step in row["steps"])
    return figures


def soak_one(world, seed, keep_in=None):
    world.sandbox.stand_ins.start_delay = world.sandbox.stand_ins.stop_delay = 0
    scene.build(world, sick_clusters.draw(seed, world.ns))
    return fix_and_judge(world.sandbox, f"seed-{seed}", keep_in)


def faults(figures):
    return [name for name in MUST_BE_ZERO if figures[name]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-demo", action="store_true")
    parser.add_argument("--keep-in", type=Path, help="a folder for the plan and the objects of each faulty run")
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from placement.services.base import access, database
    from placement.services.mirroring import clusters

    database.migrate()
    total, started = Counter(), time.monotonic()

    def add(name, figures):
        total.update(figures)
        print(f"{time.monotonic() - started:.0f} s, {name}: {dict(+figures)}", file=sys.stderr)

    with Sandbox(start_delay=0, stop_delay=0) as sandbox:
        clusters.add(access.trusted("soak"), "soak", str(sandbox.kubeconfig))
        for seed in range(options.first_seed, options.first_seed + options.clusters):
            world = World(sandbox)
            add(f"seed {seed}", soak_one(world, seed, options.keep_in))
            world.clear()
        if not options.no_demo:
            demo.populate(sandbox)
            scene.wait_until_at_rest(sandbox.api)
            add("the demo", fix_and_judge(sandbox, "demo", options.keep_in))
    for name in sorted({*total, *MUST_BE_ZERO}):
        print(f"{name}: {total[name]}")
    if found := faults(total):
        print(f"Failed on: {', '.join(found)}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
