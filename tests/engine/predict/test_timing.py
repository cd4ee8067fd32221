import pytest

from placement.engine.cluster import labels
from placement.engine.cluster.declared import NodeController
from placement.engine.predict.drill import drill
from placement.sandbox import manifests
from tests.support.judging import judgement, requiring
from tests.support.snapshots import NS, deployment, nodes, state_of

FOR_EVER = {"key": labels.UNREACHABLE_TAINT, "operator": "Exists", "effect": "NoExecute"}


def started_in(seconds, objects):
    objects[-1]["status"]["conditions"] = [
        {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"},
        {
            "type": "Ready",
            "status": "True",
            "lastTransitionTime": f"2026-01-01T{seconds // 3600:02}:00:{seconds % 60:02}Z",
        },
    ]
    return objects


@pytest.mark.parametrize(
    ("per_zone", "web", "settings", "first", "last"),
    [
        (1, deployment("a1"), {}, 350, 365),
        (20, deployment("a1"), {}, 350, 565),
        (1, deployment("a1"), {"minor_version": 31}, 340, 355),
        (20, deployment("a1"), {"node_controller": NodeController(20, 2, node_eviction_rate=1)}, 320, 346),
        (1, deployment("a1", tolerations=[FOR_EVER | {"tolerationSeconds": 30}]), {}, 80, 95),
        (1, deployment("a1", tolerations=[FOR_EVER]), {}, None, None),
        (1, started_in(45, deployment("a1")), {}, 395, 410),
        (1, started_in(7200, deployment("a1")), {}, 350, 365),
    ],
)
def test_pods_come_back_node_by_node(per_zone, web, settings, first, last):
    state = state_of(*nodes("ab", per_zone), *web, **settings)
    (loss,) = drill(state, state.index.names(state.index.zones["a"])).workloads
    assert (loss.comeback.first_seconds, loss.comeback.last_seconds) == (first, last)


@pytest.mark.parametrize(("allowed", "causes"), [("6m", ("too-slow",)), ("6m5s", ())])
def test_the_controller_may_take_three_passes_beyond_its_grace_period(allowed, causes):
    state = state_of(*nodes("ab", 1), *requiring(f"recover={allowed}", deployment("a1")))
    assert judgement(state).causes == causes


@pytest.mark.parametrize(("per_zone", "causes"), [(2, ()), (30, ("too-slow",))])
def test_a_large_zone_takes_longer_than_the_objective_allows(per_zone, causes):
    assert judgement(state_of(*nodes("ab", per_zone), *requiring("recover=10m", deployment("a1")))).causes == causes


@pytest.mark.parametrize(
    ("in_zone", "dead", "last", "note"),
    [(5, 2, 75, None), (5, 4, None, "stops evicting altogether"), (5, 5, 115, None), (60, 40, 4065, "slows down")],
)
def test_a_zone_that_is_mostly_dead_slows_or_stops_evictions(in_zone, dead, last, note):
    state = state_of(*nodes("ab", in_zone), *deployment("a1"))
    result = drill(state, [f"a{number}" for number in range(1, dead + 1)])
    assert [pace.last_tainted_seconds for pace in result.paces] == [last]
    assert [note in line for line in result.notes] == ([True] if note else [])


@pytest.mark.parametrize(("mode", "causes"), [("ReadWriteOnce", ("too-slow",)), ("ReadWriteMany", ())])
def test_a_dead_node_holds_a_disk_that_only_one_node_may_mount(mode, causes):
    disk = [manifests.volume("disk", None), manifests.claim(NS, "data", volumeName="disk", accessModes=[mode])]
    web = deployment("a1", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    assert judgement(state_of(*nodes(), *disk, *requiring("recover=10m", web))).causes == causes
