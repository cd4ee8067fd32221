"""Follows every pod and node of a sandbox, so that conditions cost no request and no change goes unseen."""

import json
import threading
import time
from collections import defaultdict

from placement.kube.errors import KubeError
from placement.sandbox import heartbeats
from placement.sandbox.api import path
from placement.sandbox.cluster import is_ready


class Watcher:
    def __init__(self, api):
        self._api = api
        self._pods = defaultdict(dict)
        self._closed = False
        self.nodes = {}
        # The nodes that the controller has taken for dead at any time, and when that was first seen.
        self.marked = {}
        # By UID, when a pod was first seen to be ready. It may have been so a little earlier, never later.
        self.ready_at = {}
        for kind, handle in (("Pod", self._on_pod), ("Node", self._on_node)):
            # The sandbox is still empty, so all that there is to know comes after this version.
            version = api.call("GET", path(kind), resourceVersion=0)["metadata"]["resourceVersion"]
            threading.Thread(target=self._follow, args=(kind, version, handle), daemon=True).start()

    def pods(self, namespace):
        return list(self._pods[namespace].values())

    def close(self):
        self._closed = True

    def _follow(self, kind, version, handle):
        query = {"watch": "true", "resourceVersion": version}
        while not self._closed:
            try:
                for line in self._api.connection.lines(path(kind), query):
                    event = json.loads(line)
                    assert event["type"] != "ERROR", event
                    handle(event["object"], is_gone=event["type"] == "DELETED")
                    query["resourceVersion"] = event["object"]["metadata"]["resourceVersion"]
            except KubeError:
                time.sleep(0.2)

    def _on_pod(self, pod, is_gone):
        uid, in_namespace = pod["metadata"]["uid"], self._pods[pod["metadata"]["namespace"]]
        if is_ready(pod):
            self.ready_at.setdefault(uid, time.time())
        if is_gone:
            in_namespace.pop(uid, None)
        else:
            in_namespace[uid] = pod

    def _on_node(self, node, is_gone):
        name = node["metadata"]["name"]
        self.nodes[name] = node
        if heartbeats.is_unreachable(node):
            self.marked.setdefault(name, time.time())
