"""The operations that are timed inside a process. Django must be set up before this is imported."""

import dataclasses
import time

from placement.engine.findings.assess import assess
from placement.engine.objects import Key
from placement.engine.state import ClusterState
from placement.models import Cluster
from placement.services import access, drills, mirror, previews, sync
from tests.benchmarks.fleet import ZONES

_ACTOR = access.trusted("benchmark")


def seconds(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def snapshot():
    return mirror.load(Cluster.objects.get())


def all_findings():
    # A copy, which has none of the lookups that a snapshot builds on first use.
    state = ClusterState(dataclasses.replace(snapshot()))
    return [assess(state, workload) for workload in state.snapshot.workloads.values()]


def drill():
    return drills.drill(_ACTOR, Cluster.objects.get(), zones=ZONES[:1])


def workload_to_edit():
    """The one at the 90th percentile by replicas, among those that run with no rules."""
    plain = [each for each in snapshot().deployments.values() if not each.placement.keys() - {"maxUnavailable"}]
    return sorted(plain, key=lambda each: (each.replicas, each.key))[len(plain) * 9 // 10]


def preview(*key):
    result = previews.preview_edit(_ACTOR, Cluster.objects.get(), Key(*key), f"zones={ZONES[0]},{ZONES[1]} spread=hard")
    assert result.rollout["restarted"], result.rollout


def poll():
    before = Cluster.objects.get()
    sync.poll(before.name)
    after = Cluster.objects.get()
    assert after.revision != before.revision, after.error
