"""The side bar offers each role what it may use, and marks the present page."""

import re

import pytest

from placement.models import Cluster, Role

EVERYDAY = ["Check", "Fix", "Plan", "Watch"]
ONLY_WHEN_LIVE = {"Schedules", "Jobs", "Drain a zone"}


def groups_on(client, address):
    groups = client.get(address).context["navigation"]
    return {title: [link.text for link in links] for title, links in groups.items()}


def marked(reply):
    side_bar = reply.text.partition("</header>")[0]
    return re.findall(r'<a href="([^"]*)"\s+aria-current="page"', side_bar)


@pytest.fixture
def live(imported):
    Cluster.objects.update(imported=False)


@pytest.mark.parametrize(
    ("role", "scope", "administers"),
    [
        (Role.VIEWER, {}, None),
        (Role.OPERATOR, {}, None),
        (Role.ADMIN, {"cluster": "prod"}, ["Drain a zone", "Settings"]),
        (Role.ADMIN, {}, ["Drain a zone", "Settings", "People", "Notifications"]),
    ],
)
def test_each_link_opens_for_whoever_sees_it_and_is_then_marked(live, sign_in, role, scope, administers):
    client = sign_in(role, **scope)
    groups = groups_on(client, "/clusters/prod/")
    assert groups.pop("Administer", None) == administers
    assert list(groups) == EVERYDAY
    for links in client.get("/clusters/prod/").context["navigation"].values():
        for link in links:
            reply = client.get(link.url)
            assert (reply.status_code, marked(reply)) == (200, [link.url])


def test_an_import_has_no_page_that_would_change_it(imported, sign_in):
    offered = {text for texts in groups_on(sign_in(), "/clusters/prod/").values() for text in texts}
    assert "Rebalance" in offered
    assert offered.isdisjoint(ONLY_WHEN_LIVE)


def test_away_from_a_cluster_only_the_pages_that_need_none_are_offered(imported, sign_in):
    assert groups_on(sign_in(), "/clusters/") == {"Plan": ["Check a change"], "Administer": ["People", "Notifications"]}
    assert groups_on(sign_in(Role.VIEWER), "/clusters/") == {"Plan": ["Check a change"]}


def test_pages_outside_the_groups_are_marked_too(imported, sign_in):
    client = sign_in()
    for address in ("/clusters/", "/account/", "/manual/tutorial/"):
        assert marked(client.get(address)) == [address]
    assert marked(client.post("/clusters/prod/fix/", follow=True)) == ["/clusters/prod/workloads/"]


def test_the_story_and_its_controls_exist_only_in_the_demo(live, sign_in):
    client = sign_in()
    reply = client.get("/clusters/prod/demo/", follow=True)
    assert reply.redirect_chain == [("/clusters/prod/", 302)]
    assert "/demo/" not in reply.text
    for control in ({"kill": "a"}, {"action": "verify"}):
        assert client.post("/clusters/prod/demo/", control).status_code == 404
