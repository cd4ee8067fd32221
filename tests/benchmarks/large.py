"""One large cluster on a real API server: each operation's time as a ratio to the download floor."""

import time
from collections import defaultdict
from contextlib import ExitStack, closing
from statistics import median

from placement.sandbox.cluster import Sandbox
from tests.benchmarks import descheduler, filling, floor, pages, server_load
from tests.benchmarks.churn import Churn
from tests.benchmarks.figures import duration, progress, ratio
from tests.benchmarks.fleet import Fleet, FullFleet
from tests.benchmarks.installation import Cost, Installation
from tests.benchmarks.recorded import Recorded

MOST_MEGABYTES = 300
# As ratios to the floor.
TARGETS = {
    "First sync, as a command": 0.8,
    "Poll, in a running worker": 0.08,
    "Poll, in a worker that is drilling": 0.25,
    "Poll, as a command": 0.2,
    "All findings": 0.4,
    "Zone drill": 1,
    "Zone drill, as a page": 1,
    "Zone drill, full cluster with pools and priorities": 1,
    "Capacity, full cluster, as a command": 2,
    "Verify, all three zones": 0.6,
    "Preview, mirror in memory": 0.1,
    "Preview, in a new process": 0.1,
    "Fixes for all, as a command": 2,
    "Fixes for one workload": 0.1,
    "Slowest page or list, p95, idle": 0.03,
    "Slowest page or list, p95, during a sync": 0.03,
    "Slowest whole-cluster export, p95, idle": 0.03,
    "Slowest whole-cluster export, p95, during a sync": 0.03,
}
_CLUSTER = "benchmark"


class _Run:
    def __init__(self, sandbox, fleet, options):
        self.sandbox, self.fleet, self.options = sandbox, fleet, options
        self.floors, self.sizes = [], {}
        # Samples by row, and then by database.
        self.samples = defaultdict(lambda: defaultdict(list))
        self.latencies = {}
        # By reader of the whole cluster: its seconds, its peak memory and the server's load, for each run.
        self.readers = defaultdict(list)

    def note(self, row, installation, value):
        self.samples[row][installation.database].append(value)

    def download(self):
        started = time.perf_counter()
        self.sizes = floor.download(self.sandbox.control_plane)
        return time.perf_counter() - started

    def first_syncs(self, services, stack):
        """Floors and syncs take turns, so that they meet the same machine. Returns the last installations."""
        self.download()
        for _ in range(self.options.repeats):
            with server_load.measuring(self.sandbox) as load:
                self.floors.append(self.download())
            self.readers["The floor"].append((Cost(self.floors[-1], 0), load))
            if descheduler.PROGRAM:
                with server_load.measuring(self.sandbox) as load:
                    self.readers["descheduler's dry run"].append((descheduler.dry_run(self.sandbox), load))
            stack.close()
            installations = [
                stack.enter_context(closing(Installation(each, services))) for each in self.options.databases
            ]
            for each in installations:
                each.add(_CLUSTER, self.sandbox.kubeconfig)
                with server_load.measuring(self.sandbox) as load:
                    cost = each.cost_of("sync")
                self.readers[f"First sync, {each.database}"].append((cost, load))
                self.note("First sync, as a command", each, cost.seconds)
                self.note("memory", each, cost.megabytes)
        return installations

    def computations(self, installation):
        warm = installation.ask
        assert warm("pods_mirrored") == self.options.pods
        key = warm("workload_to_edit")
        warm("preview", key)
        for _ in range(self.options.repeats):
            self.note("All findings", installation, warm("all_findings"))
            self.note("Zone drill", installation, warm("drill"))
            with closing(installation.probe()) as cold:
                self.note("Verify, all three zones", installation, cold("verify"))
            self.note("Preview, mirror in memory", installation, warm("preview", key))
            with closing(installation.probe()) as cold:
                self.note("Preview, in a new process", installation, cold("preview", key))

    def fixes(self, installation):
        for _ in range(self.options.repeats):
            cost = installation.cost_of("fix", "--all", "--dry-run")
            self.note("Fixes for all, as a command", installation, cost.seconds)
            key = installation.ask("workload_to_fix")
            self.note("Fixes for one workload", installation, installation.ask("fixes", key))

    def polls(self, installations):
        """Commands and workers take turns, so a worker's copy of the mirror is always out of date."""
        churn = Churn(self.sandbox.api, self.fleet)
        for _ in range(self.options.repeats):
            churn()
            for each in installations:
                self.note("Poll, as a command", each, each.cost_of("sync").seconds)
            churn()
            for each in installations:
                seconds, rows = each.ask("poll")
                self.note("Poll, in a running worker", each, seconds)
                self.note("rows", each, rows)
        churn()
        for each in installations:
            self.note("Poll, in a worker that is drilling", each, each.ask("poll_beside_forecast"))

    def pages(self, installation):
        found = pages.measure(installation, _CLUSTER, self.sandbox.kubeconfig, self.options.requests)
        self.latencies[installation.database] = found
        self.note("Zone drill, as a page", installation, found.drill)
        for when, latencies in (("idle", found.idle), ("during a sync", found.busy)):
            self.note(f"Slowest page or list, p95, {when}", installation, found.slowest(latencies))
            self.note(f"Slowest whole-cluster export, p95, {when}", installation, found.slowest(latencies, export=True))

    def full_cluster(self, services):
        """The same mix with no room for a zone's loss. Neither row is about the sync, so replies are recorded."""
        nodes, deployments, pods = self.fleet.sizes
        # With fewer pods on a node, the room that rounding its size leaves would hold a zone's.
        with closing(Recorded(FullFleet(nodes, deployments, max(pods, 30 * nodes)))) as recorded:
            for database in self.options.databases:
                with closing(Installation(database, services)) as each:
                    each.add(_CLUSTER, recorded.kubeconfig)
                    each.cost_of("sync")
                    # Each takes a minute or more, so it runs once.
                    drill = each.ask("drill_with_growth")
                    self.note("Zone drill, full cluster with pools and priorities", each, drill)
                    self.note("Capacity, full cluster, as a command", each, each.cost_of("capacity").seconds)

    def print(self, report):
        yardstick, databases = median(self.floors), self.options.databases

        def against_floor(seconds, target=None):
            return report.judged(f"{duration(seconds)}, {ratio(seconds / yardstick)} x", seconds / yardstick, target)

        def medians(row):
            return [median(self.samples[row][each]) for each in databases]

        print(
            f"The floor is {duration(yardstick)} ({duration(min(self.floors))} to {duration(max(self.floors))}) for "
            f"{sum(self.sizes.values()) / 1e6:.0f} MB, {self.sizes['pods'] / self.options.pods / 1e3:.1f} KB a pod.\n"
        )
        rows = [
            [row, f"{most} x", *(against_floor(each, most) for each in medians(row))] for row, most in TARGETS.items()
        ]
        peaks = [max(self.samples["memory"][each]) for each in databases]
        memory = (report.judged(f"{each:.0f} MB", each, MOST_MEGABYTES) for each in peaks)
        rows.insert(1, ["First sync, peak memory", f"{MOST_MEGABYTES} MB", *memory])
        rows.insert(5, ["Poll, rows written", "", *(f"{each:.0f}" for each in medians("rows"))])
        report.table(["Operation", "At most", *databases], rows)

        rows = []
        for reader, runs in self.readers.items():
            costs, loads = zip(*runs, strict=True)
            peak = max(cost.megabytes for cost in costs)
            rows.append(
                [
                    reader,
                    against_floor(median(cost.seconds for cost in costs)),
                    f"{peak:.0f} MB" if peak else "",
                    f"{median(load.megabytes for load in loads):.0f} MB",
                    duration(median(load.cpu_seconds for load in loads)),
                ]
            )
        report.table(["Reader", "Time", "Peak memory", "On the wire", "The API server's CPU"], rows)

        found = list(self.latencies.values())
        routes = sorted(found[0].busy, key=lambda name: -max(each.busy[name] for each in found))
        print(f"The slowest of {len(routes)} routes, as p95 when idle and during a sync:\n")
        rows = [
            [f"`{name}`", *(f"{duration(each.idle[name])}, {duration(each.busy[name])}" for each in found)]
            for name in routes[: self.options.routes]
        ]
        report.table(["Route", *databases], rows)
        rows = [[f"`{name}`", *(against_floor(each.others[name]) for each in found)] for name in found[0].others]
        report.table(["With no target, idle", *databases], rows)
        unanswered = ", ".join(f"`{name}`" for name in found[0].unanswered)
        print(f"Not measured, for want of a record or an input: {unanswered}.\n")


def run(options, services, report):
    fleet = Fleet(options.nodes, options.deployments, options.pods)
    with Sandbox(schedule=False) as sandbox, ExitStack() as stack:
        progress(f"Filling the sandbox: {options.nodes} nodes, {options.deployments} Deployments, {options.pods} pods")
        filling.fill(sandbox, fleet.objects())
        measured = _Run(sandbox, fleet, options)
        progress("The floor and first syncs")
        installations = measured.first_syncs(services, stack)
        for each in installations:
            progress(f"{each.database}: findings, drills, previews and fixes")
            measured.computations(each)
            measured.fixes(each)
        progress("Polls")
        measured.polls(installations)
        for each in installations:
            measured.pages(each)
    progress("A full cluster: drills and capacity")
    measured.full_cluster(services)
    measured.print(report)
