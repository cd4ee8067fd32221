"""Silences one finding of one workload, for a stated reason."""

from django.db import transaction

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.findings.subject import CODES
from placement.models import Mute, Role, Workload
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid, NotFound
from placement.services.mirroring import analysis, sync

LONGEST_REASON = 500


@transaction.atomic
def mute(actor: Actor, workload: Workload, code: str, reason: str) -> Mute:
    actor.require(Role.OPERATOR, workload.cluster_id, workload.namespace)
    if code not in CODES:
        raise Invalid(f"{code!r} is not a finding code.{wording.did_you_mean(code, CODES)}", "code")
    reason = reason.strip()
    if not 0 < len(reason) <= LONGEST_REASON or "\0" in reason:
        raise Invalid(f"Give a reason of up to {LONGEST_REASON} characters.", "reason")
    row, _ = Mute.objects.update_or_create(
        **workload.identity, code=code, defaults={"reason": reason, "actor": actor.name}
    )
    audit.record(actor.name, "mute", workload.cluster_id, workload.key, f"Muted {code}: {reason}")
    _restate(workload, code, reason)
    return row


@transaction.atomic
def unmute(actor: Actor, cluster: str, key: Key, code: str) -> None:
    """Removes the mute, even if its workload no longer exists."""
    actor.require(Role.OPERATOR, cluster, key.namespace)
    if not Mute.objects.filter(cluster=cluster, **key._asdict(), code=code).delete()[0]:
        raise NotFound(f"{code} is not muted for {key}.")
    audit.record(actor.name, "unmute", cluster, key, f"Unmuted {code}.")
    if workload := Workload.objects.filter(cluster=cluster, **key._asdict()).first():
        _restate(workload, code, "")


def _restate(workload: Workload, code: str, reason: str) -> None:
    """Updates the stored finding and health at once, even while the cluster is down.

    The next analysis settles any race with a running sync.
    """
    sync.request_analysis(workload.cluster_id)
    workload.findings.filter(code=code).update(muted_reason=reason)
    severities = workload.findings.filter(muted_reason="").values_list("severity", flat=True)
    Workload.objects.filter(pk=workload.pk).update(health=analysis.health(severities, workload.verdicts), digest="")
