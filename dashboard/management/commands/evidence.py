from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from django.utils import timezone

from dashboard import evidence_files
from dashboard.management import base
from dashboard.templatetags.evidence import percent
from placement.engine.cluster import wording
from placement.services.base.errors import Invalid
from placement.services.reports.evidence import gathering, periods
from placement.services.reports.evidence.values import Evidence


def _extension(file: Path) -> str:
    return file.suffix.lower().removeprefix(".")


def _file(text: str) -> Path:
    if _extension(Path(text)) not in evidence_files.CONTENT_TYPES:
        raise ArgumentTypeError(f"{text!r} must end in .html or .json, which chooses the format")
    return Path(text)


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--since", metavar="WHEN", default=periods.DEFAULT_SINCE, help="such as 90d (the default) or 2026-10-01"
        )
        parser.add_argument("--until", metavar="WHEN", default="", help="the last day; by default, now")
        parser.add_argument("--to", metavar="FILE", type=_file, help="a name that ends in .html or .json")
        base.add_namespaces(parser)
        base.add_cluster(parser)

    def run(self) -> None:
        if not self.options["to"] and not self.wants_json:
            self.fail("Give --to FILE, ending in .html or .json, or -o json.", base.BAD_USAGE)
        try:
            periods.read(self.options["since"], self.options["until"], timezone.now())
        except Invalid as error:
            self.fail(str(error), base.BAD_USAGE)
        if gathering.is_removed(self.actor, self.options["cluster"]):
            self._write(self.options["cluster"])
            return
        with self.last_known_cluster() as cluster:
            self._write(cluster.name)

    def _write(self, cluster: str) -> None:
        options = self.options
        evidence = gathering.gather(self.actor, cluster, options["since"], options["until"], options["namespace"])
        if file := options["to"]:
            text = evidence_files.text(evidence, _extension(file))
            try:
                file.write_text(text, "utf-8")
            except OSError as error:
                self.fail(f"Cannot write {file}: {error.strerror}.")
        if self.wants_json:
            self.stdout.write(evidence_files.text(evidence, "json"))
        else:
            self.say(f"Wrote {file}. {_in_brief(evidence)}")


def _in_brief(evidence: Evidence) -> str:
    summary = evidence.summary
    objectives = wording.plural(summary.objectives, "objective")
    if evidence.imported:
        counts = f"{summary.always_met} met, {summary.lapsed} failing"
        return f"An import is one moment, and shows no period. Of {objectives}: {counts}."
    counts = f"{summary.always_met} met whenever there was data, {summary.lapsed} lapsed, {summary.weakened} weakened"
    return f"There is data for {percent(summary.observed_share)} of the period. Of {objectives}: {counts}."
