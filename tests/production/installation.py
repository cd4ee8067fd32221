"""docker-compose.yml's processes on real PostgreSQL and Redis, behind the test proxy, so that each can be broken."""

import json
import signal
import subprocess
from contextlib import contextmanager

import environ
from django.db import connections
from django.db.utils import ConnectionHandler

from placement.engine.cluster.snapshot import KINDS
from placement.kube import read
from placement.models import Cluster, Job
from placement.sandbox.processes import free_port, wait_for
from placement.services.mirroring import mirror
from tests.production.containers import on_loopback, passes
from tests.support.product import Product
from tests.support.proxy import Proxy

WORKERS = ("worker-1", "worker-2")
EVERYTHING = ("web", "beat", *WORKERS)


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


@contextmanager
def frozen(group, *names):
    """As on a node that is cut off: the process holds on to everything and does nothing."""
    processes = [group.running[name] for name in names]
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


class Installation(Product):
    def __init__(self, compose, services, sandbox, account):
        # A call that a test holds up must not time out, however busy the machine is.
        super().__init__(**services.environment(), ZONEWISE_LEASE="3", ZONEWISE_CLUSTER_TIMEOUT="120")
        self.compose, self.services, self.sandbox, self.account = compose, services, sandbox, account
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.proxy = Proxy(sandbox.control_plane)
        # As a pod's token is: in a file of its own, which is replaced while the configuration stays the same.
        self.token_file = self.processes.folder / "token"
        self.token_file.write_text(account.token)
        kubeconfig = json.loads(self.proxy.kubeconfig.read_text())
        kubeconfig["users"][0]["user"] = {"tokenFile": str(self.token_file)}
        self.proxy.kubeconfig.write_text(json.dumps(kubeconfig))

    def boot(self):
        subprocess.run(on_loopback(self.compose["migrate"]["command"], self.port), env=self.env, check=True)
        self.up(*EVERYTHING)
        self.run("cluster", "add", "prod", "--kubeconfig", self.proxy.kubeconfig)
        self.await_healthy(*EVERYTHING)
        self.api("PATCH", "clusters/prod/", {"poll_seconds": 1})

    def _service(self, name):
        return self.compose[name.partition("-")[0]]

    def heartbeat(self, name):
        return self.processes.folder / f"{name}.heartbeat"

    def _environment(self, name):
        return self.env | {"ZONEWISE_HEARTBEAT_FILE": str(self.heartbeat(name))}

    def up(self, *names, **settings):
        """Starts those that are not running."""
        for name in set(names) - set(self.processes.running):
            self.heartbeat(name).unlink(missing_ok=True)
            command = on_loopback(self._service(name)["command"], self.port)
            self.processes.start(name, command, self._environment(name) | settings)

    def kill(self, *names):
        for name in names:
            self.processes.stop(name)

    def is_healthy(self, name):
        self.processes.check()
        return passes(self._service(name)["healthcheck"]["test"][1:], self._environment(name), self.port)

    def await_healthy(self, *names):
        for name in names:
            wait_for(lambda name=name: self.is_healthy(name), f"{name} to pass its health check", interval=0.2)

    def holder(self, row):
        """The name of the worker that holds the lease on a job or a cluster."""
        row.refresh_from_db()
        return next(name for name in WORKERS if f" {self.processes.running[name].pid} " in row.lease_owner)

    def frozen(self, *names):
        return frozen(self.processes, *names)

    def await_logged(self, text):
        wait_for(lambda: any(text in self.processes.log(name) for name in WORKERS), f"a worker to log {text!r}")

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

        compared = []

        def equal():
            self.processes.check()
            cluster = Cluster.objects.get()
            # Listing every kind is dear, and there is nothing new to compare until a sync has ended.
            if compared == [(cluster.synced_at, cluster.analysis_due, cluster.error)]:
                return False
            compared[:] = [(cluster.synced_at, cluster.analysis_due, cluster.error)]
            mirror._remembered.clear()
            stored, listed = mirror.load(cluster), read.read_all(self.sandbox.api.connection, {})
            same = all(getattr(stored, field) == listed[field].objects for field in KINDS)
            return same and not cluster.stale and not cluster.analysis_due

        wait_for(equal, "the mirror to equal a fresh list", interval=0.1)

    def close(self):
        super().close()
        self.proxy.close()
