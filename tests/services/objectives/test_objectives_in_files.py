"""Objectives and exemptions in the policy file."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from placement import models
from placement.engine.cluster.declared import Target
from placement.models import Role
from placement.services.base.access import Actor, Scope
from placement.services.base.errors import Forbidden, Invalid
from placement.services.fleet import policy_files
from placement.services.mirroring.names import NameCheck
from placement.services.objectives import exemptions, objectives
from tests.support.actions import command
from tests.support.imports import row_of

NEXT_WEEK = timezone.now().date() + timedelta(days=7)
WEB = {"namespace": "shop", "kind": "Deployment", "name": "web"}
TARGETS = [Target(**WEB), Target("shop", "Group", "db"), Target("vault"), Target(selector="app=web"), Target("shpo")]


def file_of(**lists):
    return json.dumps({"apiVersion": "zonewise.io/v1", "kind": "Policies", **lists}).encode()


def stored():
    return [sorted(str(row.audited) for row in model.objects.all()) for model in (models.Objective, models.Exemption)]


@pytest.fixture
def declared(prod, admin):
    for target in TARGETS:
        objectives.save(admin, prod, target, "keep=100%", NameCheck(insist=True))
    exemptions.exempt(admin, prod, Target("vault"), "no: not yet", NEXT_WEEK)
    return prod


def test_an_export_imports_as_no_change_and_restores_everything(declared, admin):
    before, exported = stored(), policy_files.export(admin, declared).encode()
    assert policy_files.import_file(admin, declared, exported, prune=True) == []
    assert len(policy_files.import_file(admin, declared, file_of(objectives=[], exemptions=[]), prune=True)) == 6
    assert (stored(), row_of().result) == ([[], []], "pass")
    assert len(policy_files.import_file(admin, declared, exported)) == 6
    assert (stored(), row_of().result) == (before, "fail")


def test_only_a_stated_list_is_pruned_and_only_when_asked(declared, admin, tmp_path):
    before = stored()
    only_web = file_of(objectives=[WEB | {"kind": "deploy", "objective": "KEEP=100%"}])
    assert policy_files.import_file(admin, declared, file_of(defaults=[]), prune=True) == []
    assert policy_files.import_file(admin, declared, only_web) == []
    assert len(policy_files.import_file(admin, declared, only_web, prune=True, dry_run=True)) == 4
    assert stored() == before

    keeper = Actor("keeper", (Scope(Role.VIEWER), Scope(Role.OPERATOR, "", "shop")))
    assert policy_files.import_file(keeper, declared, only_web, prune=True) == [
        "Deleted the objective of shop/group/db."
    ]
    (tmp_path / "file").write_bytes(only_web)
    command("policy", "import", tmp_path / "file", "--prune")
    assert (models.Objective.objects.get().name, stored()[1]) == ("web", before[1])


def test_a_bad_entry_keeps_the_whole_file_out(prod, admin):
    good = WEB | {"objective": "keep=2"}
    for bad, cause in [
        ({"namespace": "vault", "objective": "keep=lots"}, "In the objective of namespace vault: keep takes"),
        (good | {"kind": "deploy"}, "twice"),
        (good | {"name": "wbe"}, "Did you mean deployment/web"),
        ({"objective": "keep=1"}, "Say what it is for"),
    ]:
        with pytest.raises(Invalid, match=cause):
            policy_files.import_file(admin, prod, file_of(objectives=[good, bad]))
    keeper = Actor("keeper", (Scope(Role.OPERATOR, "", "shop"),))
    with pytest.raises(Forbidden):
        policy_files.import_file(keeper, prod, file_of(objectives=[good, {"selector": "a=b", "objective": "keep=1"}]))
    assert stored() == [[], []]


def test_a_file_may_be_ahead_of_the_cluster_or_behind_the_calendar(prod, admin):
    check = NameCheck()
    file = file_of(
        objectives=[WEB | {"name": "search", "objective": "keep=2"}],
        exemptions=[WEB | {"reason": "known", "until": "2020-01-31"}],
    )
    assert policy_files.import_file(admin, prod, file, name_check=check) == [
        "Saved the objective of shop/deployment/search."
    ]
    assert check.warnings[0].startswith("There is no deployment/search in namespace shop.")
    assert check.warnings[1:] == ["Left out the exemption of shop/deployment/web, which expired after 2020-01-31."]
