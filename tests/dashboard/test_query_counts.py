"""No page or API list asks the database more often for a larger cluster."""

import msgspec
from django.db import connection
from django.test.utils import CaptureQueriesContext

from placement.models import Role
from placement.services.accounts import tokens
from placement.services.mirroring import clusters
from placement.services.reports import forecasts
from tests.benchmarks.fleet import Fleet
from tests.support import records
from tests.support.addresses import addresses


def query_counts(client, admin, fleet):
    undo = connection.savepoint()
    saved = msgspec.json.encode({"kind": "List", "items": list(fleet.objects())})
    cluster, _ = clusters.import_saved(admin, "prod", saved)
    records.make(cluster)
    forecasts.refresh(cluster.name)
    counts = {}
    for name, path in addresses(cluster.name).items():
        with CaptureQueriesContext(connection) as queries:
            if path and client.get(path).status_code == 200:
                counts[name] = len(queries)
    connection.savepoint_rollback(undo)
    return counts


def test_query_counts_do_not_grow_with_the_cluster(sign_in, admin):
    client = sign_in()
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {tokens.create(admin, 'tester', Role.ADMIN)}"
    # The small one fills no list's first page, so a query for each row would show.
    small, large = (query_counts(client, admin, Fleet(*sizes)) for sizes in ((6, 12, 40), (60, 120, 600)))
    assert {"overview", "map", "workload", "batch", "report-csv", "metrics", "api-workload-list"} <= small.keys()
    assert small == large
