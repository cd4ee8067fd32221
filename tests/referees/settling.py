"""Tells from the API and the program's own counters when a case has come to rest. The engine has no part in it."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from placement.kube.errors import Conflict, NotFound
from placement.sandbox.api import path
from placement.sandbox.cluster import is_ready, is_unschedulable
from placement.sandbox.tools import SandboxError
from tests.referees.cases import CASE
from tests.referees.referee import BOOTED, PATIENCE_SECONDS


def uids(objects):
    return frozenset(each["metadata"]["uid"] for each in objects)


@dataclass
class View:
    """One case at one moment."""

    by_kind: dict = field(default_factory=lambda: defaultdict(list))
    under_way: dict = field(default_factory=dict)

    def pods_of(self, name):
        return [pod for pod in self.by_kind["Pod"] if pod["metadata"]["labels"]["app"] == name]

    @property
    def pending(self):
        """A DaemonSet's pod that came too late for its node's room is nobody's concern."""
        return [
            pod for pod in self.by_kind["Pod"] if is_unschedulable(pod) and pod["metadata"]["labels"]["app"] != "agent"
        ]

    @property
    def standing(self):
        return uids(filter(is_ready, self.by_kind["Pod"])), uids(self.by_kind["Node"]), sorted(self.under_way)

    @property
    def is_quiet(self):
        """Whether nothing is starting, stopping or yet to be made, and the controllers know of every pod."""
        pods = self.by_kind["Pod"]
        if any("deletionTimestamp" in pod["metadata"] or not (is_ready(pod) or is_unschedulable(pod)) for pod in pods):
            return False
        if any(self.under_way.values()) or any(
            BOOTED not in node["metadata"]["labels"] for node in self.by_kind["Node"]
        ):
            return False
        for replica_set in self.by_kind["ReplicaSet"]:
            uid = replica_set["metadata"]["uid"]
            owned = [pod for pod in pods if uid in {each["uid"] for each in pod["metadata"].get("ownerReferences", [])}]
            if len(owned) != replica_set["spec"]["replicas"] or not _has_counted(replica_set, owned):
                return False
        workloads = [
            each for kind in ("Deployment", "StatefulSet") for each in self.by_kind[kind] if each["spec"]["replicas"]
        ]
        return all(_has_counted(workload, self.pods_of(workload["metadata"]["name"])) for workload in workloads)


def _has_counted(owner, pods):
    status = owner["status"]
    counted = status.get("observedGeneration"), status.get("replicas", 0), status.get("availableReplicas", 0)
    return counted == (owner["metadata"]["generation"], len(pods), sum(map(is_ready, pods)))


def views(referee):
    found = defaultdict(View)
    for name, under_way in referee.under_way().items():
        found[name].under_way = under_way
    for kind in ("Deployment", "StatefulSet", "ReplicaSet", "Pod", "Node"):
        for each in referee.api.items(kind):
            metadata = each["metadata"]
            found[metadata.get("namespace") or metadata["labels"].get(CASE)].by_kind[kind].append(each)
    return found


def settle(referee, is_complete):
    """Yields each case with its view once it is complete, or its Pending pods are there to stay.

    They are if the program has looked and changed nothing, and the same then holds for fresh copies of them. The
    scheduler may have refused a pod before a node had come, and can take minutes to try it again.
    """
    unsettled = {case.name: case for case in referee.cases}
    refused = {}
    deadline = time.monotonic() + 2 * PATIENCE_SECONDS

    def with_quiet_case():
        found = views(referee)
        due = {name: found[name] for name in unsettled if found[name].is_quiet}
        return {name: view for name, view in due.items() if view.pending or is_complete(unsettled[name], view)}

    while unsettled:
        if time.monotonic() > deadline:
            raise SandboxError(f"These cases do not come to rest: {', '.join(unsettled)}.")
        before = referee.wait(with_quiet_case, f"one of {', '.join(unsettled)} to be quiet")
        referee.look_again([pod for view in before.values() for pod in view.pending])
        after = views(referee)
        for name, earlier in before.items():
            view = after[name]
            if not view.is_quiet or (view.standing, uids(view.pending)) != (earlier.standing, uids(earlier.pending)):
                continue
            beside, tried = refused.get(name, (None, frozenset()))
            if not view.pending or (beside == view.standing and not tried & uids(view.pending)):
                yield unsettled.pop(name), view
                continue
            refused[name] = view.standing, uids(view.pending)
            for pod in view.pending:
                options = {"preconditions": {"resourceVersion": pod["metadata"]["resourceVersion"]}}
                with suppress(Conflict, NotFound):
                    referee.api.call("DELETE", path("Pod", name, pod["metadata"]["name"]), options)
