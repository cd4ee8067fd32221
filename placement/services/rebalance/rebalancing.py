"""The job that carries a plan out, checking every move again on fresh data."""

import time
from collections import Counter, deque

from django.conf import settings
from msgspec.structs import replace

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.reasons import Reason
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import zone_info
from placement.engine.rebalance import impacts
from placement.engine.rebalance import plan as planner
from placement.engine.rebalance.guards import Guards, Obstacle, ObstacleCode, Spent
from placement.engine.rebalance.moves import Mover, Option
from placement.engine.scheduler.state import ClusterState
from placement.models import Job, Plan, Step
from placement.models.job_data import MoveData, MovedWorkload, RebalanceArguments, RebalanceResult, StepAction
from placement.services.base import jobs
from placement.services.base.jobs import Outcome, Run
from placement.services.mirroring import sync, upkeep
from placement.services.rebalance import accounting, holds, moving, plans, schedules
from placement.services.rebalance.holds import HoldCode
from placement.services.rebalance.moving import Flight

MOST_IN_FLIGHT = 10
# Plan-time obstacles that other workloads' moves can lift.
_MAY_LIFT = (ObstacleCode.NO_ROOM, ObstacleCode.WOULD_NOT_HELP)
# The cause may be the zone's or the cluster's, and would then cost every other workload a pod too.
_HALTING = (ObstacleCode.REPLACEMENT_PENDING, ObstacleCode.NEVER_READY, ObstacleCode.NO_NODE_CAME)
# A workload's status can show these for a moment after one of its own moves.
_SETTLING = (ObstacleCode.NOT_READY, ObstacleCode.ROLLING_OUT)
_MOST_FAILURES_QUOTED = 3


def run(handle: Run) -> Outcome:
    """Carries out the job's plan. A scheduled job makes its plan first, and may end there."""
    plan_or_outcome = Plan.objects.filter(job=handle.job).first() or schedules.plan_run(handle)
    if isinstance(plan_or_outcome, Outcome):
        return plan_or_outcome
    plans.require_valid_for_job(plan_or_outcome, handle.job)
    return _Rebalance(handle, plan_or_outcome).run()


def account(job: Job, failure: Outcome) -> Outcome:
    """Adds what the job had done to an outcome that `run` did not get to make, as after the loss of the cluster."""
    plan = Plan.objects.filter(job=job).first()
    if plan is None or not job.steps.exists():
        return failure
    steps = list(job.steps.filter(action=StepAction.MOVE))
    skips = {skip.key: skip for skip in plans.skips_of(plan)}
    unmade = _planned_moves(plan) - Counter(step.key for step in steps if step.state == Job.State.SUCCEEDED)
    for key in unmade:
        skips[key] = planner.Skip.of(key, Obstacle(ObstacleCode.STOPPED, "The job ended first."))
    result = accounting.result_of(steps, [skips[key] for key in sorted(skips)], workloads=[])
    return Outcome(failure.state, f"{accounting.summary(result)} {failure.message}", failure.result | result.stored())


def _planned_moves(plan: Plan) -> Counter[Key]:
    return Counter(Key(move.namespace, move.kind, move.name) for move in plans.moves_of(plan))


def _count_succeeded(steps: list[Step]) -> int:
    return sum(step.state == Job.State.SUCCEEDED for step in steps)


class _Rebalance:
    """One attempt at a job. It takes up the moves that earlier attempts recorded as steps."""

    def __init__(self, handle: Run, plan: Plan) -> None:
        self.handle = handle
        self.plan = plan
        self.guards = plans.stored_guards(plan.guards)
        self.arguments = RebalanceArguments.read(handle.job.arguments)
        self.planned_moves = _planned_moves(plan)
        moves = plans.moves_of(plan)
        # Karpenter sizes a node to its pod, so moves that were to share one may each need their own.
        self.most_nodes_shown = sum(move.new_node is not None for move in moves)
        # These were promised a surge, and get it even if room has come free since.
        self.only_surged = set(self.planned_moves) - {
            Key(move.namespace, move.kind, move.name) for move in moves if not move.new_node
        }
        self.obstacles = {skip.key: Obstacle(skip.code, skip.reason, skip.fields) for skip in plans.skips_of(plan)}
        # The workloads that may still get a move.
        self.queue = deque(self._workloads_to_try())
        self.flights: list[Flight] = []
        self.refused_since: dict[Key, float] = {}
        # Why no more moves are started; None until then.
        self.halt_reason: Reason | None = None
        self._resume_recorded_moves()

    def _workloads_to_try(self) -> list[Key]:
        """Returns the workloads with planned moves and, if nobody reviewed the plan, those that the moves may free."""
        keys = list(self.planned_moves)
        if keys and not self.arguments.reviewed:
            for key, obstacle in self.obstacles.items():
                if obstacle.code in _MAY_LIFT and key not in self.planned_moves:
                    keys.append(key)
        return keys

    def _resume_recorded_moves(self) -> None:
        for step in self._move_steps():
            move = MoveData.read(step.data)
            if step.state == Job.State.RUNNING:
                self.flights.append(Flight(self.handle, step, self.guards))
            elif move.code:
                self._give_up(step.key, Obstacle(move.code, step.message, move.fields or {}))

    def _move_steps(self) -> list[Step]:
        return list(self.handle.job.steps.filter(action=StepAction.MOVE))

    def _give_up(self, key: Key, obstacle: Obstacle) -> None:
        """Makes no more moves of the workload, and keeps the reason for the job's result."""
        self.obstacles[key] = obstacle
        self.refused_since.pop(key, None)
        if key in self.queue:
            self.queue.remove(key)
        self.handle.unlock(key)
        if obstacle.code in _HALTING:
            message = "A replacement did not come up, so no more moves were started."
            self.halt_reason = Reason(HoldCode.MOVE_FAILED, message)

    def run(self) -> Outcome:
        progressed_at = time.monotonic()
        while self.flights or (self.queue and not self.halt_reason):
            snapshot = self._fresh_snapshot()
            ended = self._advance_flights(snapshot)
            self.halt_reason = self.halt_reason or self._reason_to_stop()
            launched = self._may_launch(ended) and self._launch_one(snapshot)
            if launched or ended:
                progressed_at = time.monotonic()
            done = _count_succeeded(self._move_steps())
            if self.flights or self.refused_since:
                planned = wording.plural(len(self.plan.moves), "planned move")
                self.handle.say(f"{done} of {planned} done, {len(self.flights)} under way.", done, len(self.plan.moves))
                self.handle.pause(jobs.pause_after(time.monotonic() - progressed_at))
        return self._outcome()

    def _fresh_snapshot(self) -> Snapshot:
        snapshot = sync.fresh(self.handle.cluster)
        # Pods that are told their zone do not start until we do so, and there may be no server to poll.
        if any(zone_info.missing_annotations(snapshot)):
            upkeep.do_within(self.handle, snapshot)
        return snapshot

    def _advance_flights(self, snapshot: Snapshot) -> list[Flight]:
        """Advances every move under way, and returns those that have ended."""
        ended = [flight for flight in self.flights if flight.advance(snapshot)]
        for flight in ended:
            self.flights.remove(flight)
            if flight.obstacle:
                self._give_up(flight.step.key, flight.obstacle)
        return ended

    def _reason_to_stop(self) -> Reason | None:
        if self.handle.cancelled:
            return Reason(HoldCode.CANCELLED, "Cancelled.")
        if plans.has_outlived_plan(self.handle.job):
            return Reason(HoldCode.PLAN_EXPIRED, plans.OUTLIVED)
        self.handle.cluster.refresh_from_db()
        return holds.of_run(self.handle)

    def _may_launch(self, just_ended: list[Flight]) -> bool:
        if self.halt_reason or len(self.flights) >= MOST_IN_FLIGHT:
            return False
        # Until a replacement is bound, the room that it counts on looks free to every other move.
        if any(flight.needs_room for flight in self.flights):
            return False
        # A surge that was just taken back has changed the cluster since the snapshot.
        return not any(flight.obstacle for flight in just_ended)

    def _launch_one(self, snapshot: Snapshot) -> bool:
        """Starts a move of the first queued workload that can have one, and returns whether there was any."""
        state = ClusterState(snapshot)
        planner.reserve_for_waiting_pods(state)
        steps = self._move_steps()
        held = plans.held(self.plan.cluster, self.handle.job, draining=bool(self.plan.drained_zone))
        spent = self._spent(steps)
        moves_made = Counter(step.key for step in steps)
        stuck: dict[Key, Obstacle] = {}
        needing_nodes: dict[Key, Option] = {}
        for key in list(self.queue):
            if self._depends_on_a_flight(state, key):
                continue
            found = self._next_move(state, key, spent, moves_made[key], held.get(key))
            if isinstance(found, Option):
                found = self._lock(key) or found
            if isinstance(found, Option):
                if found.new_node:
                    needing_nodes[key] = found
                elif self._launch(state, key, found):
                    return True
            elif found.code in planner.NOTHING_TO_DO:
                self._give_up(key, found)
            elif moves_made[key] and found.code in _SETTLING and self._may_wait(key):
                continue
            else:
                stuck[key] = found
                self.queue.remove(key)
                self.queue.append(key)
        # Only with nothing under way is it certain that no room or budget is about to come free.
        if not self.flights and any(self._launch(state, key, option) for key, option in needing_nodes.items()):
            return True
        if not self.flights and len(stuck) == len(self.queue):
            for key, obstacle in stuck.items():
                self._give_up(key, obstacle)
        return False

    def _spent(self, steps: list[Step]) -> Spent:
        spent = Spent()
        for step in steps:
            move = MoveData.read(step.data)
            spent.count(step.namespace, move.from_node)
            if move.new_node:
                spent.new_nodes |= {f"for step {step.pk}"}
        spent.in_last_hour = plans.moves_in_last_hour(self.plan.cluster)
        return spent

    def _guards_for(self, key: Key) -> Guards:
        return replace(self.guards, surge=True) if key in self.only_surged else self.guards

    def _depends_on_a_flight(self, state: ClusterState, key: Key) -> bool:
        """Returns whether a move under way is this workload's own, or changes where its pods would land."""
        flying = {flight.step.key for flight in self.flights}
        return key in flying or any(planner.depend_on_each_other(state, key, other) for other in flying)

    def _lock(self, key: Key) -> Obstacle | None:
        """Locks the workload for this job, or returns the obstacle if another job holds it."""
        holder = self.handle.lock(key)
        return None if holder == self.handle.job else plans.busy(holder.pk)

    def _launch(self, state: ClusterState, key: Key, option: Option) -> bool:
        """Returns whether the move has started. A refused workload stays queued only while the refusal may pass."""
        workload = state.snapshot.workloads[key]
        step_or_refusal = moving.launch(self.handle, state, workload, option, self._guards_for(key))
        if isinstance(step_or_refusal, Step):
            self.refused_since.pop(key, None)
            self.flights.append(Flight(self.handle, step_or_refusal, self.guards))
            return True
        refusal = step_or_refusal
        # Some webhooks deny an eviction and restart the pod themselves, which must not happen at every run.
        if refusal.code == ObstacleCode.DENIED and self.arguments.schedule is not None:
            plans.back_off(self.plan.cluster, key, refusal.message)
        if refusal.code not in moving.PASSING or not self._may_wait(key):
            self._give_up(key, refusal)
        return False

    def _may_wait(self, key: Key) -> bool:
        """Returns whether there is patience left for the workload. The first call starts its clock."""
        refused_since = self.refused_since.setdefault(key, time.monotonic())
        return time.monotonic() - refused_since < float(settings.BUDGET_PATIENCE_SECONDS)

    def _next_move(
        self, state: ClusterState, key: Key, spent: Spent, moves_made: int, held: Obstacle | None
    ) -> Option | Obstacle:
        workload = state.snapshot.workloads.get(key)
        if workload is None:
            return Obstacle(ObstacleCode.CHANGED, "The workload no longer exists.")
        guards = self._guards_for(key)
        mover = planner.mover_for(state, workload, guards, spent, time.time(), held, self.plan.drained_zone)
        if not isinstance(mover, Mover):
            return mover
        options = mover.best_moves(most=1)
        if not options:
            return mover.obstacle()
        most_moves = self.planned_moves[key] if self.arguments.reviewed else 2 * workload.replicas
        if moves_made >= most_moves:
            return Obstacle(ObstacleCode.PLAN_DONE, "The plan's moves are made, and more would help. Plan again.")
        if options[0].new_node and self.arguments.reviewed and len(spent.new_nodes) >= self.most_nodes_shown:
            return Obstacle(ObstacleCode.PLAN_DONE, "A move would take a node that the plan did not show. Plan again.")
        if self.arguments.schedule is not None:
            # A scheduled run goes on beyond its plan, and the cluster may have changed since that.
            impact = impacts.of_moves(state, [planner.describe(state, workload, options[0])])
            return impacts.obstacles(impact).get(key, options[0])
        return options[0]

    def _outcome(self) -> Outcome:
        snapshot = sync.fresh(self.handle.cluster)
        upkeep.do_within(self.handle, snapshot)
        steps = self._move_steps()
        halted = self.halt_reason.message if self.halt_reason else ""
        for key in self.queue:
            self.obstacles[key] = Obstacle(ObstacleCode.STOPPED, halted)
        result = self._result(snapshot, steps)
        failures = self._failures(steps)
        if failures:
            state = Job.State.FAILED
            details = [*failures[:_MOST_FAILURES_QUOTED], halted]
        elif self.halt_reason:
            state = Job.State.CANCELLED
            details = [halted]
        else:
            state = Job.State.SUCCEEDED
            details = [self._what_could_not_move()]
        message = " ".join([accounting.summary(result), *filter(None, details)])
        return Outcome(state, message, result.stored())

    def _result(self, snapshot: Snapshot, steps: list[Step]) -> RebalanceResult:
        workloads = []
        for key in dict.fromkeys(step.key for step in steps):
            zones = snapshot.distribution(snapshot.pods_of(key))
            workloads.append(MovedWorkload(namespace=key.namespace, kind=key.kind, name=key.name, zones=zones))
        skipped = [planner.Skip.of(key, self.obstacles[key]) for key in sorted(self.obstacles)]
        result = accounting.result_of(steps, skipped, workloads)
        result.reason = self.halt_reason or (None if result.moved else holds.why_no_moves(skipped))
        return result

    def _failures(self, steps: list[Step]) -> list[str]:
        """Returns the messages of the failed moves, then those of refused calls that left no failed step."""
        failed = [step.message for step in steps if step.state == Job.State.FAILED]
        refused = {obstacle.message for obstacle in self.obstacles.values() if obstacle.code == moving.CALL_REFUSED}
        return [*failed, *sorted(refused - set(failed))]

    def _what_could_not_move(self) -> str:
        blocking = [obstacle for obstacle in self.obstacles.values() if obstacle.code not in planner.NOTHING_TO_DO]
        if len(blocking) > 1:
            return f"{len(blocking)} workloads have pods that could not be moved."
        return blocking[0].message if blocking else ""
