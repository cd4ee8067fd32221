import json

import pytest

from placement.services.mirroring import clusters


@pytest.fixture
def mirror(db, admin):
    """Imports manifests as a cluster."""

    def of(*objects, name="prod"):
        return clusters.import_saved(admin, name, json.dumps(objects).encode())[0]

    return of
