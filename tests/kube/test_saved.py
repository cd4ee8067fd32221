import json

import pytest
import yaml

from placement.kube import saved
from placement.kube.errors import Unreadable
from placement.sandbox import manifests as m
from tests.support.snapshots import deployment, nodes

ITEMS = json.loads(json.dumps([*nodes("ab", 1), *deployment("a1 b1", rules=[m.spread("web")])]))
LIST = {"apiVersion": "v1", "kind": "List", "items": ITEMS}
AS_JSON, AS_YAML = json.dumps(LIST, indent=2), yaml.safe_dump(LIST)
BOMB = "a0: &a0 [xxxxxxxx]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    "data",
    [
        AS_YAML.encode(),
        AS_JSON.encode("utf-8-sig"),
        AS_JSON.encode("utf-16"),
        AS_YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        f"# saved on Friday\n{AS_JSON}\n# end\n".encode(),
        ("# prod\n---\n" + yaml.safe_dump_all(ITEMS) + "---\n").encode(),
        "".join(map(json.dumps, ITEMS)).encode(),
        json.dumps(ITEMS + ITEMS).encode(),
    ],
    ids=["YAML", "mark", "UTF-16", "CRLF", "comments", "documents", "appended", "repeated"],
)
def test_every_way_of_saving_gives_the_same_cluster(data):
    clean = saved.read(AS_JSON.encode())
    assert len(clean.objects["pods"]) == 2
    assert saved.read(data) == clean


def test_other_kinds_are_skipped_even_under_a_familiar_name():
    foreign = {**m.deployment("shop", "x", 1), "apiVersion": "example.com/v1"}
    found = saved.read(json.dumps([*ITEMS, foreign, {"kind": "Secret", "metadata": {"name": "s"}}]).encode())
    assert (found.skipped, list(found.objects["deployments"])) == ({"Deployment": 1, "Secret": 1}, [("shop", "web")])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no nodes"),
        ("NAME READY\nweb 1/1", "not a Kubernetes object"),
        (AS_JSON[:-40], "not valid JSON"),
        ("items:\n\t- a", "line 2"),
        (AS_YAML + AS_YAML, "repeats the key apiVersion"),
        (json.dumps([m.node("n", "a"), m.node("n", "b")]), "in the file twice"),
        ("[" * 100_000, "nested more deeply"),
        ("a: " + "[" * 100_000, "nest"),
        (BOMB, "aliases"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_file_is_refused_with_the_cause(text, cause):
    with pytest.raises(Unreadable, match=cause):
        saved.read(text.encode())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (AS_JSON.replace('"100m"', '"lots"'), "requests.cpu: 'lots' is not a quantity"),
        (AS_JSON.replace('"maxSkew": 1', '"maxSkew": "one"'), "Constraints[0].maxSkew: expected int, got str"),
        (AS_JSON.replace('"maxSkew": 1,', ""), "Constraints[0].maxSkew: is missing"),
        (AS_JSON.replace('"25%"', '"some"'), "maxUnavailable: 'some' is neither a number nor a percentage"),
        (AS_JSON.replace('"replicas": 2', '"replicas": -2'), "spec.replicas: expected int >= 0"),
        (AS_JSON.replace('"app": "web"', '"app": "\\ud800"'), "surrogates not allowed"),
        (AS_YAML.replace("app: web", "7: web"), "metadata.labels: expected str, got int"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_malformed_object_is_kept_with_its_cause_and_the_rest_is_read(text, cause):
    found = saved.read(text.encode()).objects
    assert cause in found["deployments"]["shop", "web"].cause
    assert found["nodes"] == saved.read(AS_JSON.encode()).objects["nodes"]


def test_a_file_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr(saved, "LARGEST_FILE", 100)
    with pytest.raises(Unreadable, match="larger than the limit"):
        saved.read(b"\xff" * 101)
