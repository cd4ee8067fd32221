"""The limits of a rebalance, and the reasons for which a workload or a pod is left alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from placement.engine.cluster import labels, replicas, selectors, wording
from placement.engine.cluster.kinds import BATCH_KINDS, DEPLOYMENT, ROLLOUT, UNREPLACED_KINDS
from placement.engine.cluster.objects import SYSTEM_PRIORITY, Pod, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.rules import Value
from placement.engine.constraints import syntax
from placement.engine.scheduler import budgets, volumes
from placement.engine.scheduler.fit import unknowns
from placement.engine.scheduler.state import ClusterState

Limit = Annotated[int, Meta(ge=0, le=2**31 - 1)]
_BUILT_IN_CONTROLLERS = ("ReplicaSet", "ReplicationController")


class Guards(Value, frozen=True, omit_defaults=False, forbid_unknown_fields=True):
    """0 turns a cap or a minimum off. These defaults are those of a run started by hand."""

    max_per_run: Limit = 0
    max_per_namespace: Limit = 0
    max_per_node: Limit = 0
    max_per_hour: Limit = 0
    min_pod_age_seconds: Limit = 0
    min_replicas: Limit = 0
    priority_below: Annotated[int, Meta(ge=-(2**31), le=SYSTEM_PRIORITY)] = SYSTEM_PRIORITY
    namespaces: tuple[str, ...] = ()
    exclude_namespaces: tuple[str, ...] = ()
    selector: str = ""
    move_local_storage: bool = False
    move_sole_replica: bool = False
    move_operator_owned: bool = False
    surge: bool = False
    ready_timeout_seconds: Annotated[int, Meta(ge=1, le=86400)] = 600

    def covers(self, workload: Workload) -> bool:
        if workload.namespace in self.exclude_namespaces or workload.namespace not in (
            self.namespaces or [workload.namespace]
        ):
            return False
        pod_labels = workload.template.labels if workload.template else {}
        return selectors.matches(syntax.label_selector("selector", self.selector), pod_labels | workload.labels)


SCHEDULED = Guards(
    max_per_run=20,
    max_per_namespace=10,
    max_per_node=3,
    max_per_hour=40,
    min_pod_age_seconds=600,
    min_replicas=2,
)


class ObstacleCode(StrEnum):
    """Why a workload or a pod is not moved. Plans and jobs store these, and the API shows them."""

    WITHIN_RULES = "within-rules"
    NO_RULE = "no-rule"
    NEVER_MOVES = "never-moves"
    TOO_FEW_DOMAINS = "too-few-domains"
    OPTED_OUT = "opted-out"
    OPERATOR_OWNED = "operator-owned"
    SOLE_REPLICA = "sole-replica"
    TOO_FEW_REPLICAS = "too-few-replicas"
    HIGH_PRIORITY = "high-priority"
    VOLUME_PINNED = "volume-pinned"
    LOCAL_STORAGE = "local-storage"
    TOO_YOUNG = "too-young"
    CAP_REACHED = "cap-reached"
    CANNOT_SURGE = "cannot-surge"
    SURGING = "surging"
    ROLLING_OUT = "rolling-out"
    NOT_READY = "not-ready"
    BUSY = "busy"
    BACKING_OFF = "backing-off"
    UNKNOWN = "unknown"
    NO_ROOM = "no-room"
    WOULD_NOT_HELP = "would-not-help"
    BUDGET_BLOCKS = "budget-blocks"
    BUDGET_OVERLAP = "budget-overlap"
    GONE = "gone"
    THROTTLED = "throttled"
    DENIED = "denied"
    CALL_REFUSED = "call-refused"
    CHANGED = "changed"
    LANDED_ELSEWHERE = "landed-elsewhere"
    REPLACEMENT_PENDING = "replacement-pending"
    NEVER_READY = "never-ready"
    PLAN_DONE = "plan-done"
    CANCELLED = "cancelled"
    STOPPED = "stopped"


class Obstacle(Reason, frozen=True):
    """Its code is an ObstacleCode."""

    def __iter__(self) -> Iterator[str]:
        """Released code unpacks an obstacle as `code, message`."""
        return iter((self.code, self.message))


@dataclass
class Spent:
    """Moves that count against the caps."""

    in_last_hour: int = 0
    by_namespace: Counter[str] = field(default_factory=Counter)
    by_node: Counter[str] = field(default_factory=Counter)

    def count(self, namespace: str, node: str, moves: int = 1) -> None:
        self.in_last_hour += moves
        self.by_namespace[namespace] += moves
        self.by_node[node] += moves

    def cap_reached(self, guards: Guards, pod: Pod) -> Obstacle | None:
        for cap, used, scope in (
            (guards.max_per_run, self.by_namespace.total(), "a run"),
            (guards.max_per_hour, self.in_last_hour, "an hour"),
            (guards.max_per_namespace, self.by_namespace[pod.namespace], "a namespace"),
            (guards.max_per_node, self.by_node[pod.node], "a node"),
        ):
            if cap and used >= cap:
                return Obstacle("cap-reached", f"The cap of {wording.plural(cap, 'move')} {scope} is reached.")
        return None


def never_moves(workload: Workload) -> Obstacle | None:
    if workload.kind in (*UNREPLACED_KINDS, *BATCH_KINDS):
        what = {"Pod": "A bare pod", "Node": "A static pod"}.get(workload.kind, f"A {workload.kind}'s pod")
        return Obstacle("never-moves", f"{what} is never moved.")
    return None


def _opt_out(annotations: dict[str, str]) -> str | None:
    asked = (
        name
        for name, value in labels.DO_NOT_EVICT.items()
        if name in annotations and value in (None, annotations[name])
    )
    return next((name for name in asked if annotations[name] != "false" or labels.DO_NOT_EVICT[name]), None)


def workload_obstacle(state: ClusterState, workload: Workload, guards: Guards) -> Obstacle | None:
    snapshot = state.snapshot
    pods = snapshot.pods_of(workload.key)
    operator = workload.owner.kind if workload.owner else None
    if workload.kind == ROLLOUT or not (workload.editable or workload.kind in _BUILT_IN_CONTROLLERS):
        operator = workload.kind
    if annotation := _opt_out(workload.annotations):
        return Obstacle("opted-out", f"The workload is annotated {annotation}.")
    if operator and not guards.move_operator_owned:
        return Obstacle("operator-owned", f"A {operator} owns it. Such pods move only on request.")
    if workload.replicas == 1 and not guards.move_sole_replica:
        return Obstacle("sole-replica", "It has one replica. Such a pod moves only on request.")
    # Asking for sole replicas outweighs a minimum that rules out nothing else.
    if workload.replicas < guards.min_replicas and not (workload.replicas == 1 and guards.min_replicas == 2):
        return Obstacle("too-few-replicas", f"It has fewer than the minimum of {guards.min_replicas} replicas.")
    if labels.SURGE in workload.annotations:
        return Obstacle("surging", "A surge move has raised its replica count. Rebalance when the count is restored.")
    if replicas.is_rolling(snapshot, workload):
        return Obstacle("rolling-out", "A rollout is running. Rebalance when it has finished.")
    ready = sum(pod.ready and bool(state.index.named([pod.node]) & ~state.index.unready) for pod in pods)
    available = min(ready, workload.status.available) if workload.editable else ready
    if available < workload.replicas or len(pods) != workload.replicas:
        return Obstacle("not-ready", f"{available} of {workload.replicas} pods are available. Rebalance when all are.")
    if sibling := replicas.disrupted_sibling(snapshot, workload):
        return Obstacle("not-ready", f"{sibling}, in the same group, is not fully available. Rebalance when it is.")
    return _surge_obstacle(state, workload) if guards.surge else None


def _surge_obstacle(state: ClusterState, workload: Workload) -> Obstacle | None:
    if workload.kind != DEPLOYMENT or not workload.editable or workload.strategy.paused:
        return Obstacle("cannot-surge", "Surge mode works only for Deployments that are not paused.")
    owners = [*workload.replica_managers, *([workload.owner.kind] if workload.owner else [])]
    if autoscaler := state.snapshot.autoscaler_of.get(workload.key):
        owners.append(f"the autoscaler {autoscaler.name}")
    if owners:
        return Obstacle("cannot-surge", f"Surge mode cannot add a replica: {owners[0]} owns the replica count.")
    return None


def pod_obstacle(state: ClusterState, pod: Pod, guards: Guards, now: float) -> Obstacle | None:
    if labels.MIRROR_POD in pod.annotations:
        return Obstacle("never-moves", "A static pod is never moved.")
    if pod.spec.priority >= SYSTEM_PRIORITY:
        return Obstacle("never-moves", "A system-critical pod is never moved.")
    if pod.spec.priority >= guards.priority_below:
        return Obstacle(
            "high-priority",
            f"Priority {pod.spec.priority} is not below the threshold of {guards.priority_below}.",
        )
    if annotation := _opt_out(pod.annotations):
        return Obstacle("opted-out", f"Pod {pod.name} is annotated {annotation}.")
    if pin := volumes.pinned_zone(state, replicas.unbound(pod)):
        return Obstacle("volume-pinned", f"Volumes hold the pods in their zones: claim {pin[0]} is in {pin[1]}.")
    if claim := _claim_shared_on_one_node(state, pod):
        message = f"All pods that share claim {claim} are on {pod.node}, so its volume may attach to one node only."
        return Obstacle("volume-pinned", message)
    if (pod.spec.local_storage or pod.spec.ephemeral_volumes) and not guards.move_local_storage:
        message = "The pods have emptyDir, hostPath or ephemeral volumes. Such pods move only on request."
        return Obstacle("local-storage", message)
    if guards.min_pod_age_seconds and now - pod.created < guards.min_pod_age_seconds:
        return Obstacle("too-young", f"Pod {pod.name} is younger than {guards.min_pod_age_seconds} s.")
    if unknown := unknowns(state, replicas.unbound(pod)):
        return Obstacle("unknown", f"Where a replacement would land is unknown: {unknown[0]}.")
    return _budget_obstacle(state, pod, extra_replicas=int(guards.surge))


def _claim_shared_on_one_node(state: ClusterState, pod: Pod) -> str | None:
    """The scheduler ignores ReadWriteOnce, so it would bind a replacement where the volume can never be mounted."""
    for claim in pod.claims:
        known = state.snapshot.claims.get((pod.namespace, claim))
        if (
            known
            and known.single_node
            and state.claim_users[pod.namespace, claim] > 1
            and not any(
                other.node not in ("", pod.node) and other.ready
                for other in state.snapshot.pods.values()
                if claim in other.claims and other.namespace == pod.namespace
            )
        ):
            return claim
    return None


def _budget_obstacle(state: ClusterState, pod: Pod, extra_replicas: int) -> Obstacle | None:
    covering = state.budgets_of(pod)
    if len(covering) > 1:
        names = wording.listed(each.name for each in covering)
        return Obstacle(
            "budget-overlap",
            f"More than one disruption budget covers the pods ({names}), so Kubernetes refuses to evict them.",
        )
    for budget in covering:
        status = budgets.status(state, budget, extra_replicas)
        healthy = extra_replicas + sum(each.ready for key in status.workloads for each in state.snapshot.pods_of(key))
        if healthy <= status.required:
            return Obstacle(
                "budget-blocks",
                f"Disruption budget {budgets.describe(budget)} allows no eviction: "
                f"it needs {status.required} ready pods and has {healthy}.",
            )
    return None
