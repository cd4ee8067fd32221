"""Users and their grants, which only an admin of the whole installation manages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet

from placement.engine.cluster import wording
from placement.models import Cluster, Grant, Role
from placement.services.accounts import endings
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Conflict, Invalid, NotFound, Refused
from placement.services.mirroring import names
from placement.services.mirroring.names import NameCheck

# The name under which the audit log records what Zonewise does by itself.
SYSTEM_NAME = "zonewise"


def listed(actor: Actor) -> QuerySet[User]:
    return actor.visible(User).select_related("identity").prefetch_related("grants").order_by("username")


def find(actor: Actor, username: str) -> User:
    if user := listed(actor).filter(username=username).first():
        return user
    hint = wording.did_you_mean(username, actor.visible(User).values_list("username", flat=True))
    raise NotFound(f"There is no user {username}.{hint}", "user")


def uses_provider(user: User) -> bool:
    return hasattr(user, "identity")


def new_user(username: str) -> User:
    """Saves a user with no password and no role, or raises if the name is not valid or not free."""
    user = User(username=username)
    user.set_unusable_password()
    try:
        user.full_clean(validate_unique=False)
    except ValidationError as error:
        raise Invalid(f"{username!r} cannot be a user name. {' '.join(error.messages)}", "username") from error
    if user.username.lower() == SYSTEM_NAME:
        raise Invalid(f"The audit log calls Zonewise itself {SYSTEM_NAME}. Choose another name.", "username")
    try:
        with transaction.atomic():
            if User.objects.filter(username__iexact=user.username).exists():
                raise IntegrityError
            user.save()
    except IntegrityError:
        raise Conflict(f"There is a user {username} already, in this or another letter case.", "username") from None
    return user


@transaction.atomic
def add(
    actor: Actor,
    username: str,
    role: Role,
    cluster: str = "",
    namespace: str = "",
    *,
    name_check: NameCheck | None = None,
) -> User:
    """Adds a user with one role and no password. They choose one after opening a sign-in link."""
    actor.require(Role.ADMIN)
    _check_scope(cluster, namespace)
    (name_check or NameCheck()).review(names.of_namespaces(actor, cluster, [namespace], "namespace"))
    user = new_user(username)
    given = Grant.objects.create(user=user, role=role, cluster=cluster, namespace=namespace)
    audit.record_access(actor.name, "add-user", f"Added {user.username} as {given}.")
    return user


def find_or_add(actor: Actor, username: str, role: Role) -> User:
    """Returns the user of this name. If there is none, adds one who has the role everywhere."""
    actor.require(Role.ADMIN)
    named = User.objects.filter(username__iexact=User.normalize_username(username))
    try:
        return named.first() or add(actor, username, role)
    except Conflict:
        # Another process has just added them, as when two servers start together.
        return named.get()


def _check_scope(cluster: str, namespace: str) -> None:
    """Refuses an unknown cluster, for which a grant would silently do nothing. A namespace need not exist yet."""
    known = list(Cluster.objects.values_list("name", flat=True))
    if cluster and cluster not in known:
        raise Invalid(f"There is no cluster {cluster}.{wording.did_you_mean(cluster, known)}", "cluster")
    if namespace and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise Invalid(
            f"{namespace!r} is not a namespace. Give one name of lower-case letters, digits and '-', or none for all.",
            "namespace",
        )


def _admins() -> QuerySet[User]:
    everywhere = Grant.objects.filter(role=Role.ADMIN, cluster="", namespace="").values("user")
    return User.objects.filter(Q(is_superuser=True) | Q(pk__in=everywhere), is_active=True)


@contextmanager
def _keeping_an_admin(actor: Actor, user: User) -> Iterator[None]:
    """Wraps a change to `user` in a transaction that is undone if it leaves no admin, or locks the actor out."""
    actor.require(Role.ADMIN)
    with transaction.atomic():
        # Locked, or two admins could each remove the other.
        before = set(_admins().select_for_update().order_by("pk").values_list("pk", flat=True))
        yield
        after = set(_admins().values_list("pk", flat=True))
        if user.pk in before - after:
            if not after:
                raise Refused(f"{user.username} is the last admin. Make someone else an admin of all clusters first.")
            # The other admins may be scripts that have only a token.
            if user.pk == actor.user_id:
                raise Refused("That would lock you out of managing people. Ask another admin to do it.")


def grant(
    actor: Actor, user: User, role: Role, cluster: str = "", namespace: str = "", *, name_check: NameCheck | None = None
) -> Grant:
    """Gives the user a role, in place of the one that they were given for the same scope."""
    with _keeping_an_admin(actor, user):
        _check_scope(cluster, namespace)
        scope: dict[str, Any] = {"user": user, "cluster": cluster, "namespace": namespace, "from_groups": False}
        before = Grant.objects.filter(**scope).first()
        doubts = names.of_namespaces(actor, cluster, [namespace], "namespace")
        (name_check or NameCheck()).review(doubts, accepted=doubts if before else ())
        given, _ = Grant.objects.update_or_create(defaults={"role": role}, **scope)
        if before is None or before.role != role:
            was = f", instead of {before.get_role_display()}" if before else ""
            audit.record_access(actor.name, "grant", f"Made {user.username} {given}{was}.")
    return given


def revoke(actor: Actor, given: Grant) -> None:
    with _keeping_an_admin(actor, given.user):
        if given.from_groups:
            raise Refused(
                "This role comes from the identity provider's groups, and would be back at the next sign-in. "
                "Change the groups there, or disable the user."
            )
        deleted, _ = Grant.objects.filter(pk=given.pk).delete()
        if deleted:
            audit.record_access(actor.name, "revoke-grant", f"{given.user.username} is no longer {given}.")


def set_enabled(actor: Actor, user: User, enabled: bool) -> None:
    """Enables or disables the user.

    Disabling ends their sessions, API tokens and sign-in links for good.
    """
    with _keeping_an_admin(actor, user):
        if User.objects.filter(pk=user.pk, is_active=not enabled).update(is_active=enabled):
            # Enabling does so too, for whatever a sign-in that raced with the disabling or an earlier release left.
            endings.end_everything(user)
            verb = "enable" if enabled else "disable"
            audit.record_access(actor.name, f"{verb}-user", f"{verb.capitalize()}d {user.username}.")
    user.is_active = enabled


def remove(actor: Actor, user: User) -> None:
    """Deletes the user with their grants and tokens. The audit log keeps their name."""
    with _keeping_an_admin(actor, user):
        deleted, _ = User.objects.filter(pk=user.pk).delete()
        if deleted:
            audit.record_access(actor.name, "remove-user", f"Removed {user.username}.")
