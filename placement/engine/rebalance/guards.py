"""The limits of a rebalance, and the reasons for which a workload or a pod is left alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from placement.engine.cluster import labels, replicas, selectors, wording
from placement.engine.cluster.kinds import Update
from placement.engine.cluster.objects import SYSTEM_PRIORITY, Pod, Workload
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.rules import Value
from placement.engine.constraints import syntax
from placement.engine.scheduler import budgets, unseen, volumes
from placement.engine.scheduler.fit import UnknownCode, unknown_reasons
from placement.engine.scheduler.state import ClusterState

Limit = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class Guards(Value, frozen=True, omit_defaults=False, forbid_unknown_fields=True):
    """The limits of a rebalance, with the defaults of a run started by hand. 0 lifts a minimum or a cap on moves."""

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
    # Only by surge, since the cluster may not do with one such pod fewer.
    move_system_critical: bool = False
    toward_objective: bool = False
    # Nodes cost money, so here 0 allows none.
    max_new_nodes: Limit = 3

    def covers(self, workload: Workload) -> bool:
        """Whether the workload is within the namespaces and the selector."""
        return self.exclusion(workload) is None

    def exclusion(self, workload: Workload) -> "Obstacle | None":
        """Returns an obstacle that names the filter which leaves the workload out, if one does."""
        pod_labels = workload.template.labels if workload.template else {}
        if workload.namespace in self.exclude_namespaces:
            guard, message = "exclude_namespaces", f"The guards exclude namespace {workload.namespace}."
        elif self.namespaces and workload.namespace not in self.namespaces:
            guard, message = "namespaces", f"Namespace {workload.namespace} is not among those that the guards allow."
        elif not selectors.matches(syntax.label_selector("selector", self.selector), pod_labels | workload.labels):
            guard, message = "selector", f"It does not match the guards' selector {self.selector}."
        else:
            return None
        return Obstacle(ObstacleCode.FILTERED_OUT, message, {"guard": guard})


SCHEDULED = Guards(
    max_per_run=20,
    max_per_namespace=10,
    max_per_node=3,
    max_per_hour=40,
    min_pod_age_seconds=600,
    min_replicas=2,
    max_new_nodes=0,
)


class ObstacleCode(StrEnum):
    """Why a workload or a pod is not moved. Plans and jobs store these, and the API shows them."""

    WITHIN_RULES = "within-rules"
    NO_RULE = "no-rule"
    NEVER_MOVES = "never-moves"
    TOO_FEW_DOMAINS = "too-few-domains"
    FILTERED_OUT = "filtered-out"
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
    BREAKS_OBJECTIVE = "breaks-objective"
    BUDGET_BLOCKS = "budget-blocks"
    BUDGET_OVERLAP = "budget-overlap"
    GONE = "gone"
    THROTTLED = "throttled"
    DENIED = "denied"
    CALL_REFUSED = "call-refused"
    REPLACEMENT_REFUSED = "replacement-refused"
    CHANGED = "changed"
    LANDED_ELSEWHERE = "landed-elsewhere"
    REPLACEMENT_PENDING = "replacement-pending"
    NEVER_READY = "never-ready"
    NO_NODE_CAME = "no-node-came"
    PLAN_DONE = "plan-done"
    CANCELLED = "cancelled"
    STOPPED = "stopped"


# Obstacles that only a pod can have, and that may hold for one pod of a workload and not for the next.
OF_ONE_POD = (
    ObstacleCode.VOLUME_PINNED,
    ObstacleCode.LOCAL_STORAGE,
    ObstacleCode.HIGH_PRIORITY,
    ObstacleCode.TOO_YOUNG,
)


class Obstacle(Reason, frozen=True):
    """The reason why a workload or a pod is not moved. Its code is an ObstacleCode."""

    def __iter__(self) -> Iterator[str]:
        """Released code unpacks an obstacle as `code, message`."""
        return iter((self.code, self.message))


@dataclass
class Spent:
    """Moves that count against the caps."""

    in_last_hour: int = 0
    by_namespace: Counter[str] = field(default_factory=Counter)
    by_node: Counter[str] = field(default_factory=Counter)
    # The new nodes that moves have asked for, by name.
    new_nodes: frozenset[str] = frozenset()

    def count(self, namespace: str, node: str, moves: int = 1) -> None:
        self.in_last_hour += moves
        self.by_namespace[namespace] += moves
        self.by_node[node] += moves

    def cap_reached(self, guards: Guards, pod: Pod) -> Obstacle | None:
        """Returns the first cap that moving this pod would exceed."""
        for guard, cap, used, scope in (
            ("max_per_run", guards.max_per_run, self.by_namespace.total(), "a run"),
            ("max_per_hour", guards.max_per_hour, self.in_last_hour, "an hour"),
            ("max_per_namespace", guards.max_per_namespace, self.by_namespace[pod.namespace], "a namespace"),
            ("max_per_node", guards.max_per_node, self.by_node[pod.node], "a node"),
        ):
            if cap and used >= cap:
                message = f"The cap of {wording.plural(cap, 'move')} {scope} is reached."
                return Obstacle(ObstacleCode.CAP_REACHED, message, {"guard": guard, "cap": cap})
        return None


def never_moves(workload: Workload) -> Obstacle | None:
    """Returns an obstacle if pods of this kind are never moved, whatever the guards allow."""
    if workload.traits.keeps_replicas_running:
        return None
    pod_noun = workload.traits.pod_noun or f"A {workload.kind}'s pod"
    return Obstacle(ObstacleCode.NEVER_MOVES, f"{pod_noun} is never moved.", {"kind": workload.kind})


def doubted(state: ClusterState, workload: Workload) -> Obstacle | None:
    """Returns an obstacle if an unreadable object hides where the workload's pods are, or should be."""
    cause = state.snapshot.doubts.get(workload.key)
    return _unreadable(f"{cause}.") if cause else None


def _unreadable(message: str) -> Obstacle:
    return Obstacle(ObstacleCode.UNKNOWN, message, {"cause": str(UnknownCode.UNREADABLE)})


def _opt_out(annotations: dict[str, str]) -> str | None:
    """Returns the name of an annotation that asks for no eviction."""
    for name, opting_out in labels.DO_NOT_EVICT.items():
        if name not in annotations:
            continue
        if annotations[name] == opting_out:
            return name
        # An annotation with no value of its own for this opts out with any but "false".
        if opting_out is None and annotations[name] != "false":
            return name
    return None


def _operator_kind(workload: Workload) -> str | None:
    """Returns the kind of the custom resource that runs the workload, which may be the workload itself."""
    traits = workload.traits
    bare_controller = traits.built_in_group is not None and traits.keeps_replicas_running and not traits.mirrored_as
    if traits.update is Update.BY_CANARY or not (workload.editable or bare_controller):
        return workload.kind
    return workload.owner.kind if workload.owner else None


def workload_obstacle(state: ClusterState, workload: Workload, guards: Guards) -> Obstacle | None:
    """Returns the first reason to leave every pod of the workload alone."""
    if obstacle := doubted(state, workload):
        return obstacle
    if obstacle := _protected_workload(workload, guards) or _unsettled_workload(state, workload):
        return obstacle
    if doubts := replicas.unlike_pods(state.snapshot, workload):
        message = f"Where a replacement would land is unknown: {doubts[0]}."
        return Obstacle(ObstacleCode.UNKNOWN, message, {"cause": str(UnknownCode.UNLIKE_PODS)})
    return surge_obstacle(state, workload) if guards.surge else None


def _protected_workload(workload: Workload, guards: Guards) -> Obstacle | None:
    if annotation := _opt_out(workload.annotations):
        return Obstacle(ObstacleCode.OPTED_OUT, f"The workload is annotated {annotation}.", {"annotation": annotation})
    operator = _operator_kind(workload)
    if operator and not guards.move_operator_owned:
        message = f"A {operator} owns it. Such pods move only on request."
        return Obstacle(ObstacleCode.OPERATOR_OWNED, message, {"owner_kind": operator})
    if not workload.replicas_known and not guards.move_sole_replica:
        message = (
            "How many pods it wants is unknown, so some may be down already. "
            f"Let Zonewise read the {workload.kind}'s scale, or allow moving sole replicas."
        )
        return Obstacle(ObstacleCode.UNKNOWN, message, {"cause": "replicas-unknown", "kind": workload.kind})
    if workload.replicas == 1 and not guards.move_sole_replica:
        return Obstacle(
            ObstacleCode.SOLE_REPLICA, "It has one replica. Such a pod moves only on request.", {"replicas": 1}
        )
    # Asking for sole replicas outweighs a minimum that rules out nothing else.
    minimum_waived = workload.replicas == 1 and guards.min_replicas == 2
    if workload.replicas < guards.min_replicas and not minimum_waived:
        message = f"It has fewer than the minimum of {guards.min_replicas} replicas."
        return Obstacle(
            ObstacleCode.TOO_FEW_REPLICAS, message, {"replicas": workload.replicas, "minimum": guards.min_replicas}
        )
    return None


def _unsettled_workload(state: ClusterState, workload: Workload) -> Obstacle | None:
    snapshot, index = state.snapshot, state.index
    if labels.SURGE in workload.annotations:
        message = "A surge move has raised its replica count. Rebalance when the count is restored."
        return Obstacle(ObstacleCode.SURGING, message, {"replicas": workload.replicas})
    if replicas.is_rolling(snapshot, workload):
        return Obstacle(ObstacleCode.ROLLING_OUT, "A rollout is running. Rebalance when it has finished.")
    pods = snapshot.pods_of(workload.key)
    ready = sum(1 for pod in pods if pod.ready and index.named([pod.node]) & ~index.unready)
    available = min(ready, workload.status.available) if workload.editable else ready
    if available < workload.replicas or len(pods) != workload.replicas:
        message = f"{available} of {workload.replicas} pods are available. Rebalance when all are."
        return Obstacle(ObstacleCode.NOT_READY, message, {"available": available, "replicas": workload.replicas})
    if sibling := replicas.disrupted_sibling(snapshot, workload):
        message = f"{sibling}, in the same group, is not fully available. Rebalance when it is."
        return Obstacle(ObstacleCode.NOT_READY, message, {"sibling": str(sibling)})
    return None


def surge_obstacle(state: ClusterState, workload: Workload) -> Obstacle | None:
    """Returns why Zonewise may not add a replica to the workload for a while."""
    if not workload.traits.scales_down_by_cost or not workload.editable or workload.strategy.paused:
        message = "Surge mode works only for Deployments that are not paused."
        return Obstacle(ObstacleCode.CANNOT_SURGE, message, {"kind": workload.kind, "paused": workload.strategy.paused})
    owners = list(workload.replica_managers)
    if workload.owner:
        owners.append(workload.owner.kind)
    if owners:
        message = f"Surge mode cannot add a replica: {owners[0]} owns the replica count."
        return Obstacle(ObstacleCode.CANNOT_SURGE, message, {"owner": owners[0]})
    if autoscaler := state.snapshot.autoscaler_of.get(workload.key):
        message = f"Surge mode cannot add a replica: the autoscaler {autoscaler.name} owns the replica count."
        return Obstacle(ObstacleCode.CANNOT_SURGE, message, {"autoscaler": autoscaler.name})
    for unreadable in state.snapshot.unreadable_of("autoscalers").values():
        if unreadable.namespace == workload.namespace:
            return _unreadable(f"An autoscaler may own the replica count: {unreadable}.")
    return None


def own_obstacle(state: ClusterState, pod: Pod, guards: Guards, now: float) -> Obstacle | None:
    """Returns the first reason to leave this pod alone that lies in the pod itself."""
    if obstacle := _protected_pod(pod, guards) or _storage_obstacle(state, pod, guards):
        return obstacle
    if guards.min_pod_age_seconds and now - pod.created < guards.min_pod_age_seconds:
        message = f"Pod {pod.name} is younger than {guards.min_pod_age_seconds} s."
        return Obstacle(
            ObstacleCode.TOO_YOUNG, message, {"pod": pod.name, "min_age_seconds": guards.min_pod_age_seconds}
        )
    return None


def pod_obstacle(state: ClusterState, pod: Pod, guards: Guards, now: float) -> Obstacle | None:
    """Returns the first reason to leave this pod alone."""
    if obstacle := own_obstacle(state, pod, guards, now):
        return obstacle
    if unknown := unknown_reasons(state, replicas.unbound(pod)):
        cause = unknown[0]
        message = f"Where a replacement would land is unknown: {cause.message}."
        return Obstacle(ObstacleCode.UNKNOWN, message, {"pod": pod.name, "cause": str(cause.code), **cause.fields})
    if room := unseen.possible_room(state, pod):
        return _unreadable(f"Where a replacement would land is unknown: {room}.")
    return _budget_obstacle(state, pod, extra_replicas=1 if guards.surge else 0)


def _protected_pod(pod: Pod, guards: Guards) -> Obstacle | None:
    priority = pod.spec.priority
    if labels.MIRROR_POD in pod.annotations:
        return Obstacle(ObstacleCode.NEVER_MOVES, "A static pod is never moved.", {"pod": pod.name})
    if priority >= SYSTEM_PRIORITY and not (guards.surge and guards.move_system_critical):
        message = "A system-critical pod is never evicted without a spare."
        return Obstacle(ObstacleCode.NEVER_MOVES, message, {"pod": pod.name, "priority": priority})
    if guards.priority_below <= min(priority, SYSTEM_PRIORITY - 1):
        message = f"Priority {priority} is not below the threshold of {guards.priority_below}."
        return Obstacle(ObstacleCode.HIGH_PRIORITY, message, {"priority": priority, "threshold": guards.priority_below})
    if annotation := _opt_out(pod.annotations):
        message = f"Pod {pod.name} is annotated {annotation}."
        return Obstacle(ObstacleCode.OPTED_OUT, message, {"pod": pod.name, "annotation": annotation})
    return None


def _storage_obstacle(state: ClusterState, pod: Pod, guards: Guards) -> Obstacle | None:
    if pin := volumes.pinned_zone(state, replicas.unbound(pod)):
        claim, zone = pin
        message = f"Volumes hold the pods in their zones: claim {claim} is in {zone}."
        return Obstacle(ObstacleCode.VOLUME_PINNED, message, {"claim": claim, "zone": zone})
    if shared := _claim_shared_on_one_node(state, pod):
        message = f"All pods that share claim {shared} are on {pod.node}, so its volume may attach to one node only."
        return Obstacle(ObstacleCode.VOLUME_PINNED, message, {"claim": shared, "node": pod.node})
    if (pod.spec.local_storage or pod.spec.ephemeral_volumes) and not guards.move_local_storage:
        message = "The pods have emptyDir, hostPath or ephemeral volumes. Such pods move only on request."
        return Obstacle(ObstacleCode.LOCAL_STORAGE, message, {"pod": pod.name})
    return None


def _claim_shared_on_one_node(state: ClusterState, pod: Pod) -> str | None:
    """Returns the name of a ReadWriteOnce claim that the pod shares only with pods on its own node.

    The scheduler ignores ReadWriteOnce, so it would bind a replacement where the volume can never be mounted.
    """
    for name in pod.claims:
        claim = state.snapshot.claims.get((pod.namespace, name))
        if claim is None or not claim.single_node:
            continue
        if state.claim_users[pod.namespace, name] > 1 and not _mounted_on_another_node(state, pod, name):
            return name
    return None


def _mounted_on_another_node(state: ClusterState, pod: Pod, claim: str) -> bool:
    for other in state.snapshot.pods.values():
        shares_claim = claim in other.claims and other.namespace == pod.namespace
        if shares_claim and other.ready and other.node not in ("", pod.node):
            return True
    return False


def _budget_obstacle(state: ClusterState, pod: Pod, extra_replicas: int) -> Obstacle | None:
    for unreadable in state.snapshot.unreadable_of("budgets").values():
        may_select = unreadable.selector is None or selectors.matches(unreadable.selector, pod.labels)
        if may_select and unreadable.namespace == pod.namespace:
            return _unreadable(f"Whether an eviction is allowed is unknown: {unreadable}.")
    covering = state.budgets_of(pod)
    if not covering:
        return None
    if len(covering) > 1:
        names = [budget.name for budget in covering]
        message = (
            f"More than one disruption budget covers the pods ({wording.listed(names)}), "
            "so Kubernetes refuses to evict them."
        )
        return Obstacle(ObstacleCode.BUDGET_OVERLAP, message, {"budgets": names})
    budget = covering[0]
    status = budgets.status(state, budget, extra_replicas)
    healthy = extra_replicas
    for key in status.workloads:
        healthy += sum(covered.ready for covered in state.snapshot.pods_of(key))
    if status.sets_no_limit:
        message = f"Disruption budget {budgets.describe(budget)} allows no eviction."
        return Obstacle(ObstacleCode.BUDGET_BLOCKS, message, {"budget": budget.name})
    if healthy > status.required:
        return None
    message = (
        f"Disruption budget {budgets.describe(budget)} allows no eviction: "
        f"it needs {status.required} ready pods and has {healthy}."
    )
    return Obstacle(
        ObstacleCode.BUDGET_BLOCKS, message, {"budget": budget.name, "required": status.required, "ready": healthy}
    )
