"""Excuses workloads from their objectives, for a stated reason and until a stated day."""

from datetime import UTC, date, datetime, time, timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from placement.engine.cluster.declared import Target
from placement.models import Cluster, Exemption, Role
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.mirroring import mirror, sync
from placement.services.mirroring.names import NameCheck
from placement.services.objectives import targets

LONGEST_REASON = 500
MOST_DAYS = 366


def in_force(rows: QuerySet[Exemption]) -> QuerySet[Exemption]:
    """Leaves out those that have ended and are yet to be removed, and gives the others their `status`."""
    return targets.with_status(rows.filter(until__gt=timezone.now()))


def listed(actor: Actor, cluster: str) -> QuerySet[Exemption]:
    return in_force(actor.visible(Exemption).filter(cluster=cluster))


def find(actor: Actor, cluster: str, target: Target) -> Exemption:
    return targets.stored_for(listed(actor, cluster), target, "exemption")


def end_of(last_day: date) -> datetime:
    """The day's last second rather than the next day's first, so that the moment shows the date that was given."""
    return datetime.combine(last_day, time(23, 59, 59), UTC)


def has_ended(last_day: date) -> bool:
    return end_of(last_day) <= timezone.now()


def exempt(
    actor: Actor, cluster: Cluster, target: Target, reason: str, last_day: date, name_check: NameCheck | None = None
) -> Exemption:
    """Exempts the target through `last_day` in UTC, in place of any exemption it has, and judges the cluster again."""
    target = targets.checked(actor, cluster, mirror.load(cluster), target, name_check or NameCheck())
    row, changed = store(actor, cluster, target, reason, last_day)
    if changed:
        sync.reanalyse(cluster)
    return targets.with_status(Exemption.objects.filter(pk=row.pk)).get()


def store(actor: Actor, cluster: Cluster, target: Target, reason: str, last_day: date) -> tuple[Exemption, bool]:
    """Stores the exemption of a checked target, and says whether that changed anything. The next sync judges it."""
    actor.require(Role.OPERATOR, cluster.name, target.namespace)
    reason = " ".join(reason.split())
    _check_terms(reason, last_day)
    identity = {"cluster": cluster.name, **target._asdict()}
    with transaction.atomic():
        Cluster.objects.select_for_update().filter(name=cluster.name).first()
        old = Exemption.objects.filter(**identity).first()
        if old and (old.reason, old.last_day) == (reason, last_day):
            return old, False
        terms = {"reason": reason, "until": end_of(last_day), "author": actor.name, "at": timezone.now()}
        row, _ = Exemption.objects.update_or_create(**identity, defaults=terms)
        summary = f"Exempted {target} through {last_day}: {reason}"
        states = {"before": old.audited if old else {}, "after": row.audited}
        audit.record(actor.name, "exempt", cluster.name, row.audited_as, summary, **states)
        sync.request_analysis(cluster.name)
    return row, True


def _check_terms(reason: str, last_day: date) -> None:
    if not 0 < len(reason) <= LONGEST_REASON or not reason.isprintable():
        raise Invalid(f"Give a reason of up to {LONGEST_REASON} printable characters.", "reason")
    if has_ended(last_day):
        raise Invalid(f"{last_day} is in the past.", "until")
    latest = timezone.now().astimezone(UTC).date() + timedelta(days=MOST_DAYS)
    if last_day > latest:
        raise Invalid(
            f"An exemption lasts up to {MOST_DAYS} days, which is through {latest}. It can be renewed.", "until"
        )


def end(actor: Actor, row: Exemption) -> None:
    """Ends an exemption early, even an orphaned one, and judges the cluster again."""
    discard(actor, row)
    if cluster := Cluster.objects.filter(name=row.cluster).first():
        sync.reanalyse(cluster)


@transaction.atomic
def discard(actor: Actor, row: Exemption) -> None:
    """Ends an exemption early. The next sync judges the cluster again."""
    actor.require(Role.OPERATOR, row.cluster, row.namespace)
    sync.request_analysis(row.cluster)
    if Exemption.objects.filter(pk=row.pk).delete()[0]:
        summary = f"Ended the exemption of {row.subject}."
        audit.record(actor.name, "end-exemption", row.cluster, row.audited_as, summary, before=row.audited)
