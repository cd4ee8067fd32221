"""Fills the sandbox through its etcd, which takes an object and its status in one write and a hundred in a call."""

import base64
import http.client
from contextlib import closing
from itertools import islice
from urllib.parse import urlsplit

import msgspec

from placement.kube.resources import BY_KIND
from placement.sandbox.processes import wait_for

_BATCH = 100
_FOLDERS = {"Node": "minions", "Service": "services/specs"}


def _put(manifest):
    resource, metadata = BY_KIND[manifest["kind"]], manifest["metadata"]
    folder = _FOLDERS.get(resource.kind, resource.plural)
    key = "/".join(filter(None, ("/registry", folder, metadata.get("namespace"), metadata["name"])))
    value = msgspec.json.encode({"apiVersion": resource.api_version, **manifest})
    return {"requestPut": {"key": base64.b64encode(key.encode()).decode(), "value": base64.b64encode(value).decode()}}


def fill(sandbox, objects):

    last = {}
    with closing(http.client.HTTPConnection(urlsplit(sandbox.control_plane.etcd_url).netloc, timeout=120)) as etcd:
        while batch := list(islice(objects, _BATCH)):
            etcd.request("POST", "/v3/kv/txn", msgspec.json.encode({"success": list(map(_put, batch))}))
            reply = etcd.getresponse()
            body = reply.read()
            assert reply.status == 200, body
            last |= {each["kind"]: each["metadata"] for each in batch}
    for kind, metadata in last.items():
        _wait_until_cached(sandbox, kind, metadata)


def _wait_until_cached(sandbox, kind, metadata):
    query = {"resourceVersion": "0", "fieldSelector": f"metadata.name={metadata['name']}"}
    wait_for(
        lambda: sandbox.api.items(kind, metadata.get("namespace", ""), **query),
        f"the API server to cache every {kind}",
        timeout=600,
        interval=0.5,
    )
