"""Policies and mutes outlive their workloads and findings, are listed as such, and travel in the policy file."""

import json
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps

from placement.models import AppliedPolicy, Change, Mute, Role
from placement.sandbox import manifests as m
from placement.services.base.errors import Invalid
from placement.services.editing import policies, previews
from placement.services.fleet import policy_files
from placement.services.mirroring import mute_rows, mutes, sync
from placement.services.mirroring.names import NameCheck
from tests.support.actions import command
from tests.support.imports import WEB, imported, row_of, stored_findings
from tests.support.snapshots import NS, deployment, nodes

pytestmark = pytest.mark.django_db
HEADER = "apiVersion: zonewise.io/v1\nkind: Policies\n"
OF_WEB = f"namespace: {NS}, kind: Deployment, name: web"


def listed(what):
    return [(row["name"], row["status"]) for row in json.loads(command("policy", "list", what, "-o", "json")[0])]


@pytest.fixture
def decided(admin):
    """A cluster whose web has a policy that no one line can hold, and a mute."""
    cluster = imported(admin, *nodes(), *deployment("a1 a2"))
    for constraints in ("spread=hard tags=anti-pod.app=db", "tags=anti-pod.app=cache"):
        policies.deliver_through_git(admin, cluster, previews.preview_edit(admin, cluster, WEB, constraints))
    mutes.mute(admin, row_of(), "single-zone", "A lab", mute_rows.today())
    return cluster


@pytest.mark.parametrize("orphaned", [False, True])
def test_the_file_brings_everything_back_whether_or_not_the_workload_exists(admin, decided, orphaned):
    cluster = imported(admin, *nodes(), *deployment("a1 a2", "webs")) if orphaned else decided
    meant, exported = AppliedPolicy.objects.get().intent, policy_files.export(admin, cluster)
    assert meant.also and policy_files.import_file(admin, cluster, exported.encode()) == []
    command("policy", "forget", "deploy/web", "-n", NS)
    command("mute", "deploy/web", "-n", NS, "single-zone", "--off")
    assert listed("--workloads") == listed("--mutes") == []
    assert len(policy_files.import_file(admin, cluster, exported.encode())) == 2
    assert (AppliedPolicy.objects.get().intent, policy_files.export(admin, cluster)) == (meant, exported)
    assert listed("--workloads") == [("web", "orphaned" if orphaned else "awaited")]
    assert listed("--mutes") == [("web", "orphaned" if orphaned else "muted")]


def test_the_policies_page_removes_what_is_orphaned(admin, decided, client, django_user_model):
    user = django_user_model.objects.create(username="keeper")
    user.grants.create(role=Role.OPERATOR, cluster="saved", namespace=NS)
    client.force_login(user)
    imported(admin, *nodes())
    assert client.get("/clusters/saved/policies/").text.count("no longer exists") == 2
    for action, body in (("forget", {}), ("mute", {"code": "single-zone"})):
        reply = client.post(f"/clusters/saved/workloads/{NS}/Deployment/web/{action}/", body)
        assert reply["Location"] == "/clusters/saved/policies/"
    assert (AppliedPolicy.objects.count(), Mute.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (f"mutes: [{{{OF_WEB}, code: singel-zone, reason: x}}]", "Did you mean single-zone"),
        (f"mutes: [{{{OF_WEB}, code: single-zone, reason: x, until: soon}}]", "until"),
        (f"mutes: [{{{OF_WEB}b, code: single-zone, reason: x}}]", "Did you mean deployment/web"),
        (f"workloads: [{{{OF_WEB}{'x' * 300}, constraints: spread=off}}]", "cannot be a workload's name"),
        (f"workloads: [{{{OF_WEB}, constraints: spread=off, also: [oops]}}]", "not key=value"),
    ],
)
def test_a_bad_entry_is_named(admin, entry, cause):
    cluster = imported(admin, *nodes(), *deployment("a1 a2"))
    with pytest.raises(Invalid, match=cause):
        policy_files.import_file(admin, cluster, (HEADER + entry).encode())


def test_an_absent_workload_and_an_expired_mute_are_warned_of(admin):
    cluster, name_check = imported(admin, *nodes(), *deployment("a1 a2", "api")), NameCheck()
    entries = f"workloads: [{{{OF_WEB}, constraints: spread=hard}}]\n"
    entries += f"mutes: [{{{OF_WEB}, code: no-spread, reason: x, until: 2020-01-31}}]"
    assert len(policy_files.import_file(admin, cluster, (HEADER + entries).encode(), name_check=name_check)) == 1
    assert ("no deployment/web" in name_check.warnings[0], "expired" in name_check.warnings[1]) == (True, True)
    imported(admin, *nodes(), *deployment("a1 a2"))
    assert "spread is off, not hard" in stored_findings()["policy-drift"].message


def test_a_line_that_the_first_release_exported_asks_for_no_rewrite(admin):
    cluster = imported(admin, *nodes(), *deployment("a1 b1", rules=[m.spread("web")]))
    entry = f"workloads: [{{{OF_WEB}, constraints: zones=all spread=hard max-skew=1 hosts=off}}]"
    policy_files.import_file(admin, cluster, (HEADER + entry).encode())
    assert listed("--workloads") == [("web", "in-place")]


def test_a_mute_holds_while_its_finding_is_no_worse(admin):
    cluster = imported(admin, *nodes(), *deployment("a1 a2"))
    policies.deliver_through_git(admin, cluster, preview := previews.preview_edit(admin, cluster, WEB, "spread=hard"))
    assert mutes.mute(admin, row_of(), "policy-drift", "On its way").severity == "info"
    assert listed("--mutes") == [("web", "muted")]
    imported(admin, *nodes(), *deployment("a1 b1", rules=preview.sent["topologySpreadConstraints"]))
    assert listed("--mutes") == [("web", "cleared")]
    imported(admin, *nodes(), *deployment("a1 b1"))
    assert (listed("--mutes"), stored_findings()["policy-drift"].muted_reason) == ([("web", "worsened")], "")


@pytest.mark.parametrize("notice", [sync.fresh, lambda cluster: sync.claim_due()], ids=["a command", "a server"])
def test_a_mute_ends_after_its_last_day_although_nothing_else_changes(admin, decided, notice):
    notice(decided)
    assert stored_findings()["single-zone"].muted_reason == "A lab"
    yesterday = mute_rows.today() - timedelta(days=1)
    Mute.objects.update(until=yesterday)
    notice(decided)
    assert (stored_findings()["single-zone"].muted_reason, row_of().get_health_display()) == ("", "critical")
    assert "expired" in Change.objects.get(action="unmute").summary
    late = command("mute", "deploy/web", "-n", NS, "single-zone", "--reason", "x", "--until", yesterday, status=1)
    assert "in the past" in late[1]


@pytest.mark.parametrize(
    ("asked", "stored", "recovered", "written"),
    [
        (["tags=node.disk=ssd"], "spread=off", "spread=off tags=node.disk=ssd", ()),
        (["spread=hard"], "spread=hard hosts=soft", "spread=hard hosts=soft", ("zone",)),
        (["regions=all hosts=soft"], "spread=soft hosts=soft", "spread=soft hosts=soft regions=all", ("zone", "host")),
        (["spread=off", "max-unavailable=1"], "spread=off", "spread=off", ("zone",)),
        ([], "spread=off", "spread=off", ("zone",)),
        ([], "spread=hard", "spread=hard", ()),
    ],
)
def test_the_migration_recovers_what_the_first_release_lost(admin, asked, stored, recovered, written):
    imported(admin, *nodes(), *deployment("a1 a2"))
    identity = row_of().identity
    AppliedPolicy.objects.create(**identity, constraints=stored, generation=1, through_git=True)
    Mute.objects.create(**identity, code="single-zone", reason="A lab")
    for summary in asked:
        Change.objects.create(**identity, action="deliver-through-git", summary=summary)
    Change.objects.create(**identity, action="apply", summary="tags=node.undone=yes", state="undone")
    migration = import_module("placement.migrations.0013_intent_from_audit_log")
    migration.recover_intent(apps, None)
    migration.note_severities(apps, None)
    meant = AppliedPolicy.objects.get().intent
    assert (meant.constraints, meant.written_rules, Mute.objects.get().severity) == (recovered, written, "critical")
