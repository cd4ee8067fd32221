"""The job that carries a plan out, checking every move again on fresh data."""

import time
from collections import Counter, deque

import msgspec
from django.conf import settings

from placement.engine.cluster import wording
from placement.engine.cluster.objects import Key
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import zone_info
from placement.engine.rebalance import plan as planner
from placement.engine.rebalance.guards import Obstacle, Spent
from placement.engine.rebalance.moves import Mover, Option
from placement.engine.scheduler.state import ClusterState
from placement.models import Job, Plan, Step
from placement.services.base import jobs
from placement.services.base.jobs import Outcome, Run
from placement.services.mirroring import sync
from placement.services.rebalance import moving, plans, schedules
from placement.services.rebalance.moving import Flight

MOST_IN_FLIGHT = 10
# Plan-time obstacles that other workloads' moves can lift.
_MAY_LIFT = ("no-room", "would-not-help")
# The cause may be the zone's or the cluster's, and would then cost every other workload a pod too.
_HALTING = ("replacement-pending", "never-ready")


def run(handle: Run) -> Outcome:
    plan = Plan.objects.filter(job=handle.job).first() or schedules.plan_run(handle)
    return _Rebalance(handle, plan).run() if isinstance(plan, Plan) else plan


class _Rebalance:
    def __init__(self, handle: Run, plan: Plan) -> None:
        self.handle = handle
        self.plan = plan
        self.guards = plans.read_guards(plan.guards)
        self.reviewed = handle.job.arguments["reviewed"]
        self.planned = Counter(Key(each["namespace"], each["kind"], each["name"]) for each in plan.moves)
        self.obstacles = {
            Key(each["namespace"], each["kind"], each["name"]): Obstacle(each["code"], each["reason"])
            for each in plan.skipped
        }
        hopeful = [
            key for key, each in self.obstacles.items() if each.code in _MAY_LIFT and self.planned and not self.reviewed
        ]
        self.queue = deque(dict.fromkeys([*self.planned, *hopeful]))
        self.flights: list[Flight] = []
        self.refused_since: dict[Key, float] = {}
        self.halted = ""
        for step in self._moves():
            if step.state == Job.State.RUNNING:
                self.flights.append(Flight(handle, step, self.guards))
            elif "code" in step.data:
                self._give_up(step.key, Obstacle(step.data["code"], step.message))

    def _moves(self) -> list[Step]:
        return list(self.handle.job.steps.filter(action="move"))

    def _give_up(self, key: Key, obstacle: Obstacle) -> None:
        self.obstacles[key] = obstacle
        self.refused_since.pop(key, None)
        if key in self.queue:
            self.queue.remove(key)
        self.handle.unlock(key)
        if obstacle.code in _HALTING:
            self.halted = "A replacement did not come up, so no more moves were started."

    def run(self) -> Outcome:
        progressed_at = time.monotonic()
        while self.flights or (self.queue and not self.halted):
            snapshot = sync.fresh(self.handle.cluster)
            # Pods that are told their zone do not start until we do so, and there may be no server to poll.
            if any(zone_info.missing_annotations(snapshot)):
                snapshot = sync.fresh(self.handle.cluster, maintain=True)
            landed = [flight for flight in self.flights if flight.advance(snapshot)]
            for flight in landed:
                self.flights.remove(flight)
                if flight.obstacle:
                    self._give_up(flight.step.key, flight.obstacle)
            self.halted = self.halted or self._reason_to_stop()
            # Until a replacement is bound, the room that it counts on looks free to every other move.
            room_is_settled = not any(flight.needs_room for flight in self.flights)
            may_launch = not self.halted and room_is_settled and len(self.flights) < MOST_IN_FLIGHT
            # A surge that was just taken back has changed the cluster since the snapshot.
            if (may_launch and not any(each.obstacle for each in landed) and self._launch_one(snapshot)) or landed:
                progressed_at = time.monotonic()
            done = sum(step.state == Job.State.SUCCEEDED for step in self._moves())
            if self.flights or self.refused_since:
                planned = wording.plural(len(self.plan.moves), "planned move")
                self.handle.say(f"{done} of {planned} done, {len(self.flights)} under way.", done, len(self.plan.moves))
                self.handle.pause(jobs.pause_after(time.monotonic() - progressed_at))
        return self._outcome()

    def _reason_to_stop(self) -> str:
        if self.handle.cancelled:
            return "Cancelled."
        self.handle.cluster.refresh_from_db()
        return plans.PAUSED if self.handle.cluster.paused else schedules.reason_to_stop(self.handle)

    def _launch_one(self, snapshot: Snapshot) -> bool:
        state = ClusterState(snapshot)
        planner.reserve_for_waiting_pods(state)
        steps, held = self._moves(), plans.held(self.plan.cluster, self.handle.job)
        spent = Spent()
        for step in steps:
            spent.count(step.namespace, step.data["from_node"])
        spent.in_last_hour = plans.moves_in_last_hour(self.plan.cluster)
        made = Counter(step.key for step in steps)
        flying = {flight.step.key for flight in self.flights}
        stuck: dict[Key, Obstacle] = {}
        for key in list(self.queue):
            if any(key == other or planner.depend_on_each_other(state, key, other) for other in flying):
                continue
            found = self._next_move(state, key, spent, made[key], held.get(key))
            if isinstance(found, Option) and (holder := self.handle.lock(key)) != self.handle.job:
                found = Obstacle("busy", f"Job {holder.pk} is working on it.")
            if isinstance(found, Option):
                launched = moving.launch(self.handle, state, snapshot.workloads[key], found, self.guards)
                if isinstance(launched, Step):
                    self.refused_since.pop(key, None)
                    self.flights.append(Flight(self.handle, launched, self.guards))
                    return True
                found = launched
                # Some webhooks deny an eviction and restart the pod themselves, which must not happen at every run.
                if found.code == "denied" and "schedule" in self.handle.job.arguments:
                    plans.back_off(self.plan.cluster, key, found.message)
                if found.code not in moving.PASSING or not self._may_wait(key):
                    self._give_up(key, found)
            elif found.code in planner.NOTHING_TO_DO:
                self._give_up(key, found)
            elif not (made[key] and found.code in ("not-ready", "rolling-out") and self._may_wait(key)):
                stuck[key] = found
                self.queue.remove(key)
                self.queue.append(key)
        # Only with nothing under way is it certain that no room or budget is about to come free.
        if not self.flights and len(stuck) == len(self.queue):
            for key, obstacle in stuck.items():
                self._give_up(key, obstacle)
        return False

    def _may_wait(self, key: Key) -> bool:
        return time.monotonic() - self.refused_since.setdefault(key, time.monotonic()) < float(
            settings.BUDGET_PATIENCE_SECONDS
        )

    def _next_move(
        self, state: ClusterState, key: Key, spent: Spent, made: int, held: Obstacle | None
    ) -> Option | Obstacle:
        workload = state.snapshot.workloads.get(key)
        if workload is None:
            return Obstacle("changed", "The workload no longer exists.")
        mover = planner.mover_for(state, workload, self.guards, spent, time.time(), held, self.plan.drained_zone)
        if not isinstance(mover, Mover):
            return mover
        options = mover.best_moves(most=1)
        if not options:
            return mover.obstacle()
        if made >= (self.planned[key] if self.reviewed else 2 * workload.replicas):
            return Obstacle("plan-done", "The plan's moves are made, and more would help. Plan again.")
        return options[0]

    def _outcome(self) -> Outcome:
        snapshot = sync.fresh(self.handle.cluster, maintain=True)
        steps = self._moves()
        self.obstacles |= dict.fromkeys(self.queue, Obstacle("stopped", self.halted))
        moved = sum(step.state == Job.State.SUCCEEDED for step in steps)
        failures = [step.message for step in steps if step.state == Job.State.FAILED]
        failures += {each.message for each in self.obstacles.values() if each.code == moving.CALL_REFUSED} - {*failures}
        blocked = [each for each in self.obstacles.values() if each.code not in planner.NOTHING_TO_DO]
        parts = [f"Moved {wording.plural(moved, 'pod')}.", *failures[:3], self.halted]
        if blocked and not self.halted and not failures:
            parts.append(
                blocked[0].message
                if len(blocked) == 1
                else f"{len(blocked)} workloads have pods that could not be moved."
            )
        result = {
            "moved": moved,
            "skipped": [
                msgspec.to_builtins(planner.Skip.of(key, each)) for key, each in sorted(self.obstacles.items())
            ],
            "workloads": [
                {**key._asdict(), "zones": snapshot.distribution(snapshot.pods_of(key))}
                for key in dict.fromkeys(step.key for step in steps)
            ],
        }
        state = Job.State.FAILED if failures else Job.State.CANCELLED if self.halted else Job.State.SUCCEEDED
        return Outcome(state, " ".join(filter(None, parts)), result)
