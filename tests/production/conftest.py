import pytest

from placement.sandbox import tools


@pytest.fixture(scope="session")
def programs():
    return tools.installed("deploy", ["kubernetes-helm", "docker-compose"], ["helm", "docker-compose"])
