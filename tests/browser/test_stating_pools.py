from playwright.sync_api import expect

from placement.sandbox import manifests as m
from tests.browser.steps import cloud_nodes, follow, inspect, open_import, press
from tests.support.judging import requiring
from tests.support.snapshots import deployment


def test_a_full_cluster_recovers_on_new_nodes_once_its_pool_is_stated(page, product, tmp_path):
    workers = cloud_nodes(per_zone=1)
    for node in workers:
        node["metadata"]["labels"]["cloud.google.com/gke-nodepool"] = "workers"
    web = requiring("recover=20m", deployment("a1 b1 c1", cpu="3", rules=[m.sound_spread("web")]))
    open_import(page, product, tmp_path, [*workers, *web])
    expect(page.get_by_text("Degraded if a zone goes")).to_be_visible()
    follow(page, "Pools")
    follow(page, "State it")
    page.get_by_label("Maximum nodes in each zone").fill("3")
    press(page, "Save")
    page.get_by_text("1 sort of node").click()
    expect(page.get_by_text("Its maximum of 3 nodes in each zone, as stated.")).to_be_visible()
    inspect(page)

    follow(page, "Overview")
    follow(page, "1 counts on new nodes to recover")
    expect(page.get_by_text("needs 1 new node in").first).to_be_visible()
