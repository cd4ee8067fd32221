"""Whether and when every pod that a workload wants runs again, while the lost nodes stay down."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from placement.engine.cluster import pools, selectors
from placement.engine.cluster.kinds import Replacement
from placement.engine.cluster.objects import Key, Pod, Workload
from placement.engine.cluster.pools import NewNodes
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.rules import Value
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.predict import retries, timing
from placement.engine.predict.autoscaler_pods import Halt
from placement.engine.predict.collateral import Collateral
from placement.engine.predict.contention import Contest
from placement.engine.predict.providers import Provider
from placement.engine.predict.recovery import Recovery
from placement.engine.predict.refusals import Refusals
from placement.engine.predict.stranding import Failure, Stranding
from placement.engine.predict.ties import Ties
from placement.engine.predict.timing import Pace
from placement.engine.scheduler.no_growth import NoGrowth

_ROOM_IS_CONTESTED = "Room runs out, and other displaced pods may take the last of it first."
# The longest that a controller waits before it tries to create a refused pod again.
_LONGEST_RETRY_SECONDS = 1000


class Threat(Value, frozen=True):
    """What an outage's preemptions mean for every pod that may be a victim."""

    # The highest priority that a victim may have.
    ceiling: int
    # From the failure until a victim's successor has a node, whoever it is. None if one may find no node.
    placed_seconds: int | None = None
    # Whether that counts on new nodes.
    needs_new_nodes: bool = False
    # How many pods may preempt. Each takes its victims from one node.
    preemptors: int = 1


class Comeback(Value, frozen=True):
    """The part of a drill that an objective is judged on. It is stored, so that a poll need not drill."""

    # What it was worked out for. It no longer holds once one of these differs.
    lost: int = 0
    waiting: int = 0
    template_digest: str = ""

    # Why some pod does not run again while the dead Nodes stay, and once they have been deleted.
    causes: tuple[Failure, ...] = ()
    causes_if_nodes_deleted: tuple[Failure, ...] = ()
    # Whether each of those holds whatever `unknown` says.
    certain: bool = False
    certain_if_nodes_deleted: bool = False
    reason: str = ""
    unknown: tuple[str, ...] = ()

    # From the failure until the first and the last lost pod are ready again, if they find a node.
    first_seconds: int | None = None
    last_seconds: int | None = None
    # Instead of those: why the pods are replaced only once someone deletes the dead Nodes.
    waits_for_deletion: str = ""
    # None if its present pods do not show how long they took to start, which is then left out of the times.
    start_seconds: int | None = None

    # A webhook that refuses its new pods, for good or for a time, and the workloads behind that webhook.
    webhook: str = ""
    webhook_workloads: tuple[Key, ...] = ()
    # Set if it preempts others in some order of the pods. It is the same for all workloads that do.
    threat: Threat | None = None
    # How many of its pods on surviving nodes are preempted, and how many new pods it then has on a node in the end.
    preempted: int = 0
    replaced: int = 0
    # Whether its pods were spared, but may be preempted in another order and would then not be sure of a node.
    exposed: bool = False

    # The same without new nodes, if it is not sure of room that exists.
    standing: "Comeback | None" = None
    # The new nodes that its pods got. It may need some in another order of the pods, even if it got none in this.
    new_nodes: tuple[NewNodes, ...] = ()
    # Why no pool gives its stranded pods a node. The code is a NoGrowth.
    no_growth: Reason | None = None

    def known_causes(self, *, nodes_deleted: bool) -> tuple[Failure, ...]:
        """The causes, unless something that is not modelled may do away with them."""
        if nodes_deleted:
            return self.causes_if_nodes_deleted if self.certain_if_nodes_deleted or not self.unknown else ()
        return self.causes if self.certain or not self.unknown else ()


@dataclass
class Aftermath:
    """All that a drill has worked out about the displaced pods, from which each workload's comeback follows."""

    snapshot: Snapshot
    lost: Mapping[Key, list[Pod]]
    paces: Mapping[str, Pace]
    refusals: Refusals
    # These cover the pods that were Pending before, too.
    recoveries: Mapping[Key, Recovery]
    stranding: Mapping[Key, Stranding]
    stranding_if_nodes_deleted: Mapping[Key, Stranding]
    ties: Ties
    # For the room while the dead Nodes stay, and once they have been deleted.
    contest: Contest
    contest_if_nodes_deleted: Contest
    recoveries_if_nodes_deleted: Mapping[Key, Recovery]
    # The aftermath without new nodes, if this one has them.
    standing: "Aftermath | None" = None
    collateral: Collateral = field(default_factory=Collateral)
    halt: Halt = field(default_factory=Halt)
    _comebacks: dict[Key, Comeback] = field(default_factory=dict)

    @cached_property
    def short_of_standing_room(self) -> set[Key]:
        """The workloads of which some pod finds no node, in this order of the pods or in another."""
        return {*self.stranding, *self.contest.losers, *self.contest_if_nodes_deleted.losers}

    @property
    def touched_by_preemption(self) -> set[Key]:
        """The workloads that preempt, are preempted, or are exposed."""
        touched = {*self.collateral.preempting, *self.collateral.exposed}
        for recoveries in (self.recoveries, self.recoveries_if_nodes_deleted) if touched else ():
            touched.update(key for key, recovery in recoveries.items() if recovery.victims)
        return touched & self.snapshot.workloads.keys()

    @cached_property
    def _seconds_until_victims_are_gone(self) -> int:
        """Counts from the failure. Pods that are replaced only once the dead Nodes are deleted preempt only then."""
        preempting = self.collateral.preempting
        workloads = [self.snapshot.workloads[key] for key in preempting if key in self.snapshot.workloads]
        created = max((self._own_times(workload)[1] or 0 for workload in workloads), default=0)
        # A victim's successor may preempt in its turn.
        chain = len({how.ceiling for how in preempting.values()})
        return created + chain * max(how.grace_seconds for how in preempting.values())

    @cached_property
    def _threat(self) -> Threat:
        recoveries = self.recoveries_if_nodes_deleted
        preemptors = sum(len(recoveries[key].created) if key in recoveries else 1 for key in self.collateral.preempting)
        if not self.collateral.returns:
            return Threat(self.collateral.ceiling, preemptors=preemptors)
        arrival = max(pool.arrival_seconds for pool in self.snapshot.growing_pools) if self.standing else 0
        return Threat(
            self.collateral.ceiling, self._seconds_until_victims_are_gone + arrival, bool(self.standing), preemptors
        )

    def is_back_unaided(self, key: Key) -> bool:
        if key not in self.lost:
            return False
        comeback = self._comeback(self.snapshot.workloads[key])
        return not comeback.causes and not comeback.unknown and comeback.last_seconds is not None

    def _halt_reason(self, key: Key) -> Reason | None:
        return (
            Reason(NoGrowth.STOPPED, self.halt.reason)
            if self.halt.certain and key in self.short_of_standing_room
            else None
        )

    def _counts_on_growth(self, key: Key) -> bool:
        standing = self.standing
        return standing is not None and not standing.short_of_standing_room.isdisjoint(
            (key, *self.ties.leaders_of(key))
        )

    def doubt_about_growth(self, key: Key) -> list[str]:
        if not self._counts_on_growth(key):
            return []
        return [*self.contest.doubts.get(key, ()), *([self.halt.reason] if self.halt.reason else [])]

    def _wait_for_nodes(self, workload: Workload) -> int:
        """Returns how long its pods may wait for new nodes. Those that start in order wait one after another."""
        if not self._counts_on_growth(workload.key):
            return 0
        needed = pools.needed_by(self.snapshot.growing_pools, self.recoveries.get(workload.key, Recovery()).placed)
        slowest = max(pool.arrival_seconds for pool in self.snapshot.growing_pools)
        displaced = len(self.lost.get(workload.key, ())) + len(self.recoveries.get(workload.key, Recovery()).victims)
        turns = displaced if workload.strategy.ordered else 1
        return turns * max((new.seconds for new in needed), default=slowest)

    def of(self, key: Key) -> Comeback:
        if key not in self._comebacks:
            self._comebacks[key] = self._comeback(self.snapshot.workloads[key])
        return self._comebacks[key]

    def _comeback(self, workload: Workload) -> Comeback:
        key = workload.key
        pods = self.snapshot.pods_of(key)
        recovery = self.recoveries.get(key, Recovery())
        stranding = self.stranding.get(key, Stranding())
        if_deleted = self.stranding_if_nodes_deleted.get(key, stranding)
        is_refused = key in self.refusals.for_good
        reason, unknown = recovery.reason, [*recovery.unknown, *self.doubt_about_growth(key)]
        if_deleted_recovery = self.recoveries_if_nodes_deleted.get(key, recovery)
        unknown += if_deleted_recovery.unknown if self.standing else ()
        causes, causes_if_deleted = list(stranding.causes), list(if_deleted.causes)
        if len(if_deleted_recovery.successors) < len(if_deleted_recovery.victims):
            causes.append(Failure.NO_ROOM)
            causes_if_deleted.append(Failure.NO_ROOM)
        for needed in (key, *self.ties.leaders_of(key)):
            if needed in self.contest.losers:
                causes.append(Failure.NO_ROOM)
                reason = reason or _ROOM_IS_CONTESTED
                unknown += self.contest.losers[needed]
            if needed in self.contest_if_nodes_deleted.losers:
                causes_if_deleted.append(Failure.NO_ROOM)
        if key in self.refusals.unknown:
            unknown.append(self.refusals.unknown[key])
        webhook = self.refusals.for_good.get(key) or self._webhook_that_may_stay_dark(key)
        if webhook:
            causes.append(Failure.DEPENDENCY)
            causes_if_deleted.append(Failure.DEPENDENCY)
            reason = f"{refused_by(webhook)} {reason}".strip()
        webhook = webhook or next(iter(self.refusals.meanwhile.get(key, ())), None)
        start = timing.start_seconds(pods)
        first, last, waits = self._times(workload, start or 0)
        if last is not None and (preempting := self.collateral.preempting.get(key)):
            last += preempting.grace_seconds
        if recovery.victims and not waits:
            last = max(last or 0, self._seconds_until_victims_are_gone + (start or 0))
        if last is not None:
            last += self._wait_for_nodes(workload)
        return Comeback(
            lost=len(self.lost.get(key, ())),
            waiting=sum(not pod.node for pod in pods),
            template_digest=workload.template_digest,
            causes=tuple(dict.fromkeys(causes)),
            causes_if_nodes_deleted=tuple(dict.fromkeys(causes_if_deleted)),
            certain=stranding.certain or is_refused,
            certain_if_nodes_deleted=if_deleted.certain or is_refused,
            reason=reason,
            unknown=tuple(dict.fromkeys(unknown)),
            first_seconds=first,
            last_seconds=last,
            waits_for_deletion=waits,
            start_seconds=start,
            webhook=webhook.name if webhook else "",
            webhook_workloads=webhook.workloads if webhook else (),
            threat=self._threat if key in self.collateral.preempting else None,
            preempted=len(if_deleted_recovery.victims),
            replaced=len(if_deleted_recovery.placed) if if_deleted_recovery.victims else 0,
            exposed=key in self.collateral.exposed,
            no_growth=if_deleted.no_growth or stranding.no_growth or self._halt_reason(key),
            standing=self.standing.of(key) if self.standing and self._counts_on_growth(key) else None,
            new_nodes=pools.needed_by(self.snapshot.growing_pools, if_deleted_recovery.placed) if self.standing else (),
        )

    def _webhook_that_may_stay_dark(self, key: Key) -> Provider | None:
        """Returns a webhook that the workload waits for, and whose own pod is not sure of a node."""
        for webhook in self.refusals.meanwhile.get(key, ()):
            backend = self.refusals.returning[webhook]
            if backend in self.contest.losers or not self.recoveries[backend].placed or self.of(backend).unknown:
                return webhook
        return None

    def _times(self, workload: Workload, start: int) -> tuple[int | None, int | None, str]:
        """Returns when the first and the last replacement are ready, or else why they wait for the Nodes' deletion."""
        first, last, waits = self._own_times(workload)
        if first is None or last is None:
            return None, None, waits
        for leader in self.ties.leaders_of(workload.key):
            _, leaders_last, leader_waits = self._own_times(self.snapshot.workloads[leader])
            if leader_waits:
                return None, None, f"its pod affinity needs the pods of {leader}, which come back only then"
            last = max(last, leaders_last or 0)
        return first + start, last + start, ""

    def _own_times(self, workload: Workload) -> tuple[int | None, int | None, str]:
        """As `_times`, but until the replacements are created."""
        lost = self.lost.get(workload.key)
        if not lost or not workload.traits.is_replaced:
            return None, None, ""
        if waits := _why_not_replaced_unaided(self.snapshot, workload, lost):
            return None, None, waits
        firsts, lasts = [], []
        one_of_each_sort = {(self.snapshot.zone_of[pod.node], pod.spec): pod for pod in lost}
        for (zone, _), example in one_of_each_sort.items():
            pace, tolerated = self.paces[zone], timing.toleration_seconds(example)
            if tolerated is None:
                return None, None, "its pods tolerate an unreachable node for ever"
            if pace.last_tainted_seconds is None:
                return None, None, "the node controller stops evicting"
            firsts.append(pace.noticed_seconds + tolerated)
            lasts.append(pace.last_tainted_seconds + tolerated)
        refused_from = first = min(firsts)
        last = max(lasts)
        for webhook in self.refusals.meanwhile.get(workload.key, ()):
            backend = self.of(self.refusals.returning[webhook])
            if backend.first_seconds is None or backend.last_seconds is None:
                return None, None, f"{webhook.name} comes back only then"
            # The controller doubles its pause after each refusal, so it can be late by as long as it has waited.
            pause = min(max(backend.last_seconds - refused_from, 0), _LONGEST_RETRY_SECONDS)
            first, last = max(first, backend.first_seconds), max(last, backend.last_seconds + pause)
        return first, last, ""


def refused_by(webhook: Provider) -> str:
    return f"No replacement can be created: {webhook.name} has no pod left, and refuses new pods until it has."


def _why_not_replaced_unaided(snapshot: Snapshot, workload: Workload, lost: list[Pod]) -> str:
    """An evicted pod stays Terminating on its dead node, where it still holds its name, its volumes and its peers."""
    if workload.traits.replacement is Replacement.AFTER_DELETION:
        return f"a {workload.kind} does not replace a pod that is still Terminating"
    job = retries.job_of(snapshot, lost[0])
    if job and job.waits_for_pods_to_end:
        return "its Job waits for the pods to end"
    for pod in lost:
        for name in pod.claims:
            claim = snapshot.claims.get((pod.namespace, name))
            is_ephemeral = any(name == f"{pod.name}-{volume}" for volume, _ in pod.spec.ephemeral_volumes)
            if claim and (claim.single_node or claim.single_pod) and not is_ephemeral:
                return f"the dead node still holds claim {name}"
    if len(lost) == len(snapshot.pods_of(workload.key)):
        for term in lost[0].spec.rules.pod_terms:
            if not term.anti and not term.weight and selectors.matches(term.selector, lost[0].labels):
                return "its pod affinity ties new pods to those on the dead nodes"
    return ""
