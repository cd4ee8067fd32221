"""The same work on a cluster ten times as large, against recorded replies."""

from collections import defaultdict
from contextlib import ExitStack, closing
from statistics import median

from tests.benchmarks.figures import duration, progress, ratio
from tests.benchmarks.fleet import Fleet
from tests.benchmarks.installation import Installation
from tests.benchmarks.recorded import Recorded

FACTOR = 10
MOST_GROWTH = 12
MOST_MEGABYTES = 600


def _measure(nodes, options, services):
    """Figures by row, with how to write each."""
    progress(f"Recording {nodes} nodes")
    samples = defaultdict(list)
    with closing(Recorded(Fleet(nodes, 3 * nodes, 30 * nodes))) as recorded, ExitStack() as stack:
        installations = [stack.enter_context(closing(Installation(each, services))) for each in options.databases]
        for each in installations:
            progress(f"{each.database}: first sync of {nodes} nodes")
            each.add("recorded", recorded.kubeconfig)
            cost = each.cost_of("sync")
            samples[f"First sync, {each.database}", duration].append(cost.seconds)
            samples[f"First sync, peak memory, {each.database}", "{:.0f} MB".format].append(cost.megabytes)
        for _ in range(options.repeats):
            recorded.change_pods()
            for each in installations:
                samples[f"Poll, as a command, {each.database}", duration].append(each.cost_of("sync").seconds)
        progress(f"Findings, a drill and verify on {nodes} nodes")
        probe = installations[0].ask
        assert probe("pods_mirrored") == 30 * nodes
        samples["All findings", duration].append(probe("all_findings"))
        samples["Zone drill", duration].append(probe("drill"))
        with closing(installations[0].probe()) as cold:
            samples["Verify, all three zones", duration].append(cold("verify"))
    return {row: (median(each), written) for (row, written), each in samples.items()}


def run(options, services, report):
    sizes = options.small_nodes, FACTOR * options.small_nodes
    small, large = (_measure(nodes, options, services) for nodes in sizes)
    rows = []
    for row, (value, written) in small.items():
        growth = large[row][0] / value
        at_most = MOST_MEGABYTES if "peak memory" in row else None
        larger = report.judged(written(large[row][0]), large[row][0], at_most)
        rows.append([row, written(value), larger, report.judged(f"{ratio(growth)} x", growth, MOST_GROWTH)])
    report.table(["Operation", *(f"{nodes:,} nodes" for nodes in sizes), f"Growth, at most {MOST_GROWTH} x"], rows)
