"""Small checkouts and charts, and the changes that are written into them."""

import copy
import subprocess
import textwrap

import yaml

from placement.engine.cluster import labels
from placement.engine.constraints import fields, line
from placement.engine.constraints.edit import edit
from placement.services.checkout.writing import WorkloadChange
from tests.support import snapshots

DEPLOYMENT = """\
# The shop's front.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3   # one a zone
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: app
        image: 'example.invalid/app:1'
"""
_TEMPLATE = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-NAME
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}-NAME}
SPEC
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-NAME}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def reads(field, value, indent=8):
    """The lines with which most charts put a value into a field."""
    return f"{{{{- with {value} }}}}\n{field}: {{{{- toYaml . | nindent {indent} }}}}\n{{{{- end }}}}\n"


def template(pod_spec, name="web", spec=""):
    head = _TEMPLATE.replace("NAME", name).replace("SPEC", textwrap.indent(spec, "  "))
    return head + textwrap.indent(textwrap.dedent(pod_spec), " " * 6)


def chart(values, pod_spec, at="", name="shop", spec=""):
    return {
        f"{at}Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.2.3\n",
        f"{at}values.yaml": values,
        f"{at}templates/web.yaml": template(pod_spec, spec=spec),
    }


def nested_chart(at=""):
    values = "# The front.\nserver:\n  affinity: {}  # none\n  nodeSelector: {}\n  topologySpreadConstraints: []\n"
    return chart(values, "".join(reads(name, f".Values.server.{name}") for name in fields.TEMPLATE_FIELDS), at)


def _printed(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return {item["metadata"]["name"]: item for item in yaml.safe_load_all(result.stdout) if item}


def helm(folder, *values):
    return _printed("helm", "template", "r", folder, "-n", "shop", *(f"--values={path}" for path in values))


def kustomize(folder):
    return _printed("kustomize", "build", folder)


def deployed(manifest):
    manifest = copy.deepcopy(manifest)
    manifest["metadata"] = {"namespace": "shop", **manifest["metadata"]}
    if manifest["metadata"]["name"].startswith("r-"):
        manifest["metadata"]["annotations"] = {labels.HELM_RELEASE: "r"}
    return manifest


def change(manifest, constraints):
    """The change that a constraint line makes to this manifest, once that runs in namespace shop."""
    state = snapshots.state_of(*snapshots.nodes(), deployed(manifest))
    workload = snapshots.workload_in(state, manifest["metadata"]["name"])
    return WorkloadChange(workload, edit(state, workload, line.parse(constraints)).placement)


def placement_of(manifest):
    placement = snapshots.workload_in(snapshots.state_of(deployed(manifest)), manifest["metadata"]["name"]).placement
    return {name: value for name, value in placement.items() if value not in ({}, [], {"podAntiAffinity": {}})}
