"""Ways to make the model overlook one feature, by hiding it in the JSON that the model reads."""

from placement.engine.cluster import labels
from placement.engine.cluster.rules import REQUIRED
from tests.differential.crowded.cluster import DRIVER
from tests.differential.random_cluster import GPU


def _everywhere(change):
    def walk(value):
        if isinstance(value, list):
            return list(map(walk, value))
        return change({key: walk(each) for key, each in value.items()}) if isinstance(value, dict) else value

    return walk


def _without(*names, beside=None):
    """Drops the fields from every object, or from those that also have the field `beside`."""

    def change(fields):
        concerned = beside is None or beside in fields
        return {key: value for key, value in fields.items() if not (concerned and key in names)}

    return _everywhere(change)


def _reading(name, value, instead):
    return _everywhere(lambda fields: fields | {name: instead} if fields.get(name) == value else fields)


def _without_volume_labels(fields):
    is_volume = "csi" in fields.get("spec", {})
    return fields | {"metadata": fields["metadata"] | {"labels": {}}} if is_volume else fields


def _without_resource(resource):
    def change(fields):
        return fields | {side: _without(resource)(fields[side]) for side in ("requests", "limits") if side in fields}

    return _everywhere(change)


def _without_label_keys(fields):
    """Of a spread rule, whose selector the API server has already merged them into."""
    if "maxSkew" not in fields or "matchLabelKeys" not in fields:
        return fields
    selector = fields["labelSelector"]
    own = [each for each in selector.get("matchExpressions", []) if each["key"] not in fields["matchLabelKeys"]]
    return fields | {"matchLabelKeys": [], "labelSelector": selector | {"matchExpressions": own}}


def _only_first(name):
    return _everywhere(
        lambda fields: fields | {name: fields[name][:1]} if isinstance(fields.get(name), list) else fields
    )


BLIND_SPOTS = {
    "cpu": _without_resource("cpu"),
    "memory": _without_resource("memory"),
    "ephemeral storage": _without_resource("ephemeral-storage"),
    "extended resources": _without_resource(GPU),
    "init containers": _without("initContainers"),
    "sidecars": _without("restartPolicy"),
    "overhead": _without("overhead"),
    "pod-level resources": _without("resources", beside="containers"),
    "pod count": _everywhere(lambda fields: fields | {"pods": "110"} if "pods" in fields else fields),
    "tolerations": _without("tolerations"),
    "NoExecute taints": _reading("effect", "NoExecute", "PreferNoSchedule"),
    "a toleration's effect": _without("effect", beside="operator"),
    "node selector": _without("nodeSelector"),
    "node affinity": _without("nodeAffinity", beside="podAffinity"),
    "alternative node terms": _only_first("nodeSelectorTerms"),
    "matchFields": _without("matchFields"),
    "NotIn": _reading("operator", "NotIn", "Exists"),
    "Exists": _reading("operator", "Exists", "DoesNotExist"),
    "DoesNotExist": _reading("operator", "DoesNotExist", "Exists"),
    "Gt": _reading("operator", "Gt", "In"),
    "Lt": _reading("operator", "Lt", "In"),
    "several pod terms": _only_first(REQUIRED),
    "a term's namespaces": _without("namespaces"),
    "namespace selectors": _without("namespaceSelector"),
    "namespace labels": _without("team", "stage"),
    "a host port's protocol": _without("protocol"),
    "a host port's address": _without("hostIP"),
    "a volume's node affinity": _without("nodeAffinity", beside="csi"),
    "a volume's zone labels": _everywhere(_without_volume_labels),
    "the old zone label": _without(labels.LEGACY_ZONE),
    "allowed topologies": _without("allowedTopologies"),
    "binding mode": _reading("volumeBindingMode", "Immediate", "WaitForFirstConsumer"),
    "ReadWriteOncePod": _without("accessModes"),
    "maxSkew": _reading("maxSkew", 2, 1),
    "whenUnsatisfiable": _without("whenUnsatisfiable"),
    "minDomains": _without("minDomains"),
    "nodeAffinityPolicy": _without("nodeAffinityPolicy"),
    "nodeTaintsPolicy": _without("nodeTaintsPolicy"),
    "several spread rules": _only_first("topologySpreadConstraints"),
    "matchLabelKeys": _everywhere(_without_label_keys),
    "terminating pods": _without("deletionTimestamp"),
    "succeeded pods": _reading("phase", "Succeeded", "Running"),
    "failed pods": _reading("phase", "Failed", "Running"),
}

# Those that the crowded clusters show.
CROWDED_BLIND_SPOTS = {
    "priority": _without("priority"),
    "preemptionPolicy": _without("preemptionPolicy"),
    "start times": _without("startTime"),
    "disruption budgets": _without("selector", beside="minAvailable"),
    "readiness under a budget": _reading("status", "False", "True"),
    "attach limits": _without("allocatable", beside="nodeID"),
    "volumes of a CSI driver": _without("csi"),
    "in-tree volumes": _without("awsElasticBlockStore"),
    "volumes yet to be made": _reading("provisioner", DRIVER, "another"),
}
