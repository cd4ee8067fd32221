from argparse import ArgumentParser

from django.db.models import QuerySet

from dashboard.api.jobs import job_as_json
from dashboard.management import base
from placement.models import Job
from placement.services.base import jobs
from placement.services.base.errors import NotFound
from placement.services.worker import runner

_MOST_LISTED = 50


def _row(job: Job) -> list[object]:
    return [job.pk, job.action, job.subject, job.state, job.actor, f"{job.created_at:%Y-%m-%d %H:%M}", job.message]


class Command(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        listing = actions.add_parser("list", help=f"the last {_MOST_LISTED} jobs, newest first")
        listing.add_argument("--state", choices=Job.State.values)
        listing.add_argument("--upkeep", action="store_true", help="also list upkeep that succeeded")
        base.add_cluster(listing)
        show = actions.add_parser("show", help="a job and its steps")
        cancel = actions.add_parser("cancel", help="stop a job at its next safe point, and wait for that")
        for action in (show, cancel):
            action.add_argument("id", metavar="ID", type=int)
            base.add_cluster(action)
        base.add_cluster(actions.add_parser("resume", help="run waiting jobs and due upkeep here"))

    def run(self) -> None:
        match self.options["action"]:
            case "show":
                self._show(self._job())
            case "cancel":
                self._show(runner.run_and_wait(jobs.cancel(self.actor, self._job()), self.progress))
            case "resume":
                self._resume()
            case _:
                self._list()

    def _visible(self) -> QuerySet[Job]:
        """Returns the jobs of the cluster that --cluster names, or else of every cluster."""
        visible = self.actor.visible(Job)
        return visible.filter(cluster=self.cluster().name) if self.options["cluster"] else visible

    def _job(self) -> Job:
        job = self._visible().filter(pk=self.options["id"]).first()
        if job is None:
            raise NotFound(f"There is no job {self.options['id']}. See `zonewise job list`.")
        return job

    def _list(self) -> None:
        listed = self._visible()
        if self.options["state"]:
            listed = listed.filter(state=self.options["state"])
        if not self.options["upkeep"]:
            listed = listed.exclude(jobs.ROUTINE)
        self._print_all(list(listed.prefetch_related("steps")[:_MOST_LISTED]))

    def _print_all(self, listed: list[Job]) -> None:
        if self.wants_json:
            self.print_json([job_as_json(job) for job in listed])
        else:
            self.table(["ID", "ACTION", "SUBJECT", "STATE", "BY", "STARTED (UTC)", "MESSAGE"], map(_row, listed))

    def _show(self, job: Job) -> None:
        if self.wants_json:
            self.print_json(job_as_json(job))
            return
        self.say(f"Job {job.pk}: {job.action} of {job.subject} in {job.cluster}, by {job.actor}.")
        self.say(f"{job.state}: {job.message}")
        if steps := [[step.action, step.state, step.message] for step in job.steps.all()]:
            self.say()
            self.table(["STEP", "STATE", "WHAT HAPPENED"], steps)

    def _resume(self) -> None:
        resumed = runner.resume_all(self.actor, self.cluster(), self.progress)
        if resumed or self.wants_json:
            self._print_all(resumed)
        else:
            self.say("No job was waiting, and no upkeep was due.")
        for job in resumed:
            if job.state != Job.State.SUCCEEDED and not job.cancel_requested:
                self.fail(f"Job {job.pk} did not succeed.")
