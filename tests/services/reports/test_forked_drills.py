import json

from placement.sandbox import manifests as m
from tests.support.snapshots import deployment, nodes, stateful_set


def test_verify_gives_the_same_answer_when_it_drills_the_zones_in_forks(product):
    objects = [*nodes(), m.storage_class("zonal"), *deployment("b1"), *stateful_set("c1", name="db", storage="zonal")]
    saved = product.processes.folder / "saved.json"
    saved.write_text(json.dumps(objects))
    product.run("cluster", "import", "saved", saved)
    in_turn = product.json("verify", status=1)
    product.env["ZONEWISE_LARGE_CLUSTER"] = "0"
    assert product.json("verify", status=1) == in_turn
    assert [(row["name"], row["causes"]) for row in in_turn] == [("db", ["waits-for-zone"]), ("web", [])]
