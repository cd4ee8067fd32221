"""Every mirrored kind, collected from the modules of `placement.kube.kinds`."""

import pkgutil
from importlib import import_module

from placement.engine.cluster.snapshot import KINDS
from placement.kube import kinds
from placement.kube.mirrored import Resource


def _collect() -> tuple[Resource, ...]:
    """In the order of a snapshot's fields, which puts the kinds that matter most first in messages."""
    described: dict[str, Resource] = {}
    for module in pkgutil.iter_modules(kinds.__path__):
        resource = import_module(f"{kinds.__name__}.{module.name}").RESOURCE
        described[resource.field] = resource
    return tuple(described[field] for field in dict.fromkeys((*KINDS, *described)))


RESOURCES = _collect()
BY_KIND = {resource.kind: resource for resource in RESOURCES}
NODES = BY_KIND["Node"]
PODS = BY_KIND["Pod"]
# What cannot be judged without each of the kinds that every cluster has.
WITHOUT = {resource.field: resource.needed_for for resource in RESOURCES if not resource.optional}
