import json
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from dashboard.gate_formats import github, junit, markdown, sarif, text
from dashboard.management import base
from placement.engine.findings.subject import SEVERITIES
from placement.engine.gate.answer import Answer
from placement.services.base.errors import ServiceError
from placement.services.gating import gates, inputs
from placement.services.gating.inputs import File
from placement.services.mirroring import clusters

_STANDARD_INPUT = "-"
_OWN_WRITERS = {"markdown": markdown.write, "sarif": sarif.write, "junit": junit.write, "github": github.write}
_WRITERS: dict[str, Callable[[Answer], str]] = {
    "text": text.write,
    "json": lambda answer: json.dumps(msgspec.to_builtins(answer), indent=2),
    **_OWN_WRITERS,
}


def _format_and_file(given: str) -> list[tuple[str, Path]]:
    name, _, file = given.partition("=")
    if name not in _WRITERS or not file:
        raise ArgumentTypeError(f"{given!r} is not FORMAT=FILE, with one of {', '.join(_WRITERS)}")
    return [(name, Path(file))]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", metavar="FILE", nargs="+", help="a file or a folder; - for standard input")
        parser.add_argument(
            "--base", metavar="FILE", action="append", default=[], help="the manifests before the change; repeatable"
        )
        against = parser.add_mutually_exclusive_group()
        against.add_argument("--against", metavar="SAVED", help="from `cluster snapshot`, or saved kubectl output")
        against.add_argument("--cluster", metavar="NAME", help="a registered cluster")
        against.add_argument("--zones", metavar="N", type=int, help="of the ideal cluster that is used otherwise (3)")
        parser.add_argument("-n", "--namespace", metavar="NS", default="default", help="of manifests that name none")
        parser.add_argument("--fail-on", choices=SEVERITIES, default="warning", help="the least severity that fails")
        base.add_output(parser, *_OWN_WRITERS)
        parser.add_argument(
            "--also", metavar="FORMAT=FILE", type=_format_and_file, default=[], help="write this too; repeatable"
        )

    @property
    def needs_database(self) -> bool:
        return self.options["cluster"] is not None

    def run(self) -> None:
        options = self.options
        if [*options["files"], *options["base"], options["against"]].count(_STANDARD_INPUT) > 1:
            self.fail("Standard input can be read only once.", base.BAD_USAGE)
        try:
            answer = self._answer()
        except ServiceError as error:
            # Status 1 is kept for a regression, so that a pipeline can tell the two apart.
            self.fail(str(error), base.BAD_USAGE)
        self.say(_WRITERS[options["output"]](answer))
        for name, file in options["also"]:
            try:
                file.write_text(_WRITERS[name](answer) + "\n", encoding="utf-8")
            except OSError as error:
                self.fail(f"Cannot write {file}: {error.strerror}.", base.BAD_USAGE)
        if not answer.passed:
            self.stdout.flush()
            sys.exit(1)

    def _answer(self) -> Answer:
        options = self.options
        before = inputs.read(_files(options["base"]), options["namespace"], "base") if options["base"] else None
        manifests = inputs.read(_files(options["files"]), options["namespace"], "files")
        change = gates.Change(manifests, before, options["fail_on"], may_fork=True)
        cluster = None if options["cluster"] is None else self.fresh_cluster()
        with self.working("Playing the rollouts"):
            if cluster:
                return gates.against_cluster(self.actor, change, cluster)
            if (saved := options["against"]) is not None:
                return gates.against_saved(change, _file(saved, clusters.largest_import()))
            zones = gates.USUAL_ZONES if options["zones"] is None else options["zones"]
            return gates.against_ideal(self.actor, change, zones)


def _files(names: list[str]) -> Iterator[File]:
    return (_file(name, inputs.LARGEST) for name in inputs.paths_among(names))


def _file(name: str, limit: int) -> File:
    return File("stdin" if name == _STANDARD_INPUT else name, base.read_file(name, limit))
