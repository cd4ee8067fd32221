"""Karpenter with its kwok provider. In the lost zone its launches succeed, and their nodes never join."""

import json
from collections import defaultdict
from contextlib import suppress
from itertools import count

from placement.engine.cluster import labels
from placement.kube.errors import NotFound
from placement.sandbox.processes import free_port
from tests.referees import cases
from tests.referees.cases import CASE, LOST_ZONE
from tests.referees.referee import BOOTING, Referee, node, room

_POOL = "karpenter.sh/nodepool"
_TYPE = "node.kubernetes.io/instance-type"
_CAPACITY_TYPE = "karpenter.sh/capacity-type"
_CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
_SIZES = {f"m-{cpus}": cpus for cpus in (2, 4, 8)}
_ROUNDS = 'karpenter_scheduler_scheduling_duration_seconds_count{controller="provisioner"}'


def _one_of(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


def _instance_types():
    """The lost zone is the dearest, so that the provider picks another where it may, as a cloud would."""
    return [
        {
            "name": name,
            "architecture": "amd64",
            "operatingSystems": ["linux"],
            "resources": room(cpus)["capacity"],
            "offerings": [
                {
                    "Price": cpus + 0.1 * (zone == LOST_ZONE),
                    "Requirements": [_one_of(_CAPACITY_TYPE, "on-demand"), _one_of(labels.ZONE, zone)],
                }
                for zone in "abc"
            ],
        }
        for name, cpus in _SIZES.items()
    ]


def _node_pool(case, pool):
    requirements = [_one_of(labels.ZONE, *pool.zones)]
    if pool.has_one_size:
        requirements.append(_one_of(_TYPE, f"m-{pool.cpus}"))
    claim = {
        "requirements": requirements,
        "taints": case.taints_of(pool),
        "startupTaints": [BOOTING],
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
    }
    spec = {
        "template": {"metadata": {"labels": case.labels_of(pool)}, "spec": claim},
        "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]},
    }
    if pool.weight:
        spec["weight"] = pool.weight
    if pool.more is not None:
        spec["limits"] = {
            pool.limit_on: str((len(pool.nodes) + pool.more) * (pool.cpus if pool.limit_on == "cpu" else 1))
        }
    return {
        "kind": "NodePool",
        "metadata": {"name": f"{case.name}-{pool.name}", "labels": {CASE: case.name}},
        "spec": spec,
    }


class Karpenter(Referee):
    name = "karpenter"
    settings = ("ZONEWISE_KARPENTER", "ZONEWISE_KARPENTER_SOURCE")
    definitions = ("pkg/apis/crds/karpenter.sh_*.yaml", "kwok/apis/crds/*.yaml")
    draw = staticmethod(cases.for_karpenter)
    _nudges = count()

    @staticmethod
    def company(case):
        """It counts the zones of every NodePool, or with Honor of those whose taints the pod tolerates."""
        untainted = {zone for pool in case.pools if not pool.is_dedicated for zone in pool.zones}
        return frozenset(untainted), frozenset(zone for pool in case.pools for zone in pool.zones)

    def nodes_of(self, case):
        found = super().nodes_of(case)
        for pool in case.pools:
            own = {_POOL: f"{case.name}-{pool.name}", _TYPE: f"m-{pool.cpus}", _CAPACITY_TYPE: "on-demand"}
            own |= case.labels_of(pool) | {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
            for number, zone in enumerate(pool.nodes):
                name = f"{case.name}-{pool.name}-{zone}{number}"
                found.append(node(name, zone, own, pool.cpus, case.taints_of(pool)))
                found[-1]["spec"]["providerID"] = f"sandbox://{name}"
        return found

    def before_events(self):
        self.define_kinds()
        node_class = {
            "apiVersion": "karpenter.kwok.sh/v1alpha1",
            "kind": "KWOKNodeClass",
            "metadata": {"name": "default"},
        }
        self.api.call("POST", "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses", node_class)
        self.sandbox.create(*(_node_pool(case, pool) for case in self.cases for pool in case.pools))
        file = self.processes.folder / "instance-types.json"
        file.write_text(json.dumps(_instance_types()))
        self.run(
            f"--instance-types-file-path={file}",
            f"--metrics-port={self.metrics_port}",
            f"--health-probe-port={free_port()}",
            "--batch-max-duration=3s",
            DISABLE_LEADER_ELECTION="true",
            DISABLE_CLUSTER_STATE_OBSERVABILITY="true",
        )
        self.wait(lambda: all(_is(pool, "Ready") for pool in self.api.items("NodePool")), "the NodePools to be ready")

    def _claims(self):
        return self.api.call("GET", _CLAIMS)["items"] if self.is_running else []

    def boot_nodes(self):
        # The provider gives the pods' requests as a launch's capacity, which would count too little toward a limit.
        for claim in self._claims():
            size = _SIZES.get(claim["metadata"]["labels"].get(_TYPE))
            if size and _is(claim, "Launched") and claim["status"]["capacity"].get("pods") != "110":
                url, body = f"{_CLAIMS}/{claim['metadata']['name']}/status", {"status": room(size)}
                self.api.call("PATCH", url, body, "application/merge-patch+json")
        super().boot_nodes()

    def boot(self, found):
        own = found["metadata"]["labels"]
        if "karpenter.sh/registered" in own:
            self.take_over(found, _SIZES[own[_TYPE]], {})

    def under_way(self):
        in_outage = {case.name for case in self.cases if not case.line}
        found = defaultdict(dict)
        for claim in self._claims():
            own = claim["metadata"]["labels"]
            never_joins = own[CASE] in in_outage and own.get(labels.ZONE) == LOST_ZONE
            found[own[CASE]][claim["metadata"]["name"]] = not _is(claim, "Launched" if never_joins else "Initialized")
        return found

    def look_again(self, pending):
        """It looks at Pending pods every 10 s, or when one changes. The first round may have begun before now."""
        if not self.is_running or not pending:
            return
        (before,) = self.counters(_ROUNDS)

        def has_looked():
            still_pending = self.api.items("Pod", fieldSelector="spec.nodeName=", limit=3)
            for pod in still_pending:
                with suppress(NotFound):
                    body = {"metadata": {"annotations": {"example.com/nudge": str(next(self._nudges))}}}
                    self.api.patch("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"], body)
            return not still_pending or self.counters(_ROUNDS)[0] >= before + 2

        self.wait(has_looked, "two rounds of Karpenter's")


def _is(found, condition):
    conditions = found.get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)
