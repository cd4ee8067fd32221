"""The latency of everything that answers a GET, on an idle installation and while its worker syncs."""

import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.benchmarks.figures import p95, progress
from tests.benchmarks.fleet import ZONES

# Neither pages nor lists, so they have no target.
_FOR_PROGRAMS = ("api-schema", "metrics")


@dataclass
class Latencies:
    """Seconds by route: the 95th percentile for pages, lists and exports, one request for the rest."""

    idle: dict
    busy: dict
    exports: set
    others: dict
    drill: float
    unanswered: list

    def slowest(self, latencies, *, export=False):
        return max(seconds for name, seconds in latencies.items() if (name in self.exports) == export)


class _Browser:
    def __init__(self, installation, cookie):
        self.server = http.client.HTTPConnection(urlsplit(installation.url).netloc, timeout=600)
        self.headers = {"Cookie": cookie, "Authorization": f"Bearer {installation.token}"}

    def get(self, path):
        started = time.perf_counter()
        self.server.request("GET", path, headers=self.headers)
        reply = self.server.getresponse()
        reply.read()
        assert reply.status < 500 and reply.status not in (401, 429), (path, reply.status)
        return reply, time.perf_counter() - started

    def seconds(self, path):
        reply, seconds = self.get(path)
        assert reply.status == 200, (path, reply.status)
        return seconds

    def percentiles(self, paths, requests, until=lambda: True):
        samples, rounds = {name: [] for name in paths}, 0
        while (rounds := rounds + 1) <= requests or not until():
            for name, path in paths.items():
                samples[name].append(self.seconds(path))
        return {name: p95(each) for name, each in samples.items()}

    def close(self):
        self.server.close()


def _keep_syncing(installation, kubeconfig, one_done, enough):
    """The heaviest sync that there is, again and again: the first one of a second cluster as large."""
    ask = installation.ask
    try:
        while not enough.is_set():
            ask("add", "second", str(kubeconfig))
            installation.wait_for(lambda: enough.is_set() or ask("is_synced", "second"), "a first sync")
            one_done.set()
            ask("remove", "second")
    finally:
        one_done.set()


def measure(installation, cluster, kubeconfig, requests):
    probe = installation.ask
    probe("make_records", cluster)
    with installation.running():
        installation.wait_for(lambda: probe("forecast_is_current", cluster), "a forecast")
        addresses = probe("addresses", cluster)
        with closing(_Browser(installation, probe("cookie", "tester"))) as browser:
            # This first round also warms the server up.
            replies = {name: browser.get(path)[0] for name, path in addresses.items() if path}
            answered = {name: reply for name, reply in replies.items() if reply.status == 200}
            others = {name: browser.seconds(addresses[name]) for name in _FOR_PROGRAMS}
            paths = {name: addresses[name] for name in answered if name not in others}
            exports = {name for name in paths if "attachment" in answered[name].getheader("Content-Disposition", "")}
            drill = browser.seconds(f"{addresses['drill']}?zone={ZONES[0]}")
            progress(f"{installation.database}: {len(paths)} routes, idle")
            idle = browser.percentiles(paths, requests)
            progress(f"{installation.database}: {len(paths)} routes, during syncs")
            probe("poll_every", cluster, 5)
            one_done, enough = threading.Event(), threading.Event()
            with ThreadPoolExecutor(1) as pool:
                syncing = pool.submit(_keep_syncing, installation, kubeconfig, one_done, enough)
                try:
                    busy = browser.percentiles(paths, requests, one_done.is_set)
                finally:
                    enough.set()
                syncing.result()
    # Routes that take only a POST, or that send the browser elsewhere, have no latency to miss.
    unanswered = [name for name in addresses if name not in replies or replies[name].status not in (200, 302, 405)]
    return Latencies(idle, busy, exports, others, drill, unanswered)
