"""The manifests of a change, as values that remember where they were written."""

from collections.abc import Mapping
from typing import NamedTuple

from placement.engine.cluster.objects import Key, Object, Workload

# The annotation `accept.zonewise.io/CODE` gives the reason to accept a regression of that code.
ACCEPT = "accept.zonewise.io/"
# Two kinds that are not mirrored, and that decide where the pods of others fit.
DAEMON_SETS = "daemon_sets"
PRIORITY_CLASSES = "priority_classes"


class PriorityClass(Object, frozen=True):
    priority: int = 0
    preempts: bool = True
    default: bool = False


class Origin(NamedTuple):
    file: str
    line: int
    # The chart's template that `helm template` says it came from.
    source: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Manifest(NamedTuple):
    kind: str
    api_version: str
    # Its kind's name in a snapshot.
    field: str
    value: Object
    origin: Origin
    states_replicas: bool = True
    # The reason for each code that it accepts.
    accepted: Mapping[str, str] = {}

    @property
    def key(self) -> Key:
        return Key(self.value.namespace, self.kind, self.value.name)

    @property
    def workload(self) -> Workload | None:
        """Its value, if that keeps a number of replicas running."""
        return self.value if isinstance(self.value, Workload) and self.field != DAEMON_SETS else None


Proposal = Mapping[Key, Manifest]


def values(proposal: Proposal, field: str) -> list[Object]:
    return [manifest.value for manifest in proposal.values() if manifest.field == field]
