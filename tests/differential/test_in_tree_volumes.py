"""In-tree cloud volumes, on nodes where their plugins are and are not migrated to CSI."""

import dataclasses

from placement.engine.cluster import labels, replicas
from placement.engine.scheduler.fit import fit, unknowns
from placement.engine.scheduler.state import ClusterState
from placement.sandbox import manifests as m
from placement.sandbox.cluster import is_unschedulable
from placement.sandbox.processes import wait_for
from placement.services.mirroring import sync

SOURCES = {
    "aws-ebs": {"awsElasticBlockStore": {"volumeID": "vol-1"}},
    "gce-pd": {"gcePersistentDisk": {"pdName": "disk", "readOnly": True}},
    "cinder": {"cinder": {"volumeID": "disk"}},
    "azure-disk": {"azureDisk": {"diskName": "disk", "diskURI": "/subscriptions/x/disks/disk", "kind": "Managed"}},
}
DRIVER_LABELS = (
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
    "topology.disk.csi.azure.com/zone",
)
# A regional GCE disk is translated only if its zones are named like real ones.
ZONE = "europe-north1-a"
# Each node's zone, whether it has the drivers' labels, and whether its plugins are migrated.
NODES = {
    "migrated": (ZONE, True, True),
    "elsewhere": ("europe-north1-b", True, True),
    "in-tree": (ZONE, True, False),
    "no-driver": (ZONE, False, True),
}
OLD = {labels.LEGACY_ZONE: ZONE, labels.LEGACY_REGION: "europe-north1"}
# A volume's node affinity, and its labels.
SHAPES = {
    "old-affinity": (OLD, {}),
    "affinity": ({labels.ZONE: ZONE}, {}),
    "old-labels": ({}, OLD | {labels.LEGACY_ZONE: f"{ZONE}__europe-north1-c"}),
}


def create_nodes(world):
    for name, (zone, has_drivers, migrated) in NODES.items():
        drivers = dict.fromkeys(DRIVER_LABELS, zone) if has_drivers else {}
        world.api.create(m.node(name, zone, extra_labels={labels.REGION: "europe-north1", **drivers}))
        plugins = ",".join(f"kubernetes.io/{plugin}" for plugin in SOURCES) if migrated else ""
        metadata = {"name": name, "annotations": {"storage.alpha.kubernetes.io/migrated-plugins": plugins}}
        world.api.create({"kind": "CSINode", "metadata": metadata, "spec": {"drivers": []}})


def bound_claim(world, name, source, affinity, volume_labels):
    volume = m.volume(name, None)
    del volume["spec"]["csi"]
    volume["spec"] |= source | {"claimRef": {"namespace": world.ns, "name": name}}
    volume["metadata"]["labels"] = volume_labels
    if affinity:
        expressions = [{"key": key, "operator": "In", "values": [value]} for key, value in affinity.items()]
        volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}
    world.sandbox.create(volume, m.claim(world.ns, name, volumeName=name))


def create_pod(world, claim, node):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    pod = m.pod(world.ns, f"{claim}.{node}", "probe", cpu="1m", nodeSelector={labels.HOSTNAME: node}, volumes=volumes)
    world.api.create(pod)


def chosen_for_provisioning(world, name):
    annotations = world.api.get("PersistentVolumeClaim", world.ns, name)["metadata"].get("annotations", {})
    return "volume.kubernetes.io/selected-node" in annotations


def test_the_model_reaches_the_nodes_that_the_scheduler_does(world, cluster):
    create_nodes(world)
    claims = []
    for plugin, source in SOURCES.items():
        for shape, (affinity, volume_labels) in SHAPES.items():
            claims.append(f"{plugin}-{shape}")
            bound_claim(world, claims[-1], source, affinity, volume_labels)
    wait_for(
        lambda: all(
            claim["status"]["phase"] == "Bound" for claim in world.api.items("PersistentVolumeClaim", world.ns)
        ),
        "the claims to bind",
    )
    # A scheduler that starts afresh has seen every CSINode and claim before its first pod.
    with world.sandbox.scheduler_held():
        for claim in claims:
            for node in NODES:
                create_pod(world, claim, node)
        for name, key in (("old-class", labels.LEGACY_ZONE), ("class", labels.ZONE)):
            topologies = [{"matchLabelExpressions": [{"key": key, "values": [ZONE]}]}]
            in_tree = {"provisioner": "kubernetes.io/aws-ebs", "allowedTopologies": topologies}
            world.sandbox.create(m.storage_class(name) | in_tree, m.claim(world.ns, name, name))
            create_pod(world, name, "migrated")
        snapshot = sync.fresh(cluster)

    def decisions():
        placed = {}
        for pod in world.sandbox.pods(world.ns):
            name = pod["metadata"]["name"]
            placed[name] = "nodeName" in pod["spec"] or (
                name == "class.migrated" and chosen_for_provisioning(world, "class")
            )
            if not placed[name] and not is_unschedulable(pod):
                return None
        return placed

    placed = wait_for(decisions, "the scheduler to decide on every pod")
    state = ClusterState(snapshot)
    pods = {pod.name: replicas.unbound(pod) for pod in snapshot.pods.values()}
    assert {name: bool(fit(state, pod).feasible) for name, pod in pods.items()} == placed
    assert (placed["aws-ebs-old-affinity.migrated"], placed["aws-ebs-old-affinity.in-tree"]) == (True, False)
    assert not any(unknowns(state, pod) for pod in pods.values())

    unread = ClusterState(
        dataclasses.replace(snapshot.with_objects({"csi_nodes": {}}), missing=frozenset({"csi_nodes"}))
    )
    for name, pod in pods.items():
        assert unknowns(unread, pod) or bool(fit(unread, pod).feasible) == placed[name], name
    assert not fit(unread, pods["aws-ebs-old-affinity.elsewhere"]).feasible
    assert not unknowns(unread, pods["azure-disk-affinity.migrated"])
