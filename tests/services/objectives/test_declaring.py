"""Objectives and exemptions, from the command and the service to the stored result."""

import json
from datetime import UTC, timedelta

import pytest
from django.utils import timezone

from placement import models
from placement.engine.cluster.declared import Target
from placement.engine.cluster.objects import Key
from placement.engine.objectives.line import KEYS
from placement.models import Role
from placement.sandbox import manifests as m
from placement.services.base.access import Actor, Scope
from placement.services.base.errors import ClusterError, Forbidden, Invalid
from placement.services.mirroring import clusters, sync
from placement.services.mirroring.names import Misspelt, NameCheck
from placement.services.objectives import exemptions, objectives
from tests.support.actions import command
from tests.support.imports import imported, row_of
from tests.support.snapshots import deployment, nodes

WEB = Target("shop", "Deployment", "web")
SHOPKEEPER = Actor("keeper", (Scope(Role.OPERATOR, "", "shop"),))


def in_days(days):
    return timezone.now().astimezone(UTC).date() + timedelta(days=days)


def judged(key=WEB.key):
    judgement = row_of(key).judged
    return judgement.result, judgement.source, judgement.objective


def audited(action):
    return [(row.actor, row.before, row.after) for row in models.Change.objects.filter(action=action).order_by("pk")]


def test_the_narrowest_objective_applies_at_once_and_the_next_when_it_is_deleted(prod):
    scopes = [("-n", "shop"), ("-l", "app=web"), ("deploy/web", "-n", "shop")]
    results = [judged()]
    for scope, line in zip(scopes, ("keep=2", "keep=75%", "keep=1 recover=eventually"), strict=True):
        command("objective", "set", *scope, "--require", line)
        results.append(judged())
    assert results == [
        ("pass", "default", "keep=1 recover=no"),
        ("pass", "namespace", "keep=2 recover=no"),
        ("fail", "selector", "keep=75% recover=no"),
        ("pass", "workload", "keep=1 recover=eventually"),
    ]
    for scope in reversed(scopes):
        assert judged() == results.pop()
        command("objective", "delete", *scope)
    assert judged() == results.pop()


def test_every_key_of_a_line_is_stored(prod):
    every_key = "keep=1 recover=10m needs=statefulset/db-a room=standing"
    assert {word.partition("=")[0] for word in every_key.split()} == set(KEYS)
    for line in (every_key, "room=standing"):
        command("objective", "set", "deploy/web", "-n", "shop", "--require", line)
        assert set(models.Objective.objects.get().line.split()) == set(line.split())
        assert "room=standing" in judged()[2]


def test_a_group_is_judged_as_a_whole(prod, admin):
    objectives.save(admin, prod, Target("shop", "groups", "db"), "keep=3")
    assert judged(Key("shop", "StatefulSet", "db-b")) == ("fail", "group", "keep=3 recover=no")
    assert [(row.subject, row.status) for row in objectives.listed(admin, prod.name)] == [("shop/group/db", "active")]


def test_every_spelling_is_one_row_and_only_a_change_is_audited(prod, admin):
    spellings = [
        (" app in (web, db-a) , app != keys,", "Recover = 600s  KEEP=Majority needs=sts/db-b,shop/sts/db-a"),
        ("app notin (keys),app in (db-a,web,web)", "keep=majority recover=10m needs=StatefulSet/db-a,sts/db-b,"),
    ]
    for selector, line in spellings:
        objectives.save(admin, prod, Target("shop", selector=selector), line)
    row = models.Objective.objects.get()
    assert row.selector == "app in (db-a,web),app!=keys"
    assert row.line == "keep=majority recover=10m needs=statefulset/db-a,statefulset/db-b"
    objectives.save(admin, prod, row.target, "keep=1")
    changed = {"for": row.subject, "objective": "keep=1"}
    assert audited("set-objective") == [("tester", {}, row.audited), ("tester", row.audited, changed)]


def test_a_bad_target_or_line_is_refused_with_its_cause(prod, admin):
    cases = [
        (WEB, "kep=1", "Did you mean keep?"),
        (WEB, "recover=10", "Give a unit"),
        (WEB, " ", "is empty"),
        (WEB._replace(name="wbe"), "keep=1", "Did you mean deployment/web?"),
        (WEB._replace(namespace="shpo"), "keep=1", "Did you mean shop?"),
        (WEB._replace(kind="ds"), "keep=1", "A DaemonSet has no objective"),
        (WEB._replace(kind="cronjobs"), "keep=1", "run to completion"),
        (WEB._replace(selector="app=web"), "keep=1", "not both"),
        (Target("shop", "Group", "dbb"), "keep=1", "Did you mean db?"),
        (Target(), "keep=1", "Say what it is for"),
        (Target(selector=","), "keep=1", "names no label"),
        (Target(selector="app=a b"), "keep=1", "not a label value"),
        (Target(selector="app=wbe"), "keep=1", "Did you mean web?"),
    ]
    for target, line, cause in cases:
        with pytest.raises(Invalid) as refusal:
            objectives.save(admin, prod, target, line)
        assert cause in str(refusal.value)
    assert not models.Objective.objects.exists()


def test_what_may_be_yet_to_come_gets_a_warning(prod, admin):
    check = NameCheck()
    objectives.save(admin, prod, WEB, "needs=vault/deploy/kyes", check)
    assert check.warnings == [
        "There is no deployment/kyes in namespace vault. Did you mean deployment/keys? Whatever needs it is unknown."
    ]
    assert judged()[0] == "unknown"
    with pytest.raises(Misspelt):
        objectives.save(admin, prod, Target("shpo"), "keep=1")
    assert objectives.save(admin, prod, Target("shpo"), "keep=1", NameCheck(insist=True)).status == "orphaned"


def test_an_operator_of_one_namespace_reaches_no_other(prod, admin):
    for target in (Target("vault"), Target(selector="app=web"), Target("vault", "Deployment", "absent")):
        with pytest.raises(Forbidden):
            objectives.save(SHOPKEEPER, prod, target, "keep=1")
        with pytest.raises(Forbidden):
            exemptions.exempt(SHOPKEEPER, prod, target, "known", in_days(1))
    refusals = set()
    for needed in ("vault/deploy/keys", "vault/deploy/kyes", "nowhere/deploy/keys"):
        with pytest.raises(Forbidden) as refusal:
            objectives.save(SHOPKEEPER, prod, WEB, f"needs={needed}")
        refusals.add(str(refusal.value).replace("nowhere", "vault"))
    assert len(refusals) == 1

    objectives.save(admin, prod, Target("vault"), "keep=1")
    objectives.save(admin, prod, Target(selector="app in (web,keys)"), "keep=1")
    objectives.save(admin, prod, WEB, "needs=vault/deploy/keys")
    # What an admin has put there may stay.
    objectives.save(SHOPKEEPER, prod, WEB, "keep=2 needs=vault/deploy/keys")
    assert [row.target for row in objectives.listed(SHOPKEEPER, prod.name)] == [WEB]


def test_an_exemption_needs_a_reason_and_a_day_within_a_year(prod, admin):
    for reason, days, cause in ((" ", 1, "a reason"), ("x" * 501, 1, "a reason"), ("r", -1, "past"), ("r", 367, "366")):
        with pytest.raises(Invalid, match=cause):
            exemptions.exempt(admin, prod, WEB, reason, in_days(days))
    row = exemptions.exempt(admin, prod, WEB, "until the move", in_days(366))
    assert (row.author, row.until.isoformat()) == ("tester", f"{in_days(366)}T23:59:59+00:00")


def exempt_failing_web(admin, cluster, target=WEB):
    objectives.save(admin, cluster, target, "keep=100%")
    exemptions.exempt(admin, cluster, target, "until the move", in_days(1))
    assert judged(target.key)[0] == "exempt"


def run_out():
    models.Exemption.objects.update(until=timezone.now())


def tick():
    for due in sync.claim_due():
        sync.poll(due.name)


@pytest.mark.parametrize("ending", ["--off", "a server's tick", "a command"])
def test_the_result_of_an_import_comes_back_when_its_exemption_ends(prod, admin, ending):
    exempt_failing_web(admin, prod)
    tick()
    assert judged()[0] == "exempt"
    if ending == "--off":
        command("objective", "exempt", "shop/deploy/web", "--off")
    else:
        run_out()
        tick() if ending == "a server's tick" else command("report")
    assert (judged()[0], models.Exemption.objects.count()) == ("fail", 0)
    ((actor, before, _),) = audited("end-exemption")
    assert (actor == "zonewise", before["reason"], before["author"]) == (ending != "--off", "until the move", "tester")


def test_the_result_of_a_live_cluster_comes_back_with_no_change_and_even_with_no_answer(world, cluster, admin):
    world.nodes("ab", 1)
    target = Target(*world.deploy("web", 2, rules=[m.sound_spread("web")]))
    sync.fresh(cluster)
    exempt_failing_web(admin, cluster, target)
    run_out()
    tick()
    assert judged(target.key)[0] == "fail"

    exempt_failing_web(admin, cluster, target)
    run_out()
    models.Cluster.objects.update(kubeconfig=f"{cluster.kubeconfig}.gone")
    with pytest.raises(ClusterError):
        sync.fresh(cluster)
    assert (judged(target.key)[0], models.Cluster.objects.get().stale) == ("fail", True)


def test_rows_outlive_their_workload_and_their_cluster(prod, admin, objects):
    def statuses():
        return [(row["type"], row["status"]) for row in json.loads(command("objective", "list", "-o", "json")[0])]

    exempt_failing_web(admin, prod)
    clusters.remove(admin, prod)
    assert [row.status for row in objectives.listed(admin, "saved")] == ["orphaned"]
    imported(admin, *objects)
    assert (judged()[0], statuses()) == ("exempt", [("objective", "active"), ("exemption", "active")])
    imported(admin, *nodes(), *deployment("a1 b1", name="other"))
    assert statuses() == [("objective", "orphaned"), ("exemption", "orphaned")]
    command("objective", "delete", "deployments/web", "-n", "shop")
    command("objective", "exempt", "deployments/web", "-n", "shop", "--off")
    assert statuses() == []


def test_the_command_takes_exactly_one_target(prod):
    for arguments in (
        [],
        ["-n", "shop", "-l", ""],
        ["deploy/web", "-l", "app=web"],
        ["vault/deploy/keys", "-n", "shop"],
    ):
        command("objective", "set", *arguments, "--require", "keep=1", status=2)
    command("objective", "exempt", "-n", "shop", "--reason", "known", status=2)
    command("objective", "delete", "-n", "shop", status=1)
