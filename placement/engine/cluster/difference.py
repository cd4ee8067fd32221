"""What differs between two snapshots of one cluster."""

from collections.abc import Mapping
from functools import cached_property

from placement.engine.cluster.objects import Pod
from placement.engine.cluster.snapshot import KINDS, Name, Snapshot


def _differing(old: Mapping[Name, object], new: Mapping[Name, object]) -> set[Name]:
    if old is new:
        return set()
    # After a poll nearly every value is the very same object, which spares comparing it.
    changed = {name for name, value in new.items() if (known := old.get(name)) is not value and known != value}
    stayed = len(new) - sum(name not in old for name in changed)
    return changed if stayed == len(old) else changed | (old.keys() - new.keys())


class Difference:
    def __init__(self, before: Snapshot, after: Snapshot) -> None:
        self.before, self.after = before, after
        # Of each kind, the objects that came, went or changed.
        self.names = {kind: _differing(getattr(before, kind), getattr(after, kind)) for kind in KINDS}

    def __bool__(self) -> bool:
        return any(self.names.values())

    @cached_property
    def pods(self) -> set[Name]:
        """Pods that came, went or changed, and those whose top owner changed with their ReplicaSet or Job."""
        before, after = self.before, self.after
        if not before.pods:
            return self.names["pods"]
        namespaces = {namespace for namespace, _ in before.deployments.keys() ^ after.deployments.keys()}
        for kind in ("replica_sets", "jobs"):
            old, new = getattr(before, kind), getattr(after, kind)
            namespaces |= {
                name[0]
                for name in self.names[kind]
                if name not in old or name not in new or old[name].owner != new[name].owner
            }
        suspects = (name for name in after.pods if name[0] in namespaces) if namespaces else ()
        adopted = {name for name in suspects if before.top_owner(after.pods[name]) != after.top_owner(after.pods[name])}
        return self.names["pods"] | adopted

    def pod_versions(self) -> list[tuple[Snapshot, Pod]]:
        """Each of those pods as it was and as it is, with the snapshot that holds it."""
        return [
            (side, side.pods[name]) for side in (self.before, self.after) for name in self.pods if name in side.pods
        ]
