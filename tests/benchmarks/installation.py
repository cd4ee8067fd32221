"""Zonewise on one of its two databases, driven from outside."""

import json
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from placement.sandbox.processes import wait_for
from tests.support.product import Product

DATABASES = ("SQLite", "PostgreSQL")
CHECKOUT = Path(__file__).parents[2]
# A child's peak memory starts from its parent's, so a parent that is next to nothing stands in between.
_METER = """
import os, sys, time
started = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def metered(command, env, may_fail=False):
    """`may_fail` allows the status 1 with which a command gives its verdict."""
    meter = [sys.executable, "-S", "-c", _METER]
    result = subprocess.run([*meter, *map(str, command)], env=env, capture_output=True, text=True, check=False)
    assert result.returncode in (0, may_fail) and "Traceback" not in result.stderr, result.stderr
    return Cost(*map(float, result.stdout.split()))


class Probe:
    """A process with the installation's settings, which runs the functions of operations.py when asked."""

    def __init__(self, env):
        command = [sys.executable, "-m", "tests.benchmarks.operations"]
        self.process = subprocess.Popen(
            command, env=env, cwd=CHECKOUT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __call__(self, *call):
        print(json.dumps(call), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"{call[0]} failed"
        return json.loads(answer)

    def close(self):
        self.process.kill()
        self.process.communicate()


class Installation(Product):
    def __init__(self, database, services, *, redis=False):
        """SQLite is embedded, unless `redis` asks for workers of their own. `services` starts them when called."""
        settings = services().environment() if redis or database == "PostgreSQL" else {"REDIS_URL": ""}
        if database == "SQLite":
            settings["DATABASE_URL"] = ""
        super().__init__(**settings, ZONEWISE_API_RATE="100000")
        self.database = database
        self._probes = ExitStack()
        self.ask = self.probe()
        self.token = self.ask("prepare")

    def probe(self):
        return self._probes.enter_context(closing(Probe(self.env)))

    def add(self, name, kubeconfig):
        self.ask("add", name, str(kubeconfig))
        # A preview must not find the mirror stale, and time a sync instead.
        self.ask("poll_every", name, 3600)

    def cost_of(self, *arguments, may_fail=False):
        return metered([*self.command, *arguments], self.env, may_fail)

    @contextmanager
    def running(self, workers=1):
        """The web server, with workers and beat as this kind of installation has them."""
        if self.env["REDIS_URL"]:
            celery = [sys.executable, "-m", "celery", "-A", "dashboard"]
            self.start("web", "serve", "--web-only", "--port", "0")
            for number in range(workers):
                self.processes.start(f"worker{number}", [*celery, "worker", "-n", f"worker{number}"], self.env)
            self.processes.start("beat", [*celery, "beat"], self.env)
            self.url = self.output("web", r"Listening on (http://[\d.:]+)")[1]
        else:
            self.serve()
        try:
            yield
            self.processes.check()
        finally:
            for name in list(self.processes.running):
                self.processes.stop(name)

    def wait_for(self, condition, what):
        return wait_for(lambda: self.processes.check() or condition(), what, timeout=900, interval=0.25)

    def close(self):
        self._probes.close()
        self.processes.close()
