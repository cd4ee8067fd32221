"""What all commands share: their common flags, the choice of cluster, and how results and errors come out."""

import argparse
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

from django.core.management.base import BaseCommand, CommandParser, DjangoHelpFormatter
from django.core.serializers.json import DjangoJSONEncoder
from django.db import InterfaceError, OperationalError

from dashboard import command_list
from dashboard.management import flags, status_line
from placement.engine.cluster import kinds
from placement.engine.cluster.objects import Key
from placement.models import Cluster, Job
from placement.services.base import access, database
from placement.services.base.errors import ClusterError, Invalid, ServiceError
from placement.services.mirroring import clusters, missing, sync, unreadable
from placement.services.mirroring.names import Misspelt, NameCheck
from placement.services.worker import runner

BAD_USAGE = 2


def kind_and_name(text: str) -> Key:
    """Reads KIND/NAME, or NAMESPACE/KIND/NAME as messages print it. The kind is spelled as kubectl takes it."""
    parts = text.split("/")
    if len(parts) not in (2, 3) or not all(parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not KIND/NAME, such as deployment/web")
    return Key(namespace=parts[0] if len(parts) == 3 else "", kind=kinds.from_spelling(parts[-2]), name=parts[-1])


def comma_separated(text: str) -> list[str]:
    return list(dict.fromkeys(item.strip() for item in text.split(",") if item.strip()))


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date, such as 2030-01-31") from None


def read_file(file: str, limit: int) -> bytes:
    """Reads a file, or standard input for `-`, up to one byte past the limit, so that the service can refuse it."""
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
            return source.read(limit + 1)
    except OSError as error:
        raise Invalid(f"Cannot read {file}: {error.strerror}.") from error


def kubectl_config() -> str:
    """The file or files that kubectl would read."""
    return os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")


def printable(text: str) -> str:
    """Replaces control characters, because text from clusters and files must not be able to drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def add_output(parser: argparse.ArgumentParser, *more_formats: str) -> None:
    formats = ("text", "json", *more_formats)
    parser.add_argument("-o", "--output", choices=formats, default="text", help="the format of the result")


def add_cluster(parser: argparse.ArgumentParser, *more_formats: str) -> None:
    """Adds --cluster and --output."""
    parser.add_argument("--cluster", metavar="NAME", help="needed when there are several")
    add_output(parser, *more_formats)


def add_namespaces(parser: argparse.ArgumentParser) -> None:
    """Adds a --namespace that may be repeated. Its option is a list, which is empty if the flag is absent."""
    parser.add_argument("-n", "--namespace", metavar="NS", type=comma_separated, default=[], help="repeatable")


def add_scope(parser: argparse.ArgumentParser) -> None:
    """Adds KIND/NAME, --namespace and --all, which `Command.scope` reads."""
    parser.add_argument("workload", metavar="KIND/NAME", nargs="?", type=kind_and_name)
    add_namespaces(parser)
    parser.add_argument("--all", action="store_true", help="the whole cluster")


def add_insist(parser: argparse.ArgumentParser) -> None:
    """Adds --insist, which `Command.checking_names` reads."""
    parser.add_argument("--insist", action="store_true", help="accept a name that looks like a misspelling of another")


def add_workload(parser: argparse.ArgumentParser) -> None:
    """Adds KIND/NAME and --namespace, which `Command.key` reads, and then --cluster and --output."""
    parser.add_argument("workload", metavar="KIND/NAME", type=kind_and_name)
    parser.add_argument("-n", "--namespace", metavar="NS", default="")
    add_cluster(parser)


class _DjangoFlags(BaseCommand):
    """Gives the flags that Django expects of every command, hidden from --help."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color",
    }  # fmt: skip


class Command(BaseCommand):
    """A subclass implements `run`, which is called with `options` and `actor` set and the database migrated."""

    requires_system_checks: list[str] = []
    options: dict[str, Any]
    # Django sets this before it asks for the parser. Without it, bad usage raises instead of exiting.
    _called_from_command_line = False

    def __init_subclass__(cls) -> None:
        cls.help = command_list.SUMMARIES.get(cls.__module__.rpartition(".")[2], cls.help)

    def run(self) -> None:
        raise NotImplementedError

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = flags.Parser(
            prog=f"{Path(prog_name).name} {subcommand}",
            description=self.help,
            parents=[_DjangoFlags().create_parser(prog_name, subcommand, add_help=False)],
            formatter_class=DjangoHelpFormatter,
            called_from_command_line=self._called_from_command_line,
            # Or else --force would be taken for Django's --force-color where there is no --force.
            allow_abbrev=False,
            **kwargs,
        )
        self.add_arguments(parser)
        return parser

    def handle(self, *args: Any, **options: Any) -> None:
        self.options = options
        self.actor = access.local_actor()
        try:
            if self.needs_database:
                database.migrate()
            self.run()
        except ServiceError as error:
            is_about_cluster_flag = isinstance(error, Invalid) and error.field == "cluster"
            self.fail(str(error), BAD_USAGE if is_about_cluster_flag else 1)
        except (OperationalError, InterfaceError) as error:
            self.fail(f"The database is not available: {error}")

    @property
    def needs_database(self) -> bool:
        return True

    def fail(self, message: str, status: int = 1) -> NoReturn:
        self.progress(f"Error: {message}")
        sys.exit(status)

    @property
    def wants_json(self) -> bool:
        return self.options.get("output") == "json"

    @property
    def key(self) -> Key:
        """The workload that KIND/NAME and --namespace name."""
        return self.workload_in(self.options["namespace"])

    def workload_in(self, namespace: str) -> Key:
        """The workload argument, in the namespace that it names itself, or else in this one, or else in `default`."""
        typed: Key = self.options["workload"]
        if typed.namespace and namespace not in ("", typed.namespace):
            self.fail(f"{typed} is not in namespace {namespace}. Leave -n out.", BAD_USAGE)
        return typed._replace(namespace=typed.namespace or namespace or "default")

    def scope(self) -> Key:
        """Returns what `add_scope`'s arguments name, as a key whose blank parts stand for everything."""
        workload = self.options["workload"]
        namespaces = self.options["namespace"]
        is_narrowed = bool(workload or namespaces)
        if self.options["all"] == is_narrowed:
            self.fail("Give KIND/NAME -n NS, or -n NS, or --all.", BAD_USAGE)
        if workload and len(namespaces) > 1:
            self.fail("KIND/NAME is in one namespace. Give -n once.", BAD_USAGE)
        namespace = namespaces[0] if len(namespaces) == 1 else ""
        return self.workload_in(namespace) if workload else Key(namespace, kind="", name="")

    def progress(self, message: str) -> None:
        """Writes to standard error, so that standard output holds only the result."""
        self.stderr.write(printable(message), style_func=str)

    def working(self, title: str) -> AbstractContextManager[None]:
        """Shows on a terminal what the block is doing. The block itself must print nothing."""
        return status_line.showing(sys.stderr, printable(title))

    def say(self, text: str = "") -> None:
        self.stdout.write(printable(text))

    def print_json(self, value: object) -> None:
        self.stdout.write(json.dumps(value, indent=2, cls=DjangoJSONEncoder))

    def print_yaml(self, text: str) -> None:
        self.result({"yaml": text}, text)

    def result(self, value: object, text: str) -> None:
        """Prints `value` with `-o json`, and otherwise `text`."""
        if self.wants_json:
            self.print_json(value)
        else:
            self.say(text)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = [list(header)]
        for row in rows:
            lines.append([str(cell) for cell in row])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            padded = [cell.ljust(width) for cell, width in zip(line, widths, strict=True)]
            self.say("  ".join(padded).rstrip())

    @contextmanager
    def checking_names(self) -> Iterator[NameCheck]:
        """Yields what a service that takes names is given, and then prints its warnings."""
        name_check = NameCheck(insist=self.options["insist"])
        try:
            yield name_check
        except Misspelt as error:
            self.fail(f"{error} The flag for that is --insist.")
        for warning in name_check.warnings:
            self.progress(f"Warning: {warning}")

    def cluster(self) -> Cluster:
        """Returns the cluster that --cluster names, or the only one, without contacting it."""
        return clusters.find(self.actor, self.options["cluster"])

    def refresh(self, cluster: Cluster) -> None:
        with self.working(f"Reading {cluster.name}"):
            sync.fresh(cluster)

    def fresh_cluster(self, in_the_way: Collection[Key] = ()) -> Cluster:
        """Returns the cluster after refreshing its mirror, and says which of its jobs are waiting.

        A command that is about to start a job names the locks that it needs, and the interrupted jobs that hold them
        are resumed first. No other job is run.
        """
        cluster = self.cluster()
        self.refresh(cluster)
        if in_the_way and runner.make_way(cluster.name, in_the_way, self.progress):
            self.refresh(cluster)
        self.note_waiting_jobs(cluster)
        self.tell_of_gaps(cluster)
        return cluster

    def unless_dry_run(self, *locks: Key) -> Collection[Key]:
        """Returns the locks that this command needs, which for a dry run is none."""
        return () if self.options["dry_run"] else locks

    def note_waiting_jobs(self, cluster: Cluster) -> None:
        for job in runner.waiting(cluster.name):
            self.progress(
                f"Job {job.pk} is waiting: {job.action} of {job.subject}, by {job.actor}. "
                f"A server or `zonewise job resume` runs it, and `zonewise job cancel {job.pk}` stops it."
            )

    def tell_of_gaps(self, cluster: Cluster) -> None:
        """Names the kinds that are missing and the objects that cannot be read, on standard error."""
        for note in (*missing.notes(cluster), *unreadable.notes(self.actor, cluster)):
            self.progress(note)

    @contextmanager
    def last_known_cluster(self) -> Iterator[Cluster]:
        """Yields the fresh cluster or, if it cannot be reached, its last good data, for commands that only read.

        Old data still helps in an outage, so the command prints its result first and fails afterwards.
        """
        fault = ""
        try:
            cluster = self.fresh_cluster()
        except ClusterError as error:
            fault = str(error)
            cluster = self.cluster()
            if cluster.synced_at is None:
                raise
            self.progress(f"Stale: this is the last good data, from {cluster.synced_at:%Y-%m-%d %H:%M:%S} UTC. {fault}")
        yield cluster
        if fault:
            self.fail("The mirror could not be refreshed.")

    def conclude(self, job: Job) -> None:
        """Prints how a finished job ended, and exits with status 1 unless it succeeded."""
        if job.state != Job.State.SUCCEEDED:
            self.fail(job.message)
        if not self.wants_json:
            self.say(job.message)
