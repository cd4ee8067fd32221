"""Asks the cluster what these credentials may do, so that work that could not be finished is not begun."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.kube import errors
from placement.kube.connection import Connection

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Permission(NamedTuple):
    verb: str
    # As a role spells it, such as pods/eviction.
    resource: str
    namespace: str = ""
    group: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}" + (f" in {self.namespace}" if self.namespace else "")


def _is_denied(connection: Connection, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = permission._asdict() | {"resource": resource, "subresource": subresource}
    try:
        review = connection.request("POST", _REVIEWS, body={"spec": {"resourceAttributes": attributes}})
    except (errors.Forbidden, errors.NotFound):
        # Not even the question is allowed, so only the call itself can tell.
        return False
    return not json.loads(review)["status"]["allowed"]


def require(connection: Connection, permissions: Iterable[Permission]) -> None:
    """Raises MissingPermission, naming each of these that the credentials lack."""
    missing = [str(permission) for permission in dict.fromkeys(permissions) if _is_denied(connection, permission)]
    if missing:
        raise errors.MissingPermission(f"Missing permission to {wording.listed(missing, 6)}.", 403)
