"""Ties what Zonewise does by itself, for a schedule or an enforced default, to the access of whoever saved it."""

from enum import StrEnum

from django.contrib.auth.models import User

from placement.engine.cluster.reasons import Reason
from placement.models import DefaultPolicy, Role, Schedule
from placement.services.base import access
from placement.services.base.access import Actor


class LapseCode(StrEnum):
    REMOVED = "author-removed"
    DISABLED = "author-disabled"
    NOT_OPERATOR = "author-not-operator"


def sign(row: Schedule | DefaultPolicy, actor: Actor) -> None:
    """Makes the actor the row's author. The caller saves the row."""
    row.author = actor.name
    row.author_user_id = actor.user_id


def lapse(row: Schedule | DefaultPolicy) -> Reason | None:
    """Returns why the row's author could not save it today. None if they could, or if the author is no user."""
    if row.author_user_id is None:
        return None
    user = User.objects.filter(pk=row.author_user_id).first()
    if user is None:
        code, what = LapseCode.REMOVED, "has been removed"
    elif not user.is_active:
        code, what = LapseCode.DISABLED, "is disabled"
    elif not access.actor_for(user).can(Role.OPERATOR, row.cluster, row.namespace):
        scope = f"namespace {row.namespace}" if row.namespace else f"cluster {row.cluster}"
        code, what = LapseCode.NOT_OPERATOR, f"is no longer an operator of {scope}"
    else:
        return None
    message = f"Paused because its author, {row.author}, {what}. An operator can save it to take it over."
    return Reason(code, message, {"author": row.author})
