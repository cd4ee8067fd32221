"""Patches each case for real, and records where the controllers and the scheduler come to rest."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from placement.engine.cluster.objects import Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import fields, line
from placement.engine.constraints.edit import edit
from placement.engine.scheduler.state import ClusterState
from placement.kube import read
from placement.kube.errors import Conflict, NotFound
from placement.sandbox.api import path
from placement.sandbox.cluster import is_ready, is_unschedulable
from placement.sandbox.processes import wait_for
from tests.differential.rollouts import cases, stage

# With up to 12 nodes a case, this stays under the 100 nodes above which the scheduler scores only a sample.
SIDE_BY_SIDE = 6


class Ending(NamedTuple):
    zones: dict[str, int]
    restarted: int
    pending: int


@dataclass
class Recording:
    case: cases.Case
    # The model's inputs: the cluster before the patch, and the workload as a dry run of the patch returned it.
    snapshot: Snapshot
    workload: Workload
    edited: Workload
    ending: Ending
    # After a pause, a partition or OnDelete was lifted. The same as `ending` if nothing was held back.
    eventual: Ending


def record(world, seeds):
    pool = ThreadPoolExecutor(SIDE_BY_SIDE)
    try:
        yield from pool.map(lambda seed: _record_one(world, cases.draw(seed)), seeds)
    finally:
        pool.shutdown(cancel_futures=True)


def _record_one(world, case):
    key = stage.build(world, case)
    lists = read.read_all(world.api.connection, {})
    snapshot = Snapshot().with_objects({field: changes.objects for field, changes in lists.items()})
    workload = snapshot.workloads[key]
    placement = edit(ClusterState(snapshot), workload, line.parse(case.line)).placement
    patch = fields.merge_patch(key.kind, workload.placement, placement)
    url = path(key.kind, key.namespace, key.name)
    dry_run = world.api.connection.request("PATCH", url, {"dryRun": "All"}, patch, "application/merge-patch+json")
    rollout = _RealRollout(world, key)
    ending = eventual = rollout.after(patch)
    if case.release and not ending.pending:
        eventual = rollout.after({"spec": case.release})
    stage.clear(world, key)
    return Recording(case, snapshot, workload, read.live_workload(key.kind, dry_run).workload, ending, eventual)


class _RealRollout:
    """Tells when a rollout is over from the API alone, with no rule of the simulation's."""

    def __init__(self, world, key):
        self.world, self.key = world, key
        self.original = world.uids(key)

    def after(self, patch):
        """The rollout is stuck if fresh copies of its Pending pods are refused too, with all else unchanged.

        The scheduler may have refused a pod before an old one had gone, and can take five minutes to try it again.
        """
        self._patch(patch)
        refused_beside, tried = None, set()
        while True:
            pods = wait_for(self._at_rest, f"{self.key} to come to rest", interval=0.2)
            pending = [pod for pod in pods if is_unschedulable(pod)]
            running = _uids(pods) - _uids(pending)
            if not pending or (running == refused_beside and not tried & _uids(pending)):
                return Ending(self.world.zones(self.key), len(self.original - running), len(pending))
            refused_beside, tried = running, _uids(pending)
            for pod in pending:
                self._delete_if_unchanged(pod)

    def _patch(self, body):
        return self.world.api.patch(self.key.kind, self.key.namespace, self.key.name, body)

    def _delete_if_unchanged(self, pod):
        options = {"preconditions": {"resourceVersion": pod["metadata"]["resourceVersion"]}}
        with suppress(Conflict, NotFound):
            self.world.api.call("DELETE", path("Pod", self.key.namespace, pod["metadata"]["name"]), options)

    def _at_rest(self):
        """The pods, if the controller knew of them all, was made to look again, and changed nothing."""
        if not (pods := self._quiet_pods()):
            return None
        history = self.world.get(self.key)["spec"]["revisionHistoryLimit"]
        generation = self._patch({"spec": {"revisionHistoryLimit": history + 1}})["metadata"]["generation"]
        wait_for(
            lambda: self.world.get(self.key)["status"]["observedGeneration"] >= generation,
            f"the controller to look at {self.key}",
            interval=0.1,
        )
        return pods if self._quiet_pods() == pods else None

    def _quiet_pods(self):
        """The pods, if none is starting, stopping or yet to be made, and the workload's status counts them rightly."""
        api, key = self.world.api, self.key
        pods = api.items("Pod", key.namespace, labelSelector=f"app={key.name}")
        for pod in pods:
            if "deletionTimestamp" in pod["metadata"] or not (is_ready(pod) or is_unschedulable(pod)):
                return None
        workload = self.world.get(key)
        status = workload["status"]
        true_status = {
            "observedGeneration": workload["metadata"]["generation"],
            "replicas": len(pods),
            "availableReplicas": sum(map(is_ready, pods)),
            "updatedReplicas": len(_uids(pods) - self.original),
        }
        if any(status.get(name, 0) != value for name, value in true_status.items()):
            return None
        for replica_set in api.items("ReplicaSet", key.namespace):
            uid = replica_set["metadata"]["uid"]
            owned = sum(pod["metadata"]["ownerReferences"][0]["uid"] == uid for pod in pods)
            if owned != replica_set["spec"]["replicas"]:
                return None
        return pods


def _uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}
