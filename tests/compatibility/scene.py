"""A cluster with one workload for each thing that the upgrade tests do, and the requests that do them."""

from types import SimpleNamespace

from placement.sandbox import manifests as m
from tests.production.installation import frozen

LIVE = "live"
# The same cluster under a second name. One cluster's rebalances and drains take turns, and both are to be cut off.
TWIN = "twin"
SAVED = "saved"
OUT_OF_ZONE_A = "zones=b"
_EVERY_KIND = "ns,nodes,pods,deploy,sts,rs,jobs,pv,pvc,sc,pdb,hpa"
# Their replicas. Each has a spread rule, and no pod in zone c.
_LOPSIDED = {"rebalanced": 3, "planned": 3, "stalled-before": 3, "stalled-after": 3, "moving": 6}
# Each has two replicas and no rule.
_PLAIN = ("edited", "rolling", "stranded", "through-git", "batch-1", "batch-2", "batch-3")


class Scene:
    """Zones a, b and c are for all. Zones d and e are there to be drained, and hold one workload each."""

    def __init__(self, world, product):
        self.world, self.product = world, product
        self.saved_file = product.processes.folder / "saved.json"
        self._fill()
        self.saved_file.write_bytes(world.kubectl("get", _EVERY_KIND, "-A", "-o", "json"))

    def _fill(self):
        world, namespace = self.world, self.world.ns
        for zone in "de":
            world.nodes(zone, per_zone=1, taints=[{"key": zone, "effect": "NoSchedule"}])
            self._deploy(self._manifest(f"in-{zone}", 2, tolerations=[{"key": zone, "operator": "Exists"}]))
        world.nodes("a", per_zone=1)
        self._deploy(*(self._manifest(name, 2) for name in _PLAIN))
        world.nodes("b", per_zone=1)
        self._deploy(*(self._manifest(name, count, rules=[m.sound_spread(name)]) for name, count in _LOPSIDED.items()))
        world.nodes("c", per_zone=1, extra_labels={"topology.kubernetes.io/region": "north"})
        world.deploy("crowded", 3, pending=2, affinity=m.in_zones("a") | m.apart("crowded"))
        for name, zone in (("left", "a"), ("right", "b")):
            world.stateful(name, 1, affinity=m.in_zones(zone))
        world.sandbox.create(
            m.budget(namespace, "crowded", "crowded", minAvailable=1), m.autoscaler(namespace, "crowded", 5)
        )

    def _manifest(self, name, replicas, **more):
        return m.deployment(self.world.ns, name, replicas, cpu="10m", **more)

    def _deploy(self, *manifests):
        self.world.sandbox.create(*manifests)
        for manifest in manifests:
            self.world.settle(self.key(manifest["metadata"]["name"]))

    def key(self, name):
        return SimpleNamespace(namespace=self.world.ns, kind="Deployment", name=name)

    def zones(self, name):
        return self.world.zones(self.key(name))

    def without_scheduler(self):
        """No new pod gets a node, so rollouts and moves stay under way."""
        return frozen(self.world.sandbox.control_plane.processes, "kube-scheduler")

    def post(self, path, status=201, **body):
        return self.product.api("POST", path, body, status)

    def workload(self, name):
        query = f"cluster={LIVE}&namespace={self.world.ns}&name={name}"
        (workload,) = self.product.api("GET", f"workloads/?{query}")["results"]
        return workload

    def start_apply(self, name, **edit):
        return self.post(f"workloads/{self.workload(name)['id']}/apply/", 202, **edit)

    def plan(self, name, **guards):
        self.post(f"clusters/{LIVE}/sync/", 200)
        return self.post("plans/", cluster=LIVE, guards=guards, **vars(self.key(name)))

    def start_plan(self, plan):
        return self.post(f"plans/{plan['id']}/run/", 202)

    def start_drain(self, zone):
        self.post(f"clusters/{TWIN}/sync/", 200)
        return self.start_plan(self.post("drains/", cluster=TWIN, zone=zone))

    def start_restore(self, zone):
        return self.post("restores/", 202, cluster=TWIN, zone=zone)

    def start_default(self, name, *workloads):
        selector = f"app in ({','.join(workloads)})"
        default = self.post("defaults/", cluster=LIVE, name=name, selector=selector, constraints=OUT_OF_ZONE_A)
        batch = self.post(f"defaults/{default['id']}/preview/")
        return self.post(f"batches/{batch['id']}/apply/", 202, at_once=1)

    def finish(self, *jobs, state="succeeded"):
        for job in jobs:
            ended = self.product.finished(job)
            assert ended["state"] == state, ended

    def fail_a_change_and_a_move(self, stalled):
        """A failed job's result and steps have fields of their own, and a failed move leaves a back-off."""
        stranding = self.start_apply("stranded", constraints="zones=d", force=True, deadline=1)
        self.finish(stranding, state="failed")
        with self.without_scheduler():
            self.finish(self.start_plan(self.plan(stalled, ready_timeout_seconds=1)), state="failed")
