"""Runs one installation with a release's code or with today's, and reads it as its users do."""

import csv
import json
import re
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

TODAY = Path(__file__).parents[2]

# The checkout is installed too, so a mistake in the path would quietly hold today's code against itself.
_CHECKED_START = """
import os, pathlib, dashboard, placement
for package in (dashboard, placement):
    assert pathlib.Path(package.__file__).parents[1] == pathlib.Path(os.environ["PYTHONPATH"]), package.__file__
from dashboard.cli import main
main()
"""


def install(product, source):
    """The product's next processes run the code in that folder, on the data that it already has."""
    product.command = [sys.executable, "-c", _CHECKED_START]
    product.env["PYTHONPATH"] = str(source)


def add_user(product, name, password):
    command = [*product.command, "user", "add", name, "--password-stdin"]
    subprocess.run(command, input=password, text=True, env=product.env, cwd=product.processes.folder, check=True)


@contextmanager
def served_without_worker(product, port):
    """No poll and no job runs, so every row stays as it was stored."""
    product.start(name := "web", "serve", "--web-only", "--port", port)
    product.url = f"http://127.0.0.1:{port}"
    product.output(name, "^Listening on")
    yield
    product.processes.stop(name)
    (product.processes.folder / f"{name}.log").unlink()


def rows(product, route):
    page = product.api("GET", f"{route}/?page_size=500")
    assert not page["next"]
    return page["results"]


def collections(product):
    """The routes that list records, by the product's own schema."""
    paths = product.api("GET", "schema/")["paths"]
    found = [path for path, operations in paths.items() if "get" in operations and "{" not in path]
    return [path.removeprefix("/api/v1/").removesuffix("/") for path in found]


class Visitor:
    """Someone who signs in with a password and keeps the session's cookie."""

    def __init__(self, product, name, password):
        self.product = product
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        csrf_token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self._read("sign-in/"))[1]
        form = {"username": name, "password": password, "csrfmiddlewaretoken": csrf_token}
        with self.opener.open(f"{product.url}/sign-in/", urllib.parse.urlencode(form).encode(), timeout=60) as reply:
            assert "/sign-in/" not in reply.url, f"The password of {name} was turned down."

    def _read(self, path):
        with self.opener.open(f"{self.product.url}/{path}", timeout=60) as reply:
            return reply.read().decode()

    def downloads(self, cluster):
        return {
            "report.json": json.loads(self._read(f"clusters/{cluster}/report.json")),
            "report.csv": csv_rows(self._read(f"clusters/{cluster}/report.csv")),
        }


def csv_rows(text):
    return list(csv.DictReader(text.strip().splitlines()))
