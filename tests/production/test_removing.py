"""PostgreSQL, unlike SQLite, lets a removal run beside whatever is writing the cluster's rows."""

import psycopg

from placement.models import Cluster, Zone
from placement.sandbox.processes import wait_for


def test_a_cluster_is_removed_while_its_first_sync_commits(production, world, account):
    world.nodes()
    world.deploy("web", 1)
    production.run("cluster", "add", "test", "--kubeconfig", account.kubeconfig)
    url = production.env["DATABASE_URL"]
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(f"""
            CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
            CREATE TRIGGER hold AFTER INSERT ON {Zone._meta.db_table} EXECUTE FUNCTION hold();
            SELECT pg_advisory_lock(1)
        """)
        waiting = (
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        syncing = production.start("sync", "sync")
        wait_for(lambda: database.execute(waiting).fetchone() == (1,), "the sync to be held")
        removing = production.start("remove", "cluster", "remove", "test")
        wait_for(lambda: database.execute(waiting).fetchone() == (2,), "the removal to wait for it")
        database.execute("SELECT pg_advisory_unlock(1)")
        assert removing.wait(60) == 0
        syncing.wait(60)
        for model in (Cluster, Zone):
            assert database.execute(f"SELECT count(*) FROM {model._meta.db_table}").fetchone() == (0,)
    assert "Traceback" not in production.processes.log("sync")
