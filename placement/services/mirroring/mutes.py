"""Silences one finding of one workload, for a stated reason, until it gets worse or the mute expires."""

from datetime import date

from django.db import transaction
from django.db.models import Case, Exists, OuterRef, QuerySet, Value, When

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.findings.subject import CODES, SEVERITIES
from placement.models import Finding, Mute, Role, Workload
from placement.models.base import KEY_FIELDS
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound
from placement.services.mirroring import mute_rows

LONGEST_REASON = 500
STATUSES = ("muted", "worsened", "cleared", "orphaned")


def with_status(rows: QuerySet[Mute]) -> QuerySet[Mute]:
    """Gives each mute its `status` as of the last analysis, which is one of STATUSES."""
    workload = Workload.objects.filter(**{name: OuterRef(name) for name in KEY_FIELDS})
    found = Finding.objects.filter(
        code=OuterRef("code"), **{f"workload__{name}": OuterRef(name) for name in KEY_FIELDS}
    )
    status = Case(
        When(~Exists(workload), then=Value("orphaned")),
        When(~Exists(found), then=Value("cleared")),
        When(Exists(found.filter(muted_reason="")), then=Value("worsened")),
        default=Value("muted"),
    )
    return rows.annotate(status=status)  # type: ignore[no-redef]


def listed(actor: Actor, cluster: str) -> QuerySet[Mute]:
    return with_status(actor.visible(Mute).filter(cluster=cluster)).order_by("namespace", "name", "kind", "code")


def has_expired(until: date | None) -> bool:
    return until is not None and until < mute_rows.today()


@transaction.atomic
def mute(actor: Actor, workload: Workload, code: str, reason: str, until: date | None = None) -> Mute:
    """Mutes the finding at its present severity. `until` is the mute's last day, in UTC."""
    actor.require(Role.OPERATOR, workload.cluster_id, workload.namespace)
    _check_code(code)
    severities = set(workload.findings.filter(code=code).values_list("severity", flat=True))
    worst = next((severity for severity in SEVERITIES if severity in severities), "")
    store(actor, workload.cluster_id, workload.key, code, reason=reason, severity=worst, until=until)
    row = Mute.objects.filter(**workload.identity, code=code)
    mute_rows.restate(workload.cluster_id, workload.key, code, row.get().reason)
    return with_status(row).get()


def _check_code(code: str) -> None:
    if code not in CODES:
        raise Invalid(f"{code!r} is not a finding code.{wording.did_you_mean(code, CODES)}", "code")


@transaction.atomic
def store(actor: Actor, cluster: str, key: Key, code: str, *, reason: str, severity: str, until: date | None) -> bool:
    """Stores a mute and returns whether that changed anything. The caller has the cluster analysed."""
    actor.require(Role.OPERATOR, cluster, key.namespace)
    _check_code(code)
    reason = reason.strip()
    if not 0 < len(reason) <= LONGEST_REASON or "\0" in reason:
        raise Invalid(f"Give a reason of up to {LONGEST_REASON} characters.", "reason")
    if has_expired(until):
        raise Invalid(f"{until} is in the past.", "until")
    identity = {"cluster": cluster, **key._asdict(), "code": code}
    terms = {"reason": reason, "severity": severity, "until": until}
    if Mute.objects.filter(**identity, **terms).exists():
        return False
    Mute.objects.update_or_create(**identity, defaults={**terms, "actor": actor.name})
    audit.record(actor.name, "mute", cluster, key, f"Muted {code}{f' until {until}' if until else ''}: {reason}")
    return True


@transaction.atomic
def unmute(actor: Actor, cluster: str, key: Key, code: str) -> None:
    """Removes the mute, even if its workload no longer exists."""
    actor.require(Role.OPERATOR, cluster, key.namespace)
    if not Mute.objects.filter(cluster=cluster, **key._asdict(), code=code).delete()[0]:
        raise NotFound(f"{code} is not muted for {key}.")
    audit.record(actor.name, "unmute", cluster, key, f"Unmuted {code}.")
    mute_rows.restate(cluster, key, code, "")
