"""Writes patches as entries for a kustomization that Zonewise has not seen, so that they find their object."""

import hashlib
from collections.abc import Sequence

from placement.engine.cluster.objects import Key
from placement.services.base import documents


def for_object(key: Key, patches: Sequence[object], *, group: str = "", containers: Sequence[str] = ()) -> str:
    """`key` is the object's identity in the cluster, which a namePrefix or nameSuffix may have given it."""
    # Kustomize reads a target's fields as regular expressions.
    target = ({"group": group} if group else {}) | {"kind": key.kind, "name": key.name.replace(".", r"\.")}
    texts = [documents.write(patch) for patch in patches]
    if not _may_be_renamed(key.name, containers):
        return documents.write({"patches": [{"target": target, "patch": text} for text in texts]})
    # `patches` are applied before the prefix and suffix are added, and `transformers` after. To a target, an object
    # with no namespace is in `default`.
    target["namespace"] = f"({key.namespace}|default)"
    header = {"apiVersion": "builtin", "kind": "PatchTransformer"}
    transformers = []
    for text in texts:
        # Two transformers of one kustomization may not share a name.
        name = f"zonewise-{hashlib.sha256(f'{key}{text}'.encode()).hexdigest()[:8]}"
        transformers.append(documents.write({**header, "metadata": {"name": name}, "target": target, "patch": text}))
    return documents.write({"transformers": transformers})


def _may_be_renamed(name: str, containers: Sequence[str]) -> bool:
    """Kustomize never renames a container. An affix shows as a dash, or as more than a container's name."""
    return name not in containers and ("-" in name or any(container in name for container in containers))
