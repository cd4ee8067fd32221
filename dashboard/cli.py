"""`zonewise X`, `kubectl zonewise X` and `manage.py X`: Django's command runner, with a help page of our own.

Whatever is slow to import is imported where it is needed, so that help, the version and completion answer at once.
"""

import gc
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from dashboard import command_list
from placement import process

# Their worker threads may be in the middle of a job, which the next start resumes; waiting would hang Ctrl-C.
_SERVERS = ("serve", "demo")


def _program() -> str:
    return "kubectl zonewise" if Path(sys.argv[0]).stem == "kubectl-zonewise" else "zonewise"


def _run(arguments: list[str]) -> int:
    if arguments in (["--version"], ["version"]):
        from importlib.metadata import version

        print(version("zonewise"))
        return 0
    if arguments in ([], ["-h"], ["--help"], ["help"]):
        print(command_list.usage(_program()), file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    return _run_with_django(arguments)


def _run_with_django(arguments: list[str]) -> int:
    with process.importing():
        from difflib import get_close_matches

        import django
        from django.core.exceptions import ImproperlyConfigured
        from django.core.management import execute_from_command_line, get_commands

    try:
        with process.importing():
            django.setup()
        if arguments[0] not in (*get_commands(), "help"):
            similar = get_close_matches(arguments[0], get_commands(), n=1)
            hint = f" Did you mean {similar[0]}?" if similar else ""
            print(f"There is no command {arguments[0]}.{hint} See `{_program()} --help`.", file=sys.stderr)
            return 2
        execute_from_command_line([_program(), *arguments])
    except ImproperlyConfigured as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _exit_status(arguments: list[str]) -> int:
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except SystemExit as stop:
        if stop.code is None:
            return 0
        return stop.code if isinstance(stop.code, int) else 1
    except KeyboardInterrupt:
        print("Interrupted. A job that was running waits for a server or `zonewise job resume`.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def _choose_storage(command: str, flags: set[str], stack: ExitStack) -> None:
    """The settings open the data folder, so what can do without it is told apart before any parser has run."""
    if (
        flags & {"-h", "--help"}
        or command in ("help", "completion")
        or (command == "gate" and "--cluster" not in flags)
    ):
        process.stores_nothing.set()
    elif command == "demo" or (command == "verify" and flags & {"--kubeconfig", "--context", "--from"}):
        from placement.sandbox.processes import ProcessGroup

        # A process group's folder is removed even if this process is killed outright.
        home = stack.enter_context(closing(ProcessGroup())).folder
        os.environ.update(ZONEWISE_HOME=str(home), DATABASE_URL="", REDIS_URL="")
        if command == "verify":
            process.stores_for_this_run.set()


def main() -> None:
    if "_ARGCOMPLETE" in os.environ:
        from dashboard import completion

        completion.answer_shell()
    arguments = sys.argv[1:]
    command = arguments[0] if arguments else ""
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    process.set_up()
    with ExitStack() as stack:
        _choose_storage(command, {word.partition("=")[0] for word in arguments}, stack)
        status = _exit_status(arguments)
    if command in _SERVERS:
        sys.stdout.flush()
        os._exit(status)
    # Or else Python's last search for cycles takes about a quarter of a short command's time.
    gc.freeze()
    sys.exit(status)
