"""Cluster Autoscaler with its kwok provider. In the lost zone a group's growth fails, and it backs off."""

import json
import time
from collections import Counter

from placement.engine.cluster import labels
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.objects import Taint
from placement.kube import decode_pods
from tests.referees import cases
from tests.referees.cases import CASE, LOST_ZONE, PER_ZONE, SPANNING
from tests.referees.referee import BOOTED, BOOTING, Referee, node, room

_GROUP = "cluster-autoscaler.kwok.nodegroup/name"
_MOST = "cluster-autoscaler.kwok.nodegroup/max-count"
# An unready node that is younger is taken to be on its way. The default is 15 minutes.
_STARTUP_SECONDS = 20
_LOOPS = 'cluster_autoscaler_function_duration_seconds_count{function="main"}'
_ATTEMPTS = ("cluster_autoscaler_scaled_up_nodes_total", "cluster_autoscaler_failed_scale_ups_total")
# It leaves pods alone for their first 2 s, and a loop in which it does nothing takes a second.
_IDLE_LOOPS = 4


def _group_of(case, pool, zone):
    return f"{case.name}-{pool.name}" + (f"-{zone}" if pool.shape == PER_ZONE else "")


def _most(pool):
    """Returns the maximum of each of the pool's groups."""
    return (max(map(pool.nodes.count, pool.zones)) if pool.shape == PER_ZONE else len(pool.nodes)) + pool.more


def _labels(case, pool):
    key = "cloud.google.com/gke-nodepool" if pool.shape == PER_ZONE else "eks.amazonaws.com/nodegroup"
    return case.labels_of(pool) | {key: pool.name}


def _member(case, pool, zone, name):
    manifest = node(name, zone, _labels(case, pool), pool.cpus, case.taints_of(pool))
    manifest["metadata"]["annotations"] = {_GROUP: _group_of(case, pool, zone), _MOST: str(_most(pool))}
    manifest["spec"]["providerID"] = f"kwok:{name}"
    return manifest


def _templates(case, pool):
    for zone in pool.zones if pool.shape == PER_ZONE else pool.zones[-1]:
        template = _member(case, pool, zone, _group_of(case, pool, zone))
        del template["metadata"]["labels"][BOOTED]
        template["spec"]["taints"].append(BOOTING)
        yield {"apiVersion": "v1", **template}


def _dying(case):
    return 0 if case.line else case.node_zones.count(LOST_ZONE)


class ClusterAutoscaler(Referee):
    name = "cluster-autoscaler"
    settings = ("ZONEWISE_CLUSTER_AUTOSCALER",)
    draw = staticmethod(cases.for_cluster_autoscaler)

    @staticmethod
    def company(case):
        """It judges the health of the whole cluster."""
        return _dying(case) > max(3, 0.45 * len(case.node_zones))

    def nodes_of(self, case):
        members = [
            _member(case, pool, zone, f"{case.name}-{pool.name}-{zone}{number}")
            for pool in case.pools
            for number, zone in enumerate(pool.nodes)
        ]
        return [*super().nodes_of(case), *members]

    def stated_pools(self, case):
        """What an admin would state: zones and maximum, and for a group with no node what one is like."""
        found = []
        for pool in case.pools:
            likeness = {
                "allocatable": decode_pods.amounts(room(pool.cpus)["allocatable"]),
                "labels": _labels(case, pool),
                "taints": tuple(Taint(**taint) for taint in case.taints_of(pool)),
            }
            most = {"max_per_zone" if pool.shape == PER_ZONE else "max_nodes": _most(pool)}
            found.append(StatedPool(pool.name, tuple(pool.zones), **most, **({} if pool.nodes else likeness)))
        return found

    def before_workloads(self):
        if not self.company(self.cases[0]):
            # Cases that are each healthy enough must be so together, too.
            short = sum(3 * _dying(case) - len(case.node_zones) for case in self.cases)
            self.sandbox.create(*(node(f"idle-{number}", "b", {}) for number in range(short)))
        self._nodes_made_at = time.monotonic()

    def before_events(self):
        templates = [each for case in self.cases for pool in case.pools for each in _templates(case, pool)]
        configuration = {
            "apiVersion": "v1alpha1",
            "readNodesFrom": "configmap",
            "configmap": {"name": "kwok-provider-templates"},
            "nodegroups": {"fromNodeAnnotationKey": _GROUP},
            "nodes": {"skipTaint": True},
        }
        listed = {"apiVersion": "v1", "kind": "List", "items": templates}
        for key, value in (("config", configuration), ("templates", listed)):
            body = {"metadata": {"name": f"kwok-provider-{key}"}, "data": {key: json.dumps(value)}}
            self.api.call("POST", "/api/v1/namespaces/kube-system/configmaps", body)
        self.run(
            "--cloud-provider=kwok",
            f"--kubeconfig={self.sandbox.kubeconfig}",
            f"--address=127.0.0.1:{self.metrics_port}",
            "--leader-elect=false",
            "--scale-down-enabled=false",
            "--scan-interval=1s",
            f"--max-node-startup-time={_STARTUP_SECONDS}s",
            "--kube-client-qps=200",
            "--kube-client-burst=200",
            KWOK_PROVIDER_MODE="local",
        )
        self.wait(lambda: self.counters(_LOOPS)[0], "Cluster Autoscaler's first loop")
        self.wait(lambda: time.monotonic() > self._nodes_made_at + _STARTUP_SECONDS, "the nodes to be old enough")

    def boot(self, found):
        own = found["metadata"]["labels"]
        case = next(case for case in self.cases if case.name == own[CASE])
        pool = next(pool for pool in case.pools if _labels(case, pool).items() <= own.items())
        new_labels = {labels.HOSTNAME: found["metadata"]["name"]}
        if pool.shape == SPANNING:
            # The cloud keeps such a group even over the zones that can give a machine.
            members = self.api.items(
                "Node", labelSelector=f"{BOOTED},{CASE}={case.name},eks.amazonaws.com/nodegroup={pool.name}"
            )
            in_zone = Counter(member["metadata"]["labels"][labels.ZONE] for member in members)
            alive = [zone for zone in pool.zones if case.line or zone != LOST_ZONE]
            new_labels[labels.ZONE] = min(alive, key=in_zone.__getitem__)
        self.take_over(found, pool.cpus, new_labels)

    def look_again(self, pending):
        """It grows one group a loop, so only loops in which it tries none show that it has done all it would."""
        if not self.is_running or not pending:
            return
        first_loop_with = {}

        def is_idle():
            loops, *attempts = self.counters(_LOOPS, *_ATTEMPTS)
            return loops >= first_loop_with.setdefault(sum(attempts), loops) + _IDLE_LOOPS

        self.wait(is_idle, "Cluster Autoscaler to be idle")
