"""A mirror that is kept up step by step holds what a first sync would store, and writes only what changed."""

import dataclasses
from itertools import product
from random import Random

import pytest
from django.db import connection
from msgspec.structs import replace

from placement import models
from placement.engine.cluster import selectors
from placement.engine.cluster.objects import Routing, Service
from placement.engine.cluster.snapshot import Snapshot, by_name
from placement.engine.findings.basis import RecordingState
from placement.engine.findings.subject import CODES
from placement.models.mirror import Mirrored
from placement.services.base.leases import Lease
from placement.services.mirroring import analysis, mirror, sync
from tests.support.drifting import history
from tests.support.snapshots import NS, deployment, nodes, state_of

TABLES = [*Mirrored.__subclasses__(), models.Zone, models.Region]


def store(snapshot, *, requested=True):
    cluster, _ = models.Cluster.objects.get_or_create(name="c", defaults={"imported": True})
    with Lease.take(cluster) as lease:
        if requested:
            sync.request_analysis(cluster.name)
        sync.store(cluster, lease, mirror.load(cluster), snapshot)


def stored():
    def rows(model, *columns):
        own = [each.attname for each in model._meta.fields if each.name not in ("id", "workload", "basis")]
        return sorted(model.objects.values(*own, *columns), key=repr)

    findings = rows(models.Finding, "workload__namespace", "workload__kind", "workload__name")
    return {model.__name__: rows(model) for model in TABLES} | {"Finding": findings}


def decide(random, snapshot):
    """Something that people or jobs do, on which an analysis depends."""
    workload = random.choice(list(snapshot.workloads.values()))
    subject = {"cluster": "c", **workload.key._asdict()}
    constraints = random.choice(["spread=soft", "spread=hard", "zones=a,b"])
    match random.randrange(7):
        case 0:
            for code in random.sample(CODES, 9):
                models.Mute.objects.get_or_create(**subject, code=code, defaults={"reason": "known"})
        case 1:
            policy = {"constraints": constraints, "generation": 0, "default": random.choice(["", "all"])}
            models.AppliedPolicy.objects.update_or_create(**subject, defaults=policy)
        case 2:
            models.DefaultPolicy.objects.update_or_create(
                cluster="c", name="all", defaults={"constraints": constraints}
            )
        case 3:
            for policy in models.AppliedPolicy.objects.all():
                job = models.Job.objects.create(cluster="c", action="apply")
                models.Lock.objects.get_or_create(cluster="c", **policy.key._asdict(), defaults={"job": job})
        case 4:
            models.Change.objects.create(**subject, action="apply", default="all", state=models.Change.State.UNDONE)
        case 5:
            rule = {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1}
            defaults = random.choice([None, [rule]])
            models.Cluster.objects.update(can_grow=random.random() < 0.5, scheduler_defaults=defaults)
        case 6:
            random.choice([models.Mute, models.Lock, models.AppliedPolicy, models.DefaultPolicy]).objects.all().delete()


@pytest.mark.parametrize("seed", range(4))
def test_step_by_step_equals_all_at_once(db, seed):
    random = Random(seed)
    for step, snapshot in enumerate(history(seed, 25)):
        decide(random, snapshot)
        if step % 2:
            # As another process finds it.
            mirror._remembered.clear()
        store(snapshot)
        stepwise = stored()
        undo = connection.savepoint()
        for model in TABLES:
            model.objects.all().delete()
        models.Cluster.objects.update(revision="")
        store(snapshot)
        assert stepwise == stored(), step
        connection.savepoint_rollback(undo)


def services_drawn(random):
    """Selectors cut across workloads, and callers are in another namespace."""
    for namespace, app in product(("red", "green"), ("web", "queue", "db")):
        routing = random.choice([Routing.NONE, Routing.PREFER_CLOSE, Routing.AUTO, Routing.PREFER_SAME_NODE])
        caller = random.choice(["", "red/deploy/canary", "green/sts/queue"])
        yield Service(namespace, app, selectors.equal_to({"app": app}), routing, caller=caller)


@pytest.mark.parametrize("seed", range(2))
def test_traffic_that_is_kept_up_by_polls_equals_that_of_a_first_sync(db, seed):
    random = Random(seed)
    services = by_name(services_drawn(random))
    for step, drifted in enumerate(history(seed, 16)):
        if step % 4 == 3:
            services = services | by_name([random.choice(list(services_drawn(random)))])
            services.pop(random.choice(list(services)))
        snapshot = drifted.with_objects({"services": services})
        store(snapshot, requested=False)
        stepwise = stored()
        assert len(stepwise["ServiceTraffic"]) == len(services)
        undo = connection.savepoint()
        for model in TABLES:
            model.objects.all().delete()
        models.Cluster.objects.update(revision="")
        store(snapshot)
        assert stepwise == stored(), step
        connection.savepoint_rollback(undo)


@pytest.fixture
def assessed(monkeypatch):
    names, real = [], RecordingState.assess
    monkeypatch.setattr(RecordingState, "assess", lambda state, each: names.append(each.name) or real(state, each))
    return names


@pytest.fixture
def shop(db):
    apps = (each for number in range(20) for each in deployment("a1 b1 c1", name=f"app{number}"))
    snapshot = state_of(*nodes(), *apps).snapshot
    store(snapshot)
    return snapshot


def rows_written(snapshot):
    """By table, as the database counts them."""
    with connection.cursor() as cursor:
        cursor.execute("CREATE TEMP TABLE written (name)")
        for table in {model._meta.db_table for model in (*TABLES, models.Finding, models.Sample)}:
            for verb in ("INSERT", "UPDATE", "DELETE"):
                log = f"INSERT INTO written VALUES ('{table.removeprefix('placement_')}')"
                cursor.execute(f"CREATE TEMP TRIGGER {table}_{verb} AFTER {verb} ON {table} BEGIN {log}; END")
        store(snapshot)
        return dict(cursor.execute("SELECT name, count(*) FROM written GROUP BY name").fetchall())


@pytest.mark.parametrize(
    ("change", "written"),
    [
        ({"ready": False}, {"pod": 1, "workload": 1}),
        # The finding quotes the distribution, and is deleted and written again.
        ({"node": "b2"}, {"pod": 1, "node": 2, "zone": 2, "workload": 1, "finding": 2, "sample": 1}),
    ],
)
def test_one_changed_pod_costs_its_own_rows_and_one_assessment(shop, assessed, change, written):
    pod = replace(shop.pods[NS, "app7-0"], **change)
    assert rows_written(dataclasses.replace(shop, pods={**shop.pods, (NS, pod.name): pod})) == written
    assert assessed == ["app7"]


@pytest.mark.parametrize("trace", ["other code", "a basis that cannot be read"])
def test_another_release_s_results_are_not_kept(shop, assessed, monkeypatch, trace):
    if trace == "other code":
        monkeypatch.setattr(analysis, "_code_digest", lambda: "other")
    else:
        models.Workload.objects.update(basis="")
    store(shop)
    assert (len(assessed), models.Finding.objects.count()) == (20, 20)


def test_an_emptied_cluster_leaves_no_rows(shop):
    store(Snapshot())
    assert not any(stored().values())
