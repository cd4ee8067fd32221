"""A small random cluster whose nodes are nearly full of pods of several priorities, and the pods offered to it."""

from random import Random

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from placement.sandbox import manifests as m
from tests.differential.random_cluster import bound_pair
from tests.differential.recording import PACKING_SCHEDULER

NAMESPACE = "red"
DRIVER = "disk.sandbox.zonewise.io"
EBS = "ebs.csi.aws.com"
# The newcomers that are sent to a node picked by the seed. Those after them are small, and go where they score best.
FORCED = 22
NEWCOMERS = 30
_APPS = ["web", "db", "cache", "queue"]
_OF_RESIDENTS = [-10, -10, 0, 0, 0, 10, 20, 1000]
# No kubelet gives a newcomer a start time, so each has a priority of its own, and no two victims are ever equal.
_OF_NEWCOMERS = [priority for priority in range(-5, 40) if priority % 10]
# A pod that waits for its volume has a node only in the scheduler's memory, so no later one may outrank it.
# It never preempts, because it would stay nominated to that node as well, and count twice.
_OF_WAITERS = range(100, 100 + NEWCOMERS)


def lasting_objects():
    for value in {*_OF_RESIDENTS, *_OF_NEWCOMERS, *_OF_WAITERS}:
        policy = "Never" if value % 9 == 4 or value in _OF_WAITERS else "PreemptLowerPriority"
        yield {"kind": "PriorityClass", "metadata": {"name": f"p{value}"}, "value": value, "preemptionPolicy": policy}
    yield m.storage_class("limited") | {"provisioner": DRIVER}


class CrowdedCluster:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.nodes, self.residents, self.storage = [], [], []
        self._shared_claims = []
        self._single_pod_claims = set()
        for number in range(random.randint(3, 6)):
            self._add_node(f"n{number}", "abc"[number % 3])
        self.statuses = [self._status(minute) for minute in random.sample(range(600), len(self.residents))]
        # How many disruptions the budget of each app allows.
        self.allowed = {app: random.choice([0, 0, 1, 2]) for app in random.sample(_APPS, 2)}
        self.storage += [m.budget(NAMESPACE, app, app, minAvailable=0) for app in self.allowed]
        priorities = random.sample(_OF_NEWCOMERS, NEWCOMERS)
        self.newcomers = [self._newcomer(number, priority) for number, priority in enumerate(priorities)]

    def _add_node(self, name, zone):
        random = self.random
        cpu, memory = random.choice([3000, 4000, 4500]), random.choice([6, 8, 16])
        self.nodes.append(m.node(name, zone, cpu=f"{cpu}m", memory=f"{memory}Gi", pods=random.choice([8, 110, 110])))
        drivers = [
            {
                "name": driver,
                "nodeID": name,
                "allocatable": random.choice([None, *({"count": n} for n in (1, 2, 2, 3))]),
            }
            for driver in (DRIVER, EBS)
        ]
        if random.random() < 0.9:
            self.storage.append({"kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}})
        for _ in range(7):
            millicores = random.choice([250, 500, 500, 750, 1000, 1500])
            if millicores <= cpu - 100:
                cpu -= millicores
                pod = self._pod(f"resident-{len(self.residents)}", random.choice(_OF_RESIDENTS), millicores, rate=0.3)
                pod["spec"]["nodeName"] = name
                self.residents.append(pod)

    def _status(self, minute):
        ready = {"type": "Ready", "status": str(self.random.random() < 0.85)}
        return {
            "phase": "Running",
            "startTime": f"2020-01-01T{minute // 60:02}:{minute % 60:02}:00Z",
            "conditions": [ready],
        }

    def _newcomer(self, number, priority):
        random, name = self.random, f"newcomer-{number}"
        if number >= FORCED:
            small = {"cpu": random.choice(["10m", "30m"]), "memory": random.choice(["16Mi", "200Mi"])}
            return m.pod(NAMESPACE, name, **small, priorityClassName=f"p{priority}", schedulerName=PACKING_SCHEDULER)
        pod = self._pod(name, priority, random.choice([50, 50, 400, 750, 1000, 1500, 2500]), rate=1)
        if any(each["metadata"]["name"] == name and each["spec"].get("storageClassName") for each in self.storage):
            pod["spec"]["priorityClassName"] = f"p{_OF_WAITERS[-1 - number]}"
        if random.random() < 0.3:
            pod["spec"]["schedulerName"] = PACKING_SCHEDULER
        return pod

    def _pod(self, name, priority, millicores, rate):
        """`rate` scales the chance of each rule."""
        random = self.random
        app, other = random.choice(_APPS), random.choice(_APPS)
        memory = random.choice(["128Mi", "512Mi", "1Gi"])
        pod = m.pod(NAMESPACE, name, app, cpu=f"{millicores}m", memory=memory, priorityClassName=f"p{priority}")
        spec, draw = pod["spec"], random.random() / rate
        if draw < 0.15:
            spec["affinity"] = m.apart(other, random.choice([labels.HOSTNAME, labels.HOSTNAME, labels.ZONE]))
        elif draw < 0.22:
            spec["affinity"] = {"podAffinity": {REQUIRED: m.apart(other, labels.HOSTNAME)["podAntiAffinity"][REQUIRED]}}
        elif draw < 0.35:
            spec["topologySpreadConstraints"] = [m.spread(app, random.choice([labels.ZONE, labels.HOSTNAME]))]
        elif draw < 0.42:
            spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        claims = dict.fromkeys(
            self._claim(f"{name}{suffix}") for suffix in ("", "-more")[: random.choice([0, 0, 1, 1, 2])]
        )
        spec["volumes"] = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
        return pod

    def _claim(self, name):
        random = self.random
        draw = random.random()
        if draw < 0.3 and self._shared_claims:
            shared = random.choice(self._shared_claims)
            # Residents bypass the scheduler, which would never let two of them have such a claim.
            if not (name.startswith("resident") and shared in self._single_pod_claims):
                return shared
        if draw < 0.45 and not name.endswith("-more"):
            self.storage.append(m.claim(NAMESPACE, name, "limited"))
            return name
        volume, claim = bound_pair(NAMESPACE, name)
        if draw < 0.6:
            del volume["spec"]["csi"]
            volume["spec"]["awsElasticBlockStore"] = {"volumeID": f"vol-{len(self.storage)}"}
        elif draw < 0.66:
            volume["spec"]["accessModes"] = claim["spec"]["accessModes"] = ["ReadWriteOncePod"]
            self._single_pod_claims.add(name)
        self.storage += [volume, claim]
        self._shared_claims.append(name)
        return name
