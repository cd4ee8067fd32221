"""The node controller's flags as settings of a cluster."""

import pytest

from placement import models
from placement.services.base.errors import Invalid
from placement.services.mirroring import node_controller
from tests.support.actions import command
from tests.support.imports import row_of
from tests.support.pages import press
from tests.support.snapshots import deployment, nodes


def test_each_way_in_changes_the_time_to_recover(mirror, sign_in):
    def state():
        return models.Cluster.objects.get().node_controller, row_of().judged.back_after_seconds

    def patch(**flags):
        return client.patch("/api/v1/clusters/prod/", {"node_controller": flags}, content_type="application/json")

    mirror(*nodes(), *deployment("a1 b1 c1"))
    client = sign_in()
    assert state() == ({}, 50 + 3 * 5 + 10 + 300)
    command("cluster", "set", "prod", "--node-monitor-grace-period", "1m30s", "--node-monitor-period", "5s")
    assert state() == ({"node_monitor_grace_period": 90}, 90 + 3 * 5 + 10 + 300)
    flags = patch(node_eviction_rate=0.5).json()["node_controller"]
    assert (flags["node_monitor_grace_period"], flags["unhealthy_zone_threshold"], state()[1]) == (90, 0.55, 407)
    assert "Did you mean node_eviction_rate?" in patch(node_evicton_rate=1).text
    assert patch(node_eviction_rate=-1).status_code == 400

    refused = press(client, "/clusters/prod/settings/", "Save", unhealthy_zone_threshold="55")
    assert list(refused.context["form"].errors) == ["unhealthy_zone_threshold"]
    press(client, "/clusters/prod/settings/", "Save", node_monitor_grace_period="")
    assert state() == ({"node_eviction_rate": 0.5}, 367)
    change = models.Change.objects.filter(action="configure-cluster").first()
    assert change.before["node_controller"] == {"node_monitor_grace_period": 90, "node_eviction_rate": 0.5}
    patch(node_eviction_rate=None)
    assert state() == ({}, 375)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("node_monitor_grace_period", "0"),
        ("node_monitor_grace_period", "40 seconds"),
        ("node_monitor_period", float("nan")),
        ("node_eviction_rate", "10s"),
        ("node_eviction_rate", "0,1"),
        ("node_eviction_rate", 1e-300),
        ("secondary_node_eviction_rate", float("inf")),
        ("large_cluster_size_threshold", 50.5),
    ],
)
def test_a_bad_value_is_refused_by_its_flag(name, given):
    with pytest.raises(Invalid, match=f"--{name.replace('_', '-')} takes"):
        node_controller.changed({}, {name: given})
