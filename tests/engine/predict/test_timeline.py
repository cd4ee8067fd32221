import pytest

from placement.engine.predict import timeline
from placement.engine.predict.drill import drill
from placement.sandbox import manifests as m
from tests.support.judging import service, webhook
from tests.support.snapshots import deployment, nodes, state_of, stateful_set

WEBHOOK = [*deployment("a1", name="policy"), service("policy")]
SPARES_ITSELF = {"objectSelector": {"matchLabels": {"app": "web"}}}


def phases(state, dying):
    result = drill(state, dying)
    return timeline.of(result.paces, result.workloads)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (deployment("a1 a2 b1"), {"back": 2}),
        (stateful_set("a1 b1"), {"awaits-deletion": 1}),
        (deployment("a1 b1 c1", rules=[m.spread("web")]), {"awaits-deletion": 1}),
        (deployment("a1 a2", affinity=m.in_zones("a")), {"never": 2}),
        (deployment("a1 b1", schedulerName="other"), {"unknown": 1}),
        ([*deployment("a1 b1"), *WEBHOOK, webhook("policy")], {"never": 2}),
        ([*deployment("a1 b1"), *WEBHOOK, webhook("policy", **SPARES_ITSELF)], {"back": 1, "back-after-webhook": 1}),
    ],
)
def test_each_lost_pod_is_in_one_phase(objects, expected):
    found = {phase.code: phase.count for phase in phases(state_of(*nodes(), *objects), ["a1", "a2"])}
    assert found == {"noticed": 2, "tainted": 2, **expected}


def test_twenty_nodes_come_back_over_minutes():
    dying = [f"a{number}" for number in range(1, 21)]
    found = phases(state_of(*nodes(per_zone=20), *deployment(" ".join(dying))), dying)
    assert [(phase.from_seconds, phase.until_seconds) for phase in found] == [(50, 50), (50, 265), (350, 565)]


def test_most_of_a_small_zone_stops_evictions():
    state, dying = state_of(*nodes(per_zone=4), *deployment("a1 b1")), ["a1", "a2", "a3"]
    assert [phase.code for phase in phases(state, dying)] == ["noticed", "evictions-stop", "awaits-deletion"]
    assert drill(state, dying).workloads[0].replaced_after_seconds is None
