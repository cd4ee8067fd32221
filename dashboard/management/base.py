"""What all commands share: their common flags, the choice of cluster, and how results and errors come out."""

import argparse
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from django.core.management.base import BaseCommand, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.db import InterfaceError, OperationalError

from placement.engine.cluster.objects import Key
from placement.models import Cluster, Job
from placement.services.base import access, database
from placement.services.base.errors import ClusterError, Invalid, ServiceError
from placement.services.mirroring import clusters, sync
from placement.services.worker import runner

_KINDS = {
    "Deployment": ("deployment", "deployments", "deploy"),
    "StatefulSet": ("statefulset", "statefulsets", "sts"),
    "Rollout": ("rollout", "rollouts", "ro"),
    "DaemonSet": ("daemonset", "daemonsets", "ds"),
    "ReplicaSet": ("replicaset", "replicasets", "rs"),
}
BAD_USAGE = 2


def kind_and_name(text: str) -> tuple[str, str]:
    kind, _, name = text.partition("/")
    if not kind or not name or "/" in name:
        raise argparse.ArgumentTypeError(f"{text!r} is not KIND/NAME, such as deployment/web")
    short = kind.lower().removesuffix(".apps").removesuffix(".argoproj.io").removesuffix(".v1")
    return next((full for full, spellings in _KINDS.items() if short in spellings), kind), name


def comma_separated(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def read_file(file: str, limit: int) -> bytes:
    """One byte past the limit at most, which is enough for the service to refuse it."""
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
            return source.read(limit + 1)
    except OSError as error:
        raise Invalid(f"Cannot read {file}: {error.strerror}.") from error


def printable(text: str) -> str:
    """Names and messages come from clusters and files, and must not be able to drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def add_output(parser: argparse.ArgumentParser, *more_formats: str) -> None:
    formats = ("text", "json", *more_formats)
    parser.add_argument("-o", "--output", choices=formats, default="text", help="the format of the result")


def add_cluster(parser: argparse.ArgumentParser, *more_formats: str) -> None:
    parser.add_argument("--cluster", metavar="NAME", help="needed when there are several")
    add_output(parser, *more_formats)


def add_workload(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workload", metavar="KIND/NAME", type=kind_and_name)
    parser.add_argument("-n", "--namespace", metavar="NS", default="default")
    add_cluster(parser)


class Command(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color",
    }  # fmt: skip
    options: dict[str, Any]

    def run(self) -> None:
        raise NotImplementedError

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        # Or else --force would be taken for Django's --force-color where there is no --force.
        return super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)

    def handle(self, *args: Any, **options: Any) -> None:
        self.options = options
        self.actor = access.local_actor()
        try:
            database.migrate()
            self.run()
        except ServiceError as error:
            self.fail(str(error), BAD_USAGE if isinstance(error, Invalid) and error.field == "cluster" else 1)
        except (OperationalError, InterfaceError) as error:
            self.fail(f"The database is not available: {error}")

    def fail(self, message: str, status: int = 1) -> NoReturn:
        self.progress(f"Error: {message}")
        sys.exit(status)

    @property
    def wants_json(self) -> bool:
        return self.options.get("output") == "json"

    @property
    def key(self) -> Key:
        return Key(self.options["namespace"], *self.options["workload"])

    def progress(self, message: str) -> None:
        self.stderr.write(printable(message), style_func=str)

    def say(self, text: str = "") -> None:
        self.stdout.write(printable(text))

    def print_json(self, value: object) -> None:
        self.stdout.write(json.dumps(value, indent=2, cls=DjangoJSONEncoder))

    def print_yaml(self, text: str) -> None:
        self.result({"yaml": text}, text)

    def result(self, value: object, text: str) -> None:
        if self.wants_json:
            self.print_json(value)
        else:
            self.say(text)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        cells = [list(header), *([str(cell) for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            self.say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())

    def cluster(self) -> Cluster:
        return clusters.find(self.actor, self.options["cluster"])

    def fresh_cluster(self) -> Cluster:
        """With its mirror refreshed, and its interrupted jobs seen to their end."""
        cluster = self.cluster()
        sync.fresh(cluster)
        runner.recover(cluster.name, self.progress)
        for note in clusters.missing_notes(cluster):
            self.progress(note)
        return cluster

    @contextmanager
    def last_known_cluster(self) -> Iterator[Cluster]:
        """For commands that only read. In an outage the last good data still helps, though the command fails."""
        try:
            cluster, fault = self.fresh_cluster(), ""
        except ClusterError as error:
            cluster, fault = self.cluster(), str(error)
            if cluster.synced_at is None:
                raise
            self.progress(f"Stale: this is the last good data, from {cluster.synced_at:%Y-%m-%d %H:%M:%S} UTC. {fault}")
        yield cluster
        if fault:
            self.fail("The mirror could not be refreshed.")

    def conclude(self, job: Job) -> None:
        if job.state != Job.State.SUCCEEDED:
            self.fail(job.message)
        if not self.wants_json:
            self.say(job.message)
