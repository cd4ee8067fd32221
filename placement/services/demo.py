"""Runs the demo's sandbox, registered as the only cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from placement.sandbox import demo
from placement.sandbox.cluster import Sandbox
from placement.sandbox.tools import SandboxError
from placement.services import clusters, sync
from placement.services.access import Actor
from placement.services.errors import ServiceError


@contextmanager
def running(actor: Actor, version: str | None, report: Callable[[str], None]) -> Iterator[None]:
    try:
        report("Starting a Kubernetes control plane on 127.0.0.1")
        with Sandbox(version) as sandbox:
            report("Filling it with workloads")
            demo.populate(sandbox)
            # Slow enough for a rollout to be watched.
            sandbox.stand_ins.start_delay, sandbox.stand_ins.stop_delay = 2, 1
            cluster = clusters.add(actor, "demo", str(sandbox.kubeconfig))
            sync.fresh(clusters.configure(actor, cluster, poll_seconds=3))
            report(f"To look inside: kubectl --kubeconfig {sandbox.kubeconfig} get pods -A")
            yield
    except SandboxError as error:
        raise ServiceError(str(error)) from error
