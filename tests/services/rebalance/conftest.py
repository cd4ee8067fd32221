from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from placement.engine.cluster.objects import Key
from placement.engine.rebalance.guards import Guards
from placement.models import Job
from placement.services.base import jobs
from placement.services.mirroring import sync
from placement.services.rebalance import plans
from placement.services.worker import runner


class Rebalancer:
    """Rebalances the test's namespace in this process."""

    def __init__(self, world, cluster, admin):
        self.world, self.cluster, self.admin = world, cluster, admin
        self.pool = ThreadPoolExecutor()

    def plan(self, scope=None, **guards):
        sync.fresh(self.cluster)
        return plans.make(self.admin, self.cluster, scope or Key(self.world.ns, "", ""), Guards(**guards))

    def job(self, scope=None, **guards):
        return plans.start(self.admin, self.plan(scope, **guards), reviewed=False)

    def finish(self, job):
        return runner.run_and_wait(job, lambda _: None)

    def __call__(self, scope=None, **guards):
        return self.finish(self.job(scope, **guards))

    def in_background(self, job):
        def finish():
            try:
                return self.finish(Job.objects.get(pk=job.pk))
            finally:
                connection.close()

        return self.pool.submit(finish)


@pytest.fixture
def rebalance(world, cluster, admin):
    rebalancer = Rebalancer(world, cluster, admin)
    yield rebalancer
    for job in Job.objects.filter(state__in=Job.OPEN):
        jobs.cancel(admin, job)
    rebalancer.pool.shutdown()
