"""Builds cases on a sandbox, lets the outage or the edit happen, and records what the real programs make of it."""

import json
import lzma
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from placement.engine.cluster import labels
from placement.engine.cluster.declared import StatedPool
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import fields, line
from placement.engine.constraints.edit import edit
from placement.engine.scheduler.state import ClusterState
from placement.kube import decode_pods, saved
from placement.kube.errors import KubeError, NotFound
from placement.kube.resources import BY_KIND
from placement.sandbox import manifests
from placement.sandbox.cluster import Sandbox, is_ready
from tests.referees import settling
from tests.referees.cases import CASE, LOST_ZONE, STORAGE
from tests.referees.referee import node
from tests.referees.settling import uids

FOLDER = Path(__file__).parent / "recorded"
_KINDS = (
    "Namespace", "Node", "NodePool", "Pod", "Deployment", "StatefulSet", "Rollout", "ReplicaSet",
    "PersistentVolumeClaim", "PersistentVolume", "StorageClass",
)  # fmt: skip
_REFUSAL = "the zone is down"


@dataclass
class Seen:
    """What became of one workload."""

    kind: str
    # Its ready pods by zone.
    before: dict[str, int]
    after: dict[str, int]
    # The pods that it had, and has no longer.
    gone: int
    pending: int


@dataclass
class Recording:
    name: str
    minor_version: int
    # The case's objects as the API server listed them before the event.
    objects: list[dict]
    stated_pools: list[StatedPool]
    # The constraint line, and the workload as its patch left it. Blank and None for an outage.
    line: str = ""
    edited: dict | None = None
    seen: dict[str, Seen] = field(default_factory=dict)
    # The nodes that joined, by zone.
    added: dict[str, int] = field(default_factory=dict)

    def snapshot(self):
        found = saved.read(json.dumps(self.objects).encode()).objects
        return Snapshot(minor_version=self.minor_version, stated_pools=tuple(self.stated_pools)).with_objects(found)


def load(file):
    return msgspec.json.decode(lzma.decompress(file.read_bytes()), type=list[Recording])


def save(file, recordings):
    file.write_bytes(lzma.compress(msgspec.json.encode(sorted(recordings, key=lambda each: int(each.name[1:])))))


def record(program, seeds, together=20):
    """Yields a recording for each seed. Up to `together` cases share a sandbox."""
    companies = defaultdict(list)
    for case in map(program.draw, seeds):
        companies[program.company(case)].append(case)
    for cases in companies.values():
        batches = -(-len(cases) // together)
        for first in range(batches):
            with Sandbox(start_delay=0.05, stop_delay=0.05) as sandbox:
                yield from _Run(program(sandbox, cases[first::batches])).recordings()


class _Run:
    def __init__(self, referee):
        self.referee, self.sandbox, self.api, self.cases = referee, referee.sandbox, referee.api, referee.cases
        # By case: the pods that an edit has yet to replace.
        self.outdated = defaultdict(frozenset)

    def recordings(self):
        self._build()
        self.referee.before_events()
        before, found = settling.views(self.referee), self._objects()
        minor_version = int(self.api.connection.version().split(".")[1])
        recordings = {
            case.name: Recording(
                case.name, minor_version, found[case.name] + found[""], self.referee.stated_pools(case)
            )
            for case in self.cases
        }
        with self._kubelets():
            self._lose_zone([case.name for case in self.cases if not case.line], before)
            for case in self.cases:
                if case.line:
                    self._edit(case, recordings[case.name], before[case.name])
            for case, view in settling.settle(self.referee, self._is_complete):
                yield _with_outcome(recordings[case.name], case, before[case.name], view)

    def _build(self):
        self.sandbox.create(manifests.storage_class(STORAGE))
        for case in self.cases:
            self.sandbox.create({"kind": "Namespace", "metadata": {"name": case.name}}, *self.referee.nodes_of(case))
        self.referee.before_workloads()
        for case in self.cases:
            self.sandbox.create(*case.others, *case.workloads)
        # A case begins with every pod running, so a workload keeps only the replicas that found a node.
        for case, view in settling.settle(self.referee, self._is_complete):
            for workload in case.workloads:
                name = workload["metadata"]["name"]
                workload["spec"]["replicas"] = sum(map(is_ready, view.pods_of(name)))
                self.sandbox.scale(workload["kind"], case.name, name, workload["spec"]["replicas"])
        for case, view in self._once_complete():
            self._fill(case, view)
        self._once_complete()

    def _once_complete(self):
        def all_complete():
            found = settling.views(self.referee)
            pairs = [(case, found[case.name]) for case in self.cases]
            return all(view.is_quiet and self._is_complete(case, view) for case, view in pairs) and pairs

        return self.referee.wait(all_complete, "every pod to run")

    def _is_complete(self, case, view):
        counts = [(len(view.pods_of(each["metadata"]["name"])), each["spec"]["replicas"]) for each in case.workloads]
        is_up_to_date = not uids(view.by_kind["Pod"]) & self.outdated[case.name]
        return not view.pending and is_up_to_date and all(pods == wanted for pods, wanted in counts)

    def _fill(self, case, view):
        """Takes up most of the free room with pods that nothing replaces."""
        for found in view.by_kind["Node"]:
            name = found["metadata"]["name"]
            held = [pod["spec"] for pod in view.by_kind["Pod"] if pod["spec"].get("nodeName") == name]
            free = _cpu(found["status"]["allocatable"]) - sum(
                _cpu(each["containers"][0]["resources"]["requests"]) for each in held
            )
            if (spare := free - case.dice.choice(case.slack)) > 0:
                self.api.create(manifests.pod(case.name, f"on-{name}", "filler", cpu=f"{spare}m", nodeName=name))

    def _objects(self):
        """Returns the objects by case, and under a blank those that all share."""
        found = defaultdict(list)
        for kind in _KINDS:
            try:
                listed = self.api.items(kind)
            except NotFound:
                continue
            for each in listed:
                metadata = each["metadata"]
                owner = metadata.get("namespace") or metadata.get("labels", {}).get(CASE, metadata["name"])
                if kind == "PersistentVolume":
                    owner = each["spec"]["claimRef"]["namespace"]
                found["" if kind == "StorageClass" else owner].append(_trimmed(kind, each))
        return found

    @contextmanager
    def _kubelets(self):
        done = threading.Event()

        def boot_until_done():
            while not done.wait(0.3):
                self.referee.boot_nodes()

        with ThreadPoolExecutor(1) as thread:
            booting = thread.submit(boot_until_done)
            try:
                yield
            finally:
                done.set()
                booting.result()

    def _lose_zone(self, names, before):
        """The API server refuses every new Node of the zone, and the zone's nodes die with all their pods."""
        if not names:
            return
        own = "object.metadata.labels"
        rule = f"!({own}['{CASE}'] in {json.dumps(names)} && {own}['{labels.ZONE}'] == '{LOST_ZONE}')"
        nodes = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nodes"]}
        policy = {
            "matchConstraints": {"resourceRules": [nodes]},
            "validations": [{"expression": rule, "message": _REFUSAL}],
        }
        binding = {"policyName": "outage", "validationActions": ["Deny"]}
        for plural, spec in (("policies", policy), ("policybindings", binding)):
            url = f"/apis/admissionregistration.k8s.io/v1/validatingadmission{plural}"
            self.api.call("POST", url, {"metadata": {"name": "outage"}, "spec": spec})
        self.referee.wait(lambda: self._refuses(node("probe", LOST_ZONE, {CASE: names[0]})), "the zone to be closed")
        zone_of = {name: zone for case in names for name, zone in _zone_of(before[case]).items()}
        self.sandbox.kill([name for name, zone in zone_of.items() if zone == LOST_ZONE])

    def _refuses(self, manifest):
        try:
            self.api.call("POST", "/api/v1/nodes", {"apiVersion": "v1", **manifest}, dryRun="All")
        except KubeError as error:
            if _REFUSAL not in str(error):
                raise
            return True
        return False

    def _edit(self, case, recording, view):
        """Sends the patch that Zonewise would. A template that it leaves as it is gets a restart instead."""
        subject = next(workload for workload in case.workloads if workload["spec"]["replicas"])
        name = subject["metadata"]["name"]
        kind = "Deployment" if "workloadRef" in subject["spec"] else subject["kind"]
        snapshot = recording.snapshot()
        workload = snapshot.workloads[Key(case.name, kind, name)]
        placement = edit(ClusterState(snapshot), workload, line.parse(case.line)).placement
        patch = fields.merge_patch(kind, workload.placement, placement)
        if not fields.restarts_pods(workload.placement, placement):
            patch = {"spec": {"template": {"metadata": {"annotations": {"example.com/restart": "1"}}}}}
        recording.line, recording.edited = case.line, _trimmed(kind, self.api.patch(kind, case.name, name, patch))
        self.outdated[case.name] = uids(view.pods_of(name))


def _cpu(resources):
    return decode_pods.amounts(resources)["cpu"]


def _trimmed(kind, found):
    metadata = {key: value for key, value in found["metadata"].items() if key != "managedFields"}
    return found | {"apiVersion": BY_KIND[kind].api_version, "kind": kind, "metadata": metadata}


def _zone_of(view):
    return {each["metadata"]["name"]: each["metadata"]["labels"][labels.ZONE] for each in view.by_kind["Node"]}


def _with_outcome(recording, case, before, after):
    zone_of = _zone_of(after)

    def zones(pods):
        return dict(sorted(Counter(zone_of[pod["spec"]["nodeName"]] for pod in pods if is_ready(pod)).items()))

    for workload in case.workloads:
        name = workload["metadata"]["name"]
        had, has = before.pods_of(name), after.pods_of(name)
        pending = len(uids(has) & uids(after.pending))
        recording.seen[name] = Seen(workload["kind"], zones(had), zones(has), len(uids(had) - uids(has)), pending)
    recording.added = dict(sorted(Counter(zone_of[name] for name in zone_of.keys() - _zone_of(before)).items()))
    return recording
