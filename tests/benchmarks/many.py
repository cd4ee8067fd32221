"""Many clusters on two workers, with one that never answers: how old the other mirrors get."""

import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import count, takewhile

from placement.sandbox.cluster import Sandbox
from tests.benchmarks import filling
from tests.benchmarks.churn import Churn
from tests.benchmarks.figures import duration, progress
from tests.benchmarks.fleet import Fleet
from tests.benchmarks.installation import Installation
from tests.support.proxy import Proxy

WORKERS = 2
# A mirror is fresh if no poll of it is missed.
MOST_INTERVALS = 2
# Looks are half a second apart, so about 3% of the pods change between two polls.
_LOOKS_A_CHURN = 10


def _observe(installation, sandbox, churn, options):
    """The oldest that a healthy mirror was seen to be, the fewest syncs that one had, and the hanging cluster."""
    probe, hanging, released = installation.ask, threading.Event(), threading.Event()

    def clusters():
        return {each["name"]: each for each in installation.api("GET", "clusters/")["results"]}

    with closing(Proxy(sandbox.control_plane)) as proxy:
        healthy = [f"cluster-{number}" for number in range(1, options.clusters)]
        for name, source in {"a-hanging": proxy, **dict.fromkeys(healthy, sandbox)}.items():
            probe("add", name, str(source.kubeconfig))
        proxy.before = lambda *_: hanging.set() or (released.wait() and (0, None))
        try:
            with installation.running(WORKERS):
                installation.wait_for(
                    lambda: sum(bool(each["synced_at"]) for each in clusters().values()) == len(healthy),
                    "the first syncs",
                )
                assert hanging.is_set()
                oldest, syncs, end = 0, {name: set() for name in healthy}, time.monotonic() + options.watch_seconds
                for look in takewhile(lambda _: time.monotonic() < end, count()):
                    if look % _LOOKS_A_CHURN == 0:
                        churn()
                    now, seen = datetime.now(UTC), clusters()
                    for name in healthy:
                        syncs[name].add(synced := datetime.fromisoformat(seen[name]["synced_at"]))
                        oldest = max(oldest, (now - synced).total_seconds())
                    time.sleep(0.5)
        finally:
            released.set()
    return oldest, min(map(len, syncs.values())) - 1, seen["a-hanging"]


def run(options, services, report):
    nodes, found = max(options.nodes // options.clusters, 6), []
    fleet = Fleet(nodes, 3 * nodes, 30 * nodes)
    with Sandbox(schedule=False) as sandbox:
        filling.fill(sandbox, fleet.objects())
        churn = Churn(sandbox.api, fleet)
        for database in options.databases:
            progress(f"{database}: {options.clusters} clusters of {nodes} nodes, for {options.watch_seconds} s")
            with closing(Installation(database, services, redis=True)) as installation:
                found.append(_observe(installation, sandbox, churn, options))
    most = MOST_INTERVALS * found[0][2]["poll_seconds"]
    marks = (report.judged("stale" if each["stale"] else "fresh", not each["stale"], 0) for _, _, each in found)
    rows = [
        [
            f"Oldest of the other {options.clusters - 1} mirrors",
            f"at most {most} s",
            *(report.judged(duration(age), age, most) for age, _, _ in found),
        ],
        [f"Fewest polls of one in {options.watch_seconds} s", "", *(polls for _, polls, _ in found)],
        ["The hanging cluster is shown as", "stale", *marks],
    ]
    report.table([f"{options.clusters} clusters of {nodes} nodes", "Target", *options.databases], rows)
