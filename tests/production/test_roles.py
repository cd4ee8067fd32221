"""The two ClusterRoles. Every other test that reaches the sandbox does so with the read-write one."""

import html

import pytest
from django.contrib.auth.models import User

from placement import tasks
from placement.engine.constraints.operators import OPERATORS
from placement.kube.resources import RESOURCES
from placement.models import Change, DefaultPolicy, Grant, Job, Lock, Role, Workload
from placement.sandbox import manifests as m
from placement.services.base.errors import ClusterDown, ClusterError
from placement.services.fleet import defaults
from placement.services.mirroring import clusters, sync
from placement.services.worker import runner
from tests.support.accounts import Account, rules_of
from tests.support.definitions import plural_of


def granted(access):
    return {
        (verb, group, resource, *rule.get("resourceNames", ()))
        for rule in rules_of(access)
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }


def test_the_read_only_role_reads_what_is_mirrored_and_no_more():
    mirrored = {(verb, each.group, each.plural) for each in RESOURCES for verb in ("list", "watch")}
    of_operators = set()
    for entry in OPERATORS:
        kind, _, group = (entry.holder or entry.owner).lower().partition(".")
        of_operators.add(("get", group, plural_of(kind)))
    assert granted("read-only") == mirrored | of_operators | {
        ("get", "", "namespaces", "kube-system"),
        ("get", "apps", "deployments"),
        ("get", "apps", "statefulsets"),
        ("get", "argoproj.io", "rollouts"),
    }


def test_the_read_write_role_adds_patches_and_evictions_but_cannot_delete_or_create():
    assert granted("read-write") == granted("read-only") | {
        ("patch", "apps", "deployments"),
        ("patch", "apps", "statefulsets"),
        ("patch", "argoproj.io", "rollouts"),
        ("patch", "", "pods"),
        ("create", "", "pods/eviction"),
        ("get", "", "nodes"),
        ("patch", "", "nodes"),
    }


class Visitor:
    """An admin of Zonewise, whose cluster lets Zonewise do less than that."""

    def __init__(self, client):
        self.client = client
        user = User.objects.create(username="ada")
        Grant.objects.create(user=user, role=Role.ADMIN)
        client.force_login(user)

    def post(self, path, **body):
        reply = self.client.post(f"/api/v1/{path}/", body, content_type="application/json")
        assert reply.status_code < 300, reply.json()
        return reply.json()

    def page(self, path):
        return html.unescape(self.client.get(path).text)

    def is_told(self, job, missing):
        runner.run(job["id"])
        ended = self.client.get(f"/api/v1/jobs/{job['id']}/").json()
        assert (ended["state"], f"Missing permission to {missing}" in ended["message"]) == ("failed", True), ended
        assert f"Missing permission to {missing}" in self.page(f"/jobs/{job['id']}/")

    def run_plan(self, path, **body):
        plan = self.post(path, **body)
        assert plan["moves"], plan
        return self.post(f"plans/{plan['id']}/run")


@pytest.fixture
def visitor(transactional_db, client, monkeypatch):
    # No worker runs here, and the messages would reach the next test that starts one in this process.
    monkeypatch.setattr(tasks.run_job, "apply_async", lambda *_, **__: None)
    return Visitor(client)


def skewed(world, admin, rules):
    world.nodes("ab", per_zone=1)
    key = world.deploy("web", 4, rules=[m.sound_spread("web")])
    world.nodes("c", per_zone=1)
    cluster = clusters.add(admin, "prod", str(Account(world.sandbox, rules).kubeconfig))
    sync.fresh(cluster)
    return key


def state_of(world):
    return (
        [(each["metadata"]["uid"], each["metadata"]["generation"]) for each in world.api.items("Deployment", world.ns)],
        [(each["metadata"]["uid"], each["metadata"].get("annotations")) for each in world.api.items("Pod", world.ns)],
        [each["spec"] for each in world.api.items("Node")],
    )


def test_with_the_read_only_role_each_action_names_the_permission_that_it_lacks(world, admin, visitor):
    world.nodes("d", per_zone=1)
    world.deploy("plain", 2)
    world.sandbox.cordon(["d1"])
    web, before = skewed(world, admin, rules_of("read-only")), state_of(world)
    workload = f"workloads/{Workload.objects.get(name='web').pk}"

    preview = visitor.post(f"{workload}/preview", constraints="zones=a,b")
    assert (bool(preview["diff"]), preview["rollout"]["after"]) == (True, {"a": 2, "b": 2})
    assert "Missing permission to patch deployments" in str(preview["warnings"])
    assert "Missing permission to patch deployments" in visitor.page(f"/previews/{preview['id']}/")
    visitor.is_told(visitor.post(f"previews/{preview['id']}/apply"), "patch deployments")
    visitor.is_told(visitor.post(f"previews/{preview['id']}/apply", force=True), "patch deployments")

    default = defaults.save(admin, DefaultPolicy(), name="fleet", constraints="max-skew=1")
    batch = visitor.post(f"defaults/{default.pk}/preview")
    visitor.is_told(visitor.post(f"batches/{batch['id']}/apply"), "patch deployments")

    visitor.is_told(visitor.run_plan("plans", **web._asdict()), "create pods/eviction")
    visitor.is_told(visitor.run_plan("plans", **web._asdict(), guards={"surge": True}), "patch pods")
    visitor.is_told(visitor.run_plan("drains", zone="a"), "get nodes, patch nodes, create pods/eviction")
    visitor.is_told(visitor.post("restores", zone="a"), "get nodes, patch nodes")

    assert state_of(world) == before
    assert not Change.objects.filter(action__in=("apply", "evict", "surge", "cordon")).exclude(state="failed").exists()
    assert not (Lock.objects.exists() or Job.objects.filter(state__in=Job.OPEN).exists())


def test_work_that_a_narrower_role_could_not_finish_is_not_begun(world, admin, visitor):
    """It may patch nodes and Deployments, but may not touch a pod."""
    lacking = [rule for rule in rules_of("read-write") if rule["resources"] not in (["pods"], ["pods/eviction"])]
    web, before = skewed(world, admin, lacking), state_of(world)
    workload = f"workloads/{Workload.objects.get().pk}"
    visitor.is_told(visitor.run_plan("drains", zone="a"), f"create pods/eviction in {world.ns}")
    visitor.is_told(visitor.run_plan("plans", **web._asdict(), guards={"surge": True}), f"patch pods in {world.ns}")
    for constraints in ("expose-zone=on", "scale-down=even"):
        visitor.is_told(visitor.post(f"{workload}/apply", constraints=constraints), f"patch pods in {world.ns}")
    assert state_of(world) == before


@pytest.mark.parametrize("readyz", [403, 500])
def test_an_api_server_that_has_not_loaded_its_roles_is_down_rather_than_refusing(world, proxy, proxied, readyz):
    denial = {"kind": "Status", "code": 403, "message": 'forbidden: User "zonewise" cannot get resource'}
    proxy.before = lambda method, path: (readyz if path == "/readyz" else 403, denial)
    with pytest.raises(ClusterDown, match="may be starting"):
        sync.fresh(proxied)
    last_denial = [(403, denial)]
    proxy.before = lambda *_: last_denial.pop() if last_denial else None
    assert ("", world.ns) in sync.fresh(proxied).namespaces


def test_a_gateway_that_hides_readyz_does_not_turn_a_denial_into_an_outage(proxy, proxied):
    denial = {"kind": "Status", "code": 403, "message": 'forbidden: User "zonewise" cannot list resource'}
    proxy.before = lambda method, path: (403, denial) if path.startswith(("/readyz", "/api/v1/pods")) else None
    with pytest.raises(ClusterError, match="Missing permission to list and watch pods") as raised:
        sync.fresh(proxied)
    assert not isinstance(raised.value, ClusterDown)
