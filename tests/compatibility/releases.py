"""The releases that must keep working. To add one: python -m tests.compatibility.releases COMMIT"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_HERE = Path(__file__).parent
_CHECKOUT = _HERE.parents[1]
_RECORDS = _HERE / "released"

RELEASES = sorted(record.stem for record in _RECORDS.glob("*.json"))


def recorded_surface(commit):
    return json.loads((_RECORDS / f"{commit}.json").read_text())


def export(commit, folder):
    """Unpacks the release's source from this repository's history into the folder."""
    archive = subprocess.run(["git", "-C", _CHECKOUT, "archive", commit], capture_output=True, check=False)
    if archive.returncode:
        raise RuntimeError(
            f"Release {commit} is not in this checkout's history. In a shallow clone, run `git fetch --unshallow`. "
            + archive.stderr.decode()
        )
    Path(folder).mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Path(folder)


def record(commit):
    """Has the release's own code describe its surface, and keeps the description."""
    with tempfile.TemporaryDirectory() as folder:
        source = export(commit, Path(folder) / "source")
        environment = os.environ | {
            "PYTHONPATH": str(source),
            "DJANGO_SETTINGS_MODULE": "dashboard.settings",
            "ZONEWISE_HOME": f"{folder}/home",
            "DATABASE_URL": "",
            "REDIS_URL": "",
        }
        described = subprocess.check_output([sys.executable, "-P", _HERE / "surface.py"], env=environment, cwd=source)
    _RECORDS.mkdir(exist_ok=True)
    (_RECORDS / f"{commit}.json").write_bytes(described)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="its short id, which names the record")
    record(parser.parse_args().commit)
