"""Finds the programs that the sandbox runs, and installs them from conda-forge when they are not on PATH."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

DEFAULT_VERSION = "1.34.3"
CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")


class SandboxError(Exception):
    pass


def _on_path(programs: Sequence[str]) -> dict[str, Path] | None:
    """Returns where each program is, or None unless all of them are on PATH."""
    found = {}
    for program in programs:
        path = shutil.which(program)
        if path is None:
            return None
        found[program] = Path(path)
    return found


def _installer() -> str | None:
    for program in ("micromamba", "mamba", "conda"):
        if path := shutil.which(program):
            return path
    return None


def installed(
    name: str, packages: Sequence[str], programs: Sequence[str], cache: Path | None = None
) -> dict[str, Path]:
    """Returns the programs of a conda environment in the cache, which is created on first use."""
    cache = cache or Path(os.environ.get("ZONEWISE_TOOLS") or user_cache_path("zonewise") / "tools")
    cache.mkdir(parents=True, exist_ok=True)
    paths = {program: cache / name / "bin" / program for program in programs}
    with FileLock(cache / f"{name}.lock"):
        if all(path.exists() for path in paths.values()):
            return paths
        installer = _installer()
        if installer is None:
            raise SandboxError(
                f"micromamba (or mamba or conda) is needed to install {packages[0]}: "
                "get it from https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
            )
        print(f"Installing {', '.join(packages)} (once)", file=sys.stderr)
        shutil.rmtree(cache / name, ignore_errors=True)
        command = [
            installer,
            "create",
            "-q",
            "-y",
            "-p",
            str(cache / name),
            "--override-channels",
            "-c",
            "conda-forge",
        ]
        result = subprocess.run([*command, *packages], capture_output=True, text=True, check=False)
        if result.returncode:
            raise SandboxError(f"Could not install {' '.join(packages)}:\n{(result.stderr or result.stdout)[-1500:]}")
    return paths


def kubernetes(version: str | None = None) -> dict[str, Path]:
    """Returns the control plane's programs. Asking for a version passes over whatever is on PATH."""
    version = version or os.environ.get("ZONEWISE_SANDBOX_VERSION")
    if not version and (found := _on_path(CONTROL_PLANE)):
        return found
    version = (version or DEFAULT_VERSION).removeprefix("v")
    if not version.replace(".", "").isdecimal():
        raise SandboxError(f"{version!r} is not a Kubernetes version, such as {DEFAULT_VERSION}.")
    packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"]
    return installed(f"kubernetes-{version}", packages, CONTROL_PLANE)


if __name__ == "__main__":
    try:
        kubernetes()
    except SandboxError as error:
        sys.exit(str(error))
