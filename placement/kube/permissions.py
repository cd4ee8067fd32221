"""Asks the cluster what these credentials may do, so that work that could not be finished is not begun."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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


def _is_denied(connection: Connection, permission: Permission, name: str = "") -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = permission._asdict() | {"resource": resource, "subresource": subresource, "name": name}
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


@contextmanager
def needing(connection: Connection, permission: Permission, name: str = "") -> Iterator[None]:
    """Around a write to the object of this name: raises MissingPermission if it was refused for lack of this one.

    Any other refusal stays as it is. A gateway may word a denial in its own way, so in doubt the cluster is asked.
    """
    try:
        yield
    except errors.WebhookDenied:
        raise
    except errors.Forbidden as error:
        if not (error.lacks_permission or _is_denied(connection, permission, name)):
            raise
        message = f"Missing permission to {permission.verb} {permission.resource}. {error}"
        raise errors.MissingPermission(message, error.status) from error
