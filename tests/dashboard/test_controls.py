"""Walks every page by its links and presses every button, so that no new form can forget what all forms owe."""

import re
from urllib.parse import urlsplit

from django.urls import resolve

from placement import models
from placement.engine.cluster.objects import Key
from placement.engine.rebalance.guards import Guards
from placement.models import Role
from placement.services.editing import previews
from placement.services.fleet import batches, defaults
from placement.services.rebalance import draining
from tests.support.pages import Page
from tests.support.tenants import routes, taken_back

# No walk goes on from these: they end the session, or are another program's.
LEFT_OUT = {"sign-out", "api-docs"}
CANNOT = re.compile(r"This needs the|is read-only")
ALERT = re.compile(r'(?:role="alert"|class="errorlist[^>]*)>(.*?)</(?:p|ul)>', re.DOTALL)
KEPT_RECORDS = re.compile(
    r'DELETE FROM "(placement_(defaultpolicy|schedule|cluster|grant|appliedpolicy|objective)|auth_user)"'
)
DELETING = {
    "delete-default",
    "delete-schedule",
    "delete-objective",
    "delete-pool",
    "delete-exemption",
    "remove-cluster",
    "remove-person",
    "revoke-grant",
    "revoke-token",
    "forget",
}


def route_of(address):
    return resolve(urlsplit(address).path).url_name


def pages_of(client, start):
    """Yields each page that links lead to. Of a route's query strings and numbered changes, one stands for all."""
    waiting, seen = list(start), set()
    while waiting:
        address = waiting.pop()
        route, parts = route_of(address), urlsplit(address)
        identity = (route if route in ("change", "manual") else parts.path, bool(parts.query))
        if identity in seen or route in LEFT_OUT:
            continue
        seen.add(identity)
        reply = client.get(address, follow=True)
        assert reply.status_code == 200, address
        if reply["Content-Type"].startswith("text/html"):
            page = Page(reply)
            waiting += [link for link in page.links if link.startswith("/")]
            yield page


def faults_of_form(page, form):
    if not {"csrfmiddlewaretoken", "form_key", "form_page"} <= form.values.keys():
        yield "has no one-time key"
    if form.inputs and len(form.buttons) > 1:
        first = form.buttons[0]
        if "disabled" not in first and ({"name", "formaction"} & first.keys() or "danger" in first.get("class", "")):
            yield f"lets Enter press {first['text']}"
    if form.inputs and route_of(form.action) != route_of(page.address):
        yield "has fields, and posts to another page, where a refusal cannot keep them"


def faults_of_button(client, page, form, button):
    address, data = form.request(
        button, **{name: "typed" for name in ("name", "reason") if form.values.get(name) == "" and name in form.inputs}
    )
    with taken_back() as written:
        reply = client.post(address, data, follow=True)
    said = " ".join(ALERT.findall(reply.text))
    if reply.status_code not in (200, 400, 409, 422) or CANNOT.search(said) or 'id="failure"' in reply.text:
        yield f"leads to {reply.status_code}: {said}"
    if any(map(KEPT_RECORDS.match, written)) and route_of(page.address) not in DELETING:
        yield "deletes without asking"


def walk(client, start):
    """Returns the faults, the routes that were shown and those that were posted to."""
    faults, shown, posted, pressed = [], set(), set(), set()
    for page in pages_of(client, start):
        shown.add(route_of(page.address))
        for form in page.forms:
            if form.method != "post":
                continue
            faults += [f"A form on {page.address} {fault}" for fault in faults_of_form(page, form)]
            for button in form.buttons:
                identity = (urlsplit(form.action).path, button["text"])
                if "disabled" in button or identity in pressed or route_of(form.action) in LEFT_OUT:
                    continue
                pressed.add(identity)
                posted.add(route_of(form.request(button)[0]))
                found = faults_of_button(client, page, form, button)
                faults += [f"{button['text']} on {page.address} {fault}" for fault in found]
    return faults, shown, posted


def test_nobody_is_shown_a_control_that_they_cannot_use_on_a_live_cluster(tenants, sign_in):
    own, other = tenants
    start = ["/clusters/"]
    for tenant in tenants:
        start += [tenant.addresses()[route] for route in ("preview", "batch", "fix-plan")]

    faults, shown, posted = walk(sign_in(Role.VIEWER), start)
    assert (faults, posted) == ([], {"account", "gate"})
    assert shown >= {"schedule", "default", "rebalance", "workload", "plan", "job", "change"}

    # They also see the other namespace, and so the pages on which they may do nothing.
    client = sign_in(Role.OPERATOR, namespace=own.ns)
    client.get("/account/").wsgi_request.user.grants.create(role=Role.VIEWER, namespace=other.ns)
    faults, _, posted = walk(client, start)
    assert faults == []
    assert posted >= {"rebalance", "new-schedule", "new-default", "clear-backoff", "delete-default", "forget"}

    faults, shown, posted = walk(sign_in(), start)
    assert faults == []
    assert posted >= DELETING | {
        "drain",
        "pause",
        "person",
        "cancel-job",
        "preview",
        "fix",
        "fix-plan",
        "mute",
        "import",
    }
    # Each route that is named for deleting is among those that asked first.
    assert {name for name in routes() if re.match("delete|remove|revoke|forget", name)} == DELETING <= shown


def test_nobody_is_shown_a_control_that_they_cannot_use_on_an_imported_cluster(imported, sign_in, admin):
    web = Key("shop", "Deployment", "web")
    default = defaults.save(admin, models.DefaultPolicy(), name="floor", constraints="spread=soft")
    # As after a live cluster of the same name, and an export that was taken during a drain.
    models.Change.objects.create(cluster="prod", **web._asdict(), action="apply", after={"affinity": {}})
    models.Zone.objects.filter(name="c").update(usable_nodes=0)
    start = [
        *("/clusters/", "/clusters/prod/schedules/"),
        f"/previews/{previews.preview_edit(admin, imported, web, 'zones=a,b').pk}/",
        f"/batches/{batches.preview(admin, imported, default).pk}/",
    ]
    draining.plan(admin, imported, "b", Guards())
    for role, namespace, more in [
        (Role.VIEWER, "", []),
        (Role.OPERATOR, "shop", []),
        (Role.ADMIN, "", ["/clusters/prod/drain/"]),
    ]:
        faults, shown, posted = walk(sign_in(role, namespace=namespace), [*start[: 3 if namespace else 4], *more])
        assert faults == []
        assert ("preview" in shown, "rebalance" in posted) == (True, role != Role.VIEWER)


def test_an_admin_is_not_offered_to_revoke_the_role_that_makes_them_one(sign_in):
    client = sign_in()
    user = client.get("/account/").wsgi_request.user
    lesser = user.grants.create(role=Role.VIEWER, namespace="shop")
    links = Page(client.get(f"/people/{user.pk}/")).links
    assert [link for link in links if link.startswith("/grants/")] == [f"/grants/{lesser.pk}/revoke/"]
