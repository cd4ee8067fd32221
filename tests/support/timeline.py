"""A live cluster whose objects and clock a test sets, so that days of polls take a moment."""

import json
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from placement.engine.cluster import labels
from placement.engine.cluster.snapshot import Snapshot
from placement.kube import saved
from placement.models import Cluster
from placement.services.base.leases import Lease
from placement.services.mirroring import mirror, sync, version
from tests.support.snapshots import deployment, nodes

START = datetime(2026, 1, 1, tzinfo=UTC)


def held_to(line, placed, name="web", **more):
    """A Deployment with this objective in its annotation."""
    objects = deployment(placed, name=name, **more)
    objects[0]["metadata"]["annotations"] = {labels.OBJECTIVE: line}
    return objects


class Timeline:
    """It is polled every hour, so that polls up to four hours apart leave no gap."""

    def __init__(self, monkeypatch):
        self.now = START
        monkeypatch.setattr(timezone, "now", lambda: self.now)
        self.nodes, self.objects = nodes(), []
        self.register()

    def register(self):
        self.cluster = Cluster.objects.create(name="prod", poll_seconds=3600, version="v1.34.0")

    def wait(self, **time):
        self.now += timedelta(**time)
        return self.now

    def poll(self, *objects, build=None, **later):
        """Stores these objects, or the same as last time, as a poll would that found them so much later."""
        self.wait(**later)
        self.objects = [each for workload in objects for each in workload] if objects else self.objects
        found = Snapshot().with_objects(saved.read(json.dumps([*self.nodes, *self.objects]).encode()).objects)
        facts = {"mirror_version": build or version.current(), "error": ""}
        mirror.reread(self.cluster)
        before = mirror.load(self.cluster)
        with Lease.take(self.cluster) as lease, sync._taking_request(self.cluster, facts) as requested:
            update = sync._update(self.cluster, before, found, requested)
            sync._commit(self.cluster, lease, update, facts | {"synced_at": self.now})
        return self.now
