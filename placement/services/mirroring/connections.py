"""Connections to registered clusters, and their errors as service errors."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from django.conf import settings

from placement.kube import errors as kube
from placement.kube import permissions
from placement.kube.connection import Connection, Credentials
from placement.models import Cluster
from placement.services.base.errors import ClusterDown, ClusterError, Refused
from placement.services.mirroring import waiting

# Kept from poll to poll, which spares each the reading of the kubeconfig and a TLS handshake for every kind.
_open: dict[str, tuple[object, Connection]] = {}


def _connect(cluster: Cluster) -> Connection:
    """The cluster's open connection, or a new one if its kubeconfig or its settings have changed."""
    files = [Path(path) for path in cluster.kubeconfig.split(os.pathsep) if path]
    edited = []
    for file in files:
        with suppress(OSError):
            edited.append(file.stat().st_mtime_ns)
    source = cluster.kubeconfig, cluster.context, cluster.uid, edited, settings.CLUSTER_TIMEOUT_SECONDS
    known_source, connection = _open.get(cluster.name, (None, None))
    if connection is None or known_source != source:
        credentials = Credentials(cluster.kubeconfig, cluster.context)
        connection = Connection(credentials, pinned_uid=cluster.uid, timeout=settings.CLUSTER_TIMEOUT_SECONDS)
        _open[cluster.name] = source, connection
    return connection


@contextmanager
def translated_errors() -> Iterator[None]:
    """Raises a cluster's errors as ClusterDown if they may pass by themselves, and as ClusterError if not."""
    try:
        yield
    except (
        kube.Unreachable,
        kube.TooManyRequests,
        kube.Unauthorized,
        kube.Unreadable,
        kube.Expired,
        # A kubeconfig or a token file is missing or empty for a moment while it is being replaced.
        kube.BadConfig,
    ) as error:
        raise ClusterDown(str(error)) from error
    except (msgspec.DecodeError, json.JSONDecodeError) as error:
        raise ClusterDown(f"The cluster's answer was cut short or malformed: {error}") from error
    except kube.WebhookDenied as error:
        raise ClusterError(str(error)) from error
    except kube.KubeError as error:
        raise (ClusterDown if error.status >= 500 else ClusterError)(str(error)) from error


def require_live(cluster: Cluster) -> None:
    if cluster.imported:
        raise Refused(f"{cluster.name} was imported from a file, so it is read-only.")


@contextmanager
def connected(cluster: Cluster) -> Iterator[Connection]:
    require_live(cluster)
    waiting.admit(cluster.name)
    try:
        with translated_errors():
            yield _connect(cluster)
    except ClusterError:
        # The next attempt reads the credentials afresh, and so picks up a replaced certificate.
        _open.pop(cluster.name, None)
        raise


def require_permissions(cluster: Cluster, needed: Iterable[permissions.Permission]) -> None:
    with connected(cluster) as connection:
        permissions.require(connection, needed)
