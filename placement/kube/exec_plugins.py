"""Runs the program that a kubeconfig names under `exec` for a credential."""

import base64
import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from placement.kube.errors import BadConfig
from placement.kube.issued import Issued, Keeper
from placement.kube.kubeconfig import Cluster, Exec, Selection

_API_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_LONGEST_QUOTE = 1000
_SECRET_NAME = re.compile(r"(secret|token|password|passphrase|key)$", re.IGNORECASE)
# A JWT, an EKS or Google token, whatever follows Bearer or a secret's name and a sign, and a private key.
_SECRET_TEXT = re.compile(
    r"(eyJ[\w-]+\.|k8s-aws-v1\.|ya29\.)[\w.-]+"
    r"|(?<=Bearer )[\w.~+/=-]{16,}"
    r"|(?i:secret|token|password)(=|\": ?\")[^\s\"&]+"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*"
)


class _Output(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    status: Issued


class _Plugin:
    def __init__(self, config: Exec, folder: Path, exec_info: str) -> None:
        self._config = config
        self._folder = folder
        self._exec_info = exec_info

    def obtain(self, timeout: float) -> Issued:
        return self._decode(self._run(timeout))

    def _error(self, problem: str) -> BadConfig:
        return BadConfig(f"The kubeconfig's exec plugin {self._config.command} {problem}".strip())

    def _start(self) -> subprocess.Popen[bytes]:
        config = self._config
        command = str(self._folder / config.command) if os.sep in config.command else config.command
        own_variables = {variable.name: variable.value for variable in config.env}
        try:
            return subprocess.Popen(
                [command, *config.args],
                # The server, the workers and commands run in different folders, and must all get the same result.
                cwd=self._folder,
                env=os.environ | own_variables | {"KUBERNETES_EXEC_INFO": self._exec_info},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # It cannot prompt on a terminal, and can be ended together with whatever it has started.
                start_new_session=True,
            )
        except FileNotFoundError:
            raise self._error(f"was not found. {config.install_hint}") from None
        except (OSError, ValueError) as error:
            raise self._error(f"cannot be run: {error}") from None

    def _run(self, timeout: float) -> bytes:
        with self._start() as process:
            try:
                output, complaint = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired as error:
                raise self._error(f"did not finish within {timeout:g} s. {self._quote(error.stderr)}") from None
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise self._error(f"failed with status {process.returncode}. {self._quote(complaint)}")
        return output

    def _decode(self, output: bytes) -> Issued:
        try:
            printed = msgspec.json.decode(output, type=_Output)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._error("did not print a valid ExecCredential.") from None
        if (printed.api_version, printed.kind) != (self._config.api_version, "ExecCredential"):
            raise self._error(f"did not print an ExecCredential of its apiVersion, {self._config.api_version}.")
        issued = printed.status
        if bool(issued.client_certificate_data) != bool(issued.client_key_data):
            raise self._error("printed only one of clientCertificateData and clientKeyData.")
        if not (issued.token or issued.client_certificate_data):
            raise self._error("printed neither a token nor a client certificate.")
        return issued

    def _quote(self, complaint: bytes | None) -> str:
        """The end of the plugin's error output, less anything like a secret: it is stored, and shown on pages."""
        text = (complaint or b"").decode(errors="replace").replace("\0", "")
        for secret in self._secrets_given():
            text = text.replace(secret, "[hidden]")
        return " ".join(_SECRET_TEXT.sub("[hidden]", text).split())[-_LONGEST_QUOTE:]

    def _secrets_given(self) -> list[str]:
        """The values of the plugin's variables and options whose names suggest a secret."""
        named = [*os.environ.items(), *((variable.name, variable.value) for variable in self._config.env)]
        arguments = self._config.args
        for argument, following in zip(arguments, (*arguments[1:], ""), strict=False):
            option, has_value, value = argument.partition("=")
            if option.startswith("-"):
                named.append((option, value if has_value else following))
        # Hiding a value such as "1" would garble the message and protect nothing.
        return [value for name, value in named if _SECRET_NAME.search(name) and len(value) > 3]


def keeper_for(config: Exec, selection: Selection, authority: bytes) -> Keeper:
    """The keeper of this plugin's credential. Connections share it, so that a new one does not sign in again."""
    if not config.command:
        raise BadConfig("The kubeconfig's exec has no command.")
    if config.api_version not in _API_VERSIONS:
        raise BadConfig(f"The apiVersion of the kubeconfig's exec must be {' or '.join(_API_VERSIONS)}.")
    if config.interactive_mode not in ("", "Never", "IfAvailable"):
        raise BadConfig(
            "The interactiveMode of the kubeconfig's exec must be Never or IfAvailable: it gets no terminal."
        )
    spec: dict[str, Any] = {"interactive": False}
    if config.provide_cluster_info:
        spec["cluster"] = _cluster_info(selection.cluster, authority)
    exec_info = json.dumps({"kind": "ExecCredential", "apiVersion": config.api_version, "spec": spec}, default=str)
    return _shared_keeper(config, selection.user_folder, exec_info, selection.cluster.server)


@lru_cache(maxsize=1024)
def _shared_keeper(config: Exec, folder: Path, exec_info: str, server: str) -> Keeper:
    """`server` is part of the key alone, so that a credential issued for one server is not sent to another."""
    return Keeper(_Plugin(config, folder, exec_info).obtain)


def _cluster_info(cluster: Cluster, authority: bytes) -> dict[str, Any]:
    extensions = {entry.name: entry.extension for entry in cluster.extensions}
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    return {name: value for name, value in fields.items() if value} | {"config": extensions.get(_CLUSTER_EXTENSION)}
