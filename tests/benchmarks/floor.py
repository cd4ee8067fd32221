"""The yardstick: downloading the four large lists, unpaged and unparsed."""

import http.client
import ssl
from contextlib import closing

from placement.kube.resources import DEPLOYMENTS, NODES, PODS, REPLICA_SETS


def download(control_plane):
    """Returns the bytes of each list."""
    trust = ssl.create_default_context(cafile=control_plane.folder / "certs" / "apiserver.crt")
    sizes = {}
    with closing(http.client.HTTPSConnection("127.0.0.1", control_plane.port, timeout=300, context=trust)) as server:
        for resource in (NODES, DEPLOYMENTS, REPLICA_SETS, PODS):
            server.request("GET", resource.path(), headers={"Authorization": f"Bearer {control_plane.token}"})
            reply = server.getresponse()
            assert reply.status == 200, reply.read()
            sizes[resource.field] = 0
            while chunk := reply.read(2**20):
                sizes[resource.field] += len(chunk)
    return sizes
