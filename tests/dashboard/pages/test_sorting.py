"""A sorted column's arrow and aria-sort say which way its values really run."""

import re

import pytest

from placement.models import Change, Job
from tests.support.snapshots import deployment, moved, nodes

# Each list with its rows' name in the template, and how to read the value that each column shows.
LISTS = {
    "workloads": (
        "workloads",
        {"name": "name", "pending": "pending", "replicas": "replicas", "health": "health"},
    ),
    "nodes": (
        "nodes",
        {"name": "name", "zone": "zone", "pods": "pods", "cpu": "cpu_requested", "memory": "memory_requested"},
    ),
    "jobs": ("jobs", {"started": "created_at", "subject": "name", "state": "state", "by": "actor"}),
    "changes": ("changes", {"when": "at", "who": "actor", "action": "action", "subject": "name"}),
}


@pytest.mark.parametrize("address", LISTS)
def test_the_stated_direction_is_the_true_one(mirror, sign_in, address):
    keys = moved(deployment("a1 b1", name="keys"), "vault")
    mirror(*nodes(), *deployment("a1 a1 -"), *deployment("a1 b1 c1 a2", name="api"), *keys)
    for name, state in (("web", "failed"), ("api", "succeeded")):
        Job.objects.create(cluster="prod", name=name, actor=name, state=state)
        Change.objects.create(cluster="prod", name=name, actor=name, action=name)
    client = sign_in()
    rows, columns = LISTS[address]
    for column, attribute in columns.items():
        directions = set()
        for wanted in (column, f"-{column}"):
            reply = client.get(f"/clusters/prod/{address}/", {"sort": wanted})
            (stated,) = re.findall(r'aria-sort="(ascending|descending)"', reply.text)
            values = [getattr(row, attribute) for row in reply.context[rows]]
            assert len(set(values)) > 1
            assert values == sorted(values, reverse=stated == "descending"), wanted
            directions.add(stated)
        assert len(directions) == 2
