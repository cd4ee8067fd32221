"""Custom kinds in the sandbox, whose definitions take any fields unless they are given a schema."""

import json
from contextlib import contextmanager

from placement.kube.errors import KubeError
from placement.sandbox.processes import wait_for


def plural_of(kind):
    return kind.lower() + ("es" if kind.endswith(("s", "ch")) else "s")


@contextmanager
def defined(world, api_version, kind, spec_schema=None, **subresources):
    """Yields the address of the kind's objects in the world's namespace."""
    group, version = api_version.split("/")
    plural = plural_of(kind)
    address = f"/apis/{api_version}/namespaces/{world.ns}/{plural}"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    if spec_schema:
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec_schema}}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [served | {"subresources": {"status": {}, **subresources}}],
    }
    name = f"{plural}.{group}"
    world.api.create({"kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec})

    def is_served():
        try:
            discovered = world.api.call("GET", f"/apis/{api_version}")["resources"]
            return kind in {entry["kind"] for entry in discovered} and world.api.call("GET", address)["items"] == []
        except KubeError:
            return False

    def is_described():
        try:
            return f'"{kind}"' in json.dumps(world.api.call("GET", f"/openapi/v3/apis/{api_version}"))
        except KubeError:
            return False

    def is_gone():
        return name not in {found["metadata"]["name"] for found in world.api.items("CustomResourceDefinition")}

    wait_for(is_served, "the definition to be served")
    if spec_schema:
        wait_for(is_described, "the schema to be published")
    try:
        yield address
    finally:
        world.api.delete("CustomResourceDefinition", "", name)
        wait_for(is_gone, "the definition to go")
