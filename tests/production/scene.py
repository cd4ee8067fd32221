"""An apply and a rebalance side by side, held at their writes so that a fault strikes both at a known moment."""

import threading
from contextlib import contextmanager

from placement.engine.cluster.objects import Key
from placement.models import AppliedPolicy, Change, Job, Lock, Step
from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for

DROP = (0, None)


def write_of(method, path):
    if "dryRun" in path:
        return None
    return "patch" if method == "PATCH" else "eviction" if "/eviction" in path else None


def records():
    """What no fault may take away or alter."""
    settled = Change.objects.exclude(state=Change.State.INTENDED).values_list("pk", "action", "state", "summary")
    return {*settled, *AppliedPolicy.objects.values_list("namespace", "name", "constraints")}


class Gate:
    def __init__(self):
        self.holding = set()
        self.opened = threading.Event()

    def hold(self, name):
        self.holding.add(name)
        self.opened.wait()

    def await_holding(self, *names):
        wait_for(lambda: self.holding >= set(names), f"the gate to hold {names}")


class Scene:
    """`web` is to leave zone a, and `api` to give its new zone c a pod."""

    def __init__(self, site, world):
        self.site, self.world, self.proxy = site, world, site.proxy
        self.proxy.answered.clear()
        self.gate = Gate()
        world.nodes("ab", per_zone=1)
        self.manifests = [
            m.deployment(world.ns, "web", 2, affinity=m.in_zones("a"), spec={"strategy": {"type": "Recreate"}}),
            m.deployment(world.ns, "api", 3, rules=[m.sound_spread("api")]),
        ]
        self.web, self.api = self.create()
        world.nodes("c", per_zone=1)
        self.api_pods = world.uids(self.api)
        self.earlier_records = records()
        site.await_true_mirror()

    def create(self):
        self.world.sandbox.create(*self.manifests)
        keys = [Key(self.world.ns, "Deployment", each["metadata"]["name"]) for each in self.manifests]
        for key in keys:
            self.world.settle(key)
        return keys

    def preview(self):
        (workload,) = self.site.api("GET", f"workloads/?namespace={self.world.ns}&name=web")["results"]
        return self.site.api("POST", workload["url"] + "preview/", {"constraints": "zones=b,c"}, 201)

    def start_apply(self):
        (workload,) = self.site.api("GET", f"workloads/?namespace={self.world.ns}&name=web")["results"]
        started = self.site.api("POST", workload["url"] + "apply/", {"constraints": "zones=b,c"}, 202)
        self.applying = Job.objects.get(pk=started["id"])

    def start_rebalance(self):
        plan = self.site.api("POST", "plans/", self.api._asdict(), 201)
        self.rebalancing = Job.objects.get(pk=self.site.api("POST", f"plans/{plan['id']}/run/", {}, 202)["id"])

    def start(self):
        self.start_apply()
        self.start_rebalance()

    def await_writes(self):
        self.gate.await_holding("patch", "eviction")

    @contextmanager
    def _held(self, gate, started):
        self.gate = gate
        if not started:
            self.start()
            self.await_writes()
        yield
        gate.opened.set()

    def before_the_writes(self, answer):
        """The patch and the eviction have been sent. When the block ends they get `answer`, or with None go on."""
        gate = Gate()

        def hold(method, path):
            if (write := write_of(method, path)) and not gate.opened.is_set():
                gate.hold(write)
                return answer
            return None

        self.proxy.before = hold
        return self._held(gate, started=False)

    def after_the_writes(self, deliver=lambda body: body, *, started=False):
        """The cluster has made the patch and the eviction, and its answers arrive when the block ends."""
        gate = Gate()

        def hold(method, path, body):
            if (write := write_of(method, path)) and b'"Failure"' not in body:
                gate.hold(write)
                return deliver(body)
            return body

        self.proxy.after = hold
        return self._held(gate, started)

    def writes(self):
        """What reached the API server, but for patches that a status update made it turn down."""
        found = (
            write_of(method, path) for method, path, status in self.proxy.answered if status != 409 or method != "PATCH"
        )
        return sorted(filter(None, found))

    def audit(self):
        rows = Change.objects.filter(namespace=self.world.ns, action__in=("apply", "evict"))
        return sorted(rows.values_list("action", "state"))

    def assert_nothing_is_stuck(self):
        self.site.await_jobs()
        self.site.await_true_mirror()
        assert self.earlier_records <= records()
        assert not Lock.objects.exists()
        assert not Step.objects.filter(state=Job.State.RUNNING).exists()

    def assert_each_was_done_once(self):
        self.assert_nothing_is_stuck()
        for job in (self.applying, self.rebalancing):
            job.refresh_from_db()
            assert job.state == "succeeded", job.message
        assert self.writes() == ["eviction", "patch"]
        assert self.audit() == [("apply", "done"), ("evict", "done")]
        assert "zones=b,c" in AppliedPolicy.objects.get(**self.web._asdict()).constraints
        assert self.world.get(self.web)["metadata"]["generation"] == 2
        assert len(self.api_pods - self.world.uids(self.api)) == 1
        assert self.world.zones(self.web) == {"b": 1, "c": 1}
        assert self.world.zones(self.api) == {"a": 1, "b": 1, "c": 1}
