"""Who may see and do what. Without a grant, the answer is no."""

import getpass
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from django.contrib.auth.models import AnonymousUser, User
from django.db.models import Model, Q, QuerySet

from placement import models
from placement.models import Role
from placement.services.base.errors import Forbidden

M = TypeVar("M", bound=Model)
ROLES = {str(role.label): role for role in Role}

# Nodes and zones belong to no namespace, and anyone who can see some part of the cluster needs them.
# Each model is given with the field that names its cluster.
_CLUSTER_FACTS: dict[type[Model], str] = {
    models.Cluster: "name",
    models.Region: "cluster",
    models.Zone: "cluster",
    models.Node: "cluster",
    models.Outage: "cluster",
}
# These are for admins of the whole installation, and for the user whom the field names.
_OWNER_FIELDS: dict[type[Model], str] = {
    User: "pk",
    models.Grant: "user",
    models.Token: "user",
    models.Notification: "",
}


class Scope(NamedTuple):
    """A role, and where it holds. A blank cluster or namespace stands for all of them."""

    role: int
    cluster: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class Actor:
    """Whoever a service acts for: a user, a token, a command or Zonewise itself."""

    name: str
    scopes: tuple[Scope, ...]
    user_id: int | None = None
    # A token does not look after its own user's account, or a weak or stolen one could make itself a better one.
    by_token: bool = False

    def can(self, role: Role, cluster: str = "", namespace: str = "") -> bool:
        """Whether the actor has at least this role there. A blank cluster or namespace asks about all of them."""
        return any(
            scope.role >= role and scope.cluster in ("", cluster) and scope.namespace in ("", namespace)
            for scope in self.scopes
        )

    def namespaces(self, role: Role, cluster: str) -> list[str]:
        """Returns the cluster's namespaces in which the actor has at least this role. A blank one, first, is all."""
        held = [scope for scope in self.scopes if scope.role >= role and scope.cluster in ("", cluster)]
        return sorted({scope.namespace for scope in held})

    def require(self, role: Role, cluster: str = "", namespace: str = "") -> None:
        """Raises Forbidden unless the actor has at least this role there."""
        if self.can(role, cluster, namespace):
            return
        if namespace:
            where = f"namespace {namespace}"
        elif cluster:
            where = f"all of cluster {cluster}"
        else:
            where = "all clusters"
        raise Forbidden(f"This needs the {role.label} role for {where}. Ask an admin to grant it.")

    def require_somewhere(self, role: Role, cluster: str) -> None:
        """Raises Forbidden unless the actor has at least this role in some namespace of the cluster."""
        if not self.namespaces(role, cluster):
            raise Forbidden(f"This needs the {role.label} role in cluster {cluster}. Ask an admin to grant it.")

    def is_signed_in_as(self, user: User) -> bool:
        return self.user_id == user.pk and not self.by_token

    def visible(self, model: type[M]) -> QuerySet[M]:
        """Returns the rows of the model that the actor may see."""
        rows = model._default_manager.all()
        if model in _OWNER_FIELDS:
            if self.can(Role.ADMIN):
                return rows
            owner_field = _OWNER_FIELDS[model]
            if owner_field and self.user_id:
                return rows.filter(**{owner_field: self.user_id})
            return rows.none()
        if model is models.Change and not self.can(Role.ADMIN):
            # Audit rows of no cluster tell of users, grants and tokens.
            rows = rows.exclude(cluster="")
        if self.can(Role.VIEWER):
            return rows
        # This matches no row, and each scope adds its own.
        allowed = Q(pk__in=[])
        for scope in self.scopes:
            allowed |= _rows_within(scope, model)
        return rows.filter(allowed)


def _rows_within(scope: Scope, model: type[Model]) -> Q:
    if model in _CLUSTER_FACTS:
        wanted = {_CLUSTER_FACTS[model]: scope.cluster}
    else:
        prefix = "workload__" if model is models.Finding else ""
        wanted = {f"{prefix}cluster": scope.cluster, f"{prefix}namespace": scope.namespace}
    limits = {field: value for field, value in wanted.items() if value}
    # Django drops an empty Q from an OR, so a scope without limits needs a term that every row meets.
    return Q(pk__isnull=False, **limits)


def actor_for(user: User | AnonymousUser, token: models.Token | None = None) -> Actor:
    """Returns the actor with the user's grants. With a token, no role is higher than the token's own."""
    if not isinstance(user, User) or not user.is_active:
        return Actor("anonymous", ())
    scopes = [Scope(grant.role, grant.cluster, grant.namespace) for grant in models.Grant.objects.filter(user=user)]
    if user.is_superuser:
        scopes.append(Scope(Role.ADMIN))
    highest_role = token.role if token else Role.ADMIN
    capped = tuple(scope._replace(role=min(scope.role, highest_role)) for scope in scopes)
    return Actor(user.username, capped, user_id=user.pk, by_token=token is not None)


def trusted(name: str) -> Actor:
    """Returns an actor who may do anything, for work that was authorised before or elsewhere."""
    return Actor(name, (Scope(Role.ADMIN),))


def local_actor() -> Actor:
    """Returns the actor of a command. It is trusted, as whoever runs one can read the database and the credentials."""
    name = "unknown"
    with suppress(KeyError, OSError):
        name = getpass.getuser()
    return trusted(f"{name} (command line)")
