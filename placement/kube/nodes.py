"""Cordons nodes, and uncordons only those that we cordoned."""

import json
from collections.abc import Callable

from placement.engine.cluster import labels
from placement.engine.cluster.rules import Document
from placement.kube import errors, write
from placement.kube.connection import Connection
from placement.kube.resources import NODES

_ATTEMPTS = 10
# Called just before a patch that changes a node's schedulability.
Announce = Callable[[], None]


class CordonedByAnother(Exception):
    """The node is cordoned, and the mark is another installation's."""


def _change(
    connection: Connection, name: str, change: Callable[[Document], Document | None], announce: Announce
) -> bool:
    """Patches the node with what `change` makes of it. Returns whether its schedulability was changed."""
    for _ in range(_ATTEMPTS):
        try:
            node = json.loads(connection.get(NODES.path(name=name)))
            if (body := change(node)) is None:
                return False
            body["metadata"]["resourceVersion"] = node["metadata"]["resourceVersion"]
            if "spec" in body:
                announce()
            write.patch(connection, NODES, "", name, body)
        except errors.NotFound:
            return False
        except errors.Conflict:
            continue
        return "spec" in body
    raise errors.Conflict(f"Node {name} is being written to too often to change it safely.")


def _other_taints(node: Document) -> list[Document]:
    return [taint for taint in node["spec"].get("taints", []) if taint["key"] != labels.UNSCHEDULABLE_TAINT]


def cordon(connection: Connection, name: str, announce: Announce, owner: str = labels.CORDONED_BY_ANYONE) -> bool:
    def change(node: Document) -> Document | None:
        if node["spec"].get("unschedulable"):
            return None
        # The node controller would add this taint a moment later. Spread rules go by it, so no move may come first.
        taints = [*_other_taints(node), {"key": labels.UNSCHEDULABLE_TAINT, "effect": "NoSchedule"}]
        return {
            "metadata": {"annotations": {labels.CORDONED: owner}},
            "spec": {"unschedulable": True, "taints": taints},
        }

    return _change(connection, name, change, announce)


def uncordon_ours(
    connection: Connection, name: str, announce: Announce, owner: str = labels.CORDONED_BY_ANYONE
) -> bool:
    """Uncordons a node whose mark is `owner`'s or nobody's. Raises CordonedByAnother if it is someone else's."""

    def change(node: Document) -> Document | None:
        mark = node["metadata"].get("annotations", {}).get(labels.CORDONED)
        if mark not in (owner, labels.CORDONED_BY_ANYONE):
            if mark is not None and node["spec"].get("unschedulable"):
                raise CordonedByAnother(name)
            return None
        body: Document = {"metadata": {"annotations": {labels.CORDONED: None}}}
        # Someone may have uncordoned the node and cordoned it again for reasons of their own.
        if node["spec"].get("unschedulable") and write.only_we_set(node["metadata"], "unschedulable"):
            body["spec"] = {"unschedulable": None, "taints": _other_taints(node)}
        return body

    return _change(connection, name, change, announce)
