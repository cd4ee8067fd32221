"""Reads kubeconfig files and merges them as kubectl does.

The Python client's loader is not used: it takes the last file's current context, and ignores fields such as `as`.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import yaml
from msgspec import Struct

from placement.kube.errors import BadConfig

_Shape = TypeVar("_Shape")


class Extension(Struct):
    name: str = ""
    extension: Any = None


class Cluster(Struct, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(Struct, frozen=True):
    name: str
    value: str = ""


class Exec(Struct, rename="camel", frozen=True):
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(Struct):
    name: str = ""
    config: dict[str, Any] = {}


class User(Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class _Context(Struct):
    cluster: str = ""
    user: str = ""


class _Entry(Struct):
    """An item of any of the three lists. Its body is checked only if it is used."""

    name: str = ""
    cluster: Any = {}
    user: Any = {}
    context: Any = {}


class _File(Struct, rename="kebab"):
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


class _Found(NamedTuple):
    entry: _Entry
    file: Path


@dataclass
class _Merged:
    current_context: str = ""
    clusters: dict[str, _Found] = field(default_factory=dict)
    users: dict[str, _Found] = field(default_factory=dict)
    contexts: dict[str, _Found] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Selection:
    """A context's cluster and user. The paths in each are relative to the folder of the file that holds it."""

    cluster: Cluster
    cluster_folder: Path
    user: User
    user_folder: Path


def context_name(kubeconfig: str, context: str = "") -> str:
    """The context to pin: the one asked for, or else the one that is current now."""
    return _chosen_context(_merge(kubeconfig), kubeconfig, context)


def select(kubeconfig: str, context: str = "") -> Selection:
    """The cluster and the user of a context, or of the current one. `kubeconfig` is a list of paths, as KUBECONFIG."""
    merged = _merge(kubeconfig)
    name = _chosen_context(merged, kubeconfig, context)
    found = merged.contexts[name]
    chosen = _convert(found.entry.context, _Context, f"context {name} in {found.file}")
    if chosen.cluster not in merged.clusters:
        raise BadConfig(f"The context {name} needs the cluster {chosen.cluster!r}, which is not in {kubeconfig}.")
    if chosen.user and chosen.user not in merged.users:
        raise BadConfig(f"The context {name} needs the user {chosen.user!r}, which is not in {kubeconfig}.")
    cluster = merged.clusters[chosen.cluster]
    user = merged.users.get(chosen.user, _Found(_Entry(), found.file))
    return Selection(
        cluster=_convert(cluster.entry.cluster, Cluster, f"cluster {chosen.cluster} in {cluster.file}"),
        cluster_folder=cluster.file.parent,
        user=_convert(user.entry.user, User, f"user {chosen.user} in {user.file}"),
        user_folder=user.file.parent,
    )


def in_cluster() -> Selection:
    """The cluster that this pod runs in, with the pod's service account."""
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port):
        raise BadConfig(
            "Cannot use the in-cluster configuration: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set."
        )
    # Imported late, because the client is slow to import and nothing else needs it.
    from kubernetes.config import incluster_config

    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Selection(
        cluster=Cluster(server=server, certificate_authority=incluster_config.SERVICE_CERT_FILENAME),
        cluster_folder=Path("/"),
        user=User(token_file=incluster_config.SERVICE_TOKEN_FILENAME),
        user_folder=Path("/"),
    )


def _chosen_context(merged: _Merged, kubeconfig: str, context: str) -> str:
    chosen = context or merged.current_context
    if chosen not in merged.contexts:
        problem = f"has no context {chosen}" if chosen else "has no current context"
        raise BadConfig(f"{kubeconfig} {problem}. Give --context with one of: {', '.join(merged.contexts)}.")
    return chosen


def _merge(kubeconfig: str) -> _Merged:
    """The first file to set the current context wins, and so does the first to define a name, with its whole entry."""
    files: dict[Path, _File] = {}
    for name in filter(None, kubeconfig.split(os.pathsep)):
        path = Path(name).expanduser().absolute()
        try:
            files[path] = _parse(path)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise BadConfig(f"Cannot use {path}: {error.strerror}.") from error
    if not files:
        raise BadConfig(f"There is no kubeconfig at {kubeconfig}.")
    merged = _Merged()
    for path, file in files.items():
        merged.current_context = merged.current_context or file.current_context
        merged.clusters = _by_name(file.clusters, path, "clusters") | merged.clusters
        merged.users = _by_name(file.users, path, "users") | merged.users
        merged.contexts = _by_name(file.contexts, path, "contexts") | merged.contexts
    return merged


def _by_name(entries: tuple[_Entry, ...], path: Path, section: str) -> dict[str, _Found]:
    found = {}
    for entry in entries:
        if entry.name in found:
            raise BadConfig(f"Cannot use {path}: two of its {section} are named {entry.name}.")
        found[entry.name] = _Found(entry, path)
    return found


def _parse(path: Path) -> _File:
    content = path.read_bytes()
    # PyYAML refuses JSON that is indented with tabs.
    with suppress(ValueError):
        return _convert(_without_nulls(json.loads(content)), _File, str(path))
    try:
        document = _without_nulls(yaml.safe_load(content) or {})
    except (yaml.YAMLError, ValueError, RecursionError):
        # The parser's message quotes the line that it choked on, which may hold a token.
        raise BadConfig(f"Cannot use {path}: it is not a valid kubeconfig.") from None
    return _convert(document, _File, str(path))


def _without_nulls(value: Any) -> Any:
    """kubectl writes an empty field as null, and reads a null as absent."""
    if isinstance(value, dict):
        return {name: _without_nulls(inner) for name, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


def _convert(value: Any, shape: type[_Shape], where: str) -> _Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        # Its message names the field and the types, and never the value.
        raise BadConfig(f"Cannot use {where}: it is not a valid kubeconfig. {error}.") from None
