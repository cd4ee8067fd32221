import os

import pytest

from placement.sandbox import tools


@pytest.fixture(scope="session")
def renderers():
    return tools.installed("renderers", ["kubernetes-helm=4.2", "kustomize=5.8"], ["helm", "kustomize"])


@pytest.fixture
def programs(renderers, monkeypatch):
    """Puts the real helm and kustomize on PATH."""
    monkeypatch.setenv("PATH", f"{renderers['helm'].parent}{os.pathsep}{os.environ['PATH']}")
