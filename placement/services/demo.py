"""Runs the demo's sandbox, registered as the only cluster, and does to it what happens to real ones."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from placement.engine.cluster import wording
from placement.engine.cluster.kinds import DEPLOYMENT
from placement.models import Cluster, Node, Role, Workload
from placement.sandbox import demo
from placement.sandbox.cluster import Sandbox
from placement.sandbox.control_plane import OutageTimes
from placement.sandbox.tools import SandboxError
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound, ServiceError
from placement.services.mirroring import clusters, sync
from placement.services.mirroring.connections import translated_errors

# Only a sandbox that this process started is ever here, so the controls cannot reach another cluster.
_sandboxes: dict[str, Sandbox] = {}
_one_at_a_time = threading.Lock()
_MOST_REPLICAS = 48
_OUTAGE_TIMES = OutageTimes()
ZONE_ACTIONS = ("kill", "delete-nodes", "restore")


@contextmanager
def running(actor: Actor, version: str | None, report: Callable[[str], None]) -> Iterator[None]:
    """Keeps a populated sandbox running, registered as the cluster `demo`, until the block ends."""
    try:
        report("Starting a Kubernetes control plane on 127.0.0.1")
        with Sandbox(version, outage_times=_OUTAGE_TIMES) as sandbox:
            report("Filling it with workloads")
            demo.populate(sandbox)
            # Slow enough for a rollout to be watched.
            sandbox.stand_ins.start_delay = 2
            sandbox.stand_ins.stop_delay = 1
            cluster = clusters.add(actor, "demo", str(sandbox.kubeconfig))
            sync.fresh(clusters.configure(actor, cluster, poll_seconds=2))
            report(f"To look inside: kubectl --kubeconfig {sandbox.kubeconfig} get pods -A")
            _sandboxes[cluster.uid] = sandbox
            try:
                yield
            finally:
                _sandboxes.clear()
    except SandboxError as error:
        raise ServiceError(str(error)) from error


def controls(actor: Actor, cluster: Cluster) -> dict[str, object] | None:
    """Returns what the demo's controls can be pointed at, or None outside the demo and for all but admins."""
    sandbox = _sandboxes.get(cluster.uid)
    if sandbox is None or cluster.imported or not actor.can(Role.ADMIN, cluster.name):
        return None
    deployments = actor.visible(Workload).filter(cluster=cluster, kind=DEPLOYMENT).order_by("namespace", "name")
    # A zone that has just been killed still looks healthy in the mirror.
    silent_nodes = Node.objects.filter(cluster=cluster, name__in=sandbox.stand_ins.dead_nodes.copy())
    return {
        "deployments": list(deployments.values_list("namespace", "name")),
        "silent_zones": set(silent_nodes.values_list("zone", flat=True)),
        "retired_zones": sorted(set(demo.ZONES).difference(cluster.zones.values_list("name", flat=True))),
    }


def act(actor: Actor, cluster: Cluster, action: str, target: str) -> str:
    """Carries out one control and says what was done. `target` is a zone, or a Deployment as NAMESPACE/NAME."""
    if controls(actor, cluster) is None:
        raise NotFound("These controls exist only in `zonewise demo`, for admins.")
    sandbox = _sandboxes[cluster.uid]
    with _one_at_a_time, translated_errors():
        if action in ZONE_ACTIONS:
            return _on_zone(sandbox, action, target)
        return _on_deployment(sandbox, action, target)


def _on_zone(sandbox: Sandbox, action: str, zone: str) -> str:
    if action == "restore":
        return _restore(sandbox, zone)
    nodes = sandbox.nodes_in(zone)
    if not nodes:
        raise Invalid(f"There is no node in zone {zone}.")
    if action == "kill":
        sandbox.silence(nodes)
        return (
            f"Killed zone {zone}: {wording.plural(len(nodes), 'node')} fell silent. Kubernetes notices in about "
            f"{_OUTAGE_TIMES.grace_seconds:g} s, and evicts their pods {_OUTAGE_TIMES.toleration_seconds} s later. "
            "A real cluster takes about six minutes."
        )
    sandbox.delete_nodes(nodes)
    sandbox.remove_pods(nodes)
    return f"Deleted the Nodes of zone {zone}, as a cloud would, and the pods that were left on them."


def _restore(sandbox: Sandbox, zone: str) -> str:
    nodes = sandbox.dead_nodes_in(zone)
    if not nodes:
        raise Invalid(f"There is no dead node in zone {zone}.")
    sandbox.revive(nodes)
    return f"Zone {zone} is back. Pods that left it do not return by themselves: that takes a rebalance."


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
