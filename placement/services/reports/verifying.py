"""Judges a cluster's workloads afresh against the loss of each zone. Nothing is stored, and no cluster changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from placement.engine.cluster import selectors
from placement.engine.cluster.objects import Key
from placement.engine.cluster.selectors import Selector
from placement.engine.constraints import syntax
from placement.engine.constraints.policy import PolicyError
from placement.engine.objectives.judge import Judge
from placement.engine.objectives.judgement import Judgement, Result
from placement.engine.predict.explain import Fix
from placement.engine.predict.providers import WEBHOOK_KINDS
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, Role
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.mirroring import mirror, missing, outlooks, unreadable
from placement.services.reports import forked_drills, judgements, verdict

_RANKS = {result: rank for rank, result in enumerate(Result)}


@dataclass
class Verification:
    cluster: Cluster
    verdict: verdict.Verdict
    # Those that were asked for: the down ones first, and then from the worst result to the best.
    judged: dict[Key, Judgement]
    # The workloads at the root of their dependencies, asked for or not.
    roots: dict[Key, Judgement]
    # Whether the data is too old or too incomplete for any pass.
    is_unusable: bool
    # Whether there were filters, and they let no workload through.
    matches_nothing: bool
    # What the judgement could not take into account.
    notes: list[str]
    # In the whole cluster.
    pods: int

    def passes(self, *, allow_unknown: bool = False) -> bool:
        if self.is_unusable or self.matches_nothing:
            return False
        return self.verdict.answer == "safe" or (allow_unknown and self.verdict.answer == "unknown")

    def rows(self, fixes: Mapping[Key, list[Fix]]) -> list[dict[str, Any]]:
        return judgements.rows(self.cluster.name, self.judged, fixes)


def parse_selector(text: str) -> Selector:
    try:
        return syntax.label_selector("selector", text)
    except PolicyError as error:
        raise Invalid(str(error), "selector") from error


def verify(
    actor: Actor,
    cluster: Cluster,
    namespaces: Sequence[str] = (),
    selector: Selector = (),
    *,
    stale: bool = False,
    may_fork: bool = False,
) -> Verification:
    """Judges the workloads that the actor may see and the filters let through, as the mirror has them.

    Every displaced pod competes for room, also those of the workloads that are left out. `stale` says that the caller
    has just failed to refresh the mirror, and `may_fork` that it is a command, with no other thread.
    """
    state = ClusterState(mirror.load(cluster))
    is_large = len(state.snapshot.pods) > settings.LARGE_CLUSTER_PODS
    drills = outlooks.just_drilled(state.snapshot)
    judge = Judge(state, drills or (forked_drills.of(state) if may_fork and is_large else None))
    seen: dict[Key, Judgement] = {}
    for key, judgement in judge.all().items():
        if actor.can(Role.VIEWER, cluster.name, key.namespace):
            seen[key] = judgements.seen_by(actor, cluster.name, judgement)

    keys = [key for key in seen if not namespaces or key.namespace in namespaces]
    if selector:
        workloads = state.snapshot.workloads
        keys = [key for key in keys if selectors.matches(selector, judge.chooser.labels_of(workloads[key]))]
    keys.sort(key=lambda key: (_RANKS[seen[key].result], not seen[key].down, key))
    judged = {key: seen[key] for key in keys}
    roots: dict[Key, Judgement] = {}
    for judgement in judged.values():
        roots.update((root, seen[root]) for root in judgement.roots if root in seen)

    unread = unreadable.visible(actor).filter(cluster=cluster)
    if namespaces:
        unread = unread.filter(namespace__in=["", *namespaces])
    stale = stale or cluster.stale
    counts = verdict.Counts.of(judged.values())
    found = verdict.of(cluster, counts, unread.count(), stale=stale)
    matches_nothing = not judged and bool(namespaces or selector)
    if matches_nothing and found.answer == "safe":
        found = verdict.unknown("no workload with an objective matches, so nothing was verified.")
    is_unusable = stale or bool(missing.essentials(cluster))
    return Verification(
        cluster, found, judged, roots, is_unusable, matches_nothing, notes(cluster), len(state.snapshot.pods)
    )


def notes(cluster: Cluster) -> list[str]:
    """Says which dependencies no judgement of this cluster can see."""
    unread = missing.never_read(cluster) if cluster.imported else cluster.missing_kinds
    sorts = " and ".join(kind.removesuffix("_webhooks") for kind in WEBHOOK_KINDS if kind in unread)
    if not sorts:
        return []
    cause = "are not in the file" if cluster.imported else "may not be read with these credentials"
    return [f"{sorts.capitalize()} webhook configurations {cause}, so one that would refuse new pods goes unseen."]
