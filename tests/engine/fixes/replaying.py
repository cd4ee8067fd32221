"""Takes a plan's steps one by one, each on a snapshot and a state that are built anew, and lists what does not hold."""

import dataclasses

import msgspec
from msgspec.structs import replace

from placement.engine.cluster import replicas
from placement.engine.cluster.snapshot import by_name
from placement.engine.constraints import line
from placement.engine.fixes import planning
from placement.engine.predict import trying
from placement.engine.scheduler.fit import fit
from placement.engine.scheduler.state import ClusterState
from tests.services.fixing import judge


def planned(snapshot, **options):
    return planning.plan(snapshot, planning.Request(**{"keys": list(snapshot.workloads), "now": 0, **options}))


def afresh(snapshot):
    """The same objects, with none of the lookups that the snapshot has kept."""
    return dataclasses.replace(snapshot)


def after_edit(snapshot, key, constraints, excused=()):
    state, workload = ClusterState(snapshot), snapshot.workloads[key]
    edited, judgement, _ = trying.try_edit(state, workload, line.parse(constraints))
    assert [refusal for refusal in judgement.refusals if refusal.code not in excused] == []
    return afresh(trying.snapshot_after(state, workload, edited))


def after_moves(snapshot, key, step):
    for move in step.moves:
        pods = dict(snapshot.pods)
        victim = pods.pop((move.namespace, move.pod))
        successor = replicas.replacement(snapshot, snapshot.workloads[key], victim)
        snapshot = afresh(snapshot.with_nodes_of([replace(successor, node=move.to_node)]))
        state = ClusterState(
            snapshot if step.guards.surge or move.new_node else dataclasses.replace(snapshot, pods=pods)
        )
        assert move.to_node in state.index.names(fit(state, successor).feasible), move
        successor = replace(successor, node=move.to_node, phase="Running", ready=True)
        snapshot = dataclasses.replace(snapshot, pods=pods | by_name([successor]))
    return snapshot


def after_steps(snapshot, key, steps):
    """Yields the snapshot after each step."""
    for step in steps:
        is_edit = step.action == "edit"
        snapshot = after_edit(snapshot, key, step.constraints) if is_edit else after_moves(snapshot, key, step)
        yield snapshot


def replayed(snapshot, remedies):
    """Returns the snapshot that the remedies leave, and their faults."""
    moments, faults = [judge.standings(snapshot)], []
    for remedy in remedies:
        for snapshot in after_steps(snapshot, remedy.key, remedy.steps):  # noqa: B020
            moments.append(judge.standings(snapshot))
        # The job verifies each workload before it starts on the next.
        unkept = judge.unkept(remedy.clears, remedy.eases, moments[-1][remedy.name])
        faults += [("promises unkept at first", f"{remedy.name}: {code}") for code in unkept]
    faults += judge.of_the_steps(msgspec.to_builtins(remedies), moments)
    return snapshot, faults
