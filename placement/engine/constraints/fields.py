"""A workload's placement fields: the only ones that Zonewise patches, and where they sit in a manifest."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from placement.engine.cluster import kinds, labels, rules
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.rules import Document
from placement.engine.constraints import zone_info

NODE_SELECTOR = "nodeSelector"
AFFINITY = "affinity"
CONSTRAINTS = "topologySpreadConstraints"
MAX_UNAVAILABLE = "maxUnavailable"
TEMPLATE_FIELDS = (NODE_SELECTOR, AFFINITY, CONSTRAINTS)
ANNOTATIONS = (labels.SCALE_DOWN, labels.TOPOLOGY_KEY)
# Together, these say what exposing the zone has added to the pod spec.
TEMPLATE_ANNOTATIONS = (labels.EXPOSE_ZONE, labels.EXPOSE_ZONE_USER)


def _path(kind: str, name: str) -> tuple[str, ...]:
    if name in TEMPLATE_FIELDS:
        return "spec", "template", "spec"
    if name in TEMPLATE_ANNOTATIONS:
        return "spec", "template", "metadata", "annotations"
    if name == MAX_UNAVAILABLE:
        return "spec", kinds.of(kind).strategy_field, "rollingUpdate"
    return "metadata", "annotations"


def route(kind: str, name: str) -> tuple[str, ...]:
    """Returns the keys that lead from the top of a manifest to this placement field."""
    return *_path(kind, name), name


def as_manifest(kind: str, placement: Mapping[str, Any]) -> Document:
    """Returns a partial manifest that has each placement field where this kind keeps it."""
    manifest: Document = {}
    for name, value in placement.items():
        parent = manifest
        for step in _path(kind, name):
            parent = parent.setdefault(step, {})
        parent[name] = value
    return manifest


def _difference(before: Mapping[str, Any], after: Mapping[str, Any]) -> Document:
    patch: Document = {name: None for name in before if name not in after}
    for name, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(name), dict):
            if nested := _difference(before[name], value):
                patch[name] = nested
        elif before.get(name) != value:
            patch[name] = value
    return patch


def merge_patch(kind: str, before: Document, after: Document) -> Document:
    """Returns a JSON merge patch. It sends lists whole, where a strategic merge would confuse two rules on one key."""
    return as_manifest(kind, _difference(before, after))


def patch(kind: str, before: Document, after: Document, containers: Sequence[str]) -> tuple[Document, bool]:
    """Returns the patch to send, and whether it is a strategic merge.

    Only a strategic merge can add to a container without restating the rest of it.
    """
    body = merge_patch(kind, before, after)
    if all(before.get(name) == after.get(name) for name in TEMPLATE_ANNOTATIONS):
        return body, False
    pod_spec = body["spec"]["template"].setdefault("spec", {})
    if pod_spec.get(CONSTRAINTS):
        pod_spec[CONSTRAINTS] = [*pod_spec[CONSTRAINTS], {"$patch": "replace"}]
    pod_spec |= zone_info.patch_between(before, after, containers)
    return body, True


def shown(kind: str, placement: Document, containers: Sequence[str]) -> Document:
    """Returns the manifest to show in a diff, including the volume and containers that exposing the zone adds."""
    manifest = as_manifest(kind, placement)
    if labels.EXPOSE_ZONE in placement:
        manifest["spec"]["template"].setdefault("spec", {}).update(zone_info.patch_between({}, placement, containers))
    return manifest


def restarts_pods(before: Document, after: Document) -> bool:
    return any(before.get(name) != after.get(name) for name in (*TEMPLATE_FIELDS, *TEMPLATE_ANNOTATIONS))


def dropped(sent: Any, kept: Any, name: str = "") -> list[str]:
    """Returns the names of the fields that were sent to the server and are absent from its reply."""
    names = []
    if isinstance(sent, dict):
        for key, value in sent.items():
            names += dropped(value, (kept or {}).get(key), key)
    elif isinstance(sent, list) and isinstance(kept, list):
        for sent_item, kept_item in zip(sent, kept, strict=False):
            names += dropped(sent_item, kept_item, name)
    elif sent and kept is None:
        names.append(name)
    return list(dict.fromkeys(names))


def with_placement(workload: Workload, placement: Document) -> Workload:
    """The workload as it would be with these placement fields."""
    assert workload.template is not None
    restarts = restarts_pods(workload.placement, placement)
    unavailable = placement.get(MAX_UNAVAILABLE, workload.strategy.max_unavailable)
    spec = replace(workload.template.spec, rules=rules.from_manifest(placement))
    return replace(
        workload,
        placement=placement,
        template=replace(workload.template, spec=spec),
        template_digest="edited" if restarts else workload.template_digest,
        strategy=replace(workload.strategy, max_unavailable=unavailable),
    )
