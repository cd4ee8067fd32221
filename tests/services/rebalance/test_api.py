import pytest
from django.contrib.auth.models import User
from rest_framework.test import APIClient

from placement import tasks
from placement.models import Grant, Job, Role, Schedule
from placement.services.accounts import tokens
from placement.services.mirroring import sync
from placement.services.rebalance import plans, schedules
from tests.services.rebalance.scene import Witness, app, arrange, nodes

NIGHTLY = {"name": "nightly", "cron": "0 3 * * *"}


@pytest.fixture
def api(admin, cluster, monkeypatch):
    """There is no worker here: tests run the jobs themselves."""
    monkeypatch.setattr(tasks, "dispatch", lambda job: None)
    secrets = {"operator": tokens.create(admin, "operator", Role.OPERATOR)}
    secrets["viewer"] = tokens.create(admin, "viewer", Role.VIEWER)

    def call(method, path, body=None, status=200, user="operator"):
        client = APIClient(headers={"Authorization": f"Bearer {secrets[user]}", "Host": "127.0.0.1"})
        reply = getattr(client, method)(f"/api/v1/{path}", body, format="json")
        assert reply.status_code == status, reply.content
        return reply.json() if reply.content else None

    return call


@pytest.fixture
def web(world, cluster):
    [key] = arrange(world, nodes(), app(world, "web", "a1 a1 b1"))
    sync.fresh(cluster)
    return key


def test_a_plan_is_stored_reviewed_and_run_once(world, api, rebalance, web):
    plan = api("post", "plans/", web._asdict(), 201)
    assert api("get", f"plans/{plan['id']}/", user="viewer") == plan
    assert (plan["state"], [move["to_zones"] for move in plan["moves"]]) == ("proposed", [["c"]])
    api("post", f"plans/{plan['id']}/run/", {}, 403, user="viewer")
    job = api("post", f"plans/{plan['id']}/run/", {}, 202)
    api("post", f"plans/{plan['id']}/run/", {}, 409)
    rebalance.finish(Job.objects.get())
    done = api("get", f"jobs/{job['id']}/")
    assert (done["state"], done["steps"][0]["details"]["landed_zone"]) == ("succeeded", "c")
    assert world.zones(web) == {"a": 1, "b": 1, "c": 1}


def test_a_job_cancelled_before_it_starts_evicts_nothing(world, api, rebalance, web):
    job = api("post", f"plans/{api('post', 'plans/', {}, 201)['id']}/run/", {}, 202)
    api("post", f"jobs/{job['id']}/cancel/", {}, 202)
    assert (rebalance.finish(Job.objects.get()).state, world.zones(web)) == ("cancelled", {"a": 2, "b": 1})


def test_only_the_newest_plan_of_a_schedule_can_be_approved(world, api, rebalance, web):
    api("post", "schedules/", {**NIGHTLY, "mode": "approve", "guards": {"min_pod_age_seconds": 0}}, 201)
    with Witness(world) as seen:
        for _ in range(2):
            rebalance.finish(*schedules.fire_due(Schedule.objects.get().next_run_at))
    newer, older = api("get", "plans/")["results"]
    assert (newer["state"], older["state"], seen.removed) == ("awaiting-approval", "superseded", {})
    api("post", f"plans/{older['id']}/run/", {}, 409)
    job = api("post", f"plans/{newer['id']}/run/", {}, 202)
    assert rebalance.finish(Job.objects.get(pk=job["id"])).result["moved"] == 1


def test_a_schedule_moves_a_workload_with_no_rule_only_when_asked(world, api, rebalance):
    world.nodes("a", 1)
    key = world.deploy("web", 3)
    world.nodes("bc", 1)
    made = api("post", "schedules/", {**NIGHTLY, "mode": "automatic", "guards": {"min_pod_age_seconds": 0}}, 201)
    rebalance.finish(*schedules.fire_due(Schedule.objects.get().next_run_at))
    assert world.zones(key) == {"a": 3}
    api("patch", f"schedules/{made['id']}/", {"guards": {"toward_objective": True}})
    rebalance.finish(*schedules.fire_due(Schedule.objects.get().next_run_at))
    assert world.zones(key) == {"a": 1, "b": 1, "c": 1}


def test_a_schedule_is_created_changed_and_deleted(api):
    made = api("post", "schedules/", {**NIGHTLY, "time_zone": "Asia/Tokyo", "guards": {"max_per_run": 5}}, 201)
    assert (made["mode"], made["guards"]["max_per_hour"]) == ("report", 40)
    assert [each[10:16] for each in made["next_runs"]] == ["T18:00"] * 3
    changed = api("patch", f"schedules/{made['id']}/", {"enabled": False, "guards": {"surge": True}})
    assert (changed["next_runs"], changed["guards"]) == ([], made["guards"] | {"surge": True})
    api("delete", f"schedules/{made['id']}/", status=403, user="viewer")
    api("delete", f"schedules/{made['id']}/", status=204)
    assert api("get", "schedules/")["results"] == []


def test_bad_input_names_its_field(api, web):
    for field, value in [
        ("cron", "daily"),
        ("cron", "61 * * * *"),
        ("cron", "0 0 30 2 *"),
        ("time_zone", "Berlin"),
        ("windows", ["at night"]),
        ("windows", ["10:00-11:00"]),
        ("mode", "always"),
        ("guards", {"max_per_run": -1}),
        ("guards", {"max_per_rum": 1}),
        ("guards", {"namespaces": "shop"}),
        ("guards", []),
    ]:
        assert field in api("post", "schedules/", {**NIGHTLY, field: value}, 400)["error"]["fields"], value
    assert "guards" in api("post", "plans/", {"guards": {"surge": "yes"}}, 400)["error"]["fields"]
    api("post", "plans/", {"name": "web"}, 400)


def test_a_namespaces_operator_reaches_no_further(world, api, web):
    whole = api("post", "plans/", {}, 201)
    Grant.objects.filter(user=User.objects.get(username="operator")).update(cluster="test", namespace=world.ns)
    api("post", "plans/", {}, 403)
    api("post", f"plans/{whole['id']}/run/", {}, 404)
    own = api("post", "schedules/", {**NIGHTLY, "namespace": world.ns}, 201)
    api("patch", f"schedules/{own['id']}/", {"namespace": ""}, 403)
    assert api("get", f"schedules/{own['id']}/")["namespace"] == world.ns


def test_a_back_off_is_listed_and_cleared(api, web):
    plans.back_off("test", web, "It went wrong.")
    assert api("post", "plans/", {}, 201)["skipped"][0]["code"] == "backing-off"
    [backoff] = api("get", "backoffs/")["results"]
    api("delete", f"backoffs/{backoff['id']}/", status=204)
    assert len(api("post", "plans/", {}, 201)["moves"]) == 1
