"""Every route of the URL configuration, on a real cluster, as everyone from a stranger to an admin."""

import json
import re
from datetime import timedelta

from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import resolve
from django.utils import timezone
from django.views.generic import RedirectView

from placement.models import Role
from placement.services.accounts import tokens
from tests.support.tenants import taken_back

HIDDEN = re.compile(r"covert[\w-]*")
OPEN_TO_ALL = {"sign-in", "sign-in-link", "oidc", "oidc-callback", "alive", "ready"}
# Each may write whatever those before it may. Their namespace is the hidden one, but for the neighbour's.
LADDER = [
    "stranger",
    "no role",
    "admin elsewhere",
    "neighbour",
    "viewer",
    "operator",
    "cluster operator",
    "cluster admin",
    "admin",
]
OUTSIDERS = LADDER[:4]
ADMINS_PAGES = {"drain", "settings", "import", "people", "person", "notifications", "remove-cluster"}
ADMINS_PAGES |= {"state-pool", "delete-pool"}
# They touch only the caller's own session and account, or store nothing. Other tests cover them.
FOR_ONESELF = {"sign-in", "sign-out", "account", "api-drill-list", "api-capacity-list", "api-verification-list"}
FOR_ONESELF |= {"gate", "api-gate-list", "api-traffic-list"}


def writes(hidden, saved):
    """By route and method: the first on the ladder who may, and a request that they get through with."""
    ns, keeper, line = hidden.ns, hidden.rows["user"].username, {"constraints": "zones=a,b"}
    default = {"name": "new", "namespace": ns, "constraints": "spread=soft", "mode": "report", "time_zone": "UTC"}
    schedule = {"name": "new", "namespace": ns, "cron": "0 3 * * *", "mode": "report", "time_zone": "UTC"}
    group = {"namespace": ns, "name": "covert-group", "members": []}
    policy_file = {"apiVersion": "zonewise.io/v1", "kind": "Policies"}
    policy_file["defaults"] = [{"name": "covert-default", "constraints": "max-skew=2", "namespace": ns}]
    tomorrow = str(timezone.now().date() + timedelta(days=1))
    table = {
        "operator": {
            "workload": line,
            "workloads": line | {"picked": "/".join(hidden.web)},
            "mute": {"code": "single-zone"},
            "rebalance": {"namespace": ns},
            "new-schedule": schedule,
            "schedule": schedule,
            "new-default": default,
            "default": default,
            "policies": group | {"members": ""},
            "api-workload-apply": line,
            "api-workload-preview": line,
            "api-mute-list": {"workload": hidden.rows["workload"].pk, "code": "single-zone", "reason": "known"},
            "new-objective": {"namespace": ns, "objective": "keep=1"},
            "new-exemption": {"namespace": ns, "reason": "known", "until": tomorrow},
            **dict.fromkeys(("delete-objective", "delete-exemption")),
            "api-objective-list": {"namespace": ns, "objective": "keep=1"},
            "api-exemption-list": {"namespace": ns, "reason": "known", "until": tomorrow},
            "DELETE api-objective-detail": None,
            "DELETE api-exemption-detail": None,
            "api-plan-list": {"namespace": ns},
            "fix": {"namespace": ns},
            "api-fix-plan-list": {"namespace": ns},
            **dict.fromkeys(("fix-plan", "api-fix-plan-run")),
            "api-batch-list": line | {"workloads": [hidden.web._asdict()]},
            "api-schedule-list": schedule,
            "api-default-list": default,
            "api-group-list": group,
            "PUT api-cluster-policy-file-detail": policy_file,
            "PATCH api-schedule-detail": {"enabled": False},
            "PATCH api-default-detail": {"constraints": "max-skew=2"},
            **dict.fromkeys(("undo", "forget", "split", "preview", "batch", "plan", "clear-backoff", "cancel-job")),
            **dict.fromkeys(("delete-schedule", "delete-default", "default-preview", "api-default-preview")),
            **dict.fromkeys(("api-workload-split", "api-preview-apply", "api-preview-git", "api-job-cancel")),
            **dict.fromkeys(("api-plan-run", "api-batch-apply", "retry-default", "api-default-retry")),
            **{f"DELETE api-{each}-detail": None for each in ("mute", "backoff", "schedule", "default", "policy")},
        },
        "cluster operator": {"pause": None, "api-cluster-sync": None},
        "cluster admin": {
            "drain": {"zone": "b"},
            "settings": {"poll_seconds": 5},
            "state-pool": {"name": "other-nodes", "max_nodes": 9},
            "api-pool-list": {"name": "other-nodes", "max_nodes": 9},
            **dict.fromkeys(("delete-pool", "DELETE api-pool-detail")),
            "demo": {"kill": "a"},
            "retire-zone": {"zone": "a"},
            "api-zone-retire": None,
            "api-drain-list": {"zone": "b"},
            "api-restore-list": {"zone": "b"},
            "PATCH api-cluster-detail": {"poll_seconds": 5},
        },
        "admin": {
            "import": {"name": "copy", "file": SimpleUploadedFile("cluster.json", saved)},
            "people": {"username": "new", "role": 1},
            "person": {"form": "grant", "role": 3},
            "api-import-list": json.loads(saved),
            "api-user-list": {"username": "new", "role": "viewer"},
            "api-grant-list": {"user": keeper, "role": "admin"},
            "api-token-list": {"user": keeper, "role": "admin"},
            "PATCH api-user-detail": {"enabled": False},
            **dict.fromkeys(("person-link", "switch-person", "remove-person", "revoke-grant", "revoke-token")),
            "remove-cluster": None,
            **dict.fromkeys(("test-notifications", "api-notification-test", "api-user-link")),
            **{f"DELETE api-{each}-detail": None for each in ("cluster", "user", "grant", "token")},
        },
    }
    return {
        tuple(key.split() if " " in key else ("POST", key)): (least, body or {})
        for least, requests in table.items()
        for key, body in requests.items()
    }


# How those end that need more than a role: a change to take back, the demo's own sandbox, a lost zone, and no open job.
PAST_THE_ROLE_CHECK = {
    ("POST", "undo"): "left to undo",
    ("POST", "demo"): "only in `zonewise demo`",
    ("POST", "retire-zone"): "is not down",
    ("POST", "api-zone-retire"): "is not down",
    ("DELETE", "api-cluster-detail"): "is still working",
    ("POST", "remove-cluster"): "is still working",
}


def searches(own, hidden):
    """Queries that bring out what a route does not show by default, or that fish for the hidden namespace."""
    fishing = [f"namespace={hidden.ns}", "namespace=cover", "q=cover", "search=cover"]
    return {
        **dict.fromkeys(("workloads", "matrix", "report-csv", "report-json", "changes", "jobs", "pending"), fishing),
        "api-workload-list": fishing,
        "objectives": fishing,
        **{
            name: [f"namespace={hidden.ns}&workload=sts/{key.name}" for key in hidden.sets]
            for name in ("new-objective", "new-exemption")
        },
        "evidence": ["download=html", "download=json"],
        "drill": ["zone=a", "nodes=a1,b1", *(f"zone=a&{each}" for each in fishing[:2])],
        "capacity": ["zone=a", "max=on&further=d"],
        "traffic": [
            *fishing,
            "routing=PreferClose",
            f"service={hidden.ns}/{hidden.web.name}",
            f"caller={hidden.ns}/deploy/cover-web",
        ],
        "map": ["node=a1", "workload=cover-web", f"workload={hidden.web.name}", f"workload={own.web.name}"],
        "simulation": ["constraints=zones%3Da,b", "constraints=spread%3Dhard+zones%3Dall"],
        "draft": [
            "surge=",
            *fishing[:2],
            f"namespace={own.ns}",
            f"namespace={hidden.ns}&kind=Deployment&name=cover-web",
        ],
    }


def callers(own, hidden):
    grants = {
        "no role": [],
        "admin elsewhere": [(Role.ADMIN, "other", "")],
        "neighbour": [(Role.OPERATOR, "test", own.ns)],
        "viewer": [(Role.VIEWER, "", "")],
        "operator": [(Role.OPERATOR, "test", hidden.ns)],
        "cluster operator": [(Role.OPERATOR, "test", "")],
        "cluster admin": [(Role.ADMIN, "test", "")],
        "admin": [(Role.ADMIN, "", "")],
    }
    clients = {"stranger": Client()}
    for who, held in grants.items():
        user = User.objects.create(username=who.replace(" ", "-"))
        for role, cluster, namespace in held:
            user.grants.create(role=role, cluster=cluster, namespace=namespace)
        clients[who] = Client()
        clients[who].force_login(user)
        clients[who].user = user
    return clients


def send(client, method, url, body):
    if url.startswith("/api/"):
        return client.generic(
            method, f"{url}?name=copy" if "imports" in url else url, json.dumps(body), "application/json"
        )
    for each in body.values():
        if isinstance(each, SimpleUploadedFile):
            each.seek(0)
    return client.post(url, body)


def asked_to_sign_in(reply):
    return reply.status_code == 401 or reply.headers.get("Location", "").startswith("/sign-in/")


def leaked(reply, *sent):
    """What the caller typed may come back. Nothing else of the hidden namespace may."""
    return set(HIDDEN.findall(reply.text + str(reply.headers))) - set(HIDDEN.findall(str(sent)))


def test_every_route_shows_each_caller_what_their_grants_cover_and_no_more(tenants, admin):
    own, hidden = tenants
    clients, queries, faults = callers(own, hidden), searches(own, hidden), []
    revealing, useful = set(), set()
    scrapers = {
        who: tokens.issue(admin, each.user, Role.ADMIN)[1] for who, each in clients.items() if who != "stranger"
    }
    theirs = hidden.addresses()
    for name, path in dict.fromkeys([*theirs.items(), *own.addresses().items()]):
        for url in (path, *(f"{path}?{query}" for query in queries.get(name, ()))):
            plain = url == theirs[name]
            for who in [*OUTSIDERS, "viewer", "admin"] if plain else ["neighbour"]:
                bearer = {"Authorization": f"Bearer {scrapers[who]}"} if name == "metrics" and who in scrapers else {}
                reply = clients[who].get(url, headers=bearer)
                if who == "stranger":
                    right = asked_to_sign_in(reply) == (name not in OPEN_TO_ALL)
                elif who == "admin":
                    # With no provider set, its two routes do not exist.
                    right = reply.status_code in ((404,) if name.startswith("oidc") else (200, 302, 405))
                    revealing |= {name} if leaked(reply, url) else set()
                else:
                    right = reply.status_code in (403, 404) if name in ADMINS_PAGES else reply.status_code < 500
                if not right or (who in OUTSIDERS and leaked(reply, url)):
                    faults.append((who, url, reply.status_code, leaked(reply, url)))
                # These two are parts of a page, which need not name the workload.
                part = {"simulation": "simulation", "draft": "plan"}.get(name)
                if who == "neighbour" and (reply.context.get(part) if part else own.web.name in reply.text):
                    useful.add(name)
                if who == "viewer" and re.search(r"covert-(keeper|token|news)", reply.text):
                    faults.append((who, url, "sees what is for admins"))
    assert not faults, "\n".join(map(str, faults))
    # The walk would prove nothing if the hidden namespace were on no page, or if the neighbour saw none.
    lists = {"overview", "workloads", "report-csv", "report-json", "map", "drill", "changes", "metrics"}
    lists |= {"api-sample-list", "api-plan-list", "api-cluster-safety-detail", "api-outage-detail"}
    lists |= {"fix-plan", "api-fix-plan-list"}
    assert revealing >= lists | {
        "objectives",
        "api-objective-list",
        "api-exemption-list",
        "pending",
        "rebalance",
        "export-policies",
        "schedules",
        "jobs",
    }
    assert useful >= lists | {"workload", "preview", "batch", "plan", "simulation", "draft"}


def test_every_write_needs_its_role_and_a_refused_one_stores_nothing(tenants, saved_file):
    own, hidden = tenants
    clients, addresses, faults = callers(own, hidden), hidden.addresses(), []
    table = writes(hidden, saved_file.read_bytes())
    offered = {
        (method, name)
        for name, url in addresses.items()
        if name not in FOR_ONESELF and getattr(resolve(url).func, "view_class", None) is not RedirectView
        for method in re.findall("POST|PUT|PATCH|DELETE", clients["admin"].options(url).headers.get("Allow", ""))
    }
    assert offered == table.keys(), "Every route that takes a write needs a line in `writes`."
    for (method, name), (least, body) in table.items():
        for who in LADDER[: LADDER.index(least) + 1]:
            with taken_back() as written:
                reply = send(clients[who], method, addresses[name], body)
            if who != least:
                refused = asked_to_sign_in(reply) or reply.status_code in (403, 404) or "This needs the" in reply.text
                right = refused and not written and not (who in OUTSIDERS and leaked(reply, addresses[name], body))
            elif (method, name) in PAST_THE_ROLE_CHECK:
                right = PAST_THE_ROLE_CHECK[method, name] in reply.text
            else:
                right = reply.status_code < 400 and bool(written)
            if not right:
                faults.append(
                    (who, method, name, reply.status_code, re.findall(r'(?:alert">|"message")(.*)', reply.text))
                )
    assert not faults, "\n".join(map(str, faults))
