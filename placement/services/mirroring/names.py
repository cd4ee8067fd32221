"""Catches a namespace, zone or label that matches nothing, with which a guard, grant or default silently does nothing.

Such a name may be one that is yet to come, so only a plain misspelling is refused, and the rest get a warning.
Only what the actor may see counts as known: neither a suggestion nor the lack of one gives another name away.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from placement.engine.cluster import selectors, typos, wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import syntax
from placement.engine.constraints.policy import Policy
from placement.models import Cluster, Namespace, Role, Workload
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.mirroring import mirror

# Finding the nearest name is slow, and nobody reads more.
_MOST_DOUBTS = 50


@dataclass(frozen=True)
class Doubt:
    """A name that matches nothing. `field` and `part` say where it was given, as those of a ServiceError do."""

    message: str
    is_misspelt: bool
    field: str
    part: str = ""


class Misspelt(Invalid):
    """Names are plain misspellings of known ones. Insisting gets them accepted."""

    code = "misspelt"
    doubts: Sequence[Doubt] = ()


@dataclass
class NameCheck:
    """Given to a service that takes names: whether the caller insists on them, and afterwards what to warn of."""

    insist: bool = False
    warnings: list[str] = field(default_factory=list)

    def review(self, doubts: Sequence[Doubt], accepted: Collection[Doubt] = ()) -> None:
        """Raises Misspelt, or notes the warnings. `accepted` are the doubts about what is stored already."""
        misspelt = [doubt for doubt in doubts if doubt.is_misspelt and doubt not in accepted]
        if misspelt and not self.insist:
            message = " ".join(doubt.message for doubt in misspelt)
            error = Misspelt(f"{message} Correct it, or insist on it.", misspelt[0].field, misspelt[0].part)
            error.doubts = misspelt
            raise error
        self.warnings += [doubt.message for doubt in doubts if doubt.message not in self.warnings]


def _doubts(names: Iterable[str], known: Collection[str], sentence: str, field: str, part: str = "") -> list[Doubt]:
    """Returns a doubt for each name that is not known. The name takes the place of {} in the sentence."""
    unknown = [name for name in dict.fromkeys(names) if name not in known]
    doubts = []
    for name in unknown[:_MOST_DOUBTS]:
        meant = typos.plainly_meant(name, known)
        hint = f" Did you mean {meant}?" if meant else wording.did_you_mean(name, known)
        doubts.append(Doubt(sentence.replace("{}", name) + hint, bool(meant), field, part))
    return doubts


def of_namespaces(actor: Actor, cluster: str, names: Iterable[str], field: str, part: str = "") -> list[Doubt]:
    """Checks namespaces against one cluster or, if `cluster` is blank, all of them. A blank name stands for all."""
    wanted = [name for name in names if name]
    if not wanted:
        return []
    within = {"cluster": cluster} if cluster else {}
    # A mirror may lack the Namespaces themselves, and a namespace may have no workload.
    pairs = set(Namespace.objects.filter(**within).values_list("cluster_id", "name"))
    pairs |= set(Workload.objects.filter(**within).order_by().values_list("cluster_id", "namespace").distinct())
    known = {namespace for cluster_name, namespace in pairs if actor.can(Role.VIEWER, cluster_name, namespace)}
    limit = "" if actor.can(Role.VIEWER, cluster) else " that you may see"
    return _doubts(wanted, known, f"There is no namespace {{}} in {cluster or 'any cluster'}{limit}.", field, part)


def of_absent_workload(actor: Actor, cluster: str, snapshot: Snapshot, key: Key, field: str) -> list[Doubt]:
    """Checks the key of a workload that does not exist. Raises Invalid if none could have it."""
    for part, text in key._asdict().items():
        longest = Workload._meta.get_field(part).max_length  # type: ignore[union-attr]
        if not re.fullmatch(rf"[A-Za-z0-9][-A-Za-z0-9.:_]{{0,{(longest or 1) - 1}}}", text):
            raise Invalid(f"{text[:80]!r} cannot be a workload's {part}.", field)
    if doubts := of_namespaces(actor, cluster, [key.namespace], field):
        return doubts
    known = [f"{other.kind.lower()}/{other.name}" for other in snapshot.workloads if other.namespace == key.namespace]
    return _doubts([f"{key.kind.lower()}/{key.name}"], known, f"There is no {{}} in namespace {key.namespace}.", field)


def of_zones(cluster: Cluster, names: Iterable[str], field: str) -> list[Doubt]:
    """A zone is known if it has nodes, is declared, or is offered by a pool."""
    known = {*cluster.zones.exclude(name="").values_list("name", flat=True), *cluster.declared_zones}
    # The zones of a pool that has just been stated have no rows yet.
    for stated in cluster.stated_pools:
        known.update(stated.get("zones", ()))
    return _doubts(names, known, f"There is no zone {{}} in {cluster.name}.", field)


def of_pool(cluster: Cluster, name: str, known: Collection[str], field: str) -> list[Doubt]:
    return _doubts([name], known, f"No node of {cluster.name} is in a pool {{}}.", field)


def of_places(cluster: Cluster, policy: Policy, field: str) -> list[Doubt]:
    """Checks the zones and regions that a policy names."""
    regions = set(cluster.regions.values_list("name", flat=True))
    wanted_zones = [*(policy.zones or ()), *(policy.prefer_zones or ())]
    return [
        *of_zones(cluster, wanted_zones, field),
        *_doubts(policy.regions or (), regions, f"There is no region {{}} in {cluster.name}.", field),
    ]


def of_selector(actor: Actor, cluster: Cluster, text: str, field: str, part: str = "") -> list[Doubt]:
    """Checks each label of a well-formed selector, since a misspelt `tier!=db` matches too much and not nothing."""
    selector = syntax.label_selector("selector", text)
    if not selector:
        return []
    label_sets = _labels_of_workloads(actor, cluster)
    values_by_key: defaultdict[str, set[str]] = defaultdict(set)
    for label_set in label_sets:
        for key, value in label_set.items():
            values_by_key[key].add(value)
    nobody = "No workload" if actor.can(Role.VIEWER, cluster.name) else "No workload that you may see"
    keys = [requirement.key for requirement in selector]
    doubts = _doubts(keys, values_by_key, f"{nobody} has the label {{}}.", field, part)
    for requirement in selector:
        if values := values_by_key.get(requirement.key):
            doubts += _doubts(
                requirement.values, values, f"{nobody} has the label {requirement.key}={{}}.", field, part
            )
    if not doubts and not any(selectors.matches(selector, label_set) for label_set in label_sets):
        doubts.append(Doubt(f"{nobody} matches all of {selectors.describe(selector)}.", False, field, part))
    return doubts


def _labels_of_workloads(actor: Actor, cluster: Cluster) -> list[Mapping[str, str]]:
    label_sets: list[Mapping[str, str]] = []
    for workload in mirror.load(cluster).workloads.values():
        if actor.can(Role.VIEWER, cluster.name, workload.namespace):
            pod_labels = workload.template.labels if workload.template else {}
            label_sets.append(pod_labels | workload.labels)
    return label_sets
