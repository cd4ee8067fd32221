"""What happens to a cluster between two polls."""

import random

from placement.sandbox.cluster import is_ready
from tests.benchmarks import bulk


def change_pods(api, snapshot, share, seed):
    """Of the pods that change, half turn ready or unready; the others go, or come on other nodes in their place."""
    chance = random.Random(seed)
    bound = sorted(name for name, pod in snapshot.pods.items() if pod.node)
    nodes = sorted(snapshot.zone_of)
    chosen = chance.sample(bound, max(round(share * len(snapshot.pods)), 4))
    replaced = len(chosen) // 4
    for namespace, name in chosen[:replaced]:
        pod = api.get("Pod", namespace, name)
        api.delete("Pod", namespace, name)
        metadata = {key: pod["metadata"][key] for key in ("namespace", "labels", "ownerReferences")}
        spec = pod["spec"] | {"nodeName": chance.choice(nodes)}
        api.create({"kind": "Pod", "metadata": metadata | {"name": f"{name}-{seed}"}, "spec": spec})
    for namespace, name in chosen[2 * replaced :]:
        pod = api.get("Pod", namespace, name)
        status = bulk.running_status(pod["metadata"]["labels"]["app"], ready=not is_ready(pod))
        api.patch("Pod", namespace, f"{name}/status", {"status": status})
