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
_CLUSTER_FACTS = {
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
    role: int
    cluster: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class Actor:
    name: str
    scopes: tuple[Scope, ...]
    user_id: int | None = None
    # A token does not look after its own user's account, or a weak or stolen one could make itself a better one.
    by_token: bool = False

    def can(self, role: Role, cluster: str = "", namespace: str = "") -> bool:
        """A blank cluster or namespace asks about all of them."""
        return any(
            scope.role >= role and scope.cluster in ("", cluster) and scope.namespace in ("", namespace)
            for scope in self.scopes
        )

    def require(self, role: Role, cluster: str = "", namespace: str = "") -> None:
        if not self.can(role, cluster, namespace):
            where = (
                f"namespace {namespace}" if namespace else f"all of cluster {cluster}" if cluster else "all clusters"
            )
            raise Forbidden(f"This needs the {role.label} role for {where}. Ask an admin to grant it.")

    def is_signed_in_as(self, user: User) -> bool:
        return self.user_id == user.pk and not self.by_token

    def visible(self, model: type[M]) -> QuerySet[M]:
        rows = model._default_manager.all()
        if model in _OWNER_FIELDS:
            owner = _OWNER_FIELDS[model]
            own = rows.filter(**{owner: self.user_id}) if owner and self.user_id else rows.none()
            return rows if self.can(Role.ADMIN) else own
        if model is models.Change and not self.can(Role.ADMIN):
            # Audit rows of no cluster tell of users, grants and tokens.
            rows = rows.exclude(cluster="")
        if self.can(Role.VIEWER):
            return rows
        prefix = "workload__" if model is models.Finding else ""
        cluster_field = next((field for fact, field in _CLUSTER_FACTS.items() if fact is model), None)
        allowed = Q(pk__in=[])
        for scope in self.scopes:
            terms = {cluster_field or f"{prefix}cluster": scope.cluster}
            if cluster_field is None:
                terms[f"{prefix}namespace"] = scope.namespace
            allowed |= Q(pk__isnull=False, **{field: value for field, value in terms.items() if value})
        return rows.filter(allowed)


def actor_for(user: User | AnonymousUser, token: models.Token | None = None) -> Actor:
    if not isinstance(user, User) or not user.is_active:
        return Actor("anonymous", ())
    scopes = [Scope(grant.role, grant.cluster, grant.namespace) for grant in models.Grant.objects.filter(user=user)]
    scopes += [Scope(Role.ADMIN)] * user.is_superuser
    capped = tuple(scope._replace(role=min(scope.role, token.role if token else Role.ADMIN)) for scope in scopes)
    return Actor(user.username, capped, user.pk, by_token=token is not None)


def trusted(name: str) -> Actor:
    return Actor(name, (Scope(Role.ADMIN),))


def local_actor() -> Actor:
    """Whoever can run a command can read the database and the credentials anyway."""
    name = "unknown"
    with suppress(KeyError, OSError):
        name = getpass.getuser()
    return trusted(f"{name} (command line)")
