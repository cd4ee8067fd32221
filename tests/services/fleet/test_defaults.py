"""Default policies and bulk applies, on the real scheduler."""

from datetime import timedelta

import pytest
import yaml
from django.utils import timezone

from placement.models import Change, DefaultPolicy, Job, Workload
from placement.sandbox import manifests as m
from placement.sandbox.processes import wait_for
from placement.services.base.errors import ServiceError
from placement.services.fleet import batches, defaults, policy_files
from placement.services.mirroring import clusters, sync
from placement.services.reports import drills
from tests.support.actions import apply, findings, finish, mirrored, undo

RULES = "topologySpreadConstraints"


def new_default(admin, **settings):
    return defaults.save(admin, DefaultPolicy(), **{"name": "fleet", "constraints": "max-skew=1", **settings})


def enforce(cluster):
    """What follows each poll."""
    sync.poll(cluster.name)
    job = batches.enforce_due(cluster.name)
    return job and finish(job)


def test_e11_reporting_patches_nothing_and_a_bulk_apply_is_safe_on_one_zone(world, cluster, admin):
    world.nodes("a", 1)
    plain = [world.deploy(f"web{n}", 2) for n in range(4)]
    left = [
        world.deploy("own", 2, rules=[m.spread("own")]),
        world.deploy("lone", 1),
        world.deploy("whole", 2, spec={"strategy": {"type": "Recreate"}}),
    ]
    default = new_default(admin)
    assert enforce(cluster) is None
    assert "asks for spread=soft max-skew=1" in findings(cluster, plain[0])["policy-drift"].message

    batch = batches.preview(admin, cluster, default)
    assert {each["name"]: each["code"] for each in batch.skipped} == {
        "own": "own-rule",
        "lone": "skipped",
        "whole": "skipped",
    }
    job = finish(batches.start(admin, batch, at_once=2))
    assert (job.state, job.result["applied"]) == ("succeeded", 4)
    for key in plain:
        assert (world.pod_spec(key)[RULES][0]["whenUnsatisfiable"], world.zones(key)) == ("ScheduleAnyway", {"a": 2})
        assert mirrored(cluster, key).standing["code"] == "compliant"
    assert [world.get(key)["metadata"]["generation"] for key in left] == [1, 1, 1]
    steps = list(job.steps.all())
    assert max(sum(other.started_at <= step.started_at < other.finished_at for other in steps) for step in steps) == 2
    assert Change.objects.filter(action="apply", default="fleet", actor="tester").count() == 4


def test_a_bulk_apply_halts_at_the_first_failure(world, cluster, admin):
    world.nodes()
    keys = [world.deploy(f"web{n}", 2) for n in range(3)]
    batch = batches.preview(admin, cluster, new_default(admin))
    world.patch_pod_spec(keys[1], affinity=m.in_zones("c"))
    job = finish(batches.start(admin, batch, at_once=1))
    assert (job.state, job.result["applied"], job.result["not_started"]) == ("failed", 1, 1)
    assert "Halted at" in job.message
    assert [RULES in world.pod_spec(key) for key in keys] == [True, False, False]


def test_enforcement_honours_windows_system_namespaces_refusals_and_an_undo(world, cluster, admin):
    world.nodes()
    web = world.deploy("web", 2)
    world.deploy("tight", 6, cpu="3")
    world.api.create({"kind": "Namespace", "metadata": {"name": f"{world.ns}-system"}})
    world.namespaces.append(f"{world.ns}-system")
    system = world.run(m.deployment(f"{world.ns}-system", "dns", 2))
    world.api.patch("Deployment", world.ns, "tight", {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 0}}}})
    world.settle(web._replace(name="tight"))
    later = timezone.now() + timedelta(hours=6)
    default = new_default(admin, mode="enforce", windows=[f"{later:%H}:00-{later:%H}:59"])
    assert enforce(cluster) is None

    defaults.save(admin, default, windows=[])
    job = enforce(cluster)
    assert (job.actor, job.result["applied"]) == ("default fleet", 1)
    assert {each["name"]: each["code"] for each in job.result["skipped"]} == {"tight": "refused", "dns": "skipped"}
    assert (enforce(cluster), RULES in world.pod_spec(system)) == (None, False)

    undo(admin, cluster, web)
    assert (enforce(cluster), mirrored(cluster, web).standing["code"], RULES in world.pod_spec(web)) == (
        None,
        "gave-up",
        False,
    )


def test_the_real_worker_enforces_a_default_on_a_new_workload(world, zonewise):
    world.nodes()
    zonewise.run("policy", "set", "fleet", "--constraints", "zones=a,b", "-n", world.ns, "--mode", "enforce")
    zonewise.serve()
    key = m.deployment(world.ns, "web", 2)
    world.api.create(key)
    (job,) = wait_for(lambda: zonewise.api("GET", "jobs/?action=bulk-apply")["results"], "enforcement", interval=0.3)
    assert zonewise.finished(job)["state"] == "succeeded"
    assert set(world.sandbox.distribution(world.ns, "web")) <= {"a", "b"}
    (default,) = zonewise.api("GET", "defaults/")["results"]
    assert zonewise.api("POST", f"defaults/{default['id']}/preview/", {}, 201)["previews"] == []
    assert zonewise.json("report")[0]["default"]["code"] == "compliant"


def test_policies_go_to_a_file_and_come_back(world, cluster, admin):
    world.nodes()
    web = world.deploy("web", 2)
    apply(admin, cluster, web, "zones=a,b")
    default = new_default(admin, selector="tier in (a,b)", windows=["Sat 02:00-04:00"], include_recreate=True)
    exported = policy_files.export(admin, cluster)
    defaults.delete(admin, default)
    assert policy_files.import_file(admin, cluster, exported.encode(), dry_run=True) == ["Saved default fleet."]
    assert not DefaultPolicy.objects.exists()
    assert policy_files.import_file(admin, cluster, exported.replace("\n", "\r\n").encode("utf-8-sig")) == [
        "Saved default fleet."
    ]
    assert (policy_files.export(admin, cluster), policy_files.import_file(admin, cluster, exported.encode())) == (
        exported,
        [],
    )

    edited = exported.replace("max-skew=1\n", "max-skew=3\n").replace("zones=a,b", "zones=b,c")
    for broken, cause in (
        (edited.replace("name: web", "name: wbe"), "Did you mean deployment/web"),
        (edited.replace("windows", "window"), "unknown field `window`"),
    ):
        with pytest.raises(ServiceError, match=cause):
            policy_files.import_file(admin, cluster, broken.encode())
    assert policy_files.export(admin, cluster) == exported
    policy_files.import_file(admin, cluster, edited.encode())
    assert "zones is a,b, not b,c" in findings(cluster, web)["policy-drift"].message
    assert (world.get(web)["metadata"]["generation"], Job.objects.count()) == (2, 1)


def test_the_real_scheduler_takes_an_exported_default_and_predictions_follow_it(world, cluster, admin):
    world.nodes()
    sync.fresh(cluster)
    text = defaults.as_scheduler_configuration(cluster, new_default(admin, constraints="spread=hard min-domains=3"))
    plane = world.sandbox.control_plane
    with world.sandbox.scheduler_held():
        plane.start_scheduler(yaml.safe_load(text))
        try:
            key = world.deploy("web", 6)
            assert world.zones(key) == {"a": 2, "b": 2, "c": 2}
            sync.fresh(cluster)
            assert drills.drill(admin, cluster, ["c"]).workloads[0].pending == 0
            clusters.configure(admin, cluster, scheduler_configuration=text.encode())
            assert drills.drill(admin, cluster, ["c"]).workloads[0].pending == 2
            assert not Workload.objects.get().findings.filter(code="no-spread")
            world.sandbox.cordon(["c1", "c2"])
            world.api.delete(
                "Pod", world.ns, fieldSelector="spec.nodeName!=a1,spec.nodeName!=a2,spec.nodeName!=b1,spec.nodeName!=b2"
            )
            world.settle(key, pending=2)
        finally:
            plane.processes.stop("kube-scheduler")
