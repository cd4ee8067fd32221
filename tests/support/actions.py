"""What an operator does, through the services in this process."""

from placement.models import Workload
from placement.services.editing import applying, previews
from placement.services.mirroring import sync
from placement.services.worker import runner


def finish(job):
    return runner.run_and_wait(job, lambda message: None)


def apply(actor, cluster, key, constraints, **options):
    return finish(applying.start(actor, previews.preview_edit(actor, cluster, key, constraints), **options))


def undo(actor, cluster, key, **options):
    return finish(applying.start(actor, previews.preview_undo(actor, cluster, key), **options))


def mirrored(cluster, key):
    sync.fresh(cluster)
    return Workload.objects.get(cluster=cluster, **key._asdict())


def findings(cluster, key):
    return {finding.code: finding for finding in mirrored(cluster, key).findings.all()}
