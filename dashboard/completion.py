"""Completes commands, flags and their choices in a shell, from the same parsers that read them."""

import os
import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Sequence

import argcomplete

from dashboard import command_list
from placement import process

SHELLS = ("bash", "zsh", "fish")
# The last line of an answer to kubectl: 0 lets the shell offer files where we offer nothing.
_KUBECTL_DIRECTIVE = ":0"


def script(shell: str) -> str:
    return argcomplete.shellcode(["zonewise"], shell=shell)


def _parser(finished_words: Sequence[str]) -> ArgumentParser:
    """Knows every command's name, and the flags of only the one that is typed, since those take Django to load."""
    parser = ArgumentParser(prog="zonewise")
    parser.add_argument("--version", action="store_true")
    commands = parser.add_subparsers()
    for name, summary in command_list.SUMMARIES.items():
        command = commands.add_parser(name, help=summary)
        if name in finished_words[:1]:
            _add_flags(command, name)
    return parser


def _add_flags(parser: ArgumentParser, name: str) -> None:
    import django
    from django.core.management import load_command_class

    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    process.stores_nothing.set()
    django.setup()
    load_command_class("dashboard", name).add_arguments(parser)  # type: ignore[arg-type]


def answer_shell() -> None:
    """Writes the candidates where the script expects them, and exits."""
    typed = os.environ["COMP_LINE"][: int(os.environ["COMP_POINT"])]
    words = typed.split()[1:]
    argcomplete.autocomplete(_parser(words if typed.endswith(" ") else words[:-1]))


def answer_kubectl() -> None:
    """kubectl runs `kubectl_complete-zonewise` with the words so far, the last of which may be empty."""
    *finished, last = sys.argv[1:] or [""]
    finder = argcomplete.CompletionFinder(_parser(finished), append_space=False)
    line = f"{shlex.join(finished)} {last}".lstrip()
    candidates: list[str] = []
    while completed := finder.rl_complete(line, len(candidates)):
        candidates.append(completed.removeprefix(line.removesuffix(last)))
    print(*candidates, _KUBECTL_DIRECTIVE, sep="\n")
