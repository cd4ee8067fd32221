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
from placement.services.editing import kustomize_entries, operator_patches
from placement.services.mirroring import sync, workloads
from placement.services.mirroring.connections import connected

_NO_CHANGE = "# There is nothing to patch.\n"
_USUAL_NAMES = "# These are the usual names. `zonewise export --as helm --chart DIR` finds those that a chart reads.\n"


class Exports(TypedDict):
    kustomize: str
    helm: str
    kubectl: str


def of(preview: Preview) -> Exports:
    """Writes the previewed change for each tool. All of them start from the workload as it was at the preview."""
    if patch := operator_patches.of_preview(preview):
        kustomize, kubectl = operator_patches.as_kustomize(patch), operator_patches.as_kubectl(patch)
        return {"kustomize": kustomize, "helm": _helm(preview), "kubectl": kubectl}
    if not preview.patchable:
        return {"kustomize": _NO_CHANGE, "helm": _NO_CHANGE, "kubectl": _NO_CHANGE}
    return {"kustomize": _kustomize(preview), "helm": _helm(preview), "kubectl": _kubectl(preview)}


def _kubectl(preview: Preview) -> str:
    body, strategic = fields.patch(preview.kind, preview.before, preview.sent, preview.containers)
    resource = BY_KIND[preview.kind]
    target = [f"{resource.plural}.{resource.group}", preview.name, "--namespace", preview.namespace]
    patch_type = "strategic" if strategic else "merge"
    return shlex.join(["kubectl", "patch", *target, "--type", patch_type, "--patch", json.dumps(body)])


def _kustomize(preview: Preview) -> str:
    entries = kustomize_entries.for_object(preview.key, _kustomize_patches(preview), containers=preview.containers)
    return "# Add to kustomization.yaml\n" + entries


def _kustomize_patches(preview: Preview) -> list[object]:
    """Returns a merge patch for most of the change, and a JSON patch for the spread rules if those change.

    A strategic merge confuses two spread rules on one key, so their list is set whole.
    """
    before = dict(preview.before)
    sent = preview.sent
    spread_rules_change = fields.CONSTRAINTS in sent and before.get(fields.CONSTRAINTS) != sent[fields.CONSTRAINTS]
    if spread_rules_change:
        # With the same rules on both sides, the merge patch leaves them out.
        before[fields.CONSTRAINTS] = sent[fields.CONSTRAINTS]
    merge_patch, _ = fields.patch(preview.kind, before, sent, preview.containers)

    patches: list[object] = []
    if merge_patch:
        header = {"apiVersion": BY_KIND[preview.kind].api_version, "kind": preview.kind}
        metadata = {"name": preview.name, **merge_patch.get("metadata", {})}
        patches.append({**header, **merge_patch, "metadata": metadata})
    if spread_rules_change:
        path = f"/spec/template/spec/{fields.CONSTRAINTS}"
        patches.append([{"op": "add", "path": path, "value": sent[fields.CONSTRAINTS]}])
    return patches


def _helm(preview: Preview) -> str:
    """Writes the changed fields as chart values, each whole. The same snippet serves for an operator's resource."""
    before = preview.before
    sent = preview.sent
    values: Document = {}
    for name in before | sent:
        if before.get(name) == sent.get(name):
            continue
        if name in fields.TEMPLATE_FIELDS:
            # Helm merges maps with the chart's defaults, so it takes null, and not an absent key, to remove one.
            values[name] = sent.get(name, []) if name == fields.CONSTRAINTS else _with_removals(before, sent, name)
        elif name in fields.TEMPLATE_ANNOTATIONS:
            values.setdefault("podAnnotations", {})[name] = sent.get(name)
            if labels.EXPOSE_ZONE in sent:
                added = zone_info.patch_between({}, sent, ["any"])
                values["initContainers"] = added["initContainers"]
                values["volumes"] = added["volumes"]
                values["volumeMounts"] = added["containers"][0]["volumeMounts"]
        elif name == fields.MAX_UNAVAILABLE:
            values |= fields.as_manifest(preview.kind, {name: sent.get(name)})["spec"]
        else:
            values.setdefault("annotations", {})[name] = sent.get(name)
    return _USUAL_NAMES + documents.write(values)


def _with_removals(before: Document, sent: Document, name: str) -> object:
    """Returns the new value of `name`, with null for each key that it no longer has."""
    old, new = before.get(name), sent.get(name)
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return {key: _with_removals(old, new, key) for key in new | old}


def per_zone(actor: Actor, cluster: Cluster, key: Key, zones: Sequence[str]) -> str:
    """Writes the manifests that split a StatefulSet into one for each of `zones`, or for every zone if none is given.

    The manifest is read from the cluster and never stored, because it holds environment values.
    """
    actor.require(Role.OPERATOR, cluster.name, key.namespace)
    state = ClusterState(sync.fresh(cluster))
    workload = workloads.in_snapshot(state.snapshot, key)
    if workload.kind != STATEFUL_SET or not workload.editable:
        raise Refused("Only a StatefulSet can be split into one a zone.")
    if problems := harm.unknown_names(state, workload, Policy(zones=tuple(zones))):
        raise Invalid(problems[0].message, "zones")
    with connected(cluster) as connection:
        manifest = json.loads(connection.get(BY_KIND[STATEFUL_SET].path(key.namespace, key.name)))
    every_zone = [zone for zone in state.snapshot.zones if state.snapshot.is_real_zone(zone)]
    chosen_zones = list(dict.fromkeys(zones)) or every_zone
    try:
        manifests = split.per_zone(manifest, chosen_zones, state.snapshot.zone_label)
    except PolicyError as error:
        raise Invalid(str(error), error.key) from error
    warning = f"# These start with new, empty volumes. Move the data over before you delete {key.name}.\n"
    return warning + documents.write(*manifests)
