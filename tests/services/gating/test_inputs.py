"""Manifests as templates and people write them."""

import json

import pytest

from placement.engine.cluster.objects import Key
from placement.sandbox import manifests as m
from placement.services.base.errors import Invalid
from placement.services.gating import inputs
from placement.services.gating.inputs import File
from tests.support.gating import annotated, as_yaml, web

RENDERED = """\
---
# Source: shop/templates/empty.yaml
---
# Source: shop/templates/web.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace:
  labels: {released: 2030-01-31, left-out: }
  annotations:
spec:
  replicas:
  strategy: null
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      affinity:
      tolerations:
        -
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: web}}, minDomains: }
      containers:
        - name: app
          resources: {requests: {cpu: 0.5, memory: }, limits: }
          args: [=]
---
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: web, namespace: other}
---
apiVersion: serving.example.com/v1
kind: Service
script: !reference [.setup, script]
---
just: values
"""
WEB = Key("shop", "Deployment", "web")


def read(*texts):
    files = [File(f"{n}.yaml", text if isinstance(text, bytes) else text.encode()) for n, text in enumerate(texts)]
    return inputs.read(files, "shop", "files")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_what_helm_renders_is_read_as_the_server_would(encoding, line_end):
    found = read(RENDERED.replace("\n", line_end).encode(encoding))
    assert {key: tuple(manifest.origin) for key, manifest in found.proposal.items()} == {
        WEB: ("0.yaml", 5, "shop/templates/web.yaml"),
        Key("other", "PodDisruptionBudget", "web"): ("0.yaml", 32, ""),
    }
    assert found.skipped == {"ConfigMap": 1, "Service": 1, "without a kind": 1}
    manifest = found.proposal[WEB]
    workload, spec = manifest.value, manifest.value.template.spec
    assert (manifest.states_replicas, workload.replicas, workload.labels) == (False, 1, {"released": "2030-01-31"})
    assert (workload.strategy.max_surge, spec.requests, spec.rules.spread[0].hard) == ("25%", (("cpu", 500),), True)


def test_json_documents_keep_their_lines():
    text = json.dumps(web(), indent="\t") + "\n" + json.dumps({"kind": "DeploymentList", "items": [web(name="api")]})
    assert [manifest.origin.line for manifest in read(text).proposal.values()] == [1, text.count("\n") + 1]


def changed(manifest, **spec):
    return as_yaml(manifest | {"spec": manifest["spec"] | spec})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\n---\nkind: Deployment\n  metadata: {}\n", "0.yaml:4: This is not valid YAML: mapping values"),
        ("kind: Deployment\nspec:\n\treplicas: 1\n", "0.yaml:3: This is not valid YAML"),
        ("kind: Deployment\n{{- if .Values.x }}\n", "It looks like a template"),
        ("kind: Service\nspec: *nowhere\n", "0.yaml:2: This is not valid YAML"),
        ("kind: Service\nmetadata: {}\nkind: Deployment\n", "0.yaml:3: Line 3 repeats the key kind"),
        ("a: 1\nb: \x01\n", "0.yaml:2: This is not valid YAML"),
        ('{"kind": "List",\n "items": [}', "0.yaml:2: This is not valid JSON"),
        (b"a: 1\nb: caf\xe9\n", "0.yaml:2: The file is not Unicode text"),
        ("a: " + "[" * 150 + "]" * 150, "nested more deeply"),
        ("kind: deployment\n", "0.yaml:1: There is no kind deployment. Did you mean Deployment?"),
        ("kind: Deployment\n", "0.yaml:1: This Deployment cannot be read: it has no metadata"),
        ("kind: Deployment\nmetadata: {name: web}\nspec: {replicas: 2}\n", "what `kustomize build` makes"),
        (changed(web(), replicas="three"), "spec.replicas"),
        (changed(web(), selector={"matchLabels": {"app": "api"}}), "spec.selector does not match"),
        (as_yaml(web(), web(4)), "differs from its other definition at 0.yaml:1"),
        (as_yaml(annotated(web(), **{"accept.zonewise.io/single-zon": "why"})), "Did you mean single-zone?"),
        (as_yaml(annotated(web(), **{"accept.zonewise.io/single-zone": " "})), "needs a reason"),
        (as_yaml(annotated(web(), **{"accept.zonewise.io/single-zone": None})), "needs a reason"),
        (as_yaml(web(inputs.MOST_PODS + 1)), "the limit is 2,000 workloads and 20,000 pods"),
        ("#" * (inputs.LARGEST + 1), "limited to 16 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_with_its_place_and_cause(text, message):
    with pytest.raises(Invalid) as raised:
        read(text)
    assert message in str(raised.value)


def test_one_object_twice_is_no_fault_if_it_is_the_same():
    assert list(read(as_yaml(web()), as_yaml(web())).proposal) == [WEB]


def test_a_folder_gives_its_manifests_at_any_depth(tmp_path):
    for name in ("b.yml", "a/c.json", "a/notes.md", ".git/d.yaml", "e.YAML"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = list(inputs.paths_among([str(tmp_path), "-"]))
    assert found == [*(str(tmp_path / name) for name in ("a/c.json", "b.yml", "e.YAML")), "-"]


def test_a_manifest_has_the_template_that_the_server_has_filled_in(world):
    probe = {"httpGet": {"port": 80}, "initialDelaySeconds": 0}
    manifest = m.deployment(world.ns, "web", 0, serviceAccountName="web", hostNetwork=False, nodeSelector={})
    spec = manifest["spec"]["template"]["spec"]
    spec["containers"][0] |= {
        "image": "example.invalid:5000/app",
        "ports": [{"containerPort": 80}],
        "readinessProbe": probe,
        "livenessProbe": {"grpc": {"port": 81}},
        "resources": {"requests": {"cpu": 0.5, "memory": "1024Mi"}},
        "env": [
            {"name": "EMPTY", "value": ""},
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            {"name": "CPU", "valueFrom": {"resourceFieldRef": {"resource": "requests.cpu"}}},
        ],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app", "readOnly": False}],
    }
    spec["initContainers"] = [{"name": "first", "image": "example.invalid/first:1"}]
    spec["volumes"] = [
        {"name": "config", "configMap": {"name": "web"}},
        {"name": "host", "hostPath": {"path": "/run"}},
        {"name": "scratch", "emptyDir": {"sizeLimit": "1024Mi"}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
    ]

    def digest(document):
        (found,) = read(json.dumps(document)).proposal.values()
        return found.value.content_digest

    world.api.create(manifest)
    world.sandbox.restart("Deployment", world.ns, "web")
    stored = digest(world.api.get("Deployment", world.ns, "web"))
    assert digest(manifest) == stored
    probe["periodSeconds"] = 5
    assert digest(manifest) != stored
