"""Declaring a scheduler equal to a profile."""

import pytest

from placement import models
from placement.services.base.errors import Invalid
from placement.services.mirroring import scheduler_profiles
from tests.support.actions import command
from tests.support.imports import row_of
from tests.support.pages import press
from tests.support.snapshots import deployment, nodes


def test_each_way_in_lets_the_pods_of_another_scheduler_be_judged(mirror, sign_in):
    def state():
        return models.Cluster.objects.get().scheduler_profiles, row_of().judged.result

    def patch(profiles, client):
        return client.patch("/api/v1/clusters/prod/", {"scheduler_profiles": profiles}, content_type="application/json")

    mirror(*nodes(), *deployment("a1", schedulerName="mine"))
    assert state() == ({}, "unknown")
    command("cluster", "set", "prod", "--scheduler-profiles", "mine=default")
    assert state() == ({"mine": "default"}, "pass")
    client = sign_in()
    assert patch({"theirs": "default"}, client).json()["scheduler_profiles"] == {"theirs": "default"}
    assert state()[1] == "unknown"

    refused = press(client, "/clusters/prod/settings/", "Save", scheduler_profiles="mine")
    assert list(refused.context["form"].errors) == ["scheduler_profiles"]
    press(client, "/clusters/prod/settings/", "Save", scheduler_profiles="mine=optimize-utilization")
    press(client, "/clusters/prod/settings/", "Save")
    assert state() == ({"mine": "optimize-utilization"}, "pass")
    change = models.Change.objects.filter(action="configure-cluster").first()
    assert change.before["scheduler_profiles"] == {"theirs": "default"}
    assert patch({}, sign_in(models.Role.OPERATOR)).status_code == 403
    command("cluster", "set", "prod", "--scheduler-profiles", "")
    assert state() == ({}, "unknown")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["mine"], "Write NAME=PROFILE"),
        (["=default"], "not a scheduler's name"),
        ({"a\0b": "default"}, "not a scheduler's name"),
        ({"mine": "optimise-utilization"}, "Did you mean optimize-utilization"),
        (["mine=default", "mine=optimize-utilization"], "two profiles"),
        ([f"s{number}=default" for number in range(51)], "At most 50"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_cause(given, cause):
    with pytest.raises(Invalid, match=cause):
        scheduler_profiles.checked(given)
