"""Argo Rollouts, decoded as the Deployments that they resemble."""

from msgspec.structs import replace

from placement.engine.cluster import kinds, objects
from placement.engine.constraints import fields
from placement.kube import decode, wire


class Canary(wire.Wire, frozen=True):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"


class Strategy(wire.Wire, frozen=True):
    canary: Canary | None = None


class Spec(wire.Wire, frozen=True):
    replicas: int = 1
    selector: wire.Json | None = None
    template: wire.Template | None = None
    workload_ref: wire.Wire | None = None
    strategy: Strategy = Strategy()
    paused: bool = False
    min_ready_seconds: int = 0


class Status(wire.Wire, frozen=True):
    observed_generation: str = ""
    replicas: int = 0
    available_replicas: int = 0


class Rollout(wire.Object, frozen=True):
    metadata: wire.ManagedMetadata
    spec: Spec = Spec()
    status: Status = Status()


def rollout(source: Rollout) -> objects.Workload:
    spec, status = source.spec, source.status
    # A blue-green update starts a whole second set before it stops a pod.
    pace = spec.strategy.canary or Canary("100%", 0)
    strategy = wire.Strategy(
        "Canary" if spec.strategy.canary else "BlueGreen", wire.RollingUpdate(pace.max_surge, pace.max_unavailable)
    )
    observed = int(status.observed_generation) if status.observed_generation.isdecimal() else source.metadata.generation
    workload = decode.workload(
        kinds.ROLLOUT,
        wire.Workload(
            source.metadata,
            wire.WorkloadSpec(
                spec.replicas,
                spec.selector,
                spec.template or wire.Template(),
                strategy,
                paused=spec.paused,
                min_ready_seconds=spec.min_ready_seconds,
            ),
            wire.WorkloadStatus(observed, status.replicas, status.available_replicas),
        ),
    )
    if spec.workload_ref is not None or spec.template is None:
        return replace(workload, template=None, placement={})
    return replace(
        workload,
        placement={name: value for name, value in workload.placement.items() if name != fields.MAX_UNAVAILABLE},
    )
