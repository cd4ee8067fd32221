"""Whose rule wins between a workload and a default, and what a change of the default does to its previews."""

import pytest

from placement.models import AppliedPolicy, Change, DefaultPolicy
from placement.services.base.errors import Conflict
from placement.services.editing import applying, policies, previews
from placement.services.fleet import batches, defaults
from tests.support.actions import apply, findings, finish, mirrored, undo


def test_a_workload_follows_the_default_until_it_says_otherwise(world, cluster, admin):
    world.nodes()
    web = world.deploy("web", 2)
    default = defaults.save(admin, DefaultPolicy(), name="fleet", constraints="max-skew=1", mode="enforce")
    (fix,) = findings(cluster, web)["policy-drift"].fixes
    assert apply(admin, cluster, web, fix["constraints"]).state == "succeeded"
    assert (mirrored(cluster, web).standing["code"], AppliedPolicy.objects.get().default) == ("compliant", "fleet")
    defaults.save(admin, default, constraints="max-skew=2")
    assert mirrored(cluster, web).standing["code"] == "due"

    apply(admin, cluster, web, "spread=off")
    assert (mirrored(cluster, web).standing["code"], batches.enforce_due(cluster.name)) == ("own-rule", None)
    apply(admin, cluster, web, "scale-down=even")
    assert mirrored(cluster, web).standing["code"] == "own-rule"
    undo(admin, cluster, web)
    undo(admin, cluster, web)
    assert (mirrored(cluster, web).standing["code"], AppliedPolicy.objects.get().default) == ("due", "fleet")


def test_a_preview_of_a_default_that_has_changed_is_a_conflict(world, cluster, admin):
    world.nodes()
    web = world.deploy("web", 2)
    default = defaults.save(admin, DefaultPolicy(), name="fleet", constraints="max-skew=1")
    batch, queued = batches.preview(admin, cluster, default), batches.preview(admin, cluster, default)
    single = previews.preview_edit(admin, cluster, web, default.constraints)
    job = batches.start(admin, queued)
    defaults.save(admin, default, constraints="max-skew=2")
    assert "no longer asks" in finish(job).message
    for start, preview in ((batches.start, batch), (applying.start, single)):
        with pytest.raises(Conflict, match="no longer asks"):
            start(admin, preview)

    # A workload's own policy that patches nothing still comes before a batch that was previewed earlier.
    batch = batches.preview(admin, cluster, default)
    apply(admin, cluster, web, "spread=off")
    assert Change.objects.get(action="expect").after["written_rules"] == ["zone"]
    with pytest.raises(Conflict, match="no longer asks"):
        batches.start(admin, batch)
    policies.forget(admin, cluster, web)
    defaults.delete(admin, default)
    with pytest.raises(Conflict, match="was deleted"):
        batches.start(admin, batch)
    assert world.get(web)["metadata"]["generation"] == 1
