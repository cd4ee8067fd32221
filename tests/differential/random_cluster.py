"""A small random cluster, and the pods that are then offered to its scheduler one by one."""

from random import Random

from placement.engine.cluster import labels
from placement.sandbox import manifests
from tests.differential import random_rules
from tests.differential.random_rules import NAMESPACES, NODE_LABELS, POD_LABELS, some, sometimes

GPU = "example.invalid/gpu"
_TAINTS = [
    {"key": "dedicated", "value": "db", "effect": "NoSchedule"},
    {"key": "dedicated", "value": "batch", "effect": "NoExecute"},
    {"key": "spot", "effect": "NoSchedule"},
    {"key": "slow", "effect": "PreferNoSchedule"},
    {"key": "old", "effect": "PreferNoSchedule"},
]
_TOLERATIONS = [
    *_TAINTS,
    {"operator": "Exists"},
    {"operator": "Exists", "effect": "NoSchedule"},
    {"key": "dedicated", "operator": "Exists"},
    {"key": "dedicated", "value": "db"},
    {"key": "dedicated", "operator": "Exists", "effect": "NoExecute"},
    {"key": labels.UNSCHEDULABLE_TAINT, "operator": "Exists"},
]
_REVISION = {labels.TEMPLATE_HASH: "1"}


def lasting_objects():
    """What every cluster shares."""
    for name, own_labels in NAMESPACES.items():
        yield {"kind": "Namespace", "metadata": {"name": name, "labels": own_labels}}
    overhead = {"podFixed": {"cpu": "900m", "memory": "1Gi"}}
    yield {"kind": "RuntimeClass", "metadata": {"name": "heavy"}, "handler": "heavy", "overhead": overhead}
    yield manifests.storage_class("anywhere")
    yield manifests.storage_class("immediate", waits=False)
    yield manifests.storage_class("two-zones", zones=["a", "b"])
    terms = [{labels.ZONE: ["c"]}, {labels.ZONE: ["a", "b"], "disk": ["ssd"]}]
    yield manifests.storage_class("two-terms") | {
        "allowedTopologies": [
            {"matchLabelExpressions": [{"key": key, "values": values} for key, values in term.items()]}
            for term in terms
        ]
    }
    # Its pods get the scheduler's default spread rules.
    yield manifests.deployment("red", "web", 1)
    replica_set = manifests.workload("ReplicaSet", "red", "web", 1, pod_labels=_REVISION)
    replica_set["metadata"] |= {"name": "web-1", "ownerReferences": [_owner("Deployment", "web")]}
    replica_set["spec"]["selector"]["matchLabels"] |= _REVISION
    yield replica_set


def _owner(kind, name):
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}


class RandomCluster:
    def __init__(self, seed, newcomers):
        self.random = random = Random(seed)
        # Spread's finer points decide a case only when little else stands in the pod's way.
        self.about_spread = seed % 3 == 2
        self.node_names = [f"n{number}" for number in range(random.randint(4, 10))]
        self.storage = []
        self._bound_claims = {namespace: [] for namespace in NAMESPACES}
        self.nodes = [self._node(name) for name in self.node_names]
        self.residents = [
            self._pod(f"resident-{number}", rate=0.4)
            for number in range(random.randint(5, 25) + 15 * self.about_spread)
        ]
        for pod in self.residents:
            pod["spec"]["nodeName"] = random.choice(self.node_names)
        self.fates = random.choices(
            ["Running", "Terminating", "Succeeded", "Failed"], [6, 2, 1, 1], k=len(self.residents)
        )
        self.newcomers = [self._pod(f"newcomer-{number}", rate=1) for number in range(newcomers)]

    def _node(self, name):
        random = self.random
        own_labels = {key: random.choice(values) for key, values in NODE_LABELS.items() if random.random() < 0.88}
        own_labels |= sometimes(
            random, **{labels.REGION: (0.3, "north"), labels.LEGACY_ZONE: (0.15, random.choice("ab"))}
        )
        node = manifests.node(
            name,
            None,
            cpu=random.choice(["2", "3500m", "4", "8"]),
            memory=random.choice(["4Gi", "6G", "16Gi"]),
            pods=random.choice([3, 6, 110, 110, 110]),
            extra_labels=own_labels,
            taints=some(random, _TAINTS) if random.random() < 0.35 else [],
        )
        if self.about_spread:
            node["status"]["allocatable"] = {"cpu": "16", "memory": "64Gi", "pods": "110"}
        if random.random() < 0.05:
            del node["metadata"]["labels"][labels.HOSTNAME]
        node["status"]["allocatable"] |= sometimes(random, **{GPU: (0.5, "2"), "ephemeral-storage": (0.8, "10Gi")})
        if random.random() < 0.12:
            node["spec"]["unschedulable"] = True
            # The node lifecycle controller adds the taint only a moment later.
            node["spec"]["taints"] += [{"key": labels.UNSCHEDULABLE_TAINT, "effect": "NoSchedule"}] * random.randint(
                0, 1
            )
        return node

    def _container(self, name, cpus, port_chance):
        random = self.random
        amounts = sometimes(
            random,
            cpu=(0.8, random.choice(cpus)),
            memory=(0.7, random.choice(["64Mi", "100M", "256Mi", "256Mi", "1.5Gi"])),
            **{"ephemeral-storage": (0.04, "6Gi")},
        )
        resources = {"limits" if random.random() < 0.15 else "requests": amounts}
        if random.random() < 0.05:
            resources["limits"] = resources.get("limits", {}) | {GPU: random.choice("12")}
        number = random.choice([80, 80, 80, 443])
        port = {"containerPort": number, "hostPort": number} | sometimes(
            random, protocol=(0.25, "UDP"), hostIP=(0.5, random.choice(["10.0.0.1", "10.0.0.2"]))
        )
        ports = sometimes(random, ports=(port_chance, [port]))
        return {"name": name, "image": "example.invalid/app:1", "resources": resources, **ports}

    def _containers(self):
        random = self.random
        spec = {"containers": [self._container("app", ["0", "50m", "100m", "0.25", "500m", "1"], 0.25)]}
        if random.random() < 0.2:
            spec["containers"].append(self._container("helper", ["50m", "500m"], 0))
        if random.random() < 0.25:
            spec["initContainers"] = [
                self._container(f"init-{number}", ["100m", "700m", "1500m"], 0.25)
                | sometimes(random, restartPolicy=(0.5, "Always"))
                for number in range(random.randint(1, 3))
            ]
        elif random.random() < 0.08:
            spec["containers"] = [self._container("app", ["100m"], 0) | {"resources": {}}]
            spec["resources"] = {random.choice(["requests", "limits"]): {"cpu": "1500m", "memory": "2Gi"}}
        return spec | sometimes(random, runtimeClassName=(0.08, "heavy"), hostNetwork=(0.05, True))

    def _pod(self, name, rate):
        """`rate` scales the chance of each affinity rule."""
        random = self.random
        namespace = random.choices(list(NAMESPACES), [6, 2, 1])[0]
        [app] = random.choices(POD_LABELS["app"], [5, 3, 1, 1])
        own_labels = {"app": app} | {
            key: random.choice(POD_LABELS[key]) for key in ("tier", "revision") if random.random() < 0.8
        }
        metadata = {"namespace": namespace, "name": name, "labels": own_labels}
        if (namespace, app) == ("red", "web") and random.random() < 0.7:
            metadata |= {"labels": own_labels | _REVISION, "ownerReferences": [_owner("ReplicaSet", "web-1")]}
        selected = random.choice([labels.ZONE, "disk"])
        if self.about_spread:
            spec = manifests.template(app, rules=random_rules.spread_rules(random, app, [1, 1, 2]))["spec"] | sometimes(
                random,
                nodeSelector=(0.4, {selected: random.choice(NODE_LABELS[selected])}),
                tolerations=(0.3, some(random, _TOLERATIONS, 3)),
            )
            return {"kind": "Pod", "metadata": metadata, "spec": spec}
        spec = self._containers() | sometimes(
            random,
            nodeSelector=(0.12, {selected: random.choice(NODE_LABELS[selected])}),
            tolerations=(0.45, some(random, _TOLERATIONS, 3)),
        )
        spec["affinity"] = random_rules.affinity(random, app, self.node_names, rate)
        spec["topologySpreadConstraints"] = random_rules.spread_rules(random, app, [0, 0, 0, 1, 1, 2, 3])
        if random.random() < 0.3:
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": self._claim(namespace, name)}}]
        return {"kind": "Pod", "metadata": metadata, "spec": spec}

    def _claim(self, namespace, name):
        random, shared = self.random, self._bound_claims[namespace]
        draw = random.random()
        if draw < 0.3 and shared:
            return random.choice(shared)
        if draw < 0.65:
            self._bind(namespace, name)
            shared.append(name)
        elif draw < 0.96:
            [class_name] = random.choices(
                ["anywhere", "two-zones", "two-terms", "immediate", "absent"], [2, 5, 5, 3, 1]
            )
            self.storage.append(manifests.claim(namespace, name, class_name))
        return name

    def _bind(self, namespace, name):
        random = self.random
        volume, claim = bound_pair(namespace, name)
        volume["spec"]["accessModes"] = claim["spec"]["accessModes"] = [
            random.choice(["ReadWriteOnce", "ReadWriteOncePod"])
        ]
        if random.random() < 0.5:
            volume["spec"]["nodeAffinity"] = {"required": random_rules.node_terms(random, self.node_names)}
        zones = "__".join(some(random, NODE_LABELS[labels.ZONE]))
        volume["metadata"]["labels"] = sometimes(
            random, **{labels.ZONE: (0.35, zones), labels.LEGACY_ZONE: (0.25, zones), labels.REGION: (0.1, "north")}
        )
        self.storage += [volume, claim]


def bound_pair(namespace, name):
    """A volume and its claim, as the volume controller leaves them."""
    claim = manifests.claim(namespace, name, volumeName=name)
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    return manifests.volume(name, None), claim
