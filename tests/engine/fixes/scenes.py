"""Shorthand for the tables of fixes."""

from placement.engine.cluster import labels
from placement.sandbox import manifests as m
from tests.engine.fixes.replaying import planned, replayed
from tests.support import snapshots
from tests.support.judging import at_rest


def deployment(placed, name="web", **more):
    return at_rest(snapshots.deployment(placed, name, **more))


def stateful_set(placed, name="web", **more):
    return at_rest(snapshots.stateful_set(placed, name, **more))


def sound(name="web", **more):
    return [m.sound_spread(name, **more), m.sound_spread(name, labels.HOSTNAME, hard=False)]


def owned(by, objects):
    by(objects[0])
    return objects


def remedies(*objects, nodes=None, **options):
    """The plan by name. Each plan is also taken step by step, must hold, and must leave nothing to do."""
    snapshot = snapshots.state_of(*(nodes or snapshots.nodes()), *objects).snapshot
    found = planned(snapshot, **options)
    end, faults = replayed(snapshot, found)
    assert faults == []
    assert not any(again.steps for again in planned(end, **options)), "A second run has steps."
    return {remedy.name: remedy for remedy in found}


def steps(remedy):
    """An edit as its line, and a move as "evict 2" or "surge 1"."""
    told = []
    for step in remedy.steps:
        told.append(step.constraints or f"{'surge' if step.guards.surge else 'evict'} {len(step.moves)}")
    return told


def advice(remedy, code):
    """The fields of each piece of advice on a finding that remains, by the advice's code."""
    remainder = next(remainder for remainder in remedy.remains if remainder.code == code)
    return {each.code: each.fields for each in remainder.advice}
