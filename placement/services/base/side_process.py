"""A child process that runs one service function when asked, and ends with its parent however that ends."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from django.db import close_old_connections
from django.utils.module_loading import import_string

from placement.process import set_up

logger = logging.getLogger(__name__)

_PROGRAM = f"import sys, django; django.setup(); from {__name__} import serve; serve(*sys.argv[1:])"


class SideProcess:
    """The parent's side. A call is one line to the child's stdin, and a line on its stdout is the answer."""

    def __init__(self, function: Callable[[str], object], niceness: int = 0) -> None:
        self._function = f"{function.__module__}.{function.__name__}"
        self._niceness = niceness
        self._process: subprocess.Popen[bytes] | None = None
        self._busy = threading.Lock()

    def _start(self) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, self._function],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            # Out of reach of the terminal's Ctrl-C, to which it would add a traceback.
            process_group=0,
        )
        if self._niceness:
            with suppress(OSError):
                niceness = os.getpriority(os.PRIO_PROCESS, 0) + self._niceness
                os.setpriority(os.PRIO_PROCESS, process.pid, niceness)
        return process

    def call_unless_busy(self, argument: str) -> str:
        """Has the child call the function, and waits for it. A child that has died is replaced at the next call.

        Returns the function's result if that is a line of text, and otherwise a blank.
        """
        if not self._busy.acquire(blocking=False):
            return ""
        try:
            if self._process is None:
                self._process = self._start()
            process = self._process
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):
                process.stdin.write(f"{argument}\n".encode())
            if not (answer := process.stdout.readline()):
                # The child has died. Leaving this block closes its pipes and reaps it.
                with process:
                    self._process = None
                logger.warning("The process for %s(%s) ended with status %s.", self._function, argument, process.wait())
            return answer.decode().removesuffix("\n")
        finally:
            self._busy.release()

    def close(self) -> None:
        """Ends the child once any call that is under way has returned. Later calls do nothing."""
        self._busy.acquire()
        if self._process:
            self._process.communicate()


def serve(function: str) -> None:
    """Runs in the child: calls the function for each line of stdin, and exits as soon as stdin is closed."""
    arguments: SimpleQueue[str] = SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            arguments.put(line.removesuffix("\n"))
        # Work that is cut short is safe: its transaction is rolled back, and its lease passes on.
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    run = import_string(function)
    set_up()
    while argument := arguments.get():
        close_old_connections()
        result = None
        try:
            result = run(argument)
        except Exception:
            logger.exception("%s(%s) failed.", function, argument)
        print(result if isinstance(result, str) else "", flush=True)
