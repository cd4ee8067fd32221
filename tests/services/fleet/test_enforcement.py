"""What holds enforcement back, for how long, and how that is said and lifted."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db.models import F

from placement.models import Change, DefaultPolicy, Job, Role
from placement.sandbox import manifests as m
from placement.services.base import jobs, retrying
from placement.services.editing import applying
from placement.services.fleet import batches, defaults
from placement.services.mirroring import sync
from tests.support.actions import command, finish, mirrored, undo

RULES = "topologySpreadConstraints"


@pytest.fixture(autouse=True)
def back_offs_of_ten_minutes(monkeypatch):
    """So that none runs out by itself, however slow the machine is."""
    monkeypatch.setattr(retrying, "_FIRST_BACK_OFF", timedelta(minutes=10))


@pytest.fixture
def web(world):
    world.nodes()
    return world.deploy("web", 2)


@pytest.fixture
def operator(client, transactional_db):
    user = User.objects.create(username="ada")
    user.grants.create(role=Role.OPERATOR)
    client.force_login(user)
    return client


def enforced_default(admin):
    return defaults.save(admin, DefaultPolicy(), name="fleet", constraints="spread=soft", mode="enforce")


def enforce(cluster):
    sync.fresh(cluster)
    job = batches.enforce_due(cluster.name)
    return job and finish(job)


def halted():
    return DefaultPolicy.objects.get().halted


def let_pass(**time):
    Job.objects.update(finished_at=F("finished_at") - timedelta(**time))


def test_a_workload_that_another_job_holds_is_enforced_once_it_is_free(world, cluster, admin, web):
    busy = world.deploy("busy", 2)
    other_job = jobs.create(admin, "apply", cluster.name, busy, {}, exclusive=True)
    enforced_default(admin)
    job = enforce(cluster)
    assert (job.state, job.result["applied"], halted(), enforce(cluster)) == ("succeeded", 1, "", None)
    finish(jobs.cancel(admin, other_job))
    assert (enforce(cluster).state, RULES in world.pod_spec(busy)) == ("succeeded", True)


@pytest.mark.parametrize("fault", ["locked", "changed"])
def test_a_conflict_after_the_preview_stops_no_other_workload_and_is_retried(
    world, cluster, admin, web, monkeypatch, fault
):
    first = world.deploy("first", 2)
    enforced_default(admin)
    preview = batches.preview

    def preview_then_interfere(*arguments, **options):
        batch = preview(*arguments, **options)
        if fault == "locked":
            applying.create_job(admin, cluster, batch.previews.get(name="first"))
        else:
            world.patch_pod_spec(first, affinity=m.in_zones("a", "b"))
        return batch

    monkeypatch.setattr(batches, "AT_ONCE", 1)
    with monkeypatch.context() as patched:
        patched.setattr(batches, "preview", preview_then_interfere)
        job = enforce(cluster)
    assert (halted(), job.state, job.result["applied"], RULES in world.pod_spec(web)) == ("", "failed", 1, True)

    for holder in Job.objects.filter(state__in=Job.OPEN):
        finish(jobs.cancel(admin, holder))
    world.settle(first)
    assert enforce(cluster) is None
    let_pass(minutes=11)
    assert (enforce(cluster).state, RULES in world.pod_spec(first)) == ("succeeded", True)


@pytest.mark.parametrize("status", [409, 429, 503])
def test_passing_refusals_back_off_for_longer_each_time_and_say_so(
    world, proxied, proxy, admin, web, operator, settings, status
):
    settings.OUTAGE_PATIENCE_SECONDS = 0
    default = enforced_default(admin)
    refusal = (status, {"kind": "Status", "code": status, "message": "not now"})
    proxy.before = lambda method, path: refusal if method == "PATCH" and "dryRun" not in path else None
    assert (enforce(proxied).state, halted(), enforce(proxied)) == ("failed", "", None)
    let_pass(minutes=11)
    job = enforce(proxied)
    let_pass(minutes=11)
    assert (job.state, enforce(proxied)) == ("failed", None)
    assert operator.get(f"/api/v1/defaults/{default.pk}/").json()["back_off"]["job"] == job.pk
    assert "Enforcement is backing off" in operator.get(f"/clusters/proxied/policies/{default.pk}/").text

    proxy.before = lambda method, path: None
    retried = operator.post(f"/api/v1/defaults/{default.pk}/retry/", {}, content_type="application/json")
    assert retried.json()["back_off"] is None
    assert enforce(proxied).state == "succeeded"


def test_a_lasting_refusal_or_a_cancellation_halts_until_someone_retries(world, proxied, proxy, admin, web, operator):
    default = enforced_default(admin)
    denial = (400, {"kind": "Status", "code": 400, "message": "not during the sale"})
    proxy.before = lambda method, path: denial if method == "PATCH" and "dryRun" not in path else None
    enforce(proxied)
    let_pass(days=1)
    assert ("not during the sale" in halted(), enforce(proxied)) == (True, None)
    operator.post(f"/clusters/proxied/policies/{default.pk}/retry/")
    assert (halted(), Change.objects.get(action="retry-default").actor) == ("", "ada")

    sync.fresh(proxied)
    finish(jobs.cancel(admin, batches.enforce_due(proxied.name)))
    assert "Cancelled" in halted()
    command("policy", "retry", "fleet")
    proxy.before = lambda method, path: None
    assert enforce(proxied).state == "succeeded"


def test_giving_up_says_why_can_be_lifted_and_ends_with_the_workload(world, cluster, admin, web, operator):
    def standing():
        found = mirrored(cluster, web).standing
        return found["code"], found["reason"]

    default = enforced_default(admin)
    enforce(cluster)
    undo(admin, cluster, web)
    code, reason = standing()
    assert (code, f"Change {Change.objects.get(action='apply').pk}" in reason, "undone" in reason) == (
        "gave-up",
        True,
        True,
    )
    assert "Try again" in operator.get(f"/clusters/test/policies/{default.pk}/").text
    operator.post(f"/clusters/test/policies/{default.pk}/retry/", web._asdict())
    assert enforce(cluster).result["applied"] == 1

    world.patch_pod_spec(web, **{RULES: None})
    world.settle(web)
    code, reason = standing()
    assert (code, "spread is off, not soft" in reason) == ("gave-up", True)
    command("policy", "retry", "fleet", "deploy/web", "-n", world.ns)
    assert (enforce(cluster).result["applied"], Change.objects.filter(action="retry-default").count()) == (1, 2)
    assert "has not given up" in command("policy", "retry", "fleet", "deploy/web", "-n", world.ns, status=1)[1]

    world.api.delete(web.kind, web.namespace, web.name)
    world.deploy("web", 2)
    assert standing()[0] == "due"


def test_enforcement_leaves_to_a_person_what_would_break_an_objective(world, cluster, admin):
    world.nodes()
    key = world.deploy("web", 6)
    before = world.pod_spec(key)
    default = defaults.save(admin, DefaultPolicy(), name="fleet", constraints="zones=a", mode="enforce")
    job = enforce(cluster)
    assert (job.result["applied"], world.pod_spec(key), enforce(cluster)) == (0, before, None)
    (preview,) = batches.preview(admin, cluster, default).previews.all()
    assert preview.warnings[0]["code"] == "breaks-objective"
