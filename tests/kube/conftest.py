import os
from contextlib import closing

import pytest

from tests.kube.servers import Authority, Gateway


@pytest.fixture
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path, "authority")


@pytest.fixture
def gateway(authority, no_proxy_variables):
    with closing(Gateway(authority)) as running:
        running.cluster = {"server": running.url, "certificate-authority": str(authority.file)}
        yield running
