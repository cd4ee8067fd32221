"""Changes written into a chart's values, a Flux HelmRelease or an Argo CD Application."""

import json

import pytest
import yaml

from placement.engine.cluster import labels
from placement.sandbox import manifests as m
from placement.services.checkout import writing
from tests.support.checkouts import change, contents, helm, kustomize, nested_chart, write

pytestmark = pytest.mark.usefixtures("programs")

ZONE_A = "zones=a spread=off"
IN_A = {"server": {"affinity": m.in_zones("a")}}
PINNED = {"server": {"nodeSelector": {labels.ZONE: "b", "disk": "ssd"}}}
FLUX = """\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: r, namespace: shop}
spec:
  chart:
    spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: own}}
"""
FROM_REPOSITORY = FLUX.replace("./chart", "shop, version: 1.2.3").replace("GitRepository", "HelmRepository")
ARGO = """\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: r, namespace: argocd}
spec:
  destination: {namespace: shop}
  source:
    path: chart
"""


@pytest.fixture
def checkout(tmp_path):
    return write(tmp_path / "checkout", nested_chart("chart/"))


def wanted_in(checkout, running_with=None):
    values = checkout.parent / "running.json"
    values.write_text(json.dumps(running_with or {}))
    return change(helm(checkout / "chart", values)["r-web"], ZONE_A)


def written(folder, wanted, **helm_options):
    options = writing.HelmOptions(**helm_options)
    (entry,) = writing.into(folder, [wanted], helm=options).workloads
    assert (entry.state, entry.reason) == ("written", "")
    assert writing.into(folder, [wanted], helm=options).workloads[0].state == "unchanged"
    return entry


def refused(folder, wanted, **helm_options):
    before = contents(folder)
    (entry,) = writing.into(folder, [wanted], helm=writing.HelmOptions(**helm_options)).workloads
    assert (entry.state, contents(folder)) == ("not-written", before)
    return entry


def loaded(path):
    return yaml.safe_load(path.read_text())


def test_a_local_charts_own_values_keep_their_comments(checkout):
    assert written(checkout, wanted_in(checkout)).files == ["chart/values.yaml"]
    text = (checkout / "chart/values.yaml").read_text()
    assert text.startswith("# The front.\nserver:\n  affinity:  # none\n    nodeAffinity:\n")
    assert text.endswith("- a\n  nodeSelector: {}\n  topologySpreadConstraints: []\n")


def test_values_files_for_several_environments_are_ambiguous_until_one_is_named(checkout):
    prod = write(checkout, {"chart/values-prod.yaml": yaml.safe_dump(PINNED)}) / "chart/values-prod.yaml"
    wanted = wanted_in(checkout, PINNED)
    assert "by chart/values.yaml and by chart/values-prod.yaml" in refused(checkout, wanted).reason
    assert written(checkout, wanted, values=[prod]).files == ["chart/values-prod.yaml"]
    # Only this file set the zone, so its key is deleted and needs no null.
    assert loaded(prod) == {"server": {"nodeSelector": {"disk": "ssd"}, **IN_A["server"]}}


def test_a_helm_release_gets_null_for_the_charts_default(checkout):
    write(checkout, {"chart/values.yaml": json.dumps(PINNED), "apps/r.yaml": FLUX})
    assert written(checkout, wanted_in(checkout)).source == "HelmRelease r in apps/r.yaml"
    values = loaded(checkout / "apps/r.yaml")["spec"]["values"]
    assert values == {"server": {"nodeSelector": {labels.ZONE: None}, **IN_A["server"]}}


def test_a_helm_release_in_an_overlay_with_values_from_a_generator(checkout):
    files = {
        "base/r.yaml": FLUX + "  valuesFrom: [{kind: ConfigMap, name: own}, {kind: Secret, name: keys}]\n",
        "base/kustomization.yaml": "resources: [r.yaml]\n",
        "prod/kustomization.yaml": "resources: [../base]\nnamespace: shop\nconfigMapGenerator:\n"
        "- {name: own, files: [values.yaml], options: {disableNameSuffixHash: true}}\n",
        "prod/values.yaml": "server: {nodeSelector: {disk: ssd}}\n",
        "dev/kustomization.yaml": "resources: [../base]\nnamespace: dev\n",
    }
    entry = written(write(checkout, files), wanted_in(checkout, {"server": {"nodeSelector": {"disk": "ssd"}}}))
    assert entry.files == ["prod/kustomization.yaml"]
    assert entry.notes == ["The values in Secret keys cannot be read from the checkout, and were left out."]
    assert kustomize(checkout / "prod")["r"]["spec"]["values"] == IN_A


def test_a_chart_from_a_repository_must_be_on_the_disk_in_its_version(checkout):
    apps = write(checkout / "apps", {"r.yaml": FROM_REPOSITORY.replace("1.2.3", "2.0.0")})
    wanted = wanted_in(checkout)
    assert "takes chart shop 2.0.0 from elsewhere" in refused(apps, wanted, charts=[checkout / "chart"]).reason
    write(apps, {"r.yaml": FROM_REPOSITORY})
    assert "helm pull" in refused(apps, wanted).reason
    written(apps, wanted, charts=[checkout / "chart"])
    assert loaded(apps / "r.yaml")["spec"]["values"] == IN_A


def test_a_post_renderer_that_overrides_the_values_is_noticed(checkout):
    patch = {"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/template/spec/affinity, value: {}}"}
    write(checkout, {"r.yaml": FLUX + f"  postRenderers: {json.dumps([{'kustomize': {'patches': [patch]}}])}\n"})
    assert refused(checkout, wanted_in(checkout)).cause == "cannot-edit"


def test_an_application_with_no_values_gains_them(checkout):
    written(write(checkout, {"r.yaml": ARGO}), wanted_in(checkout))
    assert loaded(checkout / "r.yaml")["spec"]["source"]["helm"] == {"valuesObject": IN_A}


def test_values_in_an_applications_string_keep_their_comments(checkout):
    parameter = "      parameters: [{name: server.nodeSelector.disk, value: ssd}]\n"
    text = ARGO + "    helm:\n" + parameter + "      values: |\n        # Ours.\n        debug: false  # quiet\n"
    written(write(checkout, {"r.yaml": text}), wanted_in(checkout, {"server": {"nodeSelector": {"disk": "ssd"}}}))
    assert (checkout / "r.yaml").read_text().startswith(text + "        server:\n")
    assert yaml.safe_load(loaded(checkout / "r.yaml")["spec"]["source"]["helm"]["values"]) == {"debug": False, **IN_A}


@pytest.mark.parametrize(("shared", "edited"), [(False, "prod.yaml"), (True, "r.yaml")])
def test_an_applications_values_file_is_edited_unless_another_reads_it(checkout, shared, edited):
    sources = "  sources:\n  - {ref: own}\n  - chart: shop\n    helm: {valueFiles: [$own/prod.yaml]}\n"
    text = ARGO.partition("  source:")[0] + sources
    other = text.replace("name: r,", "name: q,").replace("chart: shop", "chart: absent") if shared else ""
    write(checkout, {"r.yaml": text, "q.yaml": other, "prod.yaml": "# Production.\n"})
    assert written(checkout, wanted_in(checkout)).files == [edited]
