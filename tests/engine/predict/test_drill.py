import pytest

from placement.engine.predict import drill
from placement.sandbox import manifests as m
from tests.support.snapshots import NS, deployment, nodes, state_of, stateful_set

TOLERATES_300 = [
    {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
]


def losing_c(*objects):
    result = drill.drill(state_of(*objects), ["c1", "c2"])
    return {loss.name: loss for loss in result.workloads}, result


@pytest.mark.parametrize(
    ("rule", "pending", "if_deleted"),
    [
        (m.spread("web"), 2, 0),
        (m.sound_spread("web"), 0, 0),
        (m.sound_spread("web", minDomains=3), 2, 2),
        (m.spread("web", max_skew=3), 0, 0),
        (m.spread("web", hard=False), 0, 0),
    ],
    ids=["default policy", "Honor", "Honor with minDomains 3", "skew 3", "soft"],
)
def test_2_2_2_loses_c(rule, pending, if_deleted):
    loss = losing_c(*nodes(), *deployment("a1 a2 b1 b2 c1 c2", rules=[rule]))[0]["web"]
    assert (loss.lost, loss.rescheduled, loss.pending, loss.pending_if_nodes_deleted) == (
        2,
        2 - pending,
        pending,
        if_deleted,
    )


def test_the_survivors_room_is_counted_once_and_goes_to_the_higher_priority():
    objects = (
        *nodes("ac", cpu="1"),
        *deployment("c1", cpu="1"),
        *deployment("c2", name="vip", cpu="1", priority=5),
        *deployment("a1", name="x", cpu="1"),
    )
    losses, result = losing_c(*objects)
    assert (losses["vip"].rescheduled, losses["web"].pending, losses["web"].goes_dark) == (1, 1, True)
    assert [(room.zone, room.cpu_free) for room in result.headroom] == [("a", 0)]
    assert "Room runs out" in result.notes[0]


def test_at_the_autoscalers_maximum():
    losses, result = losing_c(*nodes("ac", cpu="2"), *deployment("a1 c1", cpu="1"), m.autoscaler(NS, "web", 7))
    assert (losses["web"].pending, losses["web"].pending_at_max) == (0, 3)
    assert (result.headroom[0].cpu_free, result.headroom[0].cpu_free_at_max) == (2000, 0)


@pytest.mark.parametrize(("minimum", "broken"), [(2, False), (3, True)])
def test_falling_under_the_budget(minimum, broken):
    losses, _ = losing_c(*nodes(), *deployment("a1 b1 c1"), m.budget(NS, "web", "web", minAvailable=minimum))
    assert (bool(losses["web"].under_budget), losses["web"].goes_dark) == (broken, False)


def test_how_long_replacement_takes():
    losses, _ = losing_c(
        *nodes(),
        *deployment("c1", tolerations=TOLERATES_300),
        *stateful_set("c1", name="db", tolerations=TOLERATES_300),
    )
    assert (losses["web"].replaced_after_seconds, losses["db"].replaced_after_seconds) == (350, None)
