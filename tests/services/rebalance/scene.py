"""Clusters skewed to order, and a record of what then happens to their pods."""

import json
import threading
from collections import Counter
from typing import NamedTuple

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Key
from placement.engine.cluster.rules import PREFERRED
from placement.sandbox import manifests
from placement.sandbox.api import path
from placement.sandbox.cluster import is_ready
from placement.sandbox.processes import wait_for

_CLOSED = {"key": "test/arranging", "effect": "NoSchedule"}


def nodes(zones="abc", per_zone=1, **more):
    return [manifests.node(f"{zone}{n}", zone, **more) for zone in zones for n in range(1, per_zone + 1)]


def app(world, name, on, *, hard=True, rules=None, stateful=False, **more):
    """A workload and the nodes of its pods, given as "a1 a1 b1"."""
    on = on.split() if isinstance(on, str) else on
    rules = [manifests.spread(name, hard=hard)] if rules is None else rules
    if stateful:
        more["spec"] = {"podManagementPolicy": "Parallel", **more.get("spec", {})}
    build = manifests.stateful_set if stateful else manifests.deployment
    return build(world.ns, name, len(on), rules=rules, **more), on


def preferring(zone):
    term = {"matchExpressions": [{"key": labels.ZONE, "operator": "In", "values": [zone]}]}
    return {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": term}]}}


def arrange(world, node_manifests, *apps):
    """Binds the pods itself while the nodes are closed to the scheduler, so that no tie decides the start."""
    api = world.api
    for node in node_manifests:
        api.create({**node, "spec": {"taints": [_CLOSED]}})
    for manifest, _ in apps:
        api.create(manifest)
    keys = [Key(each["metadata"]["namespace"], each["kind"], each["metadata"]["name"]) for each, _ in apps]
    for key, (_, on) in zip(keys, apps, strict=True):

        def created(key=key, on=on):
            pods = world.sandbox.pods(key.namespace, key.name)
            return len(pods) == len(on) and pods

        for pod, node in zip(wait_for(created, f"the pods of {key}"), on, strict=True):
            name = pod["metadata"]["name"]
            binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}}
            api.call("POST", f"{path('Pod', key.namespace, name)}/binding", binding)
    for node in node_manifests:
        api.patch("Node", "", node["metadata"]["name"], {"spec": node["spec"]})
    for key in keys:
        world.settle(key)
    return keys


def add_budget(world, name, app_name, selector=None, **limit):
    manifest = manifests.budget(world.ns, name, app_name, **limit)
    manifest["spec"]["selector"] = selector or manifest["spec"]["selector"]
    world.api.create(manifest)
    wait_for(
        lambda: world.api.get("PodDisruptionBudget", world.ns, name)["status"].get("expectedPods"),
        f"budget {name} to count its pods",
    )


class Seen(NamedTuple):
    app: str
    node: str
    ready: bool


class Witness:
    """Watches a namespace's pods, and keeps every state that they pass through. Terminating pods count as gone."""

    def __init__(self, world):
        self.world = world
        listed = world.api.call("GET", path("Pod", world.ns))
        self.states = [{}]
        self.evicted = set()
        for pod in listed["items"]:
            self._apply(self.states[0], "ADDED", pod)
        self._ended = False
        self._thread = threading.Thread(target=self._watch, args=(listed["metadata"]["resourceVersion"],), daemon=True)
        self._thread.start()

    def _apply(self, state, event, pod):
        metadata = pod["metadata"]
        if any(each.get("reason") == "EvictionByEvictionAPI" for each in pod["status"].get("conditions", [])):
            self.evicted.add(metadata["uid"])
        if event == "DELETED" or "deletionTimestamp" in metadata:
            state.pop(metadata["uid"], None)
        else:
            state[metadata["uid"]] = Seen(metadata["labels"]["app"], pod["spec"].get("nodeName", ""), is_ready(pod))

    def _events(self, version):
        """The server ends each watch before a quiet one would time out here, and the next goes on from there."""
        while True:
            query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 60, "allowWatchBookmarks": "true"}
            for line in self.world.api.connection.lines(path("Pod", self.world.ns), query):
                event = json.loads(line)
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    yield event

    def _watch(self, version):
        for event in self._events(version):
            if event["object"]["metadata"]["name"] == "end-of-watch":
                self._ended = True
                return
            state = dict(self.states[-1])
            self._apply(state, event["type"], event["object"])
            if state != self.states[-1]:
                self.states.append(state)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Events come in order, so once a marker pod is seen, so is everything before it."""
        self.world.api.create(manifests.pod(self.world.ns, "end-of-watch", schedulerName="none"))
        self._thread.join(90)
        self.world.api.delete("Pod", self.world.ns, "end-of-watch")
        assert self._ended, "The watch broke off."

    def ready(self, *apps):
        """How many pods of these workloads were ready, at each moment."""
        return [sum(pod.ready and pod.app in apps for pod in state.values()) for state in self.states]

    @property
    def removed(self):
        """How many pods each workload lost, by whatever means."""
        ever = {uid: pod.app for state in self.states for uid, pod in state.items()}
        return Counter(name for uid, name in ever.items() if uid not in self.states[-1])


def reasons(job):
    return {each["name"]: each["code"] for each in job.result["skipped"]}


class Gate:
    """Keeps new pods from becoming ready until the test lets them, so that a move stays under way."""

    def __init__(self, world):
        self.world = world
        self._delay, world.sandbox.stand_ins.start_delay = world.sandbox.stand_ins.start_delay, float("inf")

    def waiting(self, count=1):
        def bound():
            pods = self.world.sandbox.pods(self.world.ns)
            found = [pod for pod in pods if "nodeName" in pod["spec"] and not is_ready(pod)]
            return len(found) >= count and found

        return wait_for(bound, f"{count} new pods to be bound")

    def open(self):
        self.world.sandbox.stand_ins.start_delay = self._delay
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        for pod in self.world.sandbox.pods(self.world.ns):
            if "nodeName" in pod["spec"] and not is_ready(pod):
                self.world.api.patch("Pod", self.world.ns, f"{pod['metadata']['name']}/status", {"status": status})
