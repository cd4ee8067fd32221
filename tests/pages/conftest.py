import json

import pytest

from placement.services import clusters
from tests.dashboard.conftest import sign_in

__all__ = ["sign_in"]


@pytest.fixture
def mirror(db, admin):
    """Imports manifests as a cluster."""

    def of(*objects, name="prod"):
        return clusters.import_saved(admin, name, json.dumps(objects).encode())[0]

    return of
