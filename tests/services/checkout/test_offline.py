"""Rendering downloads nothing and runs no plugin."""

import json
from contextlib import closing

import pytest
import yaml

from placement.services.checkout import chart_values, writing
from tests.support.checkouts import DEPLOYMENT, change, helm, nested_chart, write
from tests.support.local_http import LocalServer

pytestmark = pytest.mark.usefixtures("programs")

WANTED = change(yaml.safe_load(DEPLOYMENT), "zones=a")
PLUGIN = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: URL/patch.yaml\n"


class Counter(LocalServer):
    requests = 0

    def answer(self, request, body):
        self.requests += 1
        return 200, {}, {}


@pytest.fixture
def server():
    with closing(Counter()) as running:
        yield running
    assert running.requests == 0


@pytest.mark.parametrize(
    "more",
    [
        "components: [URL/base]",
        "patches: [{path: URL/patch.yaml}]",
        "configMapGenerator: [{name: c, files: ['k=URL/file']}]",
        "transformers: [plugin.yaml]",
        "transformers: [plugins]",
        f"transformers: [{json.dumps(PLUGIN)}]",
    ],
)
def test_a_remote_part_of_a_kustomization_is_named_and_not_fetched(tmp_path, server, more):
    files = {"kustomization.yaml": f"resources: [web.yaml]\n{more}\n", "web.yaml": DEPLOYMENT, "plugin.yaml": PLUGIN}
    files |= {"plugins/kustomization.yaml": "resources: [p.yaml]\n", "plugins/p.yaml": PLUGIN}
    write(tmp_path, {name: text.replace("URL", server.url) for name, text in files.items()})
    (entry,) = writing.into(tmp_path, [WANTED]).workloads
    assert (entry.cause, f"needs {server.url}/" in entry.reason) == ("cannot-render", True)


def test_a_kustomize_function_is_not_run(tmp_path):
    function = {"config.kubernetes.io/function": "exec: {path: ./run.sh}"}
    files = {
        "kustomization.yaml": "resources: [web.yaml]\ntransformers: [run.yaml]\n",
        "web.yaml": DEPLOYMENT,
        "run.yaml": json.dumps(
            {"apiVersion": "x/v1", "kind": "Run", "metadata": {"name": "r", "annotations": function}}
        ),
        "run.sh": f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n",
    }
    (write(tmp_path, files) / "run.sh").chmod(0o755)
    (entry,) = writing.into(tmp_path, [WANTED]).workloads
    assert ("plugins disabled" in entry.reason, (tmp_path / "ran").exists()) == (True, False)


def test_a_charts_remote_schema_is_not_fetched(tmp_path, server):
    wanted = change(helm(write(tmp_path, nested_chart()))["r-web"], "zones=a spread=off")
    write(tmp_path, {"values.schema.json": json.dumps({"$ref": f"{server.url}/schema.json"}).replace("/", r"\/")})
    assert chart_values.for_chart(wanted, tmp_path).notes == [chart_values.UNCHECKED_SCHEMA]
