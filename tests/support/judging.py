"""Shorthand for the tests of objectives."""

from placement.engine.cluster import labels
from placement.engine.cluster.declared import DeclaredObjective, Scope
from placement.engine.objectives.judge import Judge
from tests.support.snapshots import NS, workload_in


def judgement(state, name="web"):
    return Judge(state).of(workload_in(state, name).key)


def requiring(line, objects):
    """The objects, with the line in the annotation of the first."""
    objects[0]["metadata"]["annotations"] = {labels.OBJECTIVE: line}
    return objects


def labelled(objects, **more):
    objects[0]["metadata"]["labels"] |= {name.replace("_", "-"): value for name, value in more.items()}
    return objects


def for_namespace(line):
    return (DeclaredObjective(Scope(NS), line),)


def service(name, namespace=NS):
    return {"kind": "Service", "metadata": {"namespace": namespace, "name": name}, "spec": {"selector": {"app": name}}}


def webhook(name, kind="ValidatingWebhookConfiguration", **more):
    """A webhook on every new pod, served by the Service of this name."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    hook = {"name": f"{name}.example.invalid", "clientConfig": {"service": {"namespace": NS, "name": name}}}
    return {"kind": kind, "metadata": {"name": name}, "webhooks": [hook | {"rules": [rule]} | more]}


def at_rest(objects):
    """The objects, with a status on the first which says that all its pods are available, as a move requires."""
    replicas = objects[0]["spec"]["replicas"]
    objects[0]["status"] = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), replicas)
    return objects
