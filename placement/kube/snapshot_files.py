"""The file that `cluster snapshot` writes: what the mirror keeps, and what people have said of the cluster."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from placement.engine.cluster.declared import DeclaredObjective, Exemption, NodeController, StatedPool
from placement.engine.cluster.groups import Group
from placement.engine.cluster.objects import CustomOwner, Key, Object, Pod, PodSpec, UnreadableObject
from placement.engine.cluster.profiles import Profile
from placement.engine.cluster.rules import Natural, Spread
from placement.engine.cluster.snapshot import CUSTOM_OWNERS, Name, Snapshot, by_name
from placement.kube import shapes
from placement.kube.errors import Unreadable
from placement.kube.resources import RESOURCES

API_VERSION = "zonewise.io/v1"
KIND = "Snapshot"
_VALUE_TYPES = {resource.field: resource.value_type for resource in RESOURCES}


class Settings(msgspec.Struct, omit_defaults=True):
    """Each is a field of a Snapshot."""

    minor_version: int | None = None
    can_grow: bool = False
    declared_zones: tuple[str, ...] = ()
    declared_groups: tuple[Group, ...] = ()
    default_spread: tuple[Spread, ...] | None = None
    scheduler_profiles: dict[str, Profile] = {}
    node_controller: NodeController = NodeController()
    stated_pools: tuple[StatedPool, ...] = ()
    objectives: tuple[DeclaredObjective, ...] = ()
    exemptions: tuple[Exemption, ...] = ()


class Mute(msgspec.Struct):
    workload: Key
    code: str
    reason: str
    severity: str = ""
    # Its last day, in ISO 8601.
    until: str | None = None


class _File(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    taken_at: str
    settings: Settings
    mutes: list[Mute]
    # By kind, but for the pods. A kind that was not read has no entry.
    objects: dict[str, list[Any]]
    unreadable: list[UnreadableObject]
    # Pods share a few specs, so each has the position of its own among them.
    pod_specs: list[PodSpec]
    pods: list[tuple[Natural, Pod]] | None


def write(snapshot: Snapshot, mutes: list[Mute], taken_at: str) -> bytes:
    settings = Settings(**{name: getattr(snapshot, name) for name in Settings.__struct_fields__})
    kinds = [kind for kind in dict.fromkeys((*_VALUE_TYPES, *snapshot.kind_names)) if kind not in snapshot.missing]
    objects = {kind: [value for _, value in sorted(snapshot.objects(kind).items())] for kind in kinds if kind != "pods"}
    positions: dict[PodSpec, int] = {}
    pods = [
        (positions.setdefault(pod.spec, len(positions)), replace(pod, spec=PodSpec())) for pod in snapshot.pods_by_name
    ]
    unreadable = [value for of_kind in snapshot.unreadable.values() for value in of_kind.values()]
    read_pods = pods if "pods" in kinds else None
    file = _File(API_VERSION, KIND, taken_at, settings, mutes, objects, unreadable, list(positions), read_pods)
    return msgspec.json.encode(file) + b"\n"


def read(document: Mapping[str, Any]) -> tuple[dict[str, dict[Name, Object]], Settings, list[Mute], str]:
    """Returns the objects by kind, the settings, the mutes, and when it was taken."""
    try:
        file = msgspec.convert(document, _File)
        objects: dict[str, dict[Name, Object]] = {}
        for kind, values in file.objects.items():
            value_type = CustomOwner if kind.startswith(CUSTOM_OWNERS) else _VALUE_TYPES.get(kind)
            # A later release may know more kinds.
            if value_type:
                objects[kind] = by_name(msgspec.convert(value, value_type) for value in values)
        if file.pods is not None:
            objects["pods"] = by_name(replace(pod, spec=file.pod_specs[position]) for position, pod in file.pods)
        for value in file.unreadable:
            objects.setdefault(value.mirrored_as, {})[value.namespace, value.name] = value
        for of_kind in objects.values():
            shapes.require(list(of_kind), list[tuple[shapes.NamespaceName, shapes.Name]])
        if b"\\u0000" in msgspec.json.encode(document):
            raise ValueError("it holds a NUL character")
    except (ValueError, IndexError) as error:
        raise Unreadable(
            f"The snapshot is damaged ({error}). Write it again with `zonewise cluster snapshot`."
        ) from error
    return objects, file.settings, file.mutes, file.taken_at
