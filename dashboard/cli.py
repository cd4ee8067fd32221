"""`zonewise X` and `manage.py X`: Django's command runner, with a help page of our own commands."""

import gc
import os
import sys
from contextlib import ExitStack, closing
from difflib import get_close_matches
from importlib.metadata import version
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, find_commands, get_commands, load_command_class

from placement import process
from placement.sandbox.processes import ProcessGroup

# Their worker threads may be in the middle of a job, which the next start resumes; waiting would hang Ctrl-C.
_SERVERS = ("serve", "demo")


def _usage() -> str:
    names = sorted(find_commands(str(Path(__file__).parent / "management")))
    lines = [f"  {name:<10} {load_command_class('dashboard', name).help}" for name in names]
    return "\n".join(["usage: zonewise COMMAND [options]", "", *lines, "", "`zonewise COMMAND --help` describes each."])


def _run(arguments: list[str]) -> int:
    if arguments in (["--version"], ["version"]):
        print(version("zonewise"))
        return 0
    with process.importing():
        django.setup()
    if arguments in ([], ["-h"], ["--help"], ["help"]):
        print(_usage(), file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    if arguments[0] not in (*get_commands(), "help"):
        similar = get_close_matches(arguments[0], get_commands(), n=1)
        hint = f" Did you mean {similar[0]}?" if similar else ""
        print(f"There is no command {arguments[0]}.{hint} See `zonewise --help`.", file=sys.stderr)
        return 2
    execute_from_command_line(["zonewise", *arguments])
    return 0


def _exit_status(arguments: list[str]) -> int:
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except SystemExit as stop:
        if stop.code is None:
            return 0
        return stop.code if isinstance(stop.code, int) else 1
    except ImproperlyConfigured as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. A job that was running waits for a server or `zonewise job resume`.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def main() -> None:
    arguments = sys.argv[1:]
    command = arguments[0] if arguments else ""
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    process.set_up()
    if command == "gate" and not any(word.partition("=")[0] == "--cluster" for word in arguments):
        process.stores_nothing.set()
    with ExitStack() as stack:
        if command == "demo":
            # A process group's folder is removed even if this process is killed outright.
            home = stack.enter_context(closing(ProcessGroup())).folder
            os.environ.update(ZONEWISE_HOME=str(home), DATABASE_URL="", REDIS_URL="")
        status = _exit_status(arguments)
    if command in _SERVERS:
        sys.stdout.flush()
        os._exit(status)
    # Or else Python's last search for cycles takes about a quarter of a short command's time.
    gc.freeze()
    sys.exit(status)
