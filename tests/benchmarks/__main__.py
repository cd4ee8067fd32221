"""Prints the tables of docs/benchmarks.md. Exits with 1 if a target is missed."""

import argparse
import compileall
import sys
from contextlib import ExitStack, closing
from functools import cache

from tests.benchmarks import gate, growth, large, many
from tests.benchmarks.figures import Report, progress
from tests.benchmarks.installation import CHECKOUT, DATABASES
from tests.support.services import Services

PARTS = {"large": large, "growth": growth, "many": many, "gate": gate}


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; without one, all")
    parser.add_argument("--database", choices=DATABASES, help="without it, both")
    for flag, default, meaning in (
        ("--nodes", 1000, "of the large cluster, and of the many clusters together"),
        ("--deployments", 3000, "of the large cluster"),
        ("--pods", 30000, "of the large cluster"),
        ("--repeats", 3, "the median is reported"),
        ("--requests", 20, "the fewest to each route, idle and during a sync"),
        ("--routes", 5, "how many of the slowest to print"),
        ("--small-nodes", 500, "where growth starts"),
        ("--clusters", 20, "how many clusters share the two workers"),
        ("--watch-seconds", 35, "how long the many clusters are watched"),
    ):
        parser.add_argument(flag, type=int, default=default, metavar="N", help=f"{meaning} ({default})")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)}")
    if min(options.nodes, options.small_nodes) < 6 or not 6 <= options.deployments <= options.pods:
        parser.error("it takes at least 6 nodes, 6 Deployments and a pod for each")
    if min(options.repeats, options.requests, options.watch_seconds) < 1:
        parser.error("--repeats, --requests and --watch-seconds must be at least 1")
    if options.clusters < 2:
        parser.error("--clusters must be at least 2")
    options.databases = [options.database] if options.database else DATABASES
    return options


def main():
    options, report = _options(), Report()
    # As pip does when it installs, so that no command is timed compiling its own source.
    for package in ("dashboard", "placement"):
        compileall.compile_dir(CHECKOUT / package, quiet=2)
    with ExitStack() as stack:
        services = cache(lambda: stack.enter_context(closing(Services())))
        for name in options.parts or PARTS:
            PARTS[name].run(options, services, report)
    progress(f"Targets missed: {report.misses}")
    sys.exit(bool(report.misses))


if __name__ == "__main__":
    main()
