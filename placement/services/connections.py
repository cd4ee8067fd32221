"""Connections to registered clusters, and their errors as service errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from placement.kube import errors as kube
from placement.kube.connection import Connection, Credentials
from placement.models import Cluster
from placement.services.errors import ClusterDown, ClusterError, Refused

# Loading a kubeconfig can run a cloud's sign-in program, which is too slow to repeat for every poll.
_open: dict[str, tuple[object, Connection]] = {}


def _connect(cluster: Cluster) -> Connection:
    files = [Path(each) for each in cluster.kubeconfig.split(os.pathsep) if each]
    edited = [file.stat().st_mtime_ns for file in files if file.exists()]
    source = cluster.kubeconfig, cluster.context, cluster.uid, edited, settings.CLUSTER_TIMEOUT_SECONDS
    known_source, connection = _open.get(cluster.name, (None, None))
    if connection is None or known_source != source:
        credentials = Credentials(cluster.kubeconfig, cluster.context)
        connection = Connection(credentials, pinned_uid=cluster.uid, timeout=settings.CLUSTER_TIMEOUT_SECONDS)
        _open[cluster.name] = source, connection
    return connection


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except (
        kube.Unreachable,
        kube.TooManyRequests,
        kube.Unauthorized,
        kube.Unreadable,
        kube.Expired,
    ) as error:
        raise ClusterDown(str(error)) from error
    except kube.KubeError as error:
        raise (ClusterDown if error.status >= 500 else ClusterError)(str(error)) from error


def require_live(cluster: Cluster) -> None:
    if cluster.imported:
        raise Refused(f"{cluster.name} was imported from a file, so it is read-only.")


@contextmanager
def connected(cluster: Cluster) -> Iterator[Connection]:
    require_live(cluster)
    try:
        with translated_errors():
            yield _connect(cluster)
    except ClusterError:
        # The next attempt reads the credentials afresh, and so picks up a rotated token.
        _open.pop(cluster.name, None)
        raise
