"""Holds the model of hints against the real EndpointSlice controller.

python -m tests.differential.endpoint_slices --clusters 40
"""

import argparse
import json
import random
from collections import Counter

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Routing
from placement.engine.traffic import hints, routing
from placement.engine.traffic.routing import Router
from placement.sandbox import manifests as m
from placement.sandbox.api import path
from placement.sandbox.cluster import Sandbox
from placement.sandbox.processes import wait_for
from tests.support.snapshots import state_of

SERVICES_A_CLUSTER = 10
_OF_SERVICE = "kubernetes.io/service-name"


def _nodes(chance, seed):
    nodes = []
    is_even = chance.random() < 0.4
    for zone in "abcde"[: chance.choice((1, 2, 2, 3, 3, 3, 3, 3, 4, 5))]:
        for number in range(2 if is_even else chance.randint(1, 3)):
            cpu = "4" if is_even else chance.choice(("2", "3920m", "4", "8", "16"))
            nodes.append(m.node(f"s{seed}-{zone}{number}", zone, cpu=cpu))
    if chance.random() < 0.4:
        role = {chance.choice(labels.CONTROL_PLANE): ""}
        nodes.append(m.node(f"s{seed}-control", chance.choice(("a", "z", None)), cpu="32", extra_labels=role))
    if chance.random() < 0.3:
        nodes.append(m.node(f"s{seed}-down", chance.choice(("a", "y", None)), cpu="16"))
        nodes[-1]["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    if chance.random() < 0.1:
        nodes.append(chance.choice((m.node(f"s{seed}-odd", None), m.node(f"s{seed}-odd", "a", cpu="0"))))
    return nodes


def _service(chance, namespace, name):
    asking = chance.choices(
        [
            ({labels.TOPOLOGY_MODE: "Auto"}, {}),
            ({labels.LEGACY_TOPOLOGY_MODE: "auto"}, {"trafficDistribution": "PreferClose"}),
            ({}, {"trafficDistribution": chance.choice(("PreferClose", "PreferSameZone"))}),
            ({labels.TOPOLOGY_MODE: "Disabled"}, {}),
        ],
        (15, 2, 2, 1),
    )
    annotations, spec = asking[0]
    return m.service(namespace, name, annotations, publishNotReadyAddresses=chance.random() < 0.1, **spec)


def _add_pods(api, chance, service, nodes):
    namespace, app = service["metadata"]["namespace"], service["metadata"]["name"]
    if service["spec"]["publishNotReadyAddresses"]:
        # Such a Service also sends requests to dead nodes, which the model does not count as endpoints.
        nodes = [node for node in nodes if not node["metadata"]["name"].endswith("-down")]
    weights = [chance.choice((0.05, 1, 1, 4)) for _ in nodes]
    count = chance.randint(1, 24)
    for number, node in enumerate(chance.choices(nodes, weights, k=count)):
        name, node_name = f"{app}-{number}", node["metadata"]["name"]
        api.create(m.pod(namespace, name, app, nodeName=node_name))
        # The node controller marks a silent node's pods as not ready.
        is_ready = chance.random() > 0.12 and not node_name.endswith("-down")
        conditions = [{"type": "Ready", "status": str(is_ready)}]
        status = {"phase": "Running", "podIP": f"10.1.0.{number + 1}", "conditions": conditions}
        api.call("PATCH", path("Pod", namespace, name) + "/status", {"status": status}, "application/merge-patch+json")
    return count


def _endpoints(api, namespace, service):
    slices = api.items("EndpointSlice", namespace, labelSelector=f"{_OF_SERVICE}={service}")
    return [endpoint for each in slices for endpoint in each.get("endpoints") or ()]


def _hinted(endpoints):
    """How many ready endpoints serve each zone. kube-proxy ignores all hints unless each of them has one."""
    ready = [endpoint for endpoint in endpoints if endpoint["conditions"]["ready"]]
    zones = [endpoint.get("hints", {}).get("forZones") for endpoint in ready]
    return dict(Counter(each[0]["name"] for each in zones)) if all(zones) else {}


def observe(sandbox, seed):
    """Returns the cluster's objects, and the hints that the controller gave each Service."""
    api, chance, namespace = sandbox.api, random.Random(seed), f"s{seed}"
    nodes = _nodes(chance, seed)
    services = [_service(chance, namespace, f"app-{number}") for number in range(SERVICES_A_CLUSTER)]
    sandbox.create({"kind": "Namespace", "metadata": {"name": namespace}}, *nodes)
    pods = {service["metadata"]["name"]: _add_pods(api, chance, service, nodes) for service in services}
    sandbox.create(*services)
    # Hints that are good enough are left as they are, so the controller must not see the cluster half built.
    sandbox.control_plane.start_controllers("endpointslice")
    try:
        for name, count in pods.items():
            wait_for(lambda: len(_endpoints(api, namespace, name)) == count, f"the endpoints of {name}")  # noqa: B023
        # Its first sync can come before it has weighed the zones. Slices that are deleted now are made anew after that.
        first = {each["metadata"]["uid"] for each in api.items("EndpointSlice", namespace)}
        api.delete("EndpointSlice", namespace)

        def made_anew():
            slices = api.items("EndpointSlice", namespace)
            is_whole = sum(len(each.get("endpoints") or ()) for each in slices) == sum(pods.values())
            return is_whole and first.isdisjoint(each["metadata"]["uid"] for each in slices)

        wait_for(made_anew, "the slices to be made anew")
        hinted = {name: _hinted(_endpoints(api, namespace, name)) for name in pods}
    finally:
        sandbox.control_plane.processes.stop("kube-controller-manager")
    read = [{"kind": "Node", **each} for each in api.items("Node")]
    read += [{"kind": kind, **each} for kind in ("Pod", "Service") for each in api.items(kind, namespace)]
    for kind in ("Service", "Pod", "EndpointSlice"):
        api.delete(kind, namespace)
    api.delete("Node")
    return read, hinted


def compare(objects, hinted):
    """Returns counts of what the cases covered, and the disagreements."""
    # A state remembers its answers, so a model that a test has spoiled needs a new one.
    state = state_of(*json.loads(json.dumps(objects)))
    counts, disagreements = Counter(), []
    router = Router(state)
    for service in routing.services(state):
        traffic, real = router.of(service), hinted[service.name]
        allowed = [traffic.serving] if traffic.certain else hints.allotments(router.sizes, traffic.endpoints)
        if real not in allowed or bool(real) != bool(traffic.zone_local):
            disagreements.append(f"{service.namespace}/{service.name} at {traffic.endpoints}: {real}, not {allowed}")
        counts["cases"] += 1
        if service.routing is Routing.AUTO:
            counts["Auto"] += 1
            counts["Auto, hints withheld"] += not real
            counts["Auto, pods lent"] += bool(real) and real != traffic.endpoints
            counts["Auto, decided by a tie"] += not traffic.certain
    return counts, disagreements


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    counts, disagreements = Counter(), []
    with Sandbox(schedule=False) as sandbox:
        for seed in range(options.first_seed, options.first_seed + options.clusters):
            covered, found = compare(*observe(sandbox, seed))
            counts += covered
            disagreements += found
    print(*(f"{name}: {count}" for name, count in counts.items()), sep="\n")
    print(f"Disagreements: {len(disagreements)}", *disagreements, sep="\n")
    return bool(disagreements)


if __name__ == "__main__":
    raise SystemExit(main())
