import ast
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.product import Product, http

ROOT = Path(__file__).parents[2]


def test_a_wheel_serves_its_templates_and_static_files_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", tmp_path, ROOT], check=True)
    venv.create(tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run(
        [*pip, "--python", python, "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl")], check=True
    )
    # Lends the dependencies without the checkout: .pth files inside a lent folder are not read.
    (next((tmp_path / "env").glob("lib/*/site-packages")) / "lent.pth").write_text(sysconfig.get_path("purelib"))
    product = Product([str(tmp_path / "env" / "bin" / "zonewise")], PYTHONPATH=os.devnull)
    try:
        assert str(ROOT) not in product.run("shell", "-c", "import dashboard; print(dashboard.__file__)").stdout
        product.serve()
        status, page = http("GET", f"{product.url}/sign-in/")
        files = re.findall(r'"(/static/[^"]+)"', page)
        assert (status, len(files) >= 3) == (200, True)
        assert {http("GET", product.url + file)[0] for file in files} == {200}
    finally:
        product.close()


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
