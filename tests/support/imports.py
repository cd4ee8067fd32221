"""Imported clusters, for tests of the services in which no real scheduler decides the outcome."""

import json

from placement.engine.cluster.objects import Key
from placement.models import Workload
from placement.services.mirroring import clusters
from tests.support.snapshots import NS

WEB = Key(NS, "Deployment", "web")


def imported(actor, *objects):
    """Imports the objects as the cluster `saved`, in the place of what it held."""
    return clusters.import_saved(actor, "saved", json.dumps(objects).encode())[0]


def row_of(key=WEB):
    return Workload.objects.get(**key._asdict())


def stored_findings(key=WEB):
    return {finding.code: finding for finding in row_of(key).findings.all()}
