"""Holds `capacity` against the real scheduler: `python -m tests.differential.capacity --clusters 20`.

Each cluster is built several times over in one control plane: once for each zone's loss with the nodes added, and once
for each loss with one of them left out.
"""

import argparse
import json
import sys
from collections import Counter
from dataclasses import dataclass, field

from placement.engine.capacity import sizing
from placement.engine.cluster.snapshot import Snapshot
from placement.kube import saved
from placement.sandbox import manifests as m
from placement.sandbox.api import path
from placement.sandbox.cluster import Sandbox, is_ready, is_unschedulable
from placement.sandbox.processes import wait_for
from tests.support.tight_clusters import TightCluster, daemon_set, one_by_one, with_one_fewer
from tests.support.world import World

_COPY = "sandbox.zonewise.io/copy"
_PATIENCE_SECONDS = 600


class _Copy:
    """The cluster in a namespace and on nodes of its own."""

    def __init__(self, world, cluster):
        self.api, self.cluster, self.namespace = world.api, cluster, world.namespace()
        self.nodes = {}
        self._retried, self._ready_at_retry = set(), None
        for name, (_, zone) in cluster.nodes.items():
            self._add_node(name, name, zone)
        own = {_COPY: self.namespace}
        self.api.create(daemon_set(self.namespace, nodeSelector=own))
        for app in cluster.apps:
            pod = app.pod | {"cpu": f"{app.millicores}m", "nodeSelector": own | app.pod.get("nodeSelector", {})}
            # The ReplicaSet adopts these, so that every copy starts from the same placement.
            for number, node in enumerate(app.nodes):
                node = f"{self.namespace}-{node}"
                self.api.create(m.pod(self.namespace, f"{app.name}-{number}", app.name, nodeName=node, **pod))
            self.api.create(m.workload("ReplicaSet", self.namespace, app.name, len(app.nodes), **pod))

    def _add_node(self, name, like, zone):
        name = f"{self.namespace}-{name}"
        self.api.create(self.cluster.node(name, like, zone, **{_COPY: self.namespace}))
        self.nodes[name] = zone

    def add(self, nodes):
        for number, (like, zone) in enumerate(nodes):
            self._add_node(f"more-{number}", like, zone)

    def _pods(self):
        pods = self.api.items("Pod", self.namespace)
        return [pod for pod in pods if pod["metadata"]["labels"]["app"] != "agent"], pods

    def is_up(self):
        own, pods = self._pods()
        are_owned = all(pod["metadata"].get("ownerReferences") for pod in own)
        has_daemons = len(pods) - len(own) == len(self.nodes)
        return self._is_complete(own) and has_daemons and are_owned and all(map(is_ready, pods))

    def _is_complete(self, pods):
        counts = Counter(pod["metadata"]["labels"]["app"] for pod in pods)
        return counts == {app.name: len(app.nodes) for app in self.cluster.apps}

    def snapshot(self, minor_version):
        lists = [self.api.call("GET", path(kind, self.namespace)) for kind in ("Pod", "ReplicaSet")]
        lists.append(self.api.call("GET", path("Node"), labelSelector=f"{_COPY}={self.namespace}"))
        return Snapshot(minor_version=minor_version).with_objects(saved.read(json.dumps(lists).encode()).objects)

    def is_at_rest(self):
        """A Pending pod may only be waiting for its next turn, so each is deleted until that changes nothing."""
        pods, _ = self._pods()
        has_settled = all(is_ready(pod) or is_unschedulable(pod) for pod in pods)
        if not self._is_complete(pods) or not has_settled or any(_uid(pod) in self._retried for pod in pods):
            return False
        pending, ready = list(filter(is_unschedulable, pods)), set(map(_uid, filter(is_ready, pods)))
        if not pending or ready == self._ready_at_retry:
            self._ready_at_retry = None
            return True
        self._retried, self._ready_at_retry = set(map(_uid, pending)), ready
        for pod in pending:
            self.api.delete("Pod", self.namespace, pod["metadata"]["name"])
        return False

    def pending_apps(self):
        return {pod["metadata"]["labels"]["app"] for pod in self._pods()[0] if not is_ready(pod)}


def _uid(pod):
    return pod["metadata"]["uid"]


def _await_all(copies, condition):
    waiting = list(copies)

    def all_done():
        waiting[:] = [copy for copy in waiting if not condition(copy)]
        return not waiting

    wait_for(all_done, condition.__name__, _PATIENCE_SECONDS, interval=0.3)


@dataclass
class Tally:
    clusters: int = 0
    nodes_added: int = 0
    outages: int = 0
    # Answers with one node left out: how many were tried, and in how many no outage left a pod Pending.
    one_fewer: int = 0
    luckier: int = 0
    faults: list[str] = field(default_factory=list)


def referee(world, seed, tally):
    cluster, sandbox = TightCluster(seed), world.sandbox
    first = _Copy(world, cluster)
    _await_all([first], _Copy.is_up)
    capacity = sizing.of(first.snapshot(int(world.api.connection.version().split(".")[1])))
    added = [(like.removeprefix(f"{first.namespace}-"), zone) for like, zone in one_by_one(capacity)]
    zones = [loss.zone for loss in capacity.losses]
    # Each is the node that is left out, if any, the nodes that are added, and the zone that is lost.
    trials = [(None, added, zone) for zone in zones]
    trials += [(node, rest, zone) for node, rest in with_one_fewer(added) for zone in zones if zone != node[1]]
    copies = [first, *(_Copy(world, cluster) for _ in trials[1:])]
    dying = []
    for copy, (_, nodes, zone) in zip(copies, trials, strict=True):
        copy.add(nodes)
        dying += [name for name in copy.nodes if copy.nodes[name] == zone]
    _await_all(copies, _Copy.is_up)

    short = {node: [] for node, _, _ in trials}
    for nodes_stay in (True, False):
        if nodes_stay:
            sandbox.kill(dying)
        else:
            # A scheduler that has just started has heard of every deletion.
            with sandbox.scheduler_held():
                sandbox.delete_nodes(dying)
        _await_all(copies, _Copy.is_at_rest)
        for copy, (node, _, zone) in zip(copies, trials, strict=True):
            excused = {each.name for each in capacity.unfixable if zone in each.zones and (each.lasting or nodes_stay)}
            short[node] += [f"{app} without {zone}" for app in sorted(copy.pending_apps() - excused)]

    if left_pending := short.pop(None):
        tally.faults.append(f"Seed {seed}: with {added} added, these stay Pending: {left_pending}")
    spare = [node for node, pending in short.items() if not pending]
    if spare and cluster.is_even:
        tally.faults.append(f"Seed {seed}: {spare} could go, although the order of the pods decides nothing")
    tally.clusters += 1
    tally.nodes_added += len(added)
    tally.outages += len(zones)
    tally.one_fewer += len(short)
    tally.luckier += len(spare)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential.capacity", description=__doc__)
    parser.add_argument("--clusters", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster; each further one takes the next")
    options, tally = parser.parse_args(), Tally()
    with Sandbox(start_delay=0, stop_delay=0) as sandbox:
        for seed in range(options.seed, options.seed + options.clusters):
            world = World(sandbox)
            referee(world, seed, tally)
            print(f"After seed {seed}: {tally}", file=sys.stderr)
            world.clear()
    print(*tally.faults, sep="\n")
    print(f"Clusters: {tally.clusters}. Nodes added: {tally.nodes_added}. Outages with all of them: {tally.outages}")
    print(f"With one fewer: {tally.one_fewer} tried, and the real scheduler was luckier in {tally.luckier}")
    print(f"Faults: {len(tally.faults)}")
    return 1 if tally.faults else 0


if __name__ == "__main__":
    sys.exit(main())
