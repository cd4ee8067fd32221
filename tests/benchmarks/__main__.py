"""Fills a sandbox and prints each operation's time as a ratio to the download floor."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import closing

import django

from placement.sandbox.cluster import Sandbox
from tests.benchmarks import churn, filling, floor
from tests.benchmarks.fleet import Fleet
from tests.support.product import COMMAND, Product

MOST_MEGABYTES = 500
_CHANGED_SHARE = 0.01
_COLD_PREVIEW = """
import sys, django
django.setup()
from tests.benchmarks import operations
print(operations.seconds(operations.preview, *sys.argv[1:]))
"""


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--deployments", type=int, default=3000)
    parser.add_argument("--pods", type=int, default=30000)
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    parser.add_argument("--database-url", default="", help="an empty PostgreSQL database; without it, SQLite")
    options = parser.parse_args()
    if options.nodes < 6 or options.repeats < 1 or not 30 <= options.deployments <= options.pods:
        parser.error("it takes at least 6 nodes, 30 Deployments, a pod for each, and 1 repeat")
    return options


def _sync_command():
    """Seconds and peak megabytes of `zonewise sync`."""
    started = time.perf_counter()
    process = os.posix_spawn(COMMAND[0], [*COMMAND, "sync"], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
    _, status, usage = os.wait4(process, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _measure(sandbox, options):
    django.setup()
    from tests.benchmarks import operations

    def median(measure):
        return statistics.median(measure() for _ in range(options.repeats))

    def cold_preview():
        return float(subprocess.check_output([sys.executable, "-c", _COLD_PREVIEW, *edited.key]))

    def after_churn(measure):
        churn.change_pods(sandbox.api, operations.snapshot(), _CHANGED_SHARE, next(seeds))
        return measure()

    seeds = iter(range(2 * options.repeats))
    sizes = {}
    yardstick = median(lambda: operations.seconds(lambda: sizes.update(floor.download(sandbox.control_plane))))
    a_pod = sizes["pods"] / options.pods
    print(f"Floor: {yardstick:.2f} s for {sum(sizes.values()) / 1e6:.0f} MB, {a_pod / 1e3:.1f} KB a pod")

    def report(title, seconds, target):
        ratio = seconds / yardstick
        print(
            f"{title:<44}{seconds:6.2f} s{ratio:6.2f} x  target {target:<5}{'' if ratio <= target else 'MISSED'}",
            flush=True,
        )

    # While this process is still small: a child's peak memory starts from its parent's.
    first, megabytes = _sync_command()
    report("First sync, as a command", first, 2.0)
    verdict = "" if megabytes <= MOST_MEGABYTES else " MISSED"
    print(f"{'  its peak memory':<44}{megabytes:6.0f} MB{'':9}target {MOST_MEGABYTES}{verdict}")
    edited = operations.workload_to_edit()
    report("All findings", median(lambda: operations.seconds(operations.all_findings)), 0.4)
    report("Zone drill", median(lambda: operations.seconds(operations.drill)), 1.0)
    title = f"Preview of {edited.replicas} replicas"
    report(f"{title}, warm process", median(lambda: operations.seconds(operations.preview, *edited.key)), 0.1)
    report(f"{title}, cold process", median(cold_preview), 0.1)
    report(
        "Poll after 1% changed, running process",
        median(lambda: after_churn(lambda: operations.seconds(operations.poll))),
        0.25,
    )
    report("Poll after 1% changed, as a command", median(lambda: after_churn(lambda: _sync_command()[0])), 0.5)


def main():
    options = _options()
    product = Product(DATABASE_URL=options.database_url, REDIS_URL="")
    with closing(product), Sandbox(schedule=False) as sandbox:
        print(f"Filling: {options.nodes} nodes, {options.deployments} Deployments, {options.pods} pods", flush=True)
        filling.fill(sandbox, Fleet(options.nodes, options.deployments, options.pods).objects())
        product.run("cluster", "add", "benchmark", "--kubeconfig", sandbox.kubeconfig)
        # Nothing polls here, and a preview must not find the mirror stale and time a sync instead.
        product.run("cluster", "set", "benchmark", "--poll-seconds", "3600")
        os.environ.update(product.env)
        _measure(sandbox, options)


if __name__ == "__main__":
    main()
