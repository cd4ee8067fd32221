"""A seeded large cluster, as the objects that its controllers and kubelets would have left."""

import random
import uuid
from collections import Counter

from placement.engine.cluster import labels
from placement.engine.cluster.rules import PREFERRED
from placement.kube import decode_pods
from placement.sandbox import manifests
from tests.benchmarks import bulk

ZONES = ("zone-a", "zone-b", "zone-c")
_BATCH_TAINT = {"key": "dedicated", "value": "batch", "effect": "NoSchedule"}
_DEPLOYMENTS_A_NAMESPACE = 30
_UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "No node fits."}


def _prefers_apart(app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": labels.HOSTNAME}
    return {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}


def _rules(*rules):
    return {"topologySpreadConstraints": list(rules)}


def _sound(app, **more):
    return _rules(manifests.sound_spread(app, **more), manifests.sound_spread(app, labels.HOSTNAME, hard=False))


# Each style's share of the Deployments in percent, and its part of the pod spec.
STYLES = {
    "no-rules": (30, lambda app: {}),
    "hard": (18, _sound),
    "soft": (15, lambda app: _sound(app, hard=False)),
    "chart": (10, lambda app: _rules(manifests.spread(app))),
    "prefers-apart": (10, lambda app: {"affinity": _prefers_apart(app)}),
    "apart": (5, lambda app: {"affinity": manifests.apart(app, labels.HOSTNAME)}),
    "batch": (4, lambda app: {"nodeSelector": {"pool": "batch"}, "tolerations": [_BATCH_TAINT]}),
    "one-zone": (3, lambda app: {"affinity": manifests.in_zones(ZONES[0])}),
    "skewed": (3, _sound),
    "wrong-selector": (1, lambda app: _rules(manifests.spread("another"))),
    "wrong-key": (0.5, lambda app: _rules(manifests.spread(app, "zone"))),
    "too-large": (0.5, _sound),
}


class Fleet:
    def __init__(self, nodes, deployments, pods):
        self.random = random.Random(0)
        self.sizes = nodes, deployments, pods
        self.nodes_in = {}
        # Filled in as the objects are made.
        self.node_names, self.bound_pods = [], []

    def objects(self):
        nodes, deployments, pods = self.sizes
        yield from map(self._node, range(nodes))
        # Most workloads are small and a few have hundreds of pods.
        weights = [self.random.lognormvariate(0, 1.1) for _ in range(deployments)]
        extra = Counter(self.random.choices(range(deployments), weights, k=pods - deployments))
        for number in range(deployments):
            namespace = f"team-{number // _DEPLOYMENTS_A_NAMESPACE}"
            if number % _DEPLOYMENTS_A_NAMESPACE == 0:
                yield self._stored({"kind": "Namespace", "metadata": {"name": namespace}})
            yield from self._workload(namespace, f"service-{number}", 1 + extra[number])

    def _stored(self, manifest, owner=None):
        metadata = manifest["metadata"]
        metadata |= {"uid": str(uuid.UUID(int=self.random.getrandbits(128))), "creationTimestamp": bulk.CREATED}
        if owner:
            identity = {key: owner["metadata"][key] for key in ("name", "uid")}
            metadata["ownerReferences"] = [
                {"apiVersion": "apps/v1", "kind": owner["kind"], "controller": True, **identity}
            ]
        if "status" in manifest:
            metadata["generation"] = 1
            metadata["managedFields"] = [
                bulk.managed_fields("writer", metadata={"labels": metadata["labels"]}, spec=manifest["spec"]),
                bulk.managed_fields("reporter", status=manifest["status"]),
            ]
        return manifest

    def _node(self, number):
        name, zone, pool = f"node-{number:04}", ZONES[number % 3], "batch" if number % 20 == 0 else "general"
        cores = self.random.choice((16, 16, 32))
        node = manifests.node(
            name,
            zone,
            cpu=str(cores),
            memory=f"{4 * cores}Gi",
            extra_labels={"pool": pool, labels.REGION: "region", "node.kubernetes.io/instance-type": f"m-{cores}"},
            taints=[_BATCH_TAINT] * (pool == "batch"),
        )
        node["spec"]["unschedulable"] = number % 97 == 96
        node["status"]["images"] = bulk.node_images()
        self.nodes_in.setdefault((pool, zone), []).append(name)
        self.node_names.append(name)
        return self._stored(node)

    def _workload(self, namespace, app, replicas):
        [style] = self.random.choices(list(STYLES), [share for share, _ in STYLES.values()])
        cpu = "64" if style == "too-large" else self.random.choice(("50m", "100m", "250m", "500m", "1"))
        spec = {
            "containers": [bulk.container(app, cpu, self.random.choice(("128Mi", "512Mi", "1Gi", "2Gi")))],
            "volumes": [{"name": "config", "configMap": {"name": app}}],
            **STYLES[style][1](app),
            **self._priority(app),
        }
        own_labels = {"app": app, "app.kubernetes.io/part-of": namespace, "app.kubernetes.io/managed-by": "Helm"}
        revision = {labels.TEMPLATE_HASH: f"{self.random.getrandbits(40):010x}"}
        running = 0 if style in ("too-large", "wrong-key") else replicas
        status = {"observedGeneration": 1, "replicas": replicas, "readyReplicas": running, "availableReplicas": running}

        def controller(kind, name, more_labels, owner=None):
            template = {"metadata": {"labels": own_labels | more_labels}, "spec": spec}
            manifest = {
                "kind": kind,
                "metadata": {"namespace": namespace, "name": name, "labels": own_labels | more_labels},
                "spec": {
                    "replicas": replicas,
                    "selector": {"matchLabels": {"app": app} | more_labels},
                    "template": template,
                },
                "status": status if owner else status | {"updatedReplicas": replicas},
            }
            return self._stored(manifest, owner)

        yield (deployment := controller("Deployment", app, {}))
        yield (replica_set := controller("ReplicaSet", f"{app}-{revision[labels.TEMPLATE_HASH]}", revision, deployment))
        for number, node in enumerate(self._places(style, replicas) if running else [None] * replicas):
            yield self._pod(replica_set, f"{number:05}", node)
        yield self._service(namespace, app)
        if self.random.random() < 0.3:
            yield self._stored(manifests.budget(namespace, app, app, maxUnavailable=1))
        if self.random.random() < 0.2:
            yield self._stored(manifests.autoscaler(namespace, app, 2 * replicas))

    def _service(self, namespace, app):
        """One in five is routed by zone."""
        annotations = {labels.TOPOLOGY_MODE: "Auto"} if app.endswith("1") else {}
        preference = {"trafficDistribution": "PreferClose"} if app.endswith("6") else {}
        service = manifests.service(namespace, app, annotations, **preference)
        # Its identity draws no random number, so that the workloads are the same with and without Services.
        service["metadata"] |= {"uid": str(uuid.uuid5(uuid.NAMESPACE_DNS, app)), "creationTimestamp": bulk.CREATED}
        return service

    def _priority(self, app):
        return {}

    def _places(self, style, replicas):
        zones = {"one-zone": ZONES[:1], "skewed": ZONES[:2]}.get(style) or self.random.sample(ZONES, 3)
        pool = "batch" if style == "batch" else "general"
        start = self.random.randrange(10**6)
        for number in range(replicas):
            zone = self.random.choice(zones) if style == "no-rules" else zones[number % len(zones)]
            nodes = self.nodes_in.get((pool, zone)) or self.nodes_in[pool, ZONES[0]]
            yield nodes[(start + number) % len(nodes)]

    def _pod(self, replica_set, suffix, node):
        metadata, template = replica_set["metadata"], replica_set["spec"]["template"]
        tolerations = [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            for key in ("not-ready", "unreachable")
        ]
        spec = template["spec"] | {
            "volumes": [*template["spec"]["volumes"], bulk.token_volume(suffix)],
            "tolerations": template["spec"].get("tolerations", []) + tolerations,
            "serviceAccountName": "default",
            "nodeName": node or "",
        }
        running = bulk.running_status(metadata["labels"]["app"], ready=self.random.random() > 0.01)
        pod = {
            "kind": "Pod",
            "metadata": {
                "namespace": metadata["namespace"],
                "name": f"{metadata['name']}-{suffix}",
                **template["metadata"],
            },
            "spec": spec,
            "status": running if node else {"phase": "Pending", "conditions": [_UNSCHEDULABLE]},
        }
        if node:
            self.bound_pods.append((metadata["namespace"], pod["metadata"]["name"]))
        return self._stored(pod, replica_set)


class FullFleet(Fleet):
    """The same mix as an autoscaler would keep it: on nodes no larger than their pods need, in Karpenter's pools."""

    def objects(self):
        nodes, millicores = [], Counter()
        for manifest in super().objects():
            if manifest["kind"] == "Node":
                nodes.append(manifest)
                continue
            if manifest["kind"] == "Pod":
                (container,) = manifest["spec"]["containers"]
                requests = decode_pods.amounts(container["resources"]["requests"])
                millicores[manifest["spec"]["nodeName"]] += requests["cpu"]
            yield manifest
        for node in nodes:
            cores = 2 * (millicores[node["metadata"]["name"]] // 2000 + 1)
            room = {"cpu": str(cores), "memory": f"{6 * cores}Gi", "pods": "110"}
            node["status"] |= {"allocatable": room, "capacity": room}
            own = node["metadata"]["labels"]
            own |= {"node.kubernetes.io/instance-type": f"m-{cores}", "karpenter.sh/nodepool": own["pool"]}
            yield node
        for pool, taints in (("general", []), ("batch", [_BATCH_TAINT])):
            template = {"metadata": {"labels": {"pool": pool}}, "spec": {"taints": taints}}
            yield self._stored({"kind": "NodePool", "metadata": {"name": pool}, "spec": {"template": template}})

    def _priority(self, app):
        """One Deployment in ten is important, and another gives way."""
        return {"priority": {"3": 1000, "7": -5}.get(app[-1], 0)}
