"""The gate as a pipeline runs it: with nothing stored, from the pre-commit hook, and from the GitHub Action."""

import json
import re
import shlex
import subprocess

import pytest
import yaml

from placement.sandbox import manifests as m
from placement.sandbox import tools
from tests.benchmarks.installation import CHECKOUT
from tests.support.gating import as_yaml, sound, web

PINNED = as_yaml(web(affinity=m.in_zones("a")))
ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())


def examples():
    blocks = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs" / "gate.md").read_text(), re.DOTALL)
    return {block.partition("\n")[0].removeprefix("# "): block for block in blocks}


def test_it_needs_no_database_data_folder_or_kubeconfig(product):
    product.env |= {"DATABASE_URL": "postgresql://127.0.0.1:1/absent", "HOME": str(product.home)}
    result = subprocess.run(
        [*product.command, "gate", "-"], input=PINNED, env=product.env, text=True, capture_output=True
    )
    assert (result.returncode, result.stderr) == (1, "")
    assert "stdin:1" in result.stdout
    assert not product.home.exists()


def test_the_hook_gates_the_files_that_it_is_given(product):
    (hook,) = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    assert yaml.safe_load(examples()[".pre-commit-config.yaml"])["repos"][0]["hooks"][0]["id"] == hook["id"]
    (product.processes.folder / "web.yaml").write_text(PINNED)
    assert re.search(hook["files"], "web.yaml")
    assert "single-zone" in product.run(*shlex.split(hook["entry"])[1:], "web.yaml", status=1).stdout


@pytest.mark.parametrize(("base", "status"), [("", 1), ("$(touch oops) before.yaml\n", 0)])
def test_the_actions_script_annotates_and_summarises(product, base, status):
    folder = product.processes.folder
    for name in ("my web.yaml", "$(touch oops) before.yaml"):
        (folder / name).write_text(PINNED)
    (folder / "api.yaml").write_text(as_yaml(web(name="api", rules=sound("api"))))
    (folder / "zonewise" / "bin").mkdir(parents=True)
    program = folder / "zonewise" / "bin" / "zonewise"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, product.command))} "$@"\n')
    program.chmod(0o700)
    given = {name: spec.get("default") for name, spec in ACTION["inputs"].items()}
    given |= {"manifests": "my web.yaml\napi.yaml\n", "base": base, "sarif": "out.sarif"}
    step = ACTION["runs"]["steps"][-1]
    env = {name: given[re.fullmatch(r"\${{ inputs\.(\S+) }}", value)[1]] for name, value in step["env"].items()}
    env |= product.env | {"RUNNER_TEMP": str(folder), "GITHUB_STEP_SUMMARY": str(folder / "summary")}
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", step["run"]], env=env, cwd=folder, text=True, capture_output=True
    )
    assert (result.returncode, result.stderr) == (status, "")
    assert ("::error file=my web.yaml,line=1," in result.stdout) == bool(status)
    assert (folder / "summary").read_text().startswith("### Zonewise: " + ("Fails" if status else "Passes"))
    assert json.loads((folder / "out.sarif").read_text())["version"] == "2.1.0"
    assert not (folder / "oops").exists()


def test_actionlint_accepts_the_action_and_the_manuals_workflow(tmp_path):
    """actionlint reads an action only for its inputs, so its steps are also checked as those of a workflow."""
    linters = tools.installed("actionlint", ["actionlint=1.7", "shellcheck"], ["actionlint", "shellcheck"])
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    (tmp_path / "action.yml").write_text(yaml.safe_dump(ACTION))
    example = re.sub(r"uses: \S+/zonewise@\S+", "uses: ./", examples()[".github/workflows/zones.yml"])
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    (workflows / "steps.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"gate": job}})
    )

    def linted(workflow):
        (workflows / "zones.yml").write_text(workflow)
        command = [linters["actionlint"], f"-shellcheck={linters['shellcheck']}"]
        return subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)

    result = linted(example)
    assert result.returncode == 0, result.stdout + result.stderr
    assert 'input "manifest" is not defined' in linted(example.replace("manifests:", "manifest:")).stdout
