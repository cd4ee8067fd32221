"""A namespace with one of every kind of record, and the addresses that lead to them."""

from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import msgspec
from django.db import connection, transaction
from django.urls import URLResolver, get_resolver, reverse
from django.utils import timezone

from placement import models
from placement.engine.cluster import labels
from placement.engine.cluster.declared import Target
from placement.engine.cluster.objects import Key, UnreadableObject
from placement.engine.rebalance.guards import Guards
from placement.models import Role
from placement.sandbox import manifests as m
from placement.services.accounts import people, tokens
from placement.services.base import jobs
from placement.services.editing import policies, previews
from placement.services.fixing import fix_plans
from placement.services.fleet import batches, defaults, groups, pools
from placement.services.fleet.pool_statements import Statement
from placement.services.mirroring import mutes
from placement.services.objectives import exemptions, objectives
from placement.services.rebalance import plans, schedules


def routes(patterns=None, inherited=()):
    """The parameters of every route by its name, from the URL configuration, so that none can be missed."""
    found = {}
    for each in get_resolver().url_patterns if patterns is None else patterns:
        parameters = (*inherited, *each.pattern.regex.groupindex)
        if isinstance(each, URLResolver):
            found |= routes(each.url_patterns, parameters)
        else:
            assert each.name, f"The route {each.pattern} needs a name."
            found[each.name] = parameters
    return found


@contextmanager
def taken_back():
    """Yields the statements that wrote, and undoes them."""
    written = []

    def note(execute, sql, *more):
        written.extend([sql] * sql.startswith(("INSERT", "UPDATE", "DELETE")))
        return execute(sql, *more)

    with transaction.atomic(), connection.execute_wrapper(note):
        yield written
        transaction.set_rollback(True)


class Tenant:
    """Everything that it names begins with `word`."""

    def __init__(self, world, word):
        self.word, self.ns = word, world.namespace(word)
        self.web = Key(self.ns, "Deployment", f"{word}-web")
        self.sets = [Key(self.ns, "StatefulSet", f"{word}-{name}") for name in ("db", "log")]
        self.stuck = Key(self.ns, "Deployment", f"{word}-stuck")
        world.sandbox.create(
            m.deployment(self.ns, self.web.name, 2, affinity=m.in_zones("a")),
            m.service(self.ns, self.web.name, {labels.TOPOLOGY_MODE: "Auto"}),
            m.deployment(self.ns, self.stuck.name, 1, cpu="64"),
            *(m.stateful_set(self.ns, key.name, 2) for key in self.sets),
        )

    def settle(self, world):
        for key in (self.web, self.stuck, *self.sets):
            world.settle(key, pending=key == self.stuck)

    def add_records(self, admin, cluster):
        word, keyed = self.word, {"cluster": cluster.name, **self.web._asdict()}
        scope = {"cluster": cluster.name, "namespace": self.ns}
        user = people.add(admin, f"{word}-keeper", Role.OPERATOR, **scope)
        groups.declare(admin, cluster, self.ns, f"{word}-group", [key.name for key in self.sets])
        default = defaults.save(
            admin, models.DefaultPolicy(), name=f"{word}-default", constraints="spread=soft", **scope
        )
        batch = batches.preview(admin, cluster, default)
        stuck = previews.preview_edit(admin, cluster, self.stuck, "zones=a,b")
        policies.deliver_through_git(admin, cluster, stuck, force=True)
        preview = previews.preview_edit(admin, cluster, self.web, "zones=a,b")
        workload = models.Workload.objects.get(**keyed)
        next_week = timezone.now().date() + timedelta(days=7)
        self.rows = {
            "workload": workload,
            "preview": preview,
            "batch": batch,
            "default": default,
            "plan": plans.make(admin, cluster, self.web, Guards()),
            "fix": fix_plans.make(admin, cluster, self.web),
            "job": jobs.create(admin, "apply", cluster.name, self.stuck, {"preview": stuck.pk}),
            "mute": mutes.mute(admin, workload, "single-zone", f"{word}-reason"),
            "objective": objectives.save(admin, cluster, Target(*self.sets[0]), f"needs=sts/{word}-log"),
            "exemption": exemptions.exempt(admin, cluster, Target(*self.sets[1]), f"{word}-excuse", next_week),
            "backoff": models.Backoff.objects.create(**keyed, failures=1, until=timezone.now(), reason=f"{word}-move"),
            "schedule": schedules.save(admin, models.Schedule(), name=f"{word}-nightly", cron="0 3 * * *", **scope),
            "policy": models.AppliedPolicy.objects.get(**scope),
            "change": models.Change.objects.filter(**keyed).first(),
            "sample": models.Sample.objects.filter(**keyed).first(),
            "pod": models.Pod.objects.filter(**scope).first(),
            "traffic": models.ServiceTraffic.objects.filter(**scope).first(),
            "node": models.Node.objects.first(),
            "zone": models.Zone.objects.first(),
            "region": models.Region.objects.first(),
            "outage": models.Outage.objects.first(),
            "cluster": cluster,
            # It has no zone, so it gives no node. A pool is addressed by its name.
            "pool": SimpleNamespace(pk=pools.state(admin, cluster, Statement(name="spare", max_nodes=1)).name),
            "user": user,
            "person": user,
            "grant": user.grants.get(),
            "token": tokens.issue(admin, user, Role.VIEWER, name=f"{word}-token")[0],
            "notification": models.Notification.objects.create(destination="Slack", title=f"{word}-news"),
        }

    def _unreadable_row(self):
        """Made when it is asked for, since a sync drops it. It concerns no workload."""
        identity = {"namespace": self.ns, "name": f"{self.word}-garbled", "kind": "Pod", "cause": "spec: is missing"}
        value = UnreadableObject(**identity, mirrored_as="pods", labels={}, owners=(), node="", pod_terms=())
        stored = {"cluster": self.rows["cluster"], "value": msgspec.json.encode(value).decode()}
        return models.UnreadableObject.objects.get_or_create(**identity, **stored)[0]

    def addresses(self):
        """A route's `pk` is that of the record which a word of the route's name stands for."""
        rows = self.rows | {"finding": models.Finding.objects.filter(workload__namespace=self.ns).first()}
        rows["unreadable"] = self._unreadable_row()
        found = {}
        for name, parameters in routes().items():
            row = next((rows[word] for word in name.split("-") if word in rows), rows["cluster"])
            values = {"cluster": rows["cluster"].name, **self.web._asdict(), "pk": row.pk}
            if name == "split":
                values |= self.sets[0]._asdict()
            elif name == "api-workload-split":
                values["pk"] = models.Workload.objects.get(**self.sets[0]._asdict()).pk
            elif name == "forget":
                values |= self.stuck._asdict()
            values |= {"secret": "wrong", "topic": "concepts", "pool": rows["pool"].pk}
            found[name] = reverse(name, kwargs={each: values[each] for each in parameters})
        return found
