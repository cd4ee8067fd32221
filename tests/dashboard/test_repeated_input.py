"""A flag or a query parameter that is repeated or unknown is never silently dropped."""

import json
import re

import pytest
from django.core.management import load_command_class

from dashboard.api.urls import router
from placement.models import DefaultPolicy, Grant, Plan
from placement.sandbox import manifests as m
from placement.services.mirroring import clusters
from tests.support.snapshots import deployment, nodes


@pytest.fixture
def three_namespaces(db, admin):
    """Each has a workload that is all in zone a, with a Pending pod."""
    items = list(nodes())
    for namespace in ("shop", "vault", "other"):
        written = json.dumps(deployment("a1 a2 -", name=f"{namespace}-web", affinity=m.in_zones("a")))
        items += json.loads(written.replace('"shop"', f'"{namespace}"'))
    clusters.import_saved(admin, "prod", json.dumps(items).encode())


@pytest.fixture
def run(transactional_db, capsys):
    def command(line, status=0):
        name, *arguments = line.split()
        stopped = 0
        try:
            load_command_class("dashboard", name).run_from_argv(["zonewise", name, *arguments])
        except SystemExit as stop:
            stopped = stop.code
        printed = capsys.readouterr()
        assert stopped == status, printed
        return printed.err if status else printed.out

    return command


def test_commands_that_list_take_every_namespace_that_is_named(run, three_namespaces):
    for command in ("report", "pending", "drill a"):
        for flags in ("-n shop -n vault", "-n shop,vault --namespace shop"):
            rows = json.loads(run(f"{command} {flags} -o json"))
            assert sorted(row["namespace"] for row in rows) == ["shop", "vault"]
        assert "Did you mean shop?" in run(f"{command} -n shpo -n vault", status=1)


def test_a_rebalance_of_several_namespaces_is_one_plan_of_just_those(run, three_namespaces):
    plan = json.loads(run("rebalance -n shop -n vault --dry-run -o json"))
    assert {entry["namespace"] for entry in plan["moves"] + plan["skipped"]} == {"shop", "vault"}
    assert "Did you mean shop?" in run("rebalance -n shpo -n vault --dry-run", status=1)
    assert "one namespace" in run("rebalance deploy/shop-web -n vault -n shop --dry-run", status=2)
    assert "none of" in run("rebalance -n shop -n vault --namespaces other --dry-run", status=2)
    assert Plan.objects.count() == 1


def test_a_repeated_list_flag_adds_to_the_list(run, three_namespaces):
    plan = json.loads(run("rebalance --all --exclude-namespaces shop --exclude-namespaces vault --dry-run -o json"))
    assert {entry["namespace"] for entry in plan["moves"] + plan["skipped"]} == {"other"}
    assert {row["lost"] for row in json.loads(run("drill --nodes a1 --nodes a2 -o json"))} == {2}


def test_a_flag_that_takes_one_value_refuses_two(run, three_namespaces):
    for line in (
        "apply deploy/web -n default -n shop --constraints spread=hard",
        "user add ana -n shop -n vault",
        "user add ana --role viewer --role admin",
        "policy set floor --constraints spread=soft -n shop -n vault",
        "report --cluster test --cluster prod",
        "rebalance --all --max-per-run 1 --max-per-run 0",
        "cluster add new --kubeconfig one --kubeconfig two",
        "cluster set prod --paused --no-paused",
    ):
        assert "was given twice" in run(line, status=2)
    assert (Grant.objects.count(), DefaultPolicy.objects.count()) == (0, 0)
    run("report --cluster prod --cluster prod")


def test_a_repeated_filter_means_any_of_its_values(three_namespaces, sign_in):
    client = sign_in()

    def namespaces(query):
        return sorted({row["namespace"] for row in client.get(f"/api/v1/{query}").json()["results"]})

    for route in ("workloads", "pods", "findings"):
        assert namespaces(f"{route}/?namespace=shop&namespace=vault") == ["shop", "vault"]
    assert namespaces("workloads/?search=SHOP&search=oth&kind=deployment&kind=job") == ["other", "shop"]
    assert namespaces("workloads/?namespace=&health=&pending=") == ["other", "shop", "vault"]
    assert len(namespaces("workloads/?pending=true&pending=false&health=critical&health=ok")) == 3
    assert namespaces("workloads/?pending=false") == namespaces("workloads/?name=null") == []
    for query in ("pending=maybe", "health=critical&health=fine", "page=1&page=2", "name=x&" * 999):
        assert client.get(f"/api/v1/workloads/?{query}").status_code == 400


def test_every_list_takes_the_parameters_of_its_schema_and_refuses_others(three_namespaces, sign_in):
    client = sign_in()
    paths = client.get("/api/v1/schema/").json()["paths"]
    lists = [f"/api/v1/{prefix}/" for prefix, view, _ in router.registry if hasattr(view, "list")]
    assert len(lists) > 20
    for path in lists:
        refused = client.get(f"{path}?page_sise=1")
        assert (refused.status_code, "Did you mean page_size?" in refused.text) == (400, True), path
        described = {parameter["name"]: parameter for parameter in paths[path]["get"]["parameters"]}
        taken = re.search(r"This route takes (.*?)\.", refused.json()["error"]["message"])[1].split(", ")
        assert set(taken) == {*described, "format"}, path
        for name in described.keys() - {"page", "page_size"}:
            assert described[name]["schema"]["type"] == "array", (path, name)
        assert client.get(f"{path}?page=1&page_size=5&format=json").status_code == 200


def test_a_mistyped_dry_run_changes_nothing(three_namespaces, sign_in):
    default = {"name": "floor", "constraints": "spread=soft"}
    file = json.dumps({"apiVersion": "zonewise.io/v1", "kind": "Policies", "defaults": [default]})
    client = sign_in()
    assert "Did you mean dry_run?" in client.put("/api/v1/policy-files/prod/?dryrun=true", file).text
    assert client.put("/api/v1/policy-files/prod/?dry_run=true&dry_run=false", file).status_code == 400
    assert client.put("/api/v1/policy-files/prod/?dry_run=true", file).status_code == 200
    assert not DefaultPolicy.objects.exists()
