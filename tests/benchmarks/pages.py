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

# Like a file to download, this is worked out whole on request, and is neither a page nor a list.
_COMPUTED = ("api-schema",)


@dataclass
class Latencies:
    """Seconds by route: the 95th percentile for pages and lists, one request for the rest."""

    idle: dict
    busy: dict
    downloads: dict
    drill: float
    unanswered: list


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


def _make_records(installation, key):
    """One of each, so that their pages have something to show. None changes the cluster."""
    api, (namespace, _, name) = installation.api, key
    (workload,) = api("GET", f"workloads/?namespace={namespace}&name={name}")["results"]
    api("POST", workload["url"] + "preview/", {"constraints": "spread=soft"}, 201)
    api("POST", "plans/", {"namespace": namespace}, 201)
    api("POST", "schedules/", {"name": "rarely", "cron": "0 0 29 2 *"}, 201)
    default = api("POST", "defaults/", {"name": "soft", "namespace": namespace, "constraints": "spread=soft"}, 201)
    api("POST", f"defaults/{default['id']}/preview/", {}, 201)
    api("POST", "defaults/", {"name": "everywhere", "constraints": "spread=soft"}, 201)


def _keep_syncing(installation, probe, kubeconfig, one_done, enough):
    """The heaviest work that a worker has: a first sync of a second cluster as large, and then its forecasts."""
    try:
        while not enough.is_set():
            probe("add", "second", str(kubeconfig))
            installation.wait_for(lambda: enough.is_set() or probe("has_forecast", "second"), "a sync and a forecast")
            one_done.set()
            probe("remove", "second")
    finally:
        one_done.set()


def measure(installation, cluster, kubeconfig, requests):
    probe = installation.probe()
    key = probe("workload_to_edit")
    with installation.running():
        _make_records(installation, key)
        installation.wait_for(lambda: probe("has_forecast", cluster), "the first forecast")
        addresses = probe("addresses", cluster)
        with closing(_Browser(installation, probe("cookie", "tester"))) as browser:
            # This first round also warms the server up.
            replies = {name: browser.get(path)[0] for name, path in addresses.items() if path}
            answered = {name: reply for name, reply in replies.items() if reply.status == 200}
            files = [
                name for name, reply in answered.items() if "attachment" in reply.getheader("Content-Disposition", "")
            ]
            downloads = {name: browser.seconds(addresses[name]) for name in (*files, *_COMPUTED)}
            paths = {name: addresses[name] for name in answered if name not in downloads}
            drill = browser.seconds(f"{addresses['drill']}?zone={ZONES[0]}")
            progress(f"{installation.database}: {len(paths)} routes, idle")
            idle = browser.percentiles(paths, requests)
            progress(f"{installation.database}: {len(paths)} routes, during syncs")
            probe("poll_every", cluster, 5)
            one_done, enough = threading.Event(), threading.Event()
            with ThreadPoolExecutor(1) as pool:
                syncing = pool.submit(_keep_syncing, installation, probe, kubeconfig, one_done, enough)
                try:
                    busy = browser.percentiles(paths, requests, one_done.is_set)
                finally:
                    enough.set()
                syncing.result()
    # Routes that take only a POST, or that send the browser elsewhere, have no latency to miss.
    unanswered = [name for name in addresses if name not in replies or replies[name].status not in (200, 302, 405)]
    return Latencies(idle, busy, downloads, drill, unanswered)
