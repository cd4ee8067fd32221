import compileall

import pytest

from tests.compatibility.releases import RELEASES, export


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    """The folder with a release's source."""
    source = export(request.param, tmp_path_factory.mktemp("release"))
    # Or else, where Python is told to keep no bytecode, every process would compile it anew.
    for package in ("dashboard", "placement"):
        compileall.compile_dir(source / package, quiet=1)
    return source
