"""The controller of Argo Rollouts, on clusters that do not grow."""

from placement.sandbox.processes import free_port
from tests.referees import cases
from tests.referees.referee import Referee


class ArgoRollouts(Referee):
    name = "argo-rollouts"
    settings = ("ZONEWISE_ARGO_ROLLOUTS", "ZONEWISE_ARGO_ROLLOUTS_SOURCE")
    definitions = ("manifests/crds/*-crd.yaml",)
    draw = staticmethod(cases.for_argo_rollouts)

    def before_workloads(self):
        self.define_kinds()
        self.run(
            f"--kubeconfig={self.sandbox.kubeconfig}",
            f"--metricsPort={self.metrics_port}",
            f"--healthzPort={free_port()}",
            "--leader-elect=false",
            "--loglevel=warn",
            "--qps=200",
            "--burst=200",
        )

    def under_way(self):
        """A blue-green update stops the old pods only when a timer runs out."""
        found = {}
        for replica_set in self.api.items("ReplicaSet"):
            metadata = replica_set["metadata"]
            if replica_set["spec"]["replicas"] and metadata.get("annotations", {}).get("scale-down-deadline"):
                found[metadata["namespace"]] = {metadata["name"]: True}
        return found

    def look_again(self, pending):
        """It answers a change of a Rollout's spec in the status. One look may only move on to the next step."""
        for _ in range(2):
            generations = {}
            for namespace in {pod["metadata"]["namespace"] for pod in pending}:
                history = self.api.get("Rollout", namespace, "w0")["spec"].get("revisionHistoryLimit", 10)
                patched = self.api.patch("Rollout", namespace, "w0", {"spec": {"revisionHistoryLimit": history + 1}})
                generations[namespace] = patched["metadata"]["generation"]
            self.wait(lambda wanted=generations: self._has_seen(wanted), "Argo Rollouts to look again")

    def _has_seen(self, generations):
        return all(
            int(rollout.get("status", {}).get("observedGeneration", 0))
            >= generations.get(rollout["metadata"]["namespace"], 0)
            for rollout in self.api.items("Rollout")
        )
