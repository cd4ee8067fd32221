"""Rebalances random skewed clusters on the real scheduler: python -m tests.services.rebalance.soak --clusters 200"""

import argparse
import os
import sys
import time
from collections import Counter
from contextlib import suppress

import django

from placement.engine.cluster.objects import Key
from placement.engine.rebalance.guards import Guards
from placement.sandbox.cluster import Sandbox
from placement.sandbox.tools import SandboxError
from tests.services.rebalance import random_clusters
from tests.services.rebalance.judge import judge
from tests.services.rebalance.scene import Witness
from tests.support.world import World

MUST_BE_ZERO = (
    "pods stranded",
    "hard evictions in vain",
    "budgets broken",
    "evictions side by side in one workload",
    "pods removed other than by eviction",
    "evictions by a second run",
    "runs that did not succeed",
)
# Soft rules rest on the scheduler's scores, which can rarely differ from the model's.
CLUSTERS_PER_SOFT_MISS = 20


def failed_only_by_soft_misses(job):
    """Whether all that went wrong is that a move for a soft rule landed elsewhere than predicted."""
    # A job that crashed has no list of skipped workloads, whatever its steps say.
    if job.state != "failed" or job.cancel_requested or "skipped" not in job.result:
        return False
    if any(skip["code"] in ("call-refused", "stopped") for skip in job.result["skipped"]):
        return False
    failures = {(step.data.get("code"), step.data.get("rule")) for step in job.steps.filter(state="failed")}
    return failures == {("landed-elsewhere", "soft")}


def faults(figures):
    """The names of the figures that fail the soak."""
    found = [name for name in MUST_BE_ZERO if figures[name]]
    if figures["soft evictions in vain"] * CLUSTERS_PER_SOFT_MISS > figures["clusters"]:
        found.append("soft evictions in vain")
    return found


def soak_one(world, actor, cluster, seed):
    # Models can be imported only once Django is set up.
    from placement.services.mirroring import sync
    from placement.services.rebalance import plans
    from placement.services.worker import runner

    def rebalance():
        sync.fresh(cluster)
        plan = plans.make(actor, cluster, Key(world.ns, "", ""), Guards(ready_timeout_seconds=60))
        return runner.run_and_wait(plans.start(actor, plan, reviewed=False), lambda _: None)

    world.sandbox.stand_ins.start_delay = world.sandbox.stand_ins.stop_delay = 0.05
    layout = random_clusters.draw(seed)
    keys = random_clusters.build(world, layout)
    with Witness(world) as first:
        first_job = rebalance()
        # A workload that does not settle shows in the figures as stranded pods.
        with suppress(SandboxError):
            for key in keys:
                world.settle(key)
    figures = judge(layout, first.states)
    # A back-off must not be what keeps the second run quiet, except after a miss, which leaves a move to be made.
    if not figures["soft evictions in vain"]:
        plans.clear_backoffs(actor, cluster.name, Key(world.ns, "", ""))
    with Witness(world) as second:
        second_job = rebalance()
    figures["clusters"] = 1
    for job in (first_job, second_job):
        excused = failed_only_by_soft_misses(job)
        figures["runs that failed only by a soft miss"] += excused
        figures["runs that did not succeed"] += job.state != "succeeded" and not excused
        if job.state != "succeeded":
            print(f"seed {seed}: job {job.pk} {job.state}: {job.message}", file=sys.stderr)
    figures["pods removed other than by eviction"] = first.removed.total() - len(first.evicted)
    figures["evictions by a second run"] = second.removed.total()
    return figures


def summary(figures):
    rate = figures["soft evictions in vain"] / max(figures["soft evictions"], 1)
    lines = [f"{name}: {count}" for name, count in sorted(figures.items())]
    return "\n".join([*lines, f"rate of vain evictions under soft rules: {rate:.1%}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from placement.services.base import access, database
    from placement.services.mirroring import clusters

    database.migrate()
    actor, total, started = access.trusted("soak"), Counter(), time.monotonic()
    with Sandbox() as sandbox:
        cluster = clusters.add(actor, "soak", str(sandbox.kubeconfig))
        for seed in range(options.first_seed, options.first_seed + options.clusters):
            world = World(sandbox)
            figures = soak_one(world, actor, cluster, seed)
            world.clear()
            total.update(figures)
            print(f"{time.monotonic() - started:.0f} s, seed {seed}: {dict(+figures)}", file=sys.stderr)
    print(summary(total))
    if found := faults(total):
        print(f"Failed on: {', '.join(found)}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
