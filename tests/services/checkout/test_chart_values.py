"""The values that a chart really reads, for charts with the shapes of popular ones."""

import json
import shutil

import pytest
import yaml

from placement.engine.cluster import labels
from placement.sandbox import manifests as m
from placement.services.checkout import chart_values
from placement.services.checkout.errors import NotWritten
from tests.support.checkouts import change, chart, helm, nested_chart, placement_of, reads, template, write

pytestmark = pytest.mark.usefixtures("programs")

IN_A = m.in_zones("a")
APART = m.apart("r-web")
PRESET = f"""\
{{{{- if .Values.affinity }}}}
affinity: {{{{- toYaml .Values.affinity | nindent 8 }}}}
{{{{- else if eq .Values.global.apart "hard" }}}}
affinity: {json.dumps(APART)}
{{{{- end }}}}
"""
PRESET_BESIDE = f"""\
affinity:
  {{{{- if .Values.podAntiAffinity }}}}
  podAntiAffinity: {json.dumps(APART["podAntiAffinity"])}
  {{{{- end }}}}
  {{{{- with .Values.affinity }}}}{{{{ toYaml . | nindent 8 }}}}{{{{ end }}}}
"""
TEMPLATED = yaml.safe_dump(APART).replace("r-web", "{{ .Release.Name }}-web")
AS_TEXT = "affinity: {{- tpl .Values.affinity . | nindent 8 }}\n"
KNOWN_KEYS = """\
{{- if eq (toString .Values.strategy.type) "RollingUpdate" }}
strategy: {type: RollingUpdate, rollingUpdate: {{ toJson .Values.strategy.rollingUpdate }}}
{{- end }}
"""
SUBCHART = {
    "Chart.yaml": "apiVersion: v2\nname: all\nversion: 1.0.0\n"
    "dependencies: [{name: shop, version: 1.2.3, alias: front, repository: 'file://parts/shop'}]\n",
    **nested_chart("parts/shop/"),
}
SHAPES = {
    "a nested key": (nested_chart(), "zones=a spread=off", {"server": {"affinity": IN_A}}),
    "a name that says nothing, beside one that is never read": (
        chart("affinity: {}\nwhere: {rules: {}}\n", reads("affinity", ".Values.where.rules")),
        "zones=a spread=off",
        {"where": {"rules": IN_A}},
    ),
    "a key that values.yaml omits": (
        chart("web: {replicas: 1}\n", reads("affinity", ".Values.web.affinity")),
        "zones=a spread=off",
        {"web": {"affinity": IN_A}},
    ),
    "a part of the field": (
        chart("nodeAffinity: {}\n", "affinity:\n  nodeAffinity: {{ toJson .Values.nodeAffinity }}\n"),
        "zones=a spread=off",
        IN_A,
    ),
    "a default that takes null": (
        chart(
            f"affinity: {{}}\nnodeSelector: {{{labels.ZONE}: b, disk: ssd}}\n",
            reads("affinity", ".Values.affinity") + reads("nodeSelector", ".Values.nodeSelector"),
        ),
        "zones=a spread=off",
        {"affinity": IN_A, "nodeSelector": {labels.ZONE: None}},
    ),
    "a templated string": (
        chart(yaml.safe_dump({"affinity": TEMPLATED}), AS_TEXT),
        "zones=a spread=off",
        {
            "affinity": TEMPLATED + "nodeAffinity:\n  requiredDuringSchedulingIgnoredDuringExecution:\n"
            f"    nodeSelectorTerms:\n      - matchExpressions:\n          - key: {labels.ZONE}\n"
            "            operator: In\n            values:\n              - a\n"
        },
    ),
    "a preset that the value replaces": (
        chart("affinity: {}\nglobal: {apart: hard}\n", PRESET),
        "zones=a spread=off",
        {"affinity": APART | IN_A},
    ),
    "a preset that must go": (
        chart("affinity: {}\nglobal: {apart: hard}\n", PRESET),
        "zone-anti-affinity=remove",
        {"global": {"apart": ""}},
    ),
    "a preset that another workload shares": (
        chart("affinity: {}\nglobal: {apart: hard}\n", PRESET)
        | {"templates/other.yaml": template(PRESET.replace(".Values.affinity", ".Values.other"), "other")},
        "zone-anti-affinity=remove",
        {"affinity": {"podAntiAffinity": {}}},
    ),
    "a preset beside the value": (
        chart("affinity: {}\npodAntiAffinity: hard\n", PRESET_BESIDE),
        "zones=a spread=off zone-anti-affinity=remove",
        {"affinity": IN_A, "podAntiAffinity": ""},
    ),
    "a scalar in the strategy": (
        chart("roll: {maxUnavailable: 1}\n", "", spec="strategy: {rollingUpdate: {{ toJson .Values.roll }}}\n"),
        "max-unavailable=2",
        {"roll": {"maxUnavailable": 2}},
    ),
    "a strategy of which only known keys are copied": (
        chart("strategy: {}\n", "", spec=KNOWN_KEYS),
        "max-unavailable=2",
        {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 2}}},
    ),
    "a strategy that states the default type": (
        chart("strategy: {type: RollingUpdate}\n", "", spec=reads("strategy", ".Values.strategy", 4)),
        "max-unavailable=2",
        {"strategy": {"rollingUpdate": {"maxUnavailable": 2}}},
    ),
    "a random password, and a value that breaks under a marker": (
        chart("affinity: {}\nsessionAffinity: {}\n", reads("affinity", ".Values.affinity"))
        | {
            "templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
            'data: {p: "{{ randAlpha 8 }}"}\n{{ if .Values.sessionAffinity }}{{ fail "no" }}{{ end }}'
        },
        "zones=a spread=off",
        {"affinity": IN_A},
    ),
}


@pytest.mark.parametrize(("files", "constraints", "expected"), SHAPES.values(), ids=SHAPES)
def test_the_values_give_the_previewed_placement(tmp_path, files, constraints, expected):
    folder = write(tmp_path / "chart", files)
    wanted = change(helm(folder)["r-web"], constraints)
    found = chart_values.for_chart(wanted, folder)
    assert (yaml.safe_load(found.yaml), found.notes) == (expected, [])
    (tmp_path / "found.yaml").write_text(found.yaml)
    assert placement_of(helm(folder, tmp_path / "found.yaml")["r-web"]) == wanted.placement


@pytest.mark.parametrize("packed", [False, True])
def test_a_subchart_is_reached_under_its_alias(tmp_path, packed):
    folder = write(tmp_path, SUBCHART)
    wanted = change(helm(folder / "parts/shop")["r-web"], "zones=a spread=off")
    if packed:
        shutil.make_archive(folder / "charts/shop", "gztar", folder / "parts", "shop")
        (folder / "charts/shop.tar.gz").rename(folder / "charts/shop-1.2.3.tgz")
        shutil.rmtree(folder / "parts")
    assert yaml.safe_load(chart_values.for_chart(wanted, folder).yaml) == {"front": {"server": {"affinity": IN_A}}}


def test_the_releases_values_count_and_keep_their_templates(tmp_path):
    rules = "topologySpreadConstraints: {{- tpl (toYaml .Values.rules) . | nindent 8 }}\n"
    folder = write(tmp_path / "chart", chart("rules: []\n", rules))
    rule = m.sound_spread("{{ .Release.Name }}-web")
    own = write(tmp_path, {"prod, eu.yaml": json.dumps({"rules": [rule]}), "same.yaml": json.dumps({"rules": [rule]})})
    wanted = change(helm(folder, own / "same.yaml")["r-web"], "max-skew=2")
    found = chart_values.for_chart(wanted, folder, [own / "prod, eu.yaml"])
    assert (yaml.safe_load(found.yaml), found.notes) == ({"rules": [rule | {"maxSkew": 2}]}, [])
    assert "Check that --values names all" in chart_values.for_chart(wanted, folder).notes[0]


def test_a_key_that_null_cannot_remove_is_named(tmp_path):
    folder = write(tmp_path / "chart", nested_chart())
    own = write(tmp_path, {"own.yaml": f"server: {{nodeSelector: {{{labels.ZONE}: b, disk: ssd}}}}"}) / "own.yaml"
    found = chart_values.for_chart(change(helm(folder, own)["r-web"], "zones=a spread=off"), folder, [own])
    assert yaml.safe_load(found.yaml) == {"server": {"affinity": IN_A}}
    assert f"# Also delete server.nodeSelector.{labels.ZONE} from {own}" in found.yaml


SHARED = reads("affinity", ".Values.affinity")
SCHEMA = {"properties": {"affinity": {"type": "object", "additionalProperties": False}}}
REFUSALS = {
    "no key": (chart("affinity: {}\n", ""), "has no value that sets spec.template.spec.affinity"),
    "a shared key": (
        chart("affinity: {}\n", SHARED) | {"templates/other.yaml": template(SHARED, "other")},
        "Setting affinity would also change spec.template.spec.affinity of Deployment r-other",
    ),
    "the schema": (chart("affinity: {}\n", SHARED) | {"values.schema.json": json.dumps(SCHEMA)}, "schema"),
}


@pytest.mark.parametrize(("files", "message"), REFUSALS.values(), ids=REFUSALS)
def test_a_chart_that_cannot_give_it_says_why(tmp_path, files, message):
    wanted = change(helm(write(tmp_path, files))["r-web"], "zones=a spread=off")
    with pytest.raises(NotWritten, match=message):
        chart_values.for_chart(wanted, tmp_path)


def test_a_wrong_release_or_a_missing_helm_is_named(tmp_path, monkeypatch):
    wanted = change(helm(write(tmp_path, nested_chart()))["r-web"], "zones=a")
    with pytest.raises(NotWritten, match="renders no Deployment r-web, but q-web"):
        chart_values.for_chart(wanted, tmp_path, release="q")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NotWritten, match=r"helm is needed to prove the edit, and is not on PATH\. Get Helm"):
        chart_values.for_chart(wanted, tmp_path)
