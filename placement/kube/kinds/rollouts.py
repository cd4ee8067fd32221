"""Argo Rollouts, decoded as the Deployments that they resemble."""

from msgspec import field
from msgspec.structs import replace

from placement.engine.cluster import kinds, objects
from placement.engine.cluster.rules import Natural
from placement.engine.constraints import fields
from placement.kube import decode, shapes, wire
from placement.kube.mirrored import Resource


class Step(wire.Wire, frozen=True):
    set_weight: shapes.Int32 | None = None


class TrafficRouting(wire.Wire, frozen=True):
    """Only whether there is one matters."""


class Canary(wire.Wire, frozen=True):
    max_surge: shapes.Amount = "25%"
    max_unavailable: shapes.Amount = "25%"
    steps: list[Step] | None = None
    traffic_routing: TrafficRouting | None = None


class Strategy(wire.Wire, frozen=True):
    canary: Canary | None = None


class WorkloadRef(wire.Wire, frozen=True):
    kind: shapes.Name = ""
    name: shapes.Name = ""


class Spec(wire.Wire, frozen=True):
    replicas: Natural = 1
    selector: wire.LabelSelector | None = None
    template: wire.Template | None = None
    workload_ref: WorkloadRef | None = None
    strategy: Strategy = Strategy()
    paused: bool = False
    min_ready_seconds: Natural = 0


class Status(wire.Wire, frozen=True):
    observed_generation: shapes.Name = ""
    replicas: shapes.Int32 = 0
    available_replicas: shapes.Int32 = 0
    current_pod_hash: str = ""
    # After an abort, the pods go back to the stable revision although the template stays as it is.
    abort: bool = False
    stable_hash: str = field(default="", name="stableRS")


class Rollout(wire.Object, frozen=True):
    metadata: wire.ManagedMetadata
    spec: Spec = Spec()
    status: Status = Status()


def _paced_by_pods(source: Rollout) -> Canary | None:
    """A blue-green update starts a whole second set before it stops a pod. So may a canary that routes traffic."""
    canary = source.spec.strategy.canary
    return canary if canary and canary.traffic_routing is None else None


def _as_deployment(source: Rollout) -> wire.Workload:
    spec, status = source.spec, source.status
    pace = _paced_by_pods(source) or Canary(max_surge="100%", max_unavailable=0)
    strategy = wire.Strategy(
        type="Canary" if spec.strategy.canary else "BlueGreen",
        rolling_update=wire.RollingUpdate(pace.max_surge, pace.max_unavailable),
    )
    observed = int(status.observed_generation) if status.observed_generation.isdecimal() else source.metadata.generation
    return wire.Workload(
        metadata=source.metadata,
        spec=wire.WorkloadSpec(
            replicas=spec.replicas,
            selector=spec.selector,
            template=spec.template or wire.Template(),
            strategy=strategy,
            paused=spec.paused,
            min_ready_seconds=spec.min_ready_seconds,
        ),
        status=wire.WorkloadStatus(
            observed_generation=observed,
            replicas=status.replicas,
            available_replicas=status.available_replicas,
            update_revision=status.stable_hash if status.abort else status.current_pod_hash,
        ),
    )


def rollout(source: Rollout) -> objects.Workload:
    workload = decode.workload(kinds.ROLLOUT, _as_deployment(source))
    canary = _paced_by_pods(source)
    weights = tuple(step.set_weight for step in (canary and canary.steps) or () if step.set_weight)
    workload = replace(workload, strategy=replace(workload.strategy, canary_weights=weights, keeps_old_pods=not canary))
    reference = source.spec.workload_ref
    if reference is not None or source.spec.template is None:
        lender = reference.name if reference and reference.kind == kinds.DEPLOYMENT else ""
        return replace(workload, template=None, placement={}, template_from=lender)
    # A canary's maxUnavailable sits elsewhere than a Deployment's, and Zonewise does not patch it.
    placement = {name: value for name, value in workload.placement.items() if name != fields.MAX_UNAVAILABLE}
    return replace(workload, placement=placement)


RESOURCE = Resource(
    field="rollouts",
    kind=kinds.ROLLOUT,
    api_version="argoproj.io/v1alpha1",
    plural="rollouts",
    wire_type=Rollout,
    convert=rollout,
    optional=True,
    needed_for="updates and edits of Argo Rollouts, which are known only through their pods",
)
