"""An intent holds all of an edit, and a workload is held against it by effect."""

import random

import pytest
from msgspec.structs import replace

from placement.engine.cluster import labels
from placement.engine.cluster.objects import FieldOwner
from placement.engine.constraints import effects, fields, intent, line, ownership
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import PolicyError
from placement.sandbox import manifests as m
from tests.support.snapshots import deployment, nodes, state_of, workload_in

SOUND = m.sound_spread("web")
HOSTS = m.spread("web", key=labels.HOSTNAME, hard=False)


def start(**manifest):
    state = state_of(*nodes(), *deployment("a1 b1", **manifest))
    return state, workload_in(state)


def after(state, workload, *lines):
    """The workload after the edits, and its intent."""
    meant = None
    for asked in map(line.parse, lines):
        edited = fields.with_placement(workload, edit(state, workload, asked).placement)
        workload, meant = edited, intent.of_edit(state, workload, edited, asked, meant)
    return workload, meant


@pytest.mark.parametrize(
    ("manifest", "earlier", "asked", "departure"),
    [
        ({}, [], "tags=disk=ssd", "tags=node.disk=ssd is not in place"),
        ({}, [], "tags=anti-pod.app=db", "tags=anti-pod.app=db is not in place"),
        ({"rules": [m.spread("other")]}, [], "spread=hard", "the zone rule differs in its selector"),
        ({"rules": [HOSTS]}, [], "hosts=soft", "the host rule differs in its selector"),
        ({"affinity": m.apart("web")}, [], "zone-anti-affinity=remove", "zone-anti-affinity=remove is not in place"),
        ({}, ["regions=eu"], "regions=all", "regions is eu, not all"),
        ({}, ["prefer-zones=a"], "prefer-zones=none", "prefer-zones is a, not none"),
        ({}, ["min-domains=3"], "min-domains=unset", "min-domains is 3, not unset"),
        ({}, ["scale-down=even"], "scale-down=default", "scale-down is even, not default"),
        ({}, ["expose-zone=on"], "expose-zone=off", "expose-zone is on, not off"),
        ({"rules": [m.spread("web", key="zone")]}, [], f"topology-key={labels.ZONE}", "topology-key is zone, not"),
        ({"rules": [SOUND, m.spread("web", hard=False)]}, [], "spread=soft max-skew=2", "max-skew=2 is not in place"),
    ],
)
def test_what_a_description_of_the_workload_would_lose_is_held(manifest, earlier, asked, departure):
    state, workload = start(**manifest)
    before, _ = after(state, workload, *earlier)
    edited, meant = after(state, before, asked)
    assert departure in intent.departures(state, before, meant)
    assert intent.departures(state, edited, meant) == ""
    assert intent.realised(state, before, meant).placement == edited.placement


def test_tags_add_up_and_one_that_is_replaced_is_dropped():
    state, workload = start()
    lines = "tags=disk=ssd,arch=arm,pod.app=db", "tags=disk=hdd,pod.app=cache"
    edited, meant = after(state, workload, *lines)
    assert line.split(meant.constraints)["tags"] == "node.arch=arm,node.disk=hdd,pod.app=cache"
    assert meant.also == ("tags=pod.app=db",)
    assert effects.are_equal(intent.realised(state, workload, meant).placement, edited.placement)


def test_another_spelling_of_the_same_rules_and_a_rule_on_something_else_are_no_departure():
    state, workload = start()
    _, meant = after(state, workload, "zones=b,a hosts=off tags=disk=ssd")
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}
    by_hand = start(
        affinity=m.in_zones("b", "a"),
        nodeSelector={"disk": "ssd", "team": "shop"},
        rules=[SOUND | {"labelSelector": selector}],
    )
    assert intent.departures(*by_hand, meant) == ""


def test_a_field_that_the_server_drops_is_not_waited_for():
    state, workload = start()
    edited, meant = after(state, workload, "spread=hard")
    kept = fields.with_placement(workload, effects.without(edited.placement, ["matchLabelKeys"]))
    assert intent.departures(state, kept, meant)
    assert not intent.departures(state, kept, meant, dropped=["matchLabelKeys"])


WORDS = (
    *("zones=a,b", "zones=all", "regions=eu", "regions=all", "prefer-zones=c", "prefer-zones=none", "spread=hard"),
    *("spread=soft", "spread=off", "max-skew=2", "min-domains=3", "min-domains=unset", "topology-key=rack"),
    *("hosts=hard", "hosts=off", "hosts=anti-affinity", "host-skew=2", "zone-anti-affinity=remove", "scale-down=even"),
    *("max-unavailable=1", "expose-zone=on", "expose-zone=off", "tags=disk=ssd", "tags=pod.app=db", "tags=pod.app=x"),
)
MANIFESTS = ({}, {"rules": [m.spread("other"), HOSTS]}, {"affinity": m.apart("web")}, {"rules": [SOUND]})


def test_any_edit_is_noticed_until_it_is_in_place_and_realising_it_leaves_no_departure():
    chance = random.Random(1)
    starts = [start(**manifest) for manifest in MANIFESTS]
    tried = 0
    for _ in range(400):
        state, original = chance.choice(starts)
        lines = [" ".join(chance.sample(WORDS, chance.randint(1, 2))) for _ in range(chance.randint(1, 3))]
        try:
            before, _ = after(state, original, *lines[:-1])
            edited, meant = after(state, original, *lines)
        except PolicyError:
            continue
        tried += 1
        assert intent.departures(state, edited, meant) == "", lines
        assert effects.are_equal(before.placement, edited.placement) or intent.departures(state, before, meant), lines
        assert intent.departures(state, intent.realised(state, original, meant), meant) == "", lines
    assert tried > 300


def test_only_the_owner_of_a_wrong_value_is_blamed_for_certain():
    state, workload = start(rules=[SOUND], nodeSelector={"team": "shop"})
    rule = f'{fields.CONSTRAINTS}/k:{{"topologyKey":"{labels.ZONE}","whenUnsatisfiable":"DoNotSchedule"}}'
    owners = (
        FieldOwner("helm", time="1", paths=(f"{rule}/f:maxSkew",)),
        FieldOwner("kubectl", False, "2", ("nodeSelector",)),
    )
    workload = replace(workload, field_owners=owners)
    assert (
        ownership.who_changed(workload, "", after(state, workload, "max-skew=2")[0].placement) == "It was set by helm."
    )
    assert "does not record" in ownership.who_changed(workload, "", after(state, workload, "zones=a")[0].placement)
