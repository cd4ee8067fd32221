"""Records whom the real scheduler preempts for each newcomer of a crowded cluster, and where the newcomer lands."""

from dataclasses import dataclass
from itertools import count

from placement.kube.resources import RESOURCES
from placement.sandbox.processes import wait_for
from tests.differential.crowded.cluster import FORCED, NAMESPACE, NEWCOMERS, CrowdedCluster, lasting_objects
from tests.differential.recording import Case, Trial

_LOOKS_BETWEEN_CALLS = 50


@dataclass
class CrowdedCase(Case):
    # The node that the scheduler cleared for the pod, and the pods that it evicted there.
    nominated: str
    victims: list[str]
    # By name, the minAvailable with which each budget would allow what its status says, just before this case.
    min_available: dict[str, int]


def record(sandbox, observer, cases, first_seed=0):
    sandbox.create(*lasting_objects())
    for seed, done in enumerate(range(0, cases, NEWCOMERS), first_seed):
        yield _CrowdedTrial(sandbox, observer, seed, CrowdedCluster(seed)).run(min(NEWCOMERS, cases - done))


class _CrowdedTrial(Trial):
    forced_cases = FORCED
    resources = tuple(each for each in RESOURCES if not each.optional or each.kind == "CSINode")
    passing_kinds = (*Trial.passing_kinds, "CSINode", "PodDisruptionBudget")
    # The scheduler then evicts every victim before it reports on the pod, and decides just as it otherwise would.
    scheduler_flags = ("--feature-gates=SchedulerAsyncPreemption=false",)

    def set_statuses(self):
        """The budgets' status never changes after this, as no test could tell when the scheduler has seen a change."""
        cluster = self.cluster
        self._ready = {}
        for pod, status in zip(cluster.residents, cluster.statuses, strict=True):
            name = pod["metadata"]["name"]
            self.api.patch("Pod", NAMESPACE, f"{name}/status", {"status": status})
            if status["conditions"][0]["status"] == "True":
                self._ready[name] = pod["metadata"]["labels"]["app"]
        for app, allowed in cluster.allowed.items():
            self.api.patch(
                "PodDisruptionBudget", NAMESPACE, f"{app}/status", {"status": {"disruptionsAllowed": allowed}}
            )

    def offer(self, manifest, forced):
        apps = list(self._ready.values())
        min_available = {app: apps.count(app) - allowed for app, allowed in self.cluster.allowed.items()}
        case = super().offer(manifest, forced)
        name, nominated, victims = manifest["metadata"]["name"], "", []
        if not case.landed:
            pods = {pod["metadata"]["name"]: pod for pod in self.api.items("Pod", NAMESPACE)}
            nominated = pods[name]["status"].get("nominatedNodeName", "")
            victims = sorted(name for name, pod in pods.items() if "deletionTimestamp" in pod["metadata"])
        for victim in victims:
            self.api.delete("Pod", NAMESPACE, victim, gracePeriodSeconds=0)
            self._ready.pop(victim, None)
        if nominated:
            case.landed = self._await_landing(case.pod)
        elif not case.landed:
            # It would preempt out of its turn.
            self.api.delete("Pod", NAMESPACE, name)
        return CrowdedCase(**vars(case), nominated=nominated, victims=victims, min_available=min_available)

    def _await_landing(self, pod):
        """The scheduler does not wake a pod when the one that repelled it goes. It does when it gets a toleration."""
        name, looks = pod["metadata"]["name"], count(1)
        tolerations = list(pod["spec"]["tolerations"])

        def landed():
            node, _ = self.node_of(pod)
            if not node and next(looks) % _LOOKS_BETWEEN_CALLS == 0:
                tolerations.append({"key": f"wake-{len(tolerations)}", "operator": "Exists"})
                self.api.patch("Pod", NAMESPACE, name, {"spec": {"tolerations": tolerations}})
            return node

        return wait_for(landed, f"{name} of seed {self.seed} to land", interval=0.005)

    def clear(self):
        self.api.delete("CSINode")
        self.api.delete("PodDisruptionBudget", NAMESPACE)
        super().clear()
