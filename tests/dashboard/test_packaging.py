import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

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
