"""Runs the demo's sandbox, registered as the only cluster, and does to it what happens to real ones."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import connection

from placement.engine.cluster import wording
from placement.engine.cluster.kinds import DEPLOYMENT
from placement.models import Cluster, Job, Role, Workload
from placement.models.job_data import JobAction
from placement.sandbox import demo
from placement.sandbox.cluster import Sandbox
from placement.sandbox.control_plane import OutageTimes
from placement.sandbox.tools import SandboxError
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound, ServiceError
from placement.services.demo import faults
from placement.services.demo.faults import Fault
from placement.services.demo.kills import Kill
from placement.services.demo.story import Story
from placement.services.mirroring import clusters, sync
from placement.services.mirroring.connections import translated_errors
from placement.services.reports import forecasts

_MOST_REPLICAS = 48
# The time before eviction must span several polls, or a shortage of pods could pass unseen.
_OUTAGE_TIMES = OutageTimes(toleration_seconds=8)
# Stated, so that the drills' times are those that the reader then sees.
_NODE_CONTROLLER = {
    "node_monitor_grace_period": _OUTAGE_TIMES.grace_seconds,
    "node_monitor_period": _OUTAGE_TIMES.heartbeat_seconds,
    "node_eviction_rate": _OUTAGE_TIMES.eviction_rate,
}
# Well under the poll interval, so that no poll's results go unseen.
_LOOK_SECONDS = 0.5
VERIFY = "verify"
ZONE_ACTIONS = ("kill", "delete-nodes", "restore")


@dataclass
class _Demo:
    """A sandbox and what has been seen of it. Both end with the process, so none of this is in the database."""

    sandbox: Sandbox
    zone_of_nodes: dict[str, str]
    verified: list[Fault] | None = None
    kills: list[Kill] = field(default_factory=list)

    @property
    def dead_zones(self) -> list[str]:
        """Asks the sandbox, because a zone that has just been killed still looks healthy in the mirror."""
        dead_nodes = self.sandbox.stand_ins.dead_nodes
        return sorted({zone for node, zone in self.zone_of_nodes.items() if node in dead_nodes})

    def watch(self, kill: Kill) -> None:
        self.kills.append(kill)
        threading.Thread(target=self._keep_looking, args=(kill,), daemon=True).start()

    def _keep_looking(self, kill: Kill) -> None:
        try:
            while _demos and not kill.is_over:
                kill.look(self.sandbox.stand_ins.dead_nodes.copy())
                time.sleep(_LOOK_SECONDS)
        finally:
            connection.close()


# Only a sandbox that this process started is ever here, so the controls cannot reach another cluster.
_demos: dict[str, _Demo] = {}
_one_at_a_time = threading.Lock()


@contextmanager
def running(actor: Actor, version: str | None, report: Callable[[str], None]) -> Iterator[None]:
    """Keeps a populated sandbox running, registered as the cluster `demo`, until the block ends."""
    try:
        report("Starting a Kubernetes control plane on 127.0.0.1")
        with Sandbox(version, outage_times=_OUTAGE_TIMES) as sandbox:
            report("Filling it with workloads")
            demo.populate(sandbox)
            # Slow enough for a rollout to be watched.
            sandbox.stand_ins.start_delay = 1
            sandbox.stand_ins.stop_delay = 0.5
            cluster = clusters.add(actor, "demo", str(sandbox.kubeconfig))
            sync.fresh(clusters.configure(actor, cluster, poll_seconds=2, node_controller=_NODE_CONTROLLER))
            report(f"To look inside: kubectl --kubeconfig {sandbox.kubeconfig} get pods -A")
            _demos[cluster.uid] = _Demo(sandbox, sandbox.zone_of_nodes())
            try:
                yield
            finally:
                _demos.clear()
    except SandboxError as error:
        raise ServiceError(str(error)) from error


def _demo_for(actor: Actor, cluster: Cluster) -> _Demo | None:
    is_allowed = not cluster.imported and cluster.uid in _demos and actor.can(Role.ADMIN, cluster.name)
    return _demos.get(cluster.uid) if is_allowed else None


def controls(actor: Actor, cluster: Cluster) -> dict[str, object] | None:
    """Returns what the demo's controls can be pointed at, or None outside the demo and for all but admins."""
    running_demo = _demo_for(actor, cluster)
    if running_demo is None:
        return None
    deployments = actor.visible(Workload).filter(cluster=cluster, kind=DEPLOYMENT).order_by("namespace", "name")
    return {
        "deployments": list(deployments.values_list("namespace", "name")),
        "zones": demo.ZONES,
        "dead_zones": running_demo.dead_zones,
        "zones_with_nodes": set(cluster.zones.filter(nodes__gt=0).values_list("name", flat=True)),
    }


def story_of(actor: Actor, cluster: Cluster) -> Story | None:
    """Returns the story as far as it has come, or None outside the demo and for all but admins."""
    running_demo = _demo_for(actor, cluster)
    if running_demo is None:
        return None
    return Story(
        cluster=cluster.name,
        judgements=faults.stored_judgements(cluster.name),
        verified=running_demo.verified,
        kills=list(running_demo.kills),
        dead_zones=running_demo.dead_zones,
        fix_job=Job.objects.filter(cluster=cluster.name, action=JobAction.FIX).first(),
    )


def act(actor: Actor, cluster: Cluster, action: str, target: str) -> str:
    """Carries out one control and says what was done. `target` is a zone, or a Deployment as NAMESPACE/NAME."""
    running_demo = _demo_for(actor, cluster)
    if running_demo is None:
        raise NotFound("These controls exist only in `zonewise demo`, for admins.")
    with _one_at_a_time, translated_errors():
        if action == VERIFY:
            return _verify(running_demo, cluster)
        if action == "restore":
            return _restore(running_demo.sandbox, target)
        if action == "kill":
            return _kill(running_demo, cluster, target)
        if action == "delete-nodes":
            return _delete_nodes(running_demo, target)
        return _on_deployment(running_demo.sandbox, action, target)


def _verify(running_demo: _Demo, cluster: Cluster) -> str:
    sync.fresh(cluster)
    judgements = faults.stored_judgements(cluster.name)
    running_demo.verified = faults.find(cluster.name, judgements)
    return f"Judged {wording.plural(len(judgements), 'workload')} against the loss of each zone."


def _nodes_in(sandbox: Sandbox, zone: str) -> list[str]:
    nodes = sandbox.nodes_in(zone)
    if not nodes:
        raise Invalid(f"There is no node in zone {zone}.")
    return nodes


def _kill(running_demo: _Demo, cluster: Cluster, zone: str) -> str:
    nodes = _nodes_in(running_demo.sandbox, zone)
    # The judgements are of one zone's loss, and predict nothing of a second.
    is_only_loss = not running_demo.dead_zones
    if is_only_loss:
        # The outage is held against the forecast, which the worker may not have renewed since a fix a moment ago.
        sync.fresh(cluster)
        forecasts.refresh(cluster.name)
    judgements = faults.stored_judgements(cluster.name)
    running_demo.sandbox.silence(nodes)
    if is_only_loss:
        running_demo.watch(Kill(cluster.name, zone, nodes, judgements))
    return f"Killed zone {zone}: {wording.plural(len(nodes), 'node')} fell silent."


def _delete_nodes(running_demo: _Demo, zone: str) -> str:
    sandbox = running_demo.sandbox
    nodes = _nodes_in(sandbox, zone)
    for kill in running_demo.kills:
        kill.is_watched = False
    sandbox.delete_nodes(nodes)
    sandbox.remove_pods(nodes)
    return f"Deleted the Nodes of zone {zone}, as a cloud would, and the pods that were left on them."


def _restore(sandbox: Sandbox, zone: str) -> str:
    nodes = sandbox.dead_nodes_in(zone)
    if not nodes:
        raise Invalid(f"There is no dead node in zone {zone}.")
    sandbox.revive(nodes)
    return f"Zone {zone} is back. Pods that left it do not return by themselves."


def _on_deployment(sandbox: Sandbox, action: str, target: str) -> str:
    namespace, _, name = target.partition("/")
    if not (namespace and name) or action not in ("roll", "scale-down", "scale-up"):
        raise Invalid("Choose a Deployment, and roll or scale it.")
    if action == "roll":
        sandbox.restart(DEPLOYMENT, namespace, name)
        return f"Rolling {name}. Watch where its new pods land."
    before = sandbox.api.get(DEPLOYMENT, namespace, name)["spec"]["replicas"]
    after = math.ceil(before / 2) if action == "scale-down" else min(max(2 * before, 1), _MOST_REPLICAS)
    sandbox.scale(DEPLOYMENT, namespace, name, after)
    return f"Scaled {name} from {before} to {wording.plural(after, 'pod')}."
