"""`export` with a chart or a checkout, and its forms where it has seen neither."""

import json

import pytest
import yaml

from placement.engine.cluster import labels
from placement.models import AppliedPolicy
from placement.sandbox import manifests as m
from placement.services.mirroring import clusters
from tests.support import snapshots
from tests.support.actions import command
from tests.support.checkouts import DEPLOYMENT, chart, deployed, helm, kustomize, nested_chart, reads, write

pytestmark = pytest.mark.usefixtures("programs", "db")


@pytest.fixture
def export(admin):
    def run(manifest, constraints, *flags, status=0):
        objects = [*snapshots.nodes(), deployed(manifest), m.pod("other", "bystander")]
        clusters.import_saved(admin, "prod", json.dumps(objects).encode())
        workload = f"shop/deploy/{manifest['metadata']['name']}"
        return command("export", workload, "--constraints", constraints, *flags, status=status)

    return run


def test_into_prints_the_summary_and_records_the_policy_only_once_it_is_written(tmp_path, export):
    web = yaml.safe_load(DEPLOYMENT)
    flags = ("--into", tmp_path, "--through-git")
    out, errors = export(web, "zones=a,b", *flags, status=1)
    assert (out, "Nothing was written. Nothing in" in errors, AppliedPolicy.objects.count()) == ("", True, 0)

    write(tmp_path, {"web.yaml": DEPLOYMENT})
    _, errors = export(web, "zones=a,b", "--into", tmp_path, "--dry-run")
    assert ("+      affinity:" in errors, (tmp_path / "web.yaml").read_text()) == (True, DEPLOYMENT)
    out, _ = export(web, "zones=a,b", *flags)
    assert out.startswith("## Change the zone placement of 1 workload\n\n### `shop/deployment/web`\n\n- Asked for: ")
    assert ("- Edited `web.yaml`." in out, AppliedPolicy.objects.get().through_git) == (True, True)
    again = json.loads(export(web, "zones=a,b", "--into", tmp_path, "-o", "json")[0])["into"]
    assert (again["workloads"][0]["state"], again["diff"]) == ("unchanged", "")

    # The checkout is now ahead of the cluster, but only by what is awaited.
    export(web, "max-skew=2", *flags)
    pod = yaml.safe_load((tmp_path / "web.yaml").read_text())["spec"]["template"]["spec"]
    assert (pod["affinity"], pod["topologySpreadConstraints"][0]["maxSkew"]) == (m.in_zones("a", "b"), 2)


def test_a_refused_edit_is_not_written(tmp_path, export):
    write(tmp_path, {"web.yaml": DEPLOYMENT})
    _, errors = export(yaml.safe_load(DEPLOYMENT), "zones=nowhere", "--into", tmp_path, status=1)
    assert ("Refused." in errors, (tmp_path / "web.yaml").read_text()) == (True, DEPLOYMENT)


def test_a_charts_values_are_printed_as_yaml(tmp_path, export):
    web = helm(write(tmp_path, nested_chart()))["r-web"]
    out, _ = export(web, "zones=a,b spread=off", "--as", "helm", "--chart", tmp_path)
    assert yaml.safe_load(out) == {"server": {"affinity": m.in_zones("a", "b")}}
    assert "has no Chart.yaml" in export(web, "zones=a,b", "--chart", tmp_path / "templates", status=1)[1]
    assert "Cannot read" in export(web, "zones=a,b", "--chart", tmp_path, "--values", "absent.yaml", status=1)[1]


@pytest.mark.parametrize(
    "flags", ["--as kubectl --chart c", "--values v", "--into d --as helm", "--dry-run", "--chart a --chart b"]
)
def test_flags_that_would_be_ignored_are_bad_usage(flags):
    command("export", "deploy/web", "--constraints", "zones=a", *flags.split(), status=2)


def test_the_usual_values_remove_a_charts_default(tmp_path, export):
    pod_spec = reads("nodeSelector", ".Values.nodeSelector") + reads("affinity", ".Values.affinity")
    folder = write(tmp_path / "chart", chart(f"nodeSelector: {{{labels.ZONE}: c}}\n", pod_spec))
    write(tmp_path, {"values.yaml": export(helm(folder)["r-web"], "zones=a,b", "--as", "helm")[0]})
    pod = helm(folder, tmp_path / "values.yaml")["r-web"]["spec"]["template"]["spec"]
    assert (pod.get("nodeSelector"), pod["affinity"]) == (None, m.in_zones("a", "b"))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("web", ""),
        ("app", "namespace: shop\n"),
        ("web", "namePrefix: prod-\n"),
        ("web", "nameSuffix: -eu\nnamespace: shop\n"),
        ("app", "namePrefix: prod\n"),
    ],
)
def test_the_kustomize_form_finds_its_workload_and_no_other(tmp_path, export, name, settings):
    both = DEPLOYMENT.replace("web", name) + "---\n" + DEPLOYMENT.replace("web", f"{name}-api")
    write(tmp_path, {"all.yaml": both, "kustomization.yaml": f"resources: [all.yaml]\n{settings}"})
    before = kustomize(tmp_path)
    web, api = sorted(before, key=len)
    with (tmp_path / "kustomization.yaml").open("a") as kustomization:
        kustomization.write(export(before[web], "zones=a,b")[0])
    after = kustomize(tmp_path)
    pod = after[web]["spec"]["template"]["spec"]
    assert (pod["affinity"], len(pod["topologySpreadConstraints"]), after[api]) == (
        m.in_zones("a", "b"),
        2,
        before[api],
    )


def test_fix_writes_its_edit_into_a_charts_values(tmp_path, admin):
    folder = write(tmp_path, nested_chart())
    web = deployed(helm(folder)["r-web"])
    web["spec"]["replicas"] = 3
    clusters.import_saved(admin, "prod", json.dumps([*snapshots.nodes(), *snapshots.running(web, "a1 a1 a2")]).encode())
    (row,) = json.loads(command("fix", "--all", "--into", folder, "-o", "json")[0])
    assert (row["into"]["state"], row["into"]["files"], row["result_after"]) == ("written", ["values.yaml"], "pass")
    (rule, *_) = helm(folder)["r-web"]["spec"]["template"]["spec"]["topologySpreadConstraints"]
    assert (rule["topologyKey"], rule["whenUnsatisfiable"]) == (labels.ZONE, "DoNotSchedule")
