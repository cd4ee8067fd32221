"""Child processes that cannot outlive their parent, even when it is killed outright."""

import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from placement.sandbox.tools import SandboxError

T = TypeVar("T")

# Its input closes when the parent ends, however that happens. It then leaves the group that it leads,
# kills what is left in it, and removes the folder.
_REAPER = """
import os, shutil, signal, sys, time
sys.stdin.read()
group = os.getpid()
if os.fork():
    os.wait()
os.setpgid(0, 0)
os.killpg(group, signal.SIGKILL)
for _ in range(50):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 90, interval: float = 0.05) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SandboxError(f"Gave up after {timeout:g} s waiting for {what}.")
        time.sleep(interval)
    return value


class ProcessGroup:
    """Processes and a scratch folder, which go together."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="zonewise-"))
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-c", _REAPER, str(self.folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(
        self,
        name: str,
        command: Sequence[object],
        env: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=env,
                user=user,
                process_group=self._reaper.pid,
            )

    def stop(self, name: str, how: int = signal.SIGKILL) -> None:
        process = self.running.pop(name)
        process.send_signal(how)
        process.wait()

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def check(self) -> None:
        for name, process in self.running.items():
            if process.poll() is not None:
                raise SandboxError(f"{name} ended with status {process.returncode}:\n{self.log(name)[-1500:]}")

    def close(self) -> None:
        for name in list(self.running):
            self.stop(name)
        # Reads to the end of the reaper's output, which its last descendant holds open until the folder is gone.
        self._reaper.communicate()
