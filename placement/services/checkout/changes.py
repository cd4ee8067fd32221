"""A previewed change, and what it asks of a rendered manifest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from placement.engine.cluster import labels
from placement.engine.cluster.objects import Workload
from placement.engine.cluster.rules import Document
from placement.engine.constraints import fields, zone_info
from placement.services.checkout import trees
from placement.services.checkout.trees import Route

POD_SPEC: Route = ("spec", "template", "spec")
STRATEGIES: tuple[Route, ...] = (("spec", "strategy"), ("spec", "updateStrategy"))
DEFAULT_STRATEGY = "RollingUpdate"
_FIELDS = (*fields.TEMPLATE_FIELDS, fields.MAX_UNAVAILABLE, *fields.ANNOTATIONS, *fields.TEMPLATE_ANNOTATIONS)
# In these, Kubernetes reads null as an empty text, and not as an absent key.
_MAPS_OF_TEXT = (fields.NODE_SELECTOR, "matchLabels", "annotations")


@dataclass(frozen=True)
class WorkloadChange:
    # As it is in the cluster.
    workload: Workload
    # The placement that it is to have, maxUnavailable included: a preview's `sent`.
    placement: Document
    # Sentences for the summary, such as what the change clears and how many pods restart.
    remarks: tuple[str, ...] = ()
    # The placement of an earlier delivery that has not arrived yet, which the checkout may already have.
    awaited: Document | None = None

    def is_named_in(self, manifest: Document) -> bool:
        """A manifest with no namespace gets one when it is applied."""
        key = self.workload.key
        namespace = trees.at(manifest, ("metadata", "namespace")) or key.namespace
        return (namespace, manifest.get("kind"), trees.at(manifest, ("metadata", "name"))) == key

    def has_selector_of(self, manifest: Document) -> bool:
        selector = _without_nulls(trees.at(manifest, ("spec", "selector")))
        return bool(selector) and selector == _without_nulls(self.workload.selector)

    def index_in(self, rendered: Sequence[Document]) -> int | None:
        """Finds the workload. A selector never changes, so a namesake with another one is another workload."""
        for index, manifest in enumerate(rendered):
            if self.is_named_in(manifest) and self.has_selector_of(manifest):
                return index
        return None

    def release_names(self) -> list[str]:
        """The names that its Helm release may have, the likeliest first."""
        marks = self.workload.labels | self.workload.annotations
        if labels.HELM_RELEASE in marks:
            return [marks[labels.HELM_RELEASE]]
        marks = (self.workload.selector or {}).get("matchLabels", {}) | marks
        names = [marks[mark] for mark in ("app.kubernetes.io/instance", "release") if mark in marks]
        words = self.workload.name.split("-")
        names += ["-".join(words[:count]) for count in range(len(words), 0, -1)]
        return list(dict.fromkeys(names))

    def foreign_fields(self, manifest: Document) -> list[str]:
        """The fields in which the manifest is not as in the cluster, as awaited or as previewed."""
        placements = [self.workload.placement, self.placement, *([] if self.awaited is None else [self.awaited])]
        foreign = []
        for name in _FIELDS:
            known = [self._meaning(name, placement.get(name)) for placement in placements]
            if self._stated(manifest, name) not in known:
                foreign.append(name)
        return foreign

    def applied_to(self, manifest: Document) -> Document:
        """Returns the manifest with the previewed placement, and all else as it is."""
        changed = [name for name in _FIELDS if self._stated(manifest, name) != self._wanted(name)]
        if any(name in fields.TEMPLATE_ANNOTATIONS for name in changed):
            manifest = _with_zone_files(manifest, self.placement)
        for name in changed:
            route = fields.route(self.workload.kind, name)
            if self.placement.get(name) in (None, {}, []):
                manifest = trees.without(manifest, route)
            else:
                manifest = trees.with_value(manifest, route, self.placement[name])
        return manifest

    def _stated(self, manifest: Document, name: str) -> Any:
        return self._meaning(name, trees.at(manifest, fields.route(self.workload.kind, name)))

    def _wanted(self, name: str) -> Any:
        return self._meaning(name, self.placement.get(name))

    def _meaning(self, name: str, value: Any) -> Any:
        if name == fields.MAX_UNAVAILABLE and value is None:
            # The API server fills this in.
            return 1 if self.workload.traits.has_ordinals else "25%"
        return _tidied(name, value)


def _with_zone_files(manifest: Document, placement: Document) -> Document:
    """Returns the manifest with the volume, mounts and init container that this placement needs, or without them."""
    ours = zone_info.patch_between({}, {labels.EXPOSE_ZONE: zone_info.DEFAULT_IMAGE} | placement, ["any"])
    items = {(*POD_SPEC, name): ours[name][0] for name in ("volumes", "initContainers")}
    for index in range(len(trees.list_at(manifest, (*POD_SPEC, "containers")))):
        items[(*POD_SPEC, "containers", index, "volumeMounts")] = ours["containers"][0]["volumeMounts"][0]
    for route, item in items.items():
        listed = [other for other in trees.list_at(manifest, route) if trees.at(other, ("name",)) != item["name"]]
        if labels.EXPOSE_ZONE in placement:
            listed.append(item)
        manifest = trees.with_value(manifest, route, listed) if listed else trees.without(manifest, route)
    return manifest


def _without_nulls(value: Any, name: str | int = "") -> Any:
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict) or name in _MAPS_OF_TEXT:
        return value
    return {key: _without_nulls(item, key) for key, item in value.items() if item is not None}


def _tidied(name: str | int, value: Any, depth: int = 2) -> Any:
    """Returns None for an empty section. It stops above the terms, in which an empty selector has a meaning."""
    value = _without_nulls(value, name)
    if isinstance(value, dict) and depth and name not in _MAPS_OF_TEXT:
        value = _without_nulls({key: _tidied(key, item, depth - 1) for key, item in value.items()})
    return None if value in ({}, []) else value


def normal_form(manifest: Document) -> Document:
    """Removes what means nothing to Kubernetes from the parts that a change touches, so that manifests compare."""
    if not isinstance(trees.at(manifest, POD_SPEC), dict):
        return manifest
    routes: list[Route] = [("metadata", "annotations"), ("spec", "template", "metadata", "annotations")]
    for route in STRATEGIES:
        routes.append(route)
        if trees.at(manifest, (*route, "type")) == DEFAULT_STRATEGY:
            manifest = trees.without(manifest, (*route, "type"))
    routes += [(*POD_SPEC, name) for name in (*fields.TEMPLATE_FIELDS, "volumes", "initContainers")]
    for index in range(len(trees.list_at(manifest, (*POD_SPEC, "containers")))):
        routes.append((*POD_SPEC, "containers", index, "volumeMounts"))
    for route in routes:
        value = _tidied(route[-1], trees.at(manifest, route))
        if isinstance(value, list):
            # Kustomize puts what it adds first, and charts put it anywhere.
            value = sorted(value, key=lambda item: trees.at(item, ("name",)) in zone_info.ADDED_NAMES)
        manifest = trees.without(manifest, route) if value is None else trees.with_value(manifest, route, value)
    return manifest
