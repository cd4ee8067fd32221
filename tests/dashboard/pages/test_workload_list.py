import csv
import io

import pytest

from placement.services.reports import report_csv
from tests.support.snapshots import deployment, moved, nodes

LIST = "/clusters/prod/workloads/"


@pytest.fixture
def operator(mirror, sign_in):
    keys = moved(deployment("a1 b1", name="keys"), "vault")
    mirror(*nodes(), *deployment("a1 a2 a1"), *deployment("a1 b1 c1 a2", name="api"), *keys)
    return sign_in()


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("", "web api keys"),
        ("q=WE", "web"),
        ("q=vault/ke", "keys"),
        ("q=%25", ""),
        ("namespace=shop&sort=name", "api web"),
        ("sort=-name", "web keys api"),
        ("sort=replicas", "api web keys"),
        ("sort=value&page=x", "web api keys"),
        ("show=attention", "web"),
        ("finding=single-zone", "web"),
    ],
)
def test_the_address_holds_the_search_filter_and_order(operator, query, names):
    assert [each.name for each in operator.get(f"{LIST}?{query}").context["workloads"]] == names.split()


def test_exports_follow_the_filter(operator):
    reply = operator.get("/clusters/prod/report.csv?namespace=shop&sort=name")
    assert reply["Content-Disposition"] == 'attachment; filename="prod-report.csv"'
    rows = list(csv.DictReader(io.StringIO(reply.text)))
    assert [(row["name"], row["pods in a"], row["pods in c"], row["health"]) for row in rows] == [
        ("api", "2", "1", "ok"),
        ("web", "3", "0", "critical"),
    ]
    assert [row["zones"] for row in operator.get("/clusters/prod/report.json?q=keys").json()] == [
        {"a": 1, "b": 1, "c": 0}
    ]


def test_a_cell_is_never_a_formula(operator):
    (row,) = operator.get("/clusters/prod/report.json?q=keys").json()
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1"]
    written = csv.DictReader(io.StringIO(report_csv.write([row | {"name": name} for name in names])))
    assert [each["name"] for each in written] == [f"'{name}" for name in names]


def test_picked_workloads_are_previewed_together_and_a_harmed_one_is_left_out(operator):
    picked = ["shop/Deployment/web", "vault/Deployment/keys", "shop/Deployment/gone"]
    shown = operator.post(LIST, {"picked": picked, "constraints": "spread=hard"}, follow=True).context
    assert [each.name for each in shown["previews"]] == ["web", "keys"]
    assert [each["name"] for each in shown["batch"].skipped] == ["gone"]

    body = {"workloads": [{"namespace": "shop", "kind": "Deployment", "name": "api"}], "constraints": "min-domains=9"}
    batch = operator.post("/api/v1/batches/", body, "application/json").json()
    assert (batch["previews"], [each["code"] for each in batch["skipped"]]) == ([], ["refused"])


def test_a_bad_line_keeps_the_picks(operator):
    reply = operator.post(LIST, {"picked": ["shop/Deployment/web"], "constraints": "sprad=hard"})
    assert (reply.status_code, reply.context["picked"]) == (400, ["shop/Deployment/web"])
    assert "Did you mean spread" in reply.text
    assert "Pick from 1 to 200" in operator.post(LIST, {"constraints": "spread=hard"}).text
