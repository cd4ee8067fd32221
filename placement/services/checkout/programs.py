"""Runs helm and kustomize, with no cluster, no network and no plugins."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from placement.engine.cluster.rules import Document
from placement.services.checkout import files
from placement.services.checkout.errors import Cause, NotWritten

_SECONDS = 120
_WHERE_TO_GET = {
    "helm": "Helm 3.16 or later from https://helm.sh/docs/intro/install/",
    "kustomize": "it from https://kubectl.docs.kubernetes.io/installation/kustomize/",
}
# Callers refuse the remote references that they know of. For any other, this proxy's port cannot exist, so that a
# download fails before a connection is opened.
_NO_NETWORK = "http://127.0.0.1:65536"


def helm_template(arguments: Sequence[str | Path], scratch: Path) -> list[Document]:
    return _render("helm", ["template", "--skip-tests", *arguments], scratch)


def kustomize_build(folder: Path, scratch: Path) -> list[Document]:
    # Flux lets a kustomization read files above its own folder. Plugins stay off, as they are by default.
    return _render("kustomize", ["build", "--load-restrictor", "LoadRestrictionsNone", folder], scratch)


def _environment(scratch: Path) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HELM_", "KUSTOMIZE_"))}
    for name in ("HELM_PLUGINS", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECONFIG"):
        environment[name] = str(scratch / "absent")
    for name, value in (("http_proxy", _NO_NETWORK), ("https_proxy", _NO_NETWORK), ("no_proxy", "")):
        environment[name] = environment[name.upper()] = value
    return environment | {"GIT_ALLOW_PROTOCOL": "none"}


def _render(program: str, arguments: Sequence[str | Path], scratch: Path) -> list[Document]:
    path = shutil.which(program)
    if path is None:
        message = f"{program} is needed to prove the edit, and is not on PATH. Get {_WHERE_TO_GET[program]}"
        raise NotWritten(Cause.MISSING_PROGRAM, message)
    try:
        result = subprocess.run(
            [Path(path).absolute(), *arguments],
            cwd=scratch,
            env=_environment(scratch),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise NotWritten(Cause.CANNOT_RENDER, f"{program} did not finish in {_SECONDS} seconds.") from error
    except OSError as error:
        raise NotWritten(Cause.MISSING_PROGRAM, f"{path} cannot be run: {error.strerror}.") from error
    if result.returncode:
        complaint = result.stderr.partition("Error: ")[2] or result.stderr
        complaint = complaint.partition("Use --debug flag")[0].replace(str(scratch / "tree"), "")
        raise NotWritten(Cause.CANNOT_RENDER, f"{program} says: {' '.join(complaint.split())[:600].rstrip('.')}.")
    documents = []
    for text in result.stdout.split("\n---\n"):
        documents += _parsed(text, program)
    return documents


@lru_cache(maxsize=1024)
def _parsed(text: str, program: str) -> list[Document]:
    """Most objects are the same in every rendering, and a chart's CRDs take far longer to parse than to render."""
    documents = files.parse(text, f"What {program} printed", is_output=True)
    return [document for document in documents if isinstance(document, dict)]
