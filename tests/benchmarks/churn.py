"""What happens to a cluster between two polls."""

import random

from placement.sandbox.cluster import is_ready
from tests.benchmarks import bulk

SHARE = 0.01


class Churn:
    def __init__(self, api, fleet):
        self.api, self.nodes, self.pods = api, fleet.node_names, list(fleet.bound_pods)
        self.random = random.Random(0)
        self.rounds = 0

    def __call__(self):
        """Of the pods that change, half turn ready or unready; the others go, or come on other nodes in their place."""
        self.rounds += 1
        chosen = self.random.sample(range(len(self.pods)), max(round(SHARE * len(self.pods)), 4))
        replaced = len(chosen) // 4
        for position in chosen[:replaced]:
            self.pods[position] = self._replace(*self.pods[position])
        for position in chosen[2 * replaced :]:
            self._flip(*self.pods[position])
        # Some write always follows in a live cluster, and a watch of pods must then last its full second.
        self.api.patch("Namespace", "", "default", {"metadata": {"annotations": {"round": str(self.rounds)}}})

    def _replace(self, namespace, name):
        pod = self.api.get("Pod", namespace, name)
        self.api.delete("Pod", namespace, name)
        metadata = {key: pod["metadata"][key] for key in ("namespace", "labels", "ownerReferences")}
        metadata["name"] = f"{name}-{self.rounds}"
        spec = pod["spec"] | {"nodeName": self.random.choice(self.nodes)}
        for rule in spec.get("topologySpreadConstraints", ()):
            # The API server merged matchLabelKeys into these, and refuses a new pod that has both.
            rule["labelSelector"].pop("matchExpressions", None)
        self.api.create({"kind": "Pod", "metadata": metadata, "spec": spec})
        self._report(pod, -is_ready(pod))
        return namespace, metadata["name"]

    def _flip(self, namespace, name):
        pod = self.api.get("Pod", namespace, name)
        status = bulk.running_status(pod["metadata"]["labels"]["app"], ready=not is_ready(pod))
        self.api.patch("Pod", namespace, f"{name}/status", {"status": status})
        self._report(pod, -1 if is_ready(pod) else 1)

    def _report(self, pod, change):
        """As the controllers would, in the status of the pod's ReplicaSet and Deployment."""
        metadata = pod["metadata"]
        owners = {"ReplicaSet": metadata["ownerReferences"][0]["name"], "Deployment": metadata["labels"]["app"]}
        status = self.api.get("Deployment", metadata["namespace"], owners["Deployment"])["status"]
        available = min(max(status.get("availableReplicas", 0) + change, 0), status["replicas"])
        for kind, name in owners.items():
            counts = {"availableReplicas": available, "readyReplicas": available}
            self.api.patch(kind, metadata["namespace"], f"{name}/status", {"status": counts})
