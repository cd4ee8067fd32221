"""`fix` on imported clusters, which can be planned and not changed."""

import json
import re
from pathlib import Path

import pytest
import yaml

from placement.engine.cluster import labels
from placement.models import Job
from placement.sandbox import manifests as m
from placement.services.editing import policies, previews
from placement.services.mirroring import mutes
from tests.support.actions import command
from tests.support.checkouts import DEPLOYMENT, write
from tests.support.imports import WEB, imported, row_of
from tests.support.snapshots import available, deployment, moved, nodes, running

pytestmark = pytest.mark.usefixtures("db")
UNSOUND = [m.spread("web")]


def rows(*scope):
    return json.loads(command("fix", *(scope or ["--all"]), "--dry-run", "-o", "json")[0])


def with_metadata(objects, **metadata):
    objects[0]["metadata"] |= metadata
    return objects


def test_the_text_and_the_json_give_the_steps_what_clears_and_what_remains(admin):
    stuck = deployment("-", name="huge", cpu="640")
    imported(admin, *nodes(), *available("a1 a1 a2", rules=[m.sound_spread("web")]), *stuck)
    text = command("fix", "--all", "--dry-run")[0]
    assert text.startswith("1 workload to fix, with 2 moves and 0 restarts of pods. Findings remain on 1 workload.\n")
    assert "shop/deployment/web (a: 3; objective: fail, then pass)\n  1. Move 2 pods from a by eviction" in text
    web, huge = rows()
    assert (web["name"], web["steps"][0]["after"], web["remains"]) == ("web", {"a": 1, "b": 1, "c": 1}, [])
    assert {"single-zone", "objective-missed", "skew-exceeded"} <= set(web["clears"])
    assert (huge["steps"], "restart-pending" in [left["code"] for left in huge["remains"]]) == ([], True)
    assert all(left["advice"] for left in huge["remains"])


def test_the_json_has_the_fields_that_the_manual_lists(admin):
    imported(admin, *nodes(), *deployment("a1 a2"))
    (web,) = rows()
    section = (Path(__file__).parents[3] / "docs" / "fixing.md").read_text().partition("## JSON and the API")[2]
    table = section.partition("\n## ")[0]
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| [^|]*", table, re.MULTILINE)))
    assert (set(listed), web["job"]) == ({*web, "into"}, None)


def test_the_scope_and_the_severity_choose_the_workloads(admin):
    imported(admin, *nodes(), *deployment("a1 a2"), *moved(deployment("a1 b1 c1", name="keys"), "vault"))
    assert [[row["name"] for row in rows(*scope)] for scope in (["-n", "shop"], ["deploy/web", "-n", "shop"])] == [
        ["web"],
        ["web"],
    ]
    assert command("fix", "-n", "vault")[0] == "Nothing to fix.\n"
    assert rows("-n", "vault", "--severity", "info")[0]["clears"] == ["no-spread"]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([], 2, "--all"),
        (["--all", "--chart", "x"], 2, "need --into"),
        (["deploy/wbe", "-n", "shop"], 1, "Did you mean deployment/web?"),
        (["-n", "shpo"], 1, "Did you mean shop?"),
        (["--all"], 1, "read-only"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(admin, arguments, status, said):
    imported(admin, *nodes(), *deployment("a1 a2"))
    assert said in command("fix", *arguments, status=status)[1]
    assert not Job.objects.exists()


def test_a_muted_finding_is_left_alone(admin):
    imported(admin, *nodes(), *deployment("a1 b1 c1", rules=UNSOUND))
    codes = rows()[0]["clears"]
    assert "rollout-skew" in codes
    for code in codes:
        mutes.mute(admin, row_of(), code, "known")
    assert rows() == []


def test_drift_is_for_a_person_to_settle(admin):
    objects = [*nodes(), *deployment("a1 b1 c1", rules=[m.sound_spread("web")])]
    cluster = imported(admin, *objects)
    policies.deliver_through_git(admin, cluster, previews.preview_edit(admin, cluster, WEB, "spread=hard"))
    imported(admin, *objects)
    assert policies.stored("saved", WEB).status == "in-place"
    imported(admin, *nodes(), *deployment("a1 b1 c1", rules=[m.sound_spread("web", hard=False)]))
    (web,) = rows()
    (left,) = web["remains"]
    assert (web["steps"], left["code"]) == ([], "policy-drift")
    assert "spread=hard" in left["advice"][0]["fields"]["constraints"]


def test_a_workload_in_git_is_moved_meanwhile_and_gets_its_change_to_deliver(admin):
    tracked = {labels.ARGO_TRACKING: "shop:apps/Deployment:shop/web"}
    imported(admin, *nodes(), *with_metadata(available("a1 a1 a2", rules=UNSOUND), annotations=tracked))
    (web,) = rows()
    assert ([step["action"] for step in web["steps"]], web["delivery"]["to"]) == (["move"], "Argo CD (shop)")
    assert "rollout-skew" in web["delivery"]["clears"]
    text = command("fix", "shop/deploy/web", "--dry-run")[0]
    assert ("matchLabelKeys" in text, "  Remains until that is delivered: " in text) == (True, True)


def test_an_operators_workload_gets_the_patch_for_its_resource(admin):
    owner = {"apiVersion": "rabbitmq.com/v1beta1", "kind": "RabbitmqCluster", "name": "queue", "controller": True}
    queue = running(m.stateful_set("shop", "queue-server", 3), "a1 a2 b1")
    imported(admin, *nodes(), *with_metadata(queue, ownerReferences=[owner]))
    (row,) = rows()
    assert "edit" not in [step["action"] for step in row["steps"]]
    patch = yaml.safe_load(row["delivery"]["yaml"])
    assert (patch["kind"], patch["metadata"]["name"]) == ("RabbitmqCluster", "queue")
    assert "topologySpreadConstraints" in row["delivery"]["yaml"]


def test_into_writes_the_tried_edit_once_and_keeps_the_rest_of_the_file(admin, tmp_path):
    imported(
        admin, *nodes(), *running(yaml.safe_load(DEPLOYMENT.replace("web\n", "web\n  namespace: shop\n")), "a1 a1 a2")
    )
    assert "web was not written" in command("fix", "--all", "--into", tmp_path, status=1)[1]
    file = write(tmp_path, {"web.yaml": DEPLOYMENT}) / "web.yaml"
    _, errors = command("fix", "--all", "--into", tmp_path, "--dry-run")
    assert ("+      topologySpreadConstraints:" in errors, file.read_text()) == (True, DEPLOYMENT)

    summary, _ = command("fix", "--all", "--into", tmp_path)
    assert (summary.startswith("## Change the zone placement of 1 workload"), "`web.yaml`" in summary) == (True, True)
    written = file.read_text()
    assert [text for text in DEPLOYMENT.splitlines() if text not in written.splitlines()] == []
    rule = yaml.safe_load(written)["spec"]["template"]["spec"]["topologySpreadConstraints"][0]
    assert (rule["topologyKey"], rule["whenUnsatisfiable"]) == (labels.ZONE, "DoNotSchedule")
    (again,) = json.loads(command("fix", "--all", "--into", tmp_path, "-o", "json")[0])
    assert (again["into"]["state"], file.read_text(), Job.objects.count()) == ("unchanged", written, 0)
