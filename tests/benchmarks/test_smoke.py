"""The benchmark still runs. At this size its ratios mean nothing, so none is looked at."""

import re
import subprocess
import sys

from tests.benchmarks import large
from tests.benchmarks.installation import CHECKOUT

TINY = "--nodes 9 --deployments 12 --pods 60 --small-nodes 6 --clusters 2 --repeats 1 --requests 1 --watch-seconds 1"
ROWS = {
    ("large", "SQLite"): [
        *large.TARGETS,
        "First sync, peak memory",
        "Poll, rows written",
        "The floor",
        "First sync, SQLite",
    ],
    ("growth", "SQLite"): [
        "First sync, SQLite",
        "Poll, as a command, SQLite",
        "All findings",
        "Zone drill",
        "Verify, all three zones",
    ],
    ("gate", "SQLite"): ["Gate, 12 changed workloads", "Gate, ten times the input"],
    ("many", "PostgreSQL"): ["Oldest of the other 1 mirrors"],
}


def test_every_part_prints_its_rows():
    # Side by side, because each spends most of its time waiting.
    runs = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.benchmarks", part, "--database", database, *TINY.split()],
            cwd=CHECKOUT,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for part, database in ROWS
    ]
    outputs = [each.communicate()[0] for each in runs]
    for output, rows in zip(outputs, ROWS.values(), strict=True):
        assert "Targets missed:" in output, output
        for row in rows:
            assert re.search(rf"^\| {re.escape(row)} \|.*\| \d[^|]* \|$", output, re.MULTILINE), output
