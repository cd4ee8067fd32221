"""Kinds that were not read, and what cannot be judged without them."""

from placement.engine.cluster import kinds
from placement.kube import resources
from placement.kube.mirrored import Resource
from placement.models import Cluster, Workload
from placement.services.base.errors import Refused


def essentials(cluster: Cluster) -> str:
    """Which of nodes and pods an imported file lacks, as in "nodes or pods". Without them nothing can be judged."""
    return " or ".join(kind for kind in ("nodes", "pods") if kind in cluster.missing_kinds)


def require_essentials(cluster: Cluster, work: str) -> None:
    """Raises Refused if the cluster lacks nodes or pods. `work` begins the sentence, as "A drill" does."""
    if absent := essentials(cluster):
        raise Refused(f"{work} needs the cluster's nodes and pods, and the imported file has no {absent}.")


def consequences(cluster: Cluster) -> dict[str, str]:
    """For each missing kind that matters to this cluster, what cannot be judged without it."""
    return {
        resource.field: resource.needed_for
        for resource in resources.RESOURCES
        if resource.field in cluster.missing_kinds and _matters(cluster, resource)
    }


def _matters(cluster: Cluster, resource: Resource) -> bool:
    """Most clusters do not have a given custom kind of workload. It is missed only where it owns some pod."""
    if resource.rarely_needed:
        return False
    if resource.optional and kinds.of(resource.kind).mirrored_as:
        return Workload.objects.filter(cluster=cluster, kind=resource.kind).exists()
    return True


def notes(cluster: Cluster) -> list[str]:
    """A sentence for each missing kind that matters."""
    found = []
    for field, needed_for in consequences(cluster).items():
        noun = field.replace("_", " ")
        cause = f"No {noun} in the file" if cluster.imported else f"The {noun} are not served, or may not be read"
        found.append(f"{cause}. Not judged: {needed_for}.")
    return found


def never_read(cluster: Cluster) -> list[str]:
    """An import's missing kinds, with those that Zonewise did not mirror yet when the file was imported."""
    return [
        resource.field
        for resource in resources.RESOURCES
        if resource.field in cluster.missing_kinds or resource.field not in cluster.sizes
    ]
