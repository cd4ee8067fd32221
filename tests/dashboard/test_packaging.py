import ast
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from datetime import date, timedelta
from importlib.metadata import packages_distributions
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dashboard.views import manual
from placement.sandbox import tools
from tests.support import guides
from tests.support.product import Product, http

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]
from_the_wheel = pytest.mark.xdist_group("wheel")


def install(source, folder):
    """Returns the programs' folder of a new environment, which has the product and no part of the checkout."""
    venv.create(folder)
    wheels = folder / "wheels"
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", wheels, source], check=True)
    python = folder / "bin" / "python"
    subprocess.run([*PIP, "--python", python, "install", "--no-deps", "--no-index", *wheels.glob("*.whl")], check=True)
    # Lends the dependencies without the checkout: .pth files inside a lent folder are not read.
    (next(folder.glob("lib/*/site-packages")) / "lent.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install(ROOT, tmp_path_factory.mktemp("from-a-wheel"))


@pytest.fixture
def outside(installed):
    product = Product([str(installed / "zonewise")], PYTHONPATH=os.devnull, PATH=f"{installed}:{os.environ['PATH']}")
    yield product
    product.close()


@from_the_wheel
def test_a_wheel_serves_its_templates_and_static_files_outside_the_checkout(outside):
    assert str(ROOT) not in outside.run("shell", "-c", "import dashboard; print(dashboard.__file__)").stdout
    outside.serve()
    status, page = http("GET", f"{outside.url}/sign-in/")
    files = re.findall(r'"(/static/[^"]+)"', page)
    assert (status, len(files) >= 3) == (200, True)
    assert {http("GET", outside.url + file)[0] for file in files} == {200}


@from_the_wheel
def test_a_git_url_installs_the_same_files_as_a_wheel(installed, tmp_path):
    # A repository of the files as they are now, since the checkout may hold more than its last commit.
    git = [
        "git",
        f"--git-dir={tmp_path / 'repository'}",
        f"--work-tree={ROOT}",
        "-c",
        "user.name=t",
        "-c",
        "user.email=t",
    ]
    for step in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--no-gpg-sign", "--message=All"]):
        subprocess.run([*git, *step], check=True)
    from_git = install(f"git+file://{tmp_path / 'repository'}", tmp_path / "from-git")

    def contents(programs):
        with ZipFile(next(programs.parent.glob("wheels/*.whl"))) as wheel:
            return {entry.filename: entry.CRC for entry in wheel.infolist()}

    assert contents(from_git) == contents(installed)


@from_the_wheel
def test_kubectl_runs_and_completes_it_as_a_plugin(outside):
    outside.command = [str(tools.kubernetes()["kubectl"])]
    assert outside.run("zonewise", "--help").stdout.startswith("usage: kubectl zonewise COMMAND")
    assert outside.run("zonewise", "drill", "--help").stdout.startswith("usage: kubectl zonewise drill")
    assert outside.run("__complete", "zonewise", "dr").stdout.split() == ["drill", "drain", ":0"]
    assert outside.run("__complete", "zonewise", "report", "-o", "").stdout.split() == ["text", "json", "csv", ":0"]


@from_the_wheel
def test_the_guides_and_the_tutorial_print_what_they_show(outside, services, tmp_path):
    outside.serve(command="demo")
    env = outside.env | {"KUBECONFIG": outside.output("server", r"--kubeconfig (\S+)")[1]}
    env["LAST_DAY"] = str(date.today() + timedelta(days=30))
    settings = {topic: {"ZONEWISE_HOME": str(tmp_path / topic / "data")} for topic in manual.GUIDES}
    settings["run-in-production"] |= services.environment()
    # The tutorial comes last, because it alone changes the cluster.
    del settings["tutorial"]
    settings["tutorial"] = {"ZONEWISE_HOME": outside.output("server", r"ZONEWISE_HOME=(\S+)")[1]}
    for topic, own in settings.items():
        (tmp_path / topic).mkdir()
        assert len(guides.follow(topic, tmp_path / topic, env | own)) >= 4


@pytest.mark.parametrize(
    ("shown", "matches"),
    [("a b\nc\n", True), ("…\nc\n", True), ("a …\n…\n", True), ("a b\n", False), ("a…\n", False), ("…\nd\n", False)],
)
def test_a_sample_may_leave_out_only_what_it_marks(shown, matches):
    assert guides.is_shown(shown, "a b\nc\n") == matches


def test_the_readmes_sample_is_the_tutorials():
    (sample,) = re.findall(r"```console\n\$ [^\n]*\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert sample in (guides.DOCS / "tutorial.md").read_text()


def imported_packages(*folders):
    names = set()
    for file in (file for folder in folders for file in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module.partition(".")[0])
    return names - set(sys.stdlib_module_names) - {"dashboard", "placement", "scripts", "tests"}


def test_every_package_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    distributions = packages_distributions()

    def undeclared(folders, requirements):
        declared = {canonicalize_name(Requirement(line).name) for line in requirements}
        return {
            name
            for name in imported_packages(*folders)
            if declared.isdisjoint(map(canonicalize_name, distributions[name]))
        }

    assert undeclared(["dashboard", "placement"], project["dependencies"]) == set()
    assert undeclared(["tests", "scripts"], project["dependencies"] + extras["dev"] + extras["postgres"]) == set()
