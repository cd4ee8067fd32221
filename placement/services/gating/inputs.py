"""Reads the manifests of a change within the limits on their size."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from placement.engine.cluster import wording
from placement.engine.cluster.objects import HorizontalPodAutoscaler, Key
from placement.kube import errors as kube
from placement.kube.manifests import Manifests
from placement.services.base.errors import Invalid

LARGEST = 16 * 2**20
MOST_FILES = 5000
MOST_WORKLOADS = 2000
MOST_PODS = 20_000
_ENDINGS = (".yaml", ".yml", ".json")


class File(NamedTuple):
    name: str
    data: bytes


def paths_among(given: Sequence[str]) -> Iterator[str]:
    """Yields each name as it is, and for a folder its YAML and JSON files at any depth, but for hidden ones."""
    for name in given:
        if name == "-" or not Path(name).is_dir():
            yield name
            continue
        for path in sorted(Path(name).rglob("*")):
            is_hidden = any(part.startswith(".") for part in path.relative_to(name).parts)
            if path.suffix.lower() in _ENDINGS and path.is_file() and not is_hidden:
                yield str(path)


def read(files: Iterable[File], namespace: str, field: str) -> Manifests:
    """An error names `field` as the input at fault."""
    within_limits, size = [], 0
    for file in files:
        within_limits.append(file)
        size += len(file.data)
        if size > LARGEST or len(within_limits) > MOST_FILES:
            raise Invalid(f"The manifests are limited to {LARGEST // 2**20} MiB in {MOST_FILES:,} files.", field)
    manifests = Manifests(namespace or "default")
    try:
        for file in within_limits:
            manifests.add_file(wording.storable(file.name, 1000), file.data)
    except kube.Unreadable as error:
        raise Invalid(str(error), field) from error
    _require_few_pods(manifests, field)
    return manifests


def _require_few_pods(manifests: Manifests, field: str) -> None:
    counts: dict[Key, int] = {}
    for key, manifest in manifests.proposal.items():
        if manifest.workload:
            counts[key] = max(counts.get(key, 0), manifest.workload.replicas)
        elif isinstance(scaler := manifest.value, HorizontalPodAutoscaler):
            target = key._replace(kind=scaler.target.kind, name=scaler.target.name)
            counts[target] = max(counts.get(target, 0), scaler.min_replicas)
    if len(counts) > MOST_WORKLOADS or sum(counts.values()) > MOST_PODS:
        asked = f"{wording.plural(len(counts), 'workload')} with {wording.plural(sum(counts.values()), 'pod')}"
        limit = f"{MOST_WORKLOADS:,} workloads and {MOST_PODS:,} pods"
        raise Invalid(f"The manifests ask for {asked}, and the limit is {limit}. Gate a part at a time.", field)
