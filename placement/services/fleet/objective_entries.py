"""The objectives and exemptions of a policy file."""

from datetime import date

import msgspec

from placement.engine.cluster.declared import Target
from placement.engine.cluster.snapshot import Snapshot
from placement.models import Cluster, Exemption, Objective, Role
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.mirroring.names import NameCheck
from placement.services.objectives import exemptions, objectives, targets


class _Targeting(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    namespace: str = ""
    kind: str = ""
    name: str = ""
    selector: str = ""
    # What it names is known not to exist, so that is no misspelling.
    orphaned: bool = False

    @property
    def target(self) -> Target:
        return Target(self.namespace, self.kind, self.name, self.selector)


class ObjectiveEntry(_Targeting, kw_only=True):
    objective: str

    @property
    def subject(self) -> str:
        return f"the objective of {self.target}"


class ExemptionEntry(_Targeting, kw_only=True):
    """It has no author: that is whoever imports it."""

    reason: str
    until: date

    @property
    def subject(self) -> str:
        return f"the exemption of {self.target}"


def exported_objectives(actor: Actor, cluster: Cluster) -> list[ObjectiveEntry]:
    return [
        ObjectiveEntry(**row.target._asdict(), orphaned=row.status == "orphaned", objective=row.line)
        for row in objectives.listed(actor, cluster.name)
    ]


def exported_exemptions(actor: Actor, cluster: Cluster) -> list[ExemptionEntry]:
    return [
        ExemptionEntry(**row.target._asdict(), orphaned=row.status == "orphaned", reason=row.reason, until=row.last_day)
        for row in exemptions.listed(actor, cluster.name)
    ]


class Importer:
    """Stores one file's entries, and remembers their rows, so that the others can be pruned."""

    def __init__(self, actor: Actor, cluster: Cluster, snapshot: Snapshot, name_check: NameCheck) -> None:
        self._actor = actor
        self._cluster = cluster
        self._snapshot = snapshot
        self._name_check = name_check
        self._in_file: set[Objective | Exemption] = set()

    def store(self, entry: ObjectiveEntry | ExemptionEntry) -> bool:
        """Returns whether the entry changed anything."""
        actor, cluster, target = self._actor, self._cluster, targets.canonical(entry.target)
        actor.require(Role.OPERATOR, cluster.name, target.namespace)
        model = Objective if isinstance(entry, ObjectiveEntry) else Exemption
        is_known = entry.orphaned or model.objects.filter(cluster=cluster.name, **target._asdict()).exists()
        # Names that were accepted once are not doubted again at every run of a pipeline.
        name_check = NameCheck(insist=True) if is_known else self._name_check
        target = targets.checked(actor, cluster, self._snapshot, target, name_check, may_be_absent=True)
        row: Objective | Exemption
        if isinstance(entry, ObjectiveEntry):
            row, changed = objectives.store(actor, cluster, self._snapshot, target, entry.objective, self._name_check)
        elif exemptions.has_ended(entry.until):
            self._name_check.warnings.append(f"Left out {entry.subject}, which expired after {entry.until}.")
            return False
        else:
            row, changed = exemptions.store(actor, cluster, target, entry.reason, entry.until)
        if row in self._in_file:
            raise Invalid("It is in the file twice.")
        self._in_file.add(row)
        return changed

    def _is_left_over(self, row: Objective | Exemption) -> bool:
        return row not in self._in_file and self._actor.can(Role.OPERATOR, row.cluster, row.namespace)

    def prune_objectives(self) -> list[str]:
        """Deletes those that the file leaves out and the actor may delete, and returns a sentence for each."""
        left_over = [row for row in objectives.listed(self._actor, self._cluster.name) if self._is_left_over(row)]
        for row in left_over:
            objectives.discard(self._actor, row)
        return [f"Deleted the objective of {row.subject}." for row in left_over]

    def prune_exemptions(self) -> list[str]:
        left_over = [row for row in exemptions.listed(self._actor, self._cluster.name) if self._is_left_over(row)]
        for row in left_over:
            exemptions.discard(self._actor, row)
        return [f"Ended the exemption of {row.subject}." for row in left_over]
