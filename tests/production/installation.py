"""A production installation whose every part can be broken: web, beat and two workers, behind the test proxy."""

import json
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import environ
from django.db import connections
from django.db.utils import ConnectionHandler

from placement.engine.snapshot import KINDS
from placement.kube import read
from placement.models import Cluster, Job
from placement.sandbox.processes import wait_for
from placement.services import mirror
from tests.support.product import Product
from tests.support.proxy import Proxy

WORKERS = ("worker-1", "worker-2")


def program(name):
    return Path(sys.executable).parent / name


@contextmanager
def reading_from(database_url):
    """This thread's models read the installation's database. Nothing is written through them."""
    usual = connections["default"]
    connections["default"] = ConnectionHandler({"default": environ.Env.db_url_config(database_url)})["default"]
    try:
        yield
    finally:
        connections["default"].close()
        connections["default"] = usual


class Installation(Product):
    def __init__(self, services, sandbox, account):
        super().__init__(**services.environment(), ZONEWISE_LEASE="3", ZONEWISE_CLUSTER_TIMEOUT="5")
        self.services, self.sandbox, self.account = services, sandbox, account
        self.proxy = Proxy(sandbox.control_plane)
        # As a pod's token is: in a file of its own, which is replaced while the configuration stays the same.
        self.token_file = self.processes.folder / "token"
        self.token_file.write_text(account.token)
        kubeconfig = json.loads(self.proxy.kubeconfig.read_text())
        kubeconfig["users"][0]["user"] = {"tokenFile": str(self.token_file)}
        self.proxy.kubeconfig.write_text(json.dumps(kubeconfig))

    def boot(self):
        self.run("cluster", "add", "prod", "--kubeconfig", self.proxy.kubeconfig)
        self.start("web", "serve", "--web-only", "--port", "0")
        self._celery("beat", "beat")
        self.start_workers()
        self.url = self.output("web", r"Listening on (http://127\.0\.0\.1:\d+)")[1]
        self.api("PATCH", "clusters/prod/", {"poll_seconds": 1})

    def _celery(self, name, *arguments):
        self.processes.start(name, [program("celery"), "--app", "dashboard.celery", *arguments], self.env)

    def start_workers(self):
        """Those that are not running."""
        for name in set(WORKERS) - set(self.processes.running):
            self._celery(name, "worker", "--concurrency", "8", "--hostname", name)

    def holder(self, row):
        """The name of the worker that holds the lease on a job or a cluster."""
        row.refresh_from_db()
        return next(name for name in WORKERS if f" {self.processes.running[name].pid} " in row.lease_owner)

    @contextmanager
    def frozen(self, *names):
        """As on a node that is cut off: the process holds on to everything and does nothing."""
        processes = [self.processes.running[name] for name in names]
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for process in processes:
                process.send_signal(signal.SIGCONT)

    def heal_cluster(self):
        self.proxy.before, self.proxy.after = lambda *_: None, lambda method, path, body: body

    def await_error(self, cause):
        wait_for(lambda: cause in Cluster.objects.get().error, f"the cluster to be marked with {cause!r}")

    def await_jobs(self):
        def ended():
            self.processes.check()
            return not Job.objects.filter(state__in=Job.OPEN).exists()

        wait_for(ended, "every job to end", interval=0.1)

    def await_true_mirror(self):
        """By the installation's own polls."""

        def equal():
            self.processes.check()
            mirror._remembered.clear()
            cluster = Cluster.objects.get()
            stored, listed = mirror.load(cluster), read.read_all(self.sandbox.api.connection, {})
            same = all(getattr(stored, field) == listed[field].objects for field in KINDS)
            return same and not cluster.stale and not cluster.analysis_due

        wait_for(equal, "the mirror to equal a fresh list", interval=0.2)

    def close(self):
        super().close()
        self.proxy.close()
