"""What an operator does, through the services in this process."""

import io

from django.core.management import call_command

from placement.models import Job, Workload
from placement.services.editing import applying, previews
from placement.services.mirroring import sync
from placement.services.worker import runner


def finish(job):
    return runner.run_and_wait(job, lambda message: None)


def poll_and_keep_up(cluster):
    """What a worker does at each poll. Returns the upkeep job, if there was one."""
    sync.poll(cluster.name)
    job = Job.objects.filter(cluster=cluster.name, action="upkeep", state__in=Job.OPEN).first()
    return job and finish(job)


def command(*arguments, status=0):
    """Runs a command in this process, and returns its standard output and its standard error."""
    out, errors, ended_with = io.StringIO(), io.StringIO(), 0
    try:
        call_command(*map(str, arguments), stdout=out, stderr=errors)
    except SystemExit as stop:
        ended_with = stop.code
    assert ended_with == status, errors.getvalue()
    return out.getvalue(), errors.getvalue()


def apply(actor, cluster, key, constraints, **options):
    return finish(applying.start(actor, previews.preview_edit(actor, cluster, key, constraints), **options))


def undo(actor, cluster, key, **options):
    return finish(applying.start(actor, previews.preview_undo(actor, cluster, key), **options))


def mirrored(cluster, key):
    sync.fresh(cluster)
    return Workload.objects.get(cluster=cluster, **key._asdict())


def findings(cluster, key):
    return {finding.code: finding for finding in mirrored(cluster, key).findings.all()}
