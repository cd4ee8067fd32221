"""What alerts need to know of objectives beyond their findings: who falls with whom, and how a failure ended."""

from collections import defaultdict
from collections.abc import Collection
from operator import itemgetter

import msgspec

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.objectives.judgement import Judgement, Result
from placement.models import Cluster, Workload
from placement.services.base import database

_IDS_A_STATEMENT = 500


class Objectives:
    """A cluster's stored results. Whole judgements are read only for those that fail or that have an alert."""

    def __init__(self, cluster: Cluster, alerted: Collection[Key]) -> None:
        rows = Workload.objects.filter(cluster=cluster).exclude(result="").order_by()
        self._judgements: dict[Key, Judgement] = {}
        self._results: dict[Key, str] = {}
        wanted = []
        for pk, namespace, kind, name, result in rows.values_list("pk", *Key._fields, "result"):
            key = Key(namespace, kind, name)
            self._results[key] = result
            if result == Result.FAIL or key in alerted:
                wanted.append(pk)
        for start in range(0, len(wanted), _IDS_A_STATEMENT):
            some = rows.filter(pk__in=wanted[start : start + _IDS_A_STATEMENT])
            for row in database.values(some, *Key._fields, "judgement"):
                judgement = msgspec.convert(row.pop("judgement"), Judgement)
                self._judgements[Key(**row)] = judgement

        # The failing workloads that each root takes with it, and the failing members of each group.
        self.dependants: dict[Key, list[Key]] = defaultdict(list)
        self._members: dict[tuple[str, str], list[Key]] = defaultdict(list)
        for key, judgement in sorted(self._judgements.items(), key=itemgetter(0)):
            if judgement.result is Result.FAIL:
                for root in judgement.roots:
                    self.dependants[root].append(key)
                self._members[key.namespace, judgement.group].append(key)

    def is_unmet(self, key: Key) -> bool:
        """Whether it fails, if only through another workload, or its result is unknown."""
        return self._results.get(key) in (Result.FAIL, Result.UNKNOWN)

    def bound_to(self, key: Key) -> list[Key]:
        """The workload and the failing members of its group, any of whose rollouts can make it fail."""
        judgement = self._judgements.get(key)
        return [key, *self._members[key.namespace, judgement.group]] if judgement and judgement.group else [key]

    def fall_with(self, root: Key) -> str:
        """A sentence on the workloads that fail because of this one, or a blank."""
        dependants = self.dependants.get(root)
        return f"Failing with it: {wording.listed(map(str, dependants))}." if dependants else ""

    def how_it_ended(self, key: Key) -> str:
        judgement = self._judgements.get(key)
        if judgement is None:
            return "It has no objective now, as it is scaled to zero."
        if exemption := judgement.exemption:
            return f"{exemption.author} has exempted it until {exemption.until[:10]}: {exemption.reason}"
        return f"It meets {judgement.objective}. {judgement.why}"
