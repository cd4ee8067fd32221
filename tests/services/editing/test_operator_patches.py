"""The patch for an operator's resource, from the preview to the API server that takes it."""

import html
import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from django.urls import reverse

from placement.engine.cluster.objects import Key
from placement.models import Job, Preview, Workload
from placement.sandbox import manifests as m
from placement.services.base.errors import Refused
from placement.services.editing import applying, exports, operator_patches, previews
from placement.services.mirroring import clusters, mirror, sync, workloads
from tests.support import operators, snapshots
from tests.support.accounts import Account, rules_of
from tests.support.actions import command
from tests.support.definitions import defined
from tests.support.imports import imported
from tests.support.operators import CLOUDNATIVE_PG, ECK, KNATIVE, RABBITMQ, RULES, UNKNOWN
from tests.support.snapshots import NS

POSTGRES = Key(NS, "Cluster", "main")


def at(document, dotted):
    for step in filter(None, dotted.split(".")):
        document = document[int(step) if step.isdecimal() else step]
    return document


def contains(whole, part):
    if isinstance(part, dict):
        return all(name in whole and contains(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


def in_a_shell(world, line):
    plane = world.sandbox.control_plane
    environment = {
        "PATH": f"{Path(plane.programs['kubectl']).parent}:{os.defpath}",
        "KUBECONFIG": str(plane.kubeconfig),
        "KUBECACHEDIR": str(plane.folder / "cache"),
    }
    ended = subprocess.run(["/bin/sh", "-c", line], env=environment, capture_output=True, text=True, check=False)
    # The server warns of each field that it drops.
    assert (ended.returncode, ended.stderr) == (0, ""), line


def assert_placed(case, resource):
    spec = resource["spec"]
    assert contains(spec, case.spec), case.kind
    assert at(spec, case.zones_at)["nodeAffinity"] == m.in_zones("a", "b")["nodeAffinity"], case.kind
    modes = [rule["whenUnsatisfiable"] for rule in at(spec, case.rules_at)[RULES]]
    assert modes == ["DoNotSchedule", "ScheduleAnyway"], case.kind


def test_e10_each_patch_applies_and_keeps_the_rest_with_todays_role_and_the_released_one(
    world, cluster, admin, tmp_path
):
    world.nodes(per_zone=1)
    groups = {case.api_version.partition("/")[0] for case in operators.EVERY}
    released = Account(world.sandbox, [rule for rule in rules_of("read-only") if groups.isdisjoint(rule["apiGroups"])])
    with ExitStack() as stack:
        addresses = {}
        for case in operators.EVERY:
            addresses[case.kind] = stack.enter_context(defined(world, case.api_version, case.kind, case.schema))
        for case in operators.EVERY:
            uid = world.api.call("POST", addresses[case.kind], case.resource())["metadata"]["uid"]
            world.api.create(case.manifest(world.ns, uid))
            addresses[case.kind] += "/main"

        def previewed(on):
            """Previews and applies each change, and then gives each resource its first spec again."""
            for case in operators.EVERY:
                key = Key(world.ns, case.workload_kind, case.workload_name)
                preview = previews.preview_edit(admin, on, key, "zones=a,b spread=hard")
                patch = operator_patches.of_preview(preview)
                assert [refusal["code"] for refusal in preview.refusals] == ["operator-owned"]
                assert (patch.kind, patch.name, patch.left_out) == (case.kind, "main", [])
                assert patch.basis == ("guess" if case is UNKNOWN else "known")
                assert patch.check == ("path-only" if case in (ECK, KNATIVE) else "checked")
                in_a_shell(world, exports.of(preview)["kubectl"])
                assert_placed(case, world.api.call("GET", addresses[case.kind]))
                reset = [{"op": "replace", "path": "/spec", "value": case.spec}]
                world.api.call("PATCH", addresses[case.kind], reset, "application/json-patch+json")
                yield case, preview

        sync.fresh(cluster)
        for case, preview in previewed(cluster):
            (tmp_path / "main.json").write_text(json.dumps(case.resource()))
            (tmp_path / "kustomization.yaml").write_text("resources: [main.json]\n" + exports.of(preview)["kustomize"])
            assert_placed(case, yaml.safe_load(world.kubectl("kustomize", tmp_path)))

        narrow = clusters.add(admin, cluster.name, str(released.kubeconfig))
        sync.fresh(narrow)
        written_by_kubectl = [case for case, preview in previewed(narrow) if not preview.operator_patch["patch"]]
        assert written_by_kubectl == [RABBITMQ, ECK]


@pytest.fixture
def saved(db, admin):
    """Three instances of PostgreSQL, each held in its zone by a volume, and a node set of Elasticsearch."""
    objects = [*snapshots.nodes(), ECK.manifest(NS), m.storage_class("zonal")]
    for found in snapshots.stateful_set("a1 b1 c1", "main", storage="zonal", pod_labels=CLOUDNATIVE_PG.pod_labels)[1:]:
        if found["kind"] == "Pod":
            found["metadata"]["ownerReferences"] = CLOUDNATIVE_PG.manifest(NS)["metadata"]["ownerReferences"]
        objects.append(found)
    return imported(admin, *objects)


def test_pods_that_an_operator_creates_keep_their_volumes_so_a_harmful_patch_says_so(saved, admin, admin_client):
    harmless = previews.preview_edit(admin, saved, POSTGRES, "spread=hard")
    assert (harmless.rollout["restarted"], harmless.rollout["after"]) == (3, {"a": 1, "b": 1, "c": 1})
    assert not operator_patches.is_harmful(harmless)
    selector = harmless.operator_patch["patch"]["spec"][RULES][0]["labelSelector"]
    assert selector == {"matchLabels": CLOUDNATIVE_PG.pod_labels}

    harmful = previews.preview_edit(admin, saved, POSTGRES, "zones=a,b")
    assert (harmful.rollout["stranded"], operator_patches.is_harmful(harmful)) == (1, True)
    assert "# Do not apply this as it is." in exports.of(harmful)["kustomize"]
    assert 'id="operator-command"' not in admin_client.get(f"/previews/{harmful.pk}/").text


def test_the_commands_the_api_and_the_pages_give_the_patch(saved, admin_client):
    edit = ("cluster/main", "-n", NS, "--constraints", "spread=hard")
    line, notes = command("export", *edit, "--as", "kubectl")
    line = line.strip()
    assert line.startswith("kubectl patch cluster.v1.postgresql.cnpg.io main --namespace shop --type merge")
    assert "Unchecked: the schema of Cluster could not be read." in notes
    shown, refusal = command("apply", *edit, "--force", status=1)
    assert (line in shown, "--force" in refusal) == (True, False)

    row = Workload.objects.get(**POSTGRES._asdict())
    reply = admin_client.post(
        f"/api/v1/workloads/{row.pk}/preview/", {"constraints": "spread=hard"}, "application/json"
    )
    assert (reply.json()["operator_patch"]["command"], reply.json()["exports"]["kubectl"]) == (line, line)

    editor = reverse("workload", args=[saved.name, *POSTGRES])
    assert "Preview the line" in admin_client.get(editor).text
    page = html.unescape(admin_client.post(editor, {"constraints": "spread=hard"}, follow=True).text)
    assert (line in page, "Deliver through Git" in page) == (True, False)
    assert "nothing to patch" in command("export", *edit[:-1], "spread=off")[0]


def test_applying_is_refused_with_the_command_and_force_cannot_patch_what_has_no_template(world, cluster, admin):
    world.nodes("a", 1)
    # The owner must exist, or the garbage collector takes the pod once it has heard of the owner's kind.
    with defined(world, CLOUDNATIVE_PG.api_version, CLOUDNATIVE_PG.kind) as address:
        uid = world.api.call("POST", address, CLOUDNATIVE_PG.resource())["metadata"]["uid"]
        world.api.create(CLOUDNATIVE_PG.manifest(world.ns, uid))
        sync.fresh(cluster)
        preview = previews.preview_edit(admin, cluster, POSTGRES._replace(namespace=world.ns), "spread=hard")
    with pytest.raises(Refused, match=r"Cluster main owns this workload.* Run: kubectl patch clusters?\."):
        applying.start(admin, preview, force=True)
    assert not Job.objects.exists()


def test_the_entry_point_needs_no_cluster_and_stores_nothing(saved):
    workload = workloads.previewable_in(mirror.load(saved), Key(NS, "StatefulSet", ECK.workload_name))
    patch = operator_patches.for_workload(workload, {"affinity": m.in_zones("a")})
    assert (patch.basis, patch.check) == ("known", "unchecked")
    assert patch.paths == ["spec.nodeSets[hot].podTemplate.spec.affinity"]
    assert (operator_patches.for_workload(workload, workload.placement), Preview.objects.count()) == (None, 0)
