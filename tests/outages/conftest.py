"""Here `world`, `cluster` and the rest stand on a sandbox whose outages are the work of the real controllers."""

import pytest

from placement.sandbox.cluster import Sandbox
from placement.sandbox.control_plane import OutageTimes
from tests.support.accounts import Account, rules_of


@pytest.fixture(scope="module")
def sandbox():
    times = OutageTimes(grace_seconds=6, toleration_seconds=2)
    with Sandbox(start_delay=0.1, stop_delay=0.1, outage_times=times) as running:
        yield running


@pytest.fixture(scope="module")
def account(sandbox):
    return Account(sandbox, rules_of("read-write"))
