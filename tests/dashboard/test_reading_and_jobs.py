"""Reading changes no cluster and runs no job. `zonewise job` is how a waiting one is seen, run or cancelled."""

import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from placement.engine.cluster import labels
from placement.models import Job, Role
from placement.sandbox import manifests as m
from placement.services.editing import applying, previews
from placement.services.mirroring import sync
from tests.support import records
from tests.support.actions import apply, command
from tests.support.addresses import addresses


def left_queued(admin, cluster, key):
    """Someone's apply, which no worker has taken for a minute."""
    job = applying.start(admin, previews.preview_edit(admin, cluster, key, "zones=a,b"))
    Job.objects.filter(pk=job.pk).update(created_at=timezone.now() - timedelta(minutes=1))
    return job


def state_of(job):
    return Job.objects.get(pk=job.pk).state


@pytest.fixture
def due_for_upkeep(world):
    world.nodes()
    manifest = m.deployment(world.ns, "ranked", 3)
    manifest["metadata"]["annotations"] = {labels.SCALE_DOWN: "even"}
    return world.run(manifest)


def test_no_reading_command_and_no_page_writes_or_runs_a_job(
    world, proxied, proxy, admin, client, tmp_path, due_for_upkeep
):
    web = world.deploy("web", 2)
    world.stateful("db", 3)
    apply(admin, proxied, web, "max-unavailable=1")
    records.make(proxied)
    job = left_queued(admin, proxied, web)
    policies = tmp_path / "policies.yaml"
    policies.write_text("{apiVersion: zonewise.io/v1, kind: Policies}")
    proxy.requests.clear()

    workload = f"deploy/web -n {world.ns}"
    for line in (
        "report",
        "pending",
        "drill a",
        "sync",
        f"export {workload} --constraints zones=a",
        f"apply {workload} --constraints zones=a --dry-run",
        f"undo {workload} --dry-run",
        "rebalance --all --surge --dry-run",
        "drain a --dry-run",
        f"mute {workload} no-spread --reason known",
        "group list",
        f"group split sts/db -n {world.ns}",
        "policy apply all --dry-run",
        "policy scheduler-config all",
        f"policy import {policies} --dry-run",
    ):
        _, said = command(*line.split())
        assert (proxy.writes(), f"Job {job.pk} is waiting" in said) == ([], True), line
    for line in ("policy list", "policy export", "cluster list", "job list", f"job show {job.pk}", "notify list"):
        command(*line.split())

    user = User.objects.create(username="ada")
    user.grants.create(role=Role.ADMIN)
    client.force_login(user)
    shown = [url for url in addresses(proxied.name).values() if url and client.get(url).status_code == 200]
    assert client.post(f"/api/v1/clusters/{proxied.name}/sync/").status_code == 200
    assert (proxy.writes(), list(Job.objects.filter(state__in=Job.OPEN)), state_of(job)) == ([], [job], "queued")
    assert (len(shown) > 50, any("dryRun" in path for _, path in proxy.requests)) == (True, True)


def test_a_writing_command_resumes_only_the_job_in_its_way(world, cluster, admin):
    world.nodes()
    in_the_way, elsewhere = (left_queued(admin, cluster, world.deploy(name, 1)) for name in ("web", "api"))
    command("apply", "deploy/web", "-n", world.ns, "--constraints", "max-unavailable=1")
    command("rebalance", "--all")
    assert (state_of(in_the_way), state_of(elsewhere)) == ("succeeded", "queued")


def test_jobs_are_listed_shown_cancelled_and_resumed(world, cluster, admin, client, due_for_upkeep):
    def as_json(*arguments):
        return json.loads(command("job", *arguments, "-o", "json")[0])

    unwanted_key = world.deploy("api", 1)
    wanted, unwanted = (left_queued(admin, cluster, key) for key in (world.deploy("web", 1), unwanted_key))
    assert [job["id"] for job in as_json("list", "--state", "queued")] == [unwanted.pk, wanted.pk]
    assert "Upkeep is due for 1 workload" in command("sync")[1]

    assert (as_json("cancel", unwanted.pk)["state"], state_of(wanted)) == ("cancelled", "queued")
    assert world.get(unwanted_key)["metadata"]["generation"] == 1
    assert "already ended" in command("job", "cancel", unwanted.pk, status=1)[1]
    assert "no job 999999" in command("job", "show", 999999, status=1)[1]

    assert [(job["action"], job["state"]) for job in as_json("resume")] == [
        ("apply", "succeeded"),
        ("upkeep", "succeeded"),
    ]
    assert all(labels.DELETION_COST in pod.annotations for pod in sync.fresh(cluster).pods_of(due_for_upkeep))
    assert "The rollout has finished." in command("job", "show", wanted.pk)[0]
    assert command("job", "resume")[0] == "No job was waiting, and no upkeep was due.\n"
    assert ["upkeep" in command("job", "list", *flags)[0] for flags in ([], ["--upkeep"])] == [False, True]

    user = User.objects.create(username="ada")
    user.grants.create(role=Role.VIEWER)
    client.force_login(user)
    for page, sign in (("jobs", "Kept up 1 workload."), ("changes", "Updated the deletion cost")):
        pages = [client.get(f"/clusters/test/{page}/{query}").text for query in ("", "?upkeep=shown")]
        assert [sign in text for text in pages] == [False, True]
