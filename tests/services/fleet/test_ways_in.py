"""The fleet's commands and routes, on one installation."""

import yaml

from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for


def test_commands_and_routes(world, zonewise, tmp_path):
    world.nodes()
    web, db = world.deploy("web", 3), world.stateful("db", 3)
    ns = ("-n", world.ns)
    zonewise.run("policy", "set", "fleet", "--constraints", "max-skew=2", "-l", "app=web")
    assert "3 pods will restart" in zonewise.run("policy", "apply", "fleet", "--dry-run").stdout
    assert zonewise.json("policy", "apply", "fleet")["job"]["result"]["applied"] == 1
    assert world.pod_spec(web)["topologySpreadConstraints"][0] == m.sound_spread("web", hard=False, max_skew=2)
    (tmp_path / "scheduler").write_text(zonewise.run("policy", "scheduler-config", "fleet").stdout)
    assert (
        zonewise.json("cluster", "set", "test", "--scheduler-config", tmp_path / "scheduler")["scheduler_defaults"][0][
            "maxSkew"
        ]
        == 2
    )
    patch = zonewise.run("export", "sts/db", *ns, "--constraints", "zones=a,b", "--through-git").stdout
    assert yaml.safe_load(patch)["patches"][0]["target"] == {"kind": "StatefulSet", "name": "db"}
    (tmp_path / "policies").write_text(zonewise.run("policy", "export").stdout)
    assert "delivery: git" in (tmp_path / "policies").read_text()
    assert zonewise.json("policy", "import", tmp_path / "policies") == {"changes": []}
    assert len(list(yaml.safe_load_all(zonewise.run("group", "split", "sts/db", *ns).stdout))) == 3
    assert world.get(db)["metadata"]["generation"] == 1

    zonewise.serve()
    assert zonewise.api("GET", "policy-files/test/") == (tmp_path / "policies").read_text()
    file = {
        "apiVersion": "zonewise.io/v1",
        "kind": "Policies",
        "defaults": [{"name": "x", "constraints": "spread=soft"}],
    }
    answer = zonewise.api("PUT", "policy-files/test/?dry_run=true", file)
    assert answer == {"changes": ["Saved default x."], "warnings": []}
    (policy,) = zonewise.api("GET", "policies/?name=db")["results"]
    zonewise.api("DELETE", f"policies/{policy['id']}/", status=204)
    world.stateful("twin", 0)
    wait_for(lambda: zonewise.api("GET", "workloads/?name=twin")["count"], "a poll", interval=0.2)
    zonewise.api("POST", "groups/", {"namespace": world.ns, "name": "pair", "members": ["db", "twin"]}, 204)
    assert [each["members"] for each in zonewise.json("group", "list")] == [["db", "twin"]]
    assert zonewise.api("GET", "groups/")["results"][0]["declared"]
    plan = zonewise.api("POST", "drains/", {"zone": "c"}, 201)
    assert zonewise.finished(zonewise.api("POST", f"plans/{plan['id']}/run/", {}, 202))["result"]["left"] == 0
    assert (
        "Uncordoned 2 of the 2" in zonewise.finished(zonewise.api("POST", "restores/", {"zone": "c"}, 202))["message"]
    )
