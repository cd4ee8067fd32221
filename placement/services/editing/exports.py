"""A previewed change in the forms in which it can be made without Zonewise, and per-zone StatefulSets."""

import json
import shlex
from collections.abc import Sequence
from typing import TypedDict

from placement.engine.cluster import labels
from placement.engine.cluster.kinds import STATEFUL_SET
from placement.engine.cluster.objects import Key
from placement.engine.cluster.rules import Document
from placement.engine.constraints import fields, split, zone_info
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.predict import harm
from placement.engine.scheduler.state import ClusterState
from placement.kube.resources import BY_KIND
from placement.models import Cluster, Preview, Role
from placement.services.base import documents
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, Refused
from placement.services.mirroring import sync, workloads
from placement.services.mirroring.connections import connected


class Exports(TypedDict):
    kustomize: str
    helm: str
    kubectl: str


def of(preview: Preview) -> Exports:
    """Each makes the change that was previewed, starting from the workload as it was then."""
    return {"kustomize": _kustomize(preview), "helm": _helm(preview), "kubectl": _kubectl(preview)}


def _kubectl(preview: Preview) -> str:
    body, strategic = fields.patch(preview.kind, preview.before, preview.sent, preview.containers)
    resource = BY_KIND[preview.kind]
    target = [f"{resource.plural}.{resource.group}", preview.name, "--namespace", preview.namespace]
    return shlex.join(
        ["kubectl", "patch", *target, "--type", "strategic" if strategic else "merge", "--patch", json.dumps(body)]
    )


def _kustomize(preview: Preview) -> str:
    before, after = preview.before, preview.sent
    # A strategic merge confuses two spread rules on one key, so their list is set whole by a JSON patch.
    rules_changed = fields.CONSTRAINTS in after and before.get(fields.CONSTRAINTS) != after[fields.CONSTRAINTS]
    merged, _ = fields.patch(
        preview.kind,
        before | ({fields.CONSTRAINTS: after[fields.CONSTRAINTS]} if rules_changed else {}),
        after,
        preview.containers,
    )
    header = {"apiVersion": BY_KIND[preview.kind].api_version, "kind": preview.kind}
    patches: list[object] = (
        [header | merged | {"metadata": {"name": preview.name, **merged.get("metadata", {})}}] if merged else []
    )
    if rules_changed:
        patches.append(
            [{"op": "add", "path": f"/spec/template/spec/{fields.CONSTRAINTS}", "value": after[fields.CONSTRAINTS]}]
        )
    target = {"kind": preview.kind, "name": preview.name.replace(".", r"\.")}
    entries = [{"target": target, "patch": documents.write(each)} for each in patches]
    return "# Add to kustomization.yaml\n" + documents.write({"patches": entries})


def _helm(preview: Preview) -> str:
    """Also the snippet for an operator's resource. Each value is given whole, as charts and operators take it."""
    before, after = preview.before, preview.sent
    values: Document = {}
    for name in (each for each in {**before, **after} if before.get(each) != after.get(each)):
        if name in fields.TEMPLATE_FIELDS:
            values[name] = after.get(name, [] if name == fields.CONSTRAINTS else {})
        elif name == labels.EXPOSE_ZONE:
            values["podAnnotations"] = {name: after.get(name)}
            if name in after:
                added = zone_info.pod_spec_patch(after[name], ["any"])
                values |= {
                    "initContainers": added["initContainers"],
                    "volumes": added["volumes"],
                    "volumeMounts": added["containers"][0]["volumeMounts"],
                }
        elif name == fields.MAX_UNAVAILABLE:
            values |= fields.as_manifest(preview.kind, {name: after.get(name)})["spec"]
        else:
            values.setdefault("annotations", {})[name] = after.get(name)
    return "# These are the usual names; check them against the chart's values.yaml.\n" + documents.write(values)


def per_zone(actor: Actor, cluster: Cluster, key: Key, zones: Sequence[str]) -> str:
    """Read from the cluster and never stored, because a manifest holds environment values."""
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    state = ClusterState(sync.fresh(cluster))
    workload = workloads.in_snapshot(state.snapshot, key)
    if workload.kind != STATEFUL_SET or not workload.editable:
        raise Refused("Only a StatefulSet can be split into one a zone.")
    if problems := harm.unknown_names(state, workload, Policy(zones=tuple(zones))):
        raise Invalid(problems[0].message, "zones")
    with connected(cluster) as connection:
        manifest = json.loads(connection.get(BY_KIND[STATEFUL_SET].path(key.namespace, key.name)))
    try:
        parts = split.per_zone(
            manifest,
            list(dict.fromkeys(zones)) or [each for each in state.snapshot.zones if each != labels.NON_ZONAL],
            state.snapshot.zone_label,
        )
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error
    return (
        f"# These start with new, empty volumes. Move the data over before you delete {key.name}.\n"
        + documents.write(*parts)
    )
