"""Jobs, of which only the owner matters."""

from placement.engine.cluster import kinds, objects
from placement.kube import decode_pods, wire
from placement.kube.mirrored import Resource


def job(source: wire.Object) -> objects.BatchJob:
    return objects.BatchJob(source.metadata.namespace, source.metadata.name, decode_pods.controller(source.metadata))


RESOURCE = Resource(
    field="jobs",
    kind=kinds.JOB,
    api_version="batch/v1",
    plural="jobs",
    wire_type=wire.Object,
    convert=job,
    needed_for="which CronJob a Job belongs to",
)
