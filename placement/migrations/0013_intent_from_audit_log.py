"""Gives each stored policy back what its line had lost, from the audit log, and each mute its finding's severity."""

from typing import Any

from django.db import migrations

_KEY = ("cluster", "namespace", "kind", "name")
_LONGEST_LINE = 4000
_LIFTS = ("regions=all", "prefer-zones=none", "min-domains=unset", "scale-down=default", "expose-zone=off")
_ZONE_RULE_KEYS = {"zones", "regions", "prefer-zones", "spread", "max-skew", "min-domains", "topology-key"}
_HOSTNAME = "kubernetes.io/hostname"
_SEVERITIES = ("critical", "warning", "info")


def _entries(line: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in line.split() if "=" in word)


def _requests(apps: Any, policy: Any) -> list[Any]:
    """Returns the audit rows that asked for the policy since it was last forgotten, the latest first."""
    changes = apps.get_model("placement", "Change").objects.filter(**{name: getattr(policy, name) for name in _KEY})
    forgotten = changes.filter(action="forget-policy").order_by("pk").last()
    asking = changes.filter(action__in=("apply", "deliver-through-git", "expect"), state="done")
    return list(asking.filter(pk__gt=forgotten.pk if forgotten else 0).order_by("-pk"))


def _recover(policy: Any, requests: list[Any]) -> None:
    """Takes only the latest request for still meant, since an earlier one may have been overridden by hand."""
    stored = _entries(policy.constraints)
    asked = _entries(requests[0].summary)
    lost = []
    for key, value in asked.items():
        word = f"{key}={value}"
        if key not in stored and (key == "tags" or word in (*_LIFTS, "zone-anti-affinity=remove")):
            lost.append(word)
    whole_line = " ".join([policy.constraints, *lost])
    if len(whole_line) <= _LONGEST_LINE:
        policy.constraints = whole_line

    written = []
    # A policy file's line may merely have described the workload.
    is_edit = requests[0].action != "expect"
    is_about_hosts = asked.get("topology-key") == _HOSTNAME
    if stored.get("spread") == "off":
        if any(_entries(request.summary).get("spread") == "off" for request in requests):
            written.append("zone")
    elif is_edit and not is_about_hosts and asked.keys() & _ZONE_RULE_KEYS:
        written.append("zone")
    if (
        is_edit
        and stored.get("hosts") in ("soft", "hard")
        and (is_about_hosts or asked.keys() & {"hosts", "host-skew"})
    ):
        written.append("host")
    policy.details = {"written_rules": written}


def recover_intent(apps: Any, schema_editor: Any) -> None:
    for policy in apps.get_model("placement", "AppliedPolicy").objects.filter(details__isnull=True):
        if requests := _requests(apps, policy):
            _recover(policy, requests)
        elif _entries(policy.constraints).get("spread") == "off":
            # An edit that was already in place left no audit row.
            policy.details = {"written_rules": ["zone"]}
        policy.save(update_fields=["constraints", "details"])


def note_severities(apps: Any, schema_editor: Any) -> None:
    for mute in apps.get_model("placement", "Mute").objects.filter(severity=""):
        of_workload = {f"workload__{name}": getattr(mute, name) for name in _KEY}
        findings = apps.get_model("placement", "Finding").objects.filter(code=mute.code, **of_workload)
        severities = set(findings.values_list("severity", flat=True))
        mute.severity = next((severity for severity in _SEVERITIES if severity in severities), "")
        mute.save(update_fields=["severity"])


class Migration(migrations.Migration):
    dependencies = [("placement", "0012_whole_intent_and_mute_terms")]

    operations = [
        migrations.RunPython(recover_intent, migrations.RunPython.noop),
        migrations.RunPython(note_severities, migrations.RunPython.noop),
    ]
