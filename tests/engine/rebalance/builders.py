"""Engine values for small clusters. A node's zone is the first letter of its name."""

from msgspec.structs import replace

from placement.engine.cluster import labels, selectors
from placement.engine.cluster.objects import Budget, Node, Owner, Pod, PodSpec, ReplicaSet, Status, Workload
from placement.engine.cluster.rules import Rules, Spread
from placement.engine.cluster.selectors import Requirement
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.rebalance import plan as planner
from placement.engine.rebalance.guards import Guards
from placement.engine.scheduler.state import ClusterState

NOW = 100_000
POD_CPU = 100


def node(name, room=40, **more):
    """`room` is in pods."""
    node_labels = {labels.HOSTNAME: name, labels.ZONE: name[0]}
    allocatable = {"cpu": room * POD_CPU, "memory": 2**36, "pods": 1000}
    return Node("", name, node_labels, allocatable=allocatable, **more)


def nodes(names="a1 b1 c1", **room):
    return [node(name, room.get(name, 40)) for name in names.split()]


def spread(app="web", key=labels.ZONE, **more):
    return Spread(key, selector=selectors.equal_to({"app": app}), **more)


def in_zones(*zones):
    return (Requirement(labels.ZONE, "In", zones),)


def placed(distribution):
    """The node of each pod, from "2/1/0" for the nodes a1, b1 and c1, or from "a1 a2 b1"."""
    if distribution[0].isalpha():
        return distribution.split()
    return [f"{zone}1" for zone, n in zip("abcd", distribution.split("/"), strict=False) for _ in range(int(n))]


def app(distribution, name="web", *, namespace="shop", rules=None, spec=None, pod=None, **fields):
    """A workload and its pods. `spec` and `pod` change every pod; `fields` change the workload."""
    on, kind = placed(distribution), fields.get("kind", "Deployment")
    rules = rules if isinstance(rules, Rules) else Rules(spread=(spread(name),) if rules is None else tuple(rules))
    pod_spec = PodSpec(rules=rules, requests=(("cpu", POD_CPU),), **(spec or {}))
    template = Pod(namespace, "", labels={"app": name}, spec=pod_spec)
    running = replace(template, controller=Owner(kind, name), phase="Running", ready=True)
    pods = [
        replace(running, name=f"{name}-{n}", uid=f"{name}-{n}", node=where, created=n, **(pod or {}))
        for n, where in enumerate(on)
    ]
    status = Status(total=len(on), available=len(on))
    workload = Workload(namespace, name, replicas=len(on), template=template, status=status, labels={"app": name})
    return [replace(workload, **fields), *pods]


def budget(name="budget", app_name="web", **limit):
    return Budget("shop", name, selectors.equal_to({"app": app_name}), **limit)


def snapshot(*objects, on=None, replica_sets=None, **more):
    def of(cls, kind=None):
        return by_name(each for each in objects if isinstance(each, cls) and getattr(each, "kind", None) == kind)

    bare = {name: ReplicaSet(*name, replicas=each.replicas) for name, each in of(Workload, "ReplicaSet").items()}
    return Snapshot(
        nodes=by_name(on or nodes()),
        pods=of(Pod),
        deployments=of(Workload, "Deployment"),
        stateful_sets=of(Workload, "StatefulSet"),
        rollouts=of(Workload, "Rollout"),
        replica_sets=bare | (replica_sets or {}),
        budgets=of(Budget),
        minor_version=34,
        **more,
    )


def plan_of(cluster, *, moves_in_last_hour=0, held=None, **guards):
    state = ClusterState(cluster)
    return planner.plan(
        state, cluster.workloads.values(), Guards(**guards), now=NOW, moves_in_last_hour=moves_in_last_hour, held=held
    )


def reasons(plan):
    return {skip.name: skip.code for skip in plan.skipped}


def ends(plan, name="web"):
    """The planned distribution, most crowded zone first."""
    return next(sorted(each.after.values(), reverse=True) for each in plan.workloads if each.name == name)
