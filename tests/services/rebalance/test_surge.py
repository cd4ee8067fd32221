import pytest

from placement.engine.cluster import labels
from placement.models import Backoff, Change
from placement.sandbox import manifests
from placement.services.base import jobs
from placement.services.base.errors import Refused
from placement.services.mirroring import surge
from tests.services.rebalance.scene import Gate, Witness, add_budget, app, arrange, nodes, reasons
from tests.support.actions import findings, poll_and_keep_up
from tests.support.admission import denying_webhook


@pytest.fixture
def web(world):
    return arrange(world, nodes(), app(world, "web", "a1 a1 b1"))[0]


def count_and_mark(world, key):
    found = world.get(key)
    return found["spec"]["replicas"], found["metadata"]["annotations"].get(labels.SURGE)


def test_ready_pods_never_fall_under_the_desired_count(world, rebalance, cluster):
    [web] = arrange(world, nodes(), app(world, "web", "a1 a1 a1 b1 b1 b1"))
    world.api.patch(web.kind, world.ns, "web", {"metadata": {"annotations": {labels.SCALE_DOWN: "even"}}})
    add_budget(world, "all", "web", minAvailable=6)
    world.settle(web)
    poll_and_keep_up(cluster)
    with Witness(world) as seen:
        job = rebalance(surge=True)
    assert (job.state, set(seen.ready("web")), seen.removed) == ("succeeded", {6, 7}, {"web": 2})
    assert (world.zones(web), count_and_mark(world, web)) == ({"a": 2, "b": 2, "c": 2}, (6, None))
    assert all(labels.DELETION_COST in pod["metadata"]["annotations"] for pod in world.sandbox.pods(world.ns))


def test_a_budget_that_forbids_the_shedding_takes_the_surge_back(world, rebalance, web, settings):
    settings.BUDGET_PATIENCE_SECONDS = 0.3
    before, gate = world.uids(web), Gate(world)
    running = rebalance.in_background(rebalance.job(surge=True))
    gate.waiting()
    add_budget(world, "none", "web", maxUnavailable=0)
    gate.open()
    assert reasons(running.result(120)) == {"web": "budget-blocks"}
    world.settle(web)
    assert (world.uids(web), count_and_mark(world, web)) == (before, (3, None))


def test_no_replica_is_added_when_a_webhook_would_deny_the_shedding(world, rebalance, web):
    with denying_webhook(world):
        assert reasons(rebalance(surge=True)) == {"web": "denied"}
    assert world.get(web)["metadata"]["generation"] == 1


def test_it_is_refused_under_an_autoscaler(world, rebalance, web):
    world.api.create(manifests.autoscaler(world.ns, "web", 9))
    assert (reasons(rebalance(surge=True)), world.get(web)["metadata"]["generation"]) == ({"web": "cannot-surge"}, 1)


@pytest.mark.parametrize(
    ("cancel", "state"), [(True, "cancelled"), (False, "failed")], ids=["cancelled", "never ready"]
)
def test_an_unfinished_surge_is_taken_back(world, rebalance, admin, web, cancel, state):
    before, gate = world.uids(web), Gate(world)
    job = rebalance.job(surge=True, ready_timeout_seconds=600 if cancel else 1)
    running = rebalance.in_background(job)
    if cancel:
        gate.waiting()
        jobs.cancel(admin, job)
    assert running.result(120).state == state
    world.settle(web)
    assert (world.uids(web), count_and_mark(world, web)) == (before, (3, None))


def test_a_count_that_someone_changes_in_mid_move_is_left_alone(world, rebalance, web):
    gate = Gate(world)
    running = rebalance.in_background(rebalance.job(surge=True))
    gate.waiting()
    assert count_and_mark(world, web) == (4, "3")
    world.sandbox.scale(web.kind, world.ns, "web", 9)
    assert reasons(running.result(120)) == {"web": "changed"}
    assert (count_and_mark(world, web), Backoff.objects.count()) == ((9, None), 0)


@pytest.fixture
def left_raised(world, rebalance, web, monkeypatch):
    """A job raises the count and then fails before it can take it back."""
    add_replica = surge.add_replica

    def add_and_fail(*arguments):
        add_replica(*arguments)
        raise Refused("Injected.")

    with monkeypatch.context() as patched:
        patched.setattr(surge, "add_replica", add_and_fail)
        assert (rebalance(surge=True).state, count_and_mark(world, web)) == ("failed", (4, "3"))


@pytest.mark.parametrize(
    ("scaled_to", "ends_at"), [([], 3), ([6], 6), ([6, 4], 4)], ids=["untouched", "changed", "changed and changed back"]
)
def test_upkeep_ends_a_surge_that_its_job_left_raised(world, cluster, web, left_raised, scaled_to, ends_at):
    for replicas in scaled_to:
        world.sandbox.scale(web.kind, world.ns, "web", replicas)
    job = poll_and_keep_up(cluster)
    assert (job.state, count_and_mark(world, web)) == ("succeeded", (ends_at, None))
    assert Change.objects.get(action="restore-replicas", job=job).after == {"replicas": ends_at}


def test_a_releases_surge_is_ended_only_while_a_step_of_our_own_accounts_for_it(world, cluster, web, left_raised):
    def mark_as_a_release_does():
        annotations = {labels.SURGE: "3", "zonewise.io/surged-by": None}
        body = {"metadata": {"annotations": annotations}, "spec": {"replicas": 4}}
        world.api.patch(web.kind, world.ns, "web", body, fieldManager="zonewise")

    mark_as_a_release_does()
    assert (poll_and_keep_up(cluster).state, count_and_mark(world, web)) == ("succeeded", (3, None))
    mark_as_a_release_does()
    assert (poll_and_keep_up(cluster), count_and_mark(world, web)) == (None, (4, "3"))
    assert "--replicas=3" in findings(cluster, web)["foreign-mark"].fixes[0]["description"]


def test_a_second_installation_leaves_a_surge_alone(world, rebalance, zonewise, web):
    gate = Gate(world)
    running = rebalance.in_background(rebalance.job(surge=True))
    gate.waiting()
    zonewise.run("sync")
    assert count_and_mark(world, web) == (4, "3")
    assert zonewise.json("job", "resume") == []
    gate.open()
    assert running.result(120).result["moved"] == 1
