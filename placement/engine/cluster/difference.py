"""What differs between two snapshots of one cluster."""

from collections.abc import Mapping
from functools import cached_property

from placement.engine.cluster.objects import Pod
from placement.engine.cluster.snapshot import Name, Snapshot


def _differing(old: Mapping[Name, object], new: Mapping[Name, object]) -> set[Name]:
    """The names of the objects that came, went or changed."""
    if old is new:
        return set()
    changed = set()
    for name, value in new.items():
        known = old.get(name)
        # After a poll nearly every value is the very same object, which spares comparing it.
        if known is not value and known != value:
            changed.add(name)
    added = sum(name not in old for name in changed)
    none_went = len(new) - added == len(old)
    return changed if none_went else changed | (old.keys() - new.keys())


class Difference:
    def __init__(self, before: Snapshot, after: Snapshot) -> None:
        self.before = before
        self.after = after
        # Of each kind, the objects that came, went or changed.
        self.names = {
            kind: _differing(before.objects(kind), after.objects(kind))
            for kind in dict.fromkeys((*before.kind_names, *after.kind_names))
        }
        self.unreadable_changed = before.unreadable != after.unreadable
        for kind in (*before.unreadable, *after.unreadable):
            self.names.setdefault(kind, set()).update(_differing(before.unreadable_of(kind), after.unreadable_of(kind)))

    def __bool__(self) -> bool:
        return any(self.names.values())

    @cached_property
    def pods(self) -> set[Name]:
        """Pods that came, went or changed, and those whose top owner changed with their ReplicaSet or Job."""
        if not self.before.pods:
            return self.names["pods"]
        adopted = set()
        if namespaces := self._namespaces_with_changed_owners():
            for name, pod in self.after.pods.items():
                if pod.namespace in namespaces and self.before.top_owner(pod) != self.after.top_owner(pod):
                    adopted.add(name)
        return self.names["pods"] | adopted

    def _namespaces_with_changed_owners(self) -> set[str]:
        kept = self.before.deployments.keys() & self.after.deployments.keys()
        namespaces = {namespace for namespace, _ in self.names["deployments"] - kept}
        for kind in ("replica_sets", "jobs"):
            old, new = self.before.objects(kind), self.after.objects(kind)
            for name in self.names[kind]:
                if name not in old or name not in new or old[name].owner != new[name].owner:
                    namespaces.add(name[0])
        return namespaces

    def pod_versions(self) -> list[tuple[Snapshot, Pod]]:
        """Each changed pod as it was and as it is, with the snapshot that holds that version."""
        versions = []
        for snapshot in (self.before, self.after):
            versions += [(snapshot, snapshot.pods[name]) for name in self.pods if name in snapshot.pods]
        return versions
