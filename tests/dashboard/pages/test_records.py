"""Deleting a record is confirmed, and a change can be cited."""

from placement.models import Change, DefaultPolicy, Role, Schedule
from placement.services.accounts import people, tokens
from placement.services.fleet import defaults
from tests.support.pages import Page


def test_each_deletion_says_what_goes_and_happens_only_once_confirmed(sign_in, imported, admin):
    client, dana = sign_in(), people.add(admin, "dana", Role.OPERATOR, "prod", "shop")
    token, _ = tokens.issue(admin, dana, Role.VIEWER, name="ci")
    default = defaults.save(admin, DefaultPolicy(), name="floor", constraints="spread=soft")
    schedule = Schedule.objects.create(cluster="prod", name="nightly", cron="0 3 * * *")
    person, grant = f"/people/{dana.pk}/", dana.grants.get()
    for record, page, ending, said in [
        (default, f"/clusters/prod/policies/{default.pk}/", "/delete/", "the default for 2 workloads"),
        (schedule, f"/clusters/prod/schedules/{schedule.pk}/", "/delete/", "0 3 * * *"),
        (token, person, f"/tokens/{token.pk}/revoke/", "act as dana"),
        (grant, person, f"/grants/{grant.pk}/revoke/", "operator of prod, shop"),
        (dana, person, "/remove/", "Remove user dana"),
        (imported, "/clusters/", "/remove/", "import the file again"),
    ]:
        rows = type(record).objects.filter(pk=record.pk)
        asking = client.get(next(link for link in Page(client.get(page)).links if link.endswith(ending)))
        assert (said in asking.text, rows.exists()) == (True, True), record
        done = client.post(*Page(asking).request(asking.context["action"]), follow=True)
        assert (done.status_code, rows.exists()) == (200, False), record


def test_a_change_shows_its_number_and_is_linked_and_found_by_it(sign_in, imported):
    change = Change.objects.create(pk=4711, cluster="prod", namespace="vault", action="mute", summary="The one.")
    Change.objects.create(pk=5000, cluster="prod", action="mute", summary="Ticket 4711.")
    client = sign_in(Role.VIEWER)

    def found(query):
        return [row.pk for row in client.get("/clusters/prod/changes/", {"q": query}).context["changes"]]

    listing = client.get("/clusters/prod/changes/")
    assert (">#4711<" in listing.text, "/changes/4711/" in Page(listing).links) == (True, True)
    assert (found("#4711"), found("Change 4711"), found("4711")) == ([4711], [4711], [5000, 4711])
    assert change.summary in client.get("/changes/4711/").text
    assert sign_in(Role.VIEWER, namespace="shop").get("/changes/4711/").status_code == 404
