"""What is timed, or looked up, inside a process of the product. One call a line of input; see installation.Probe."""

# ruff: noqa: E402
import dataclasses
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import django

django.setup()

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection
from django.db.models import F
from django.test import Client
from django.utils import timezone

from placement import process, tasks
from placement.engine.cluster.objects import Key
from placement.engine.findings.assess import assess
from placement.engine.objectives.judge import Judge
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, FixPlan, Role
from placement.services.accounts import tokens
from placement.services.base import access, database
from placement.services.editing import previews
from placement.services.fixing import fix_plans
from placement.services.mirroring import clusters, mirror, outlooks
from placement.services.reports import drills, verifying
from placement.services.worker import background
from tests.benchmarks.fleet import ZONES
from tests.support import addresses as site
from tests.support import records

_ACTOR = access.trusted("benchmark")


def _seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _snapshot():
    return mirror.load(Cluster.objects.get())


def all_findings():
    # A copy, which has none of the lookups that a snapshot builds on first use.
    snapshot = dataclasses.replace(_snapshot())

    def assess_all():
        state = ClusterState(snapshot)
        # As in a poll: the times of recovery come from the stored forecast, and `verify` measures the drills.
        judge = Judge(state, outlooks.stored(Cluster.objects.get()))
        assert any([assess(state, workload, judge).findings for workload in snapshot.workloads.values()])  # noqa: C419

    return _seconds(assess_all)


def drill():
    _snapshot()
    return _seconds(lambda: drills.drill(_ACTOR, Cluster.objects.get(), zones=ZONES[:1]))


def drill_with_growth():
    def lose_a_zone():
        assert drills.drill(_ACTOR, Cluster.objects.get(), zones=ZONES[:1]).new_nodes

    _snapshot()
    return _seconds(lose_a_zone)


def verify():
    """What the command does after its poll. Like the command, it needs a new process, which has no other thread."""

    def judge_all():
        found = verifying.verify(_ACTOR, Cluster.objects.get(), may_fork=True)
        assert any(len(judgement.zones) == len(ZONES) for judgement in found.judged.values())

    return _seconds(judge_all)


def workload_to_edit():
    """The one at the 90th percentile by replicas, among those that run with no rules."""
    plain = [each for each in _snapshot().deployments.values() if not each.placement.keys() - {"maxUnavailable"}]
    return sorted(plain, key=lambda each: (each.replicas, each.key))[len(plain) * 9 // 10].key


def preview(key):
    def edit():
        line = f"zones={ZONES[0]},{ZONES[1]} spread=hard"
        result = previews.preview_edit(_ACTOR, Cluster.objects.get(), Key(*key), line)
        assert result.rollout["restarted"], result.rollout

    return _seconds(edit)


def workload_to_fix():
    """The one at the 90th percentile by replicas, among those for which the whole cluster's plan has steps."""
    remedies = fix_plans.remedies_of(FixPlan.objects.latest("pk"))
    workloads = _snapshot().workloads
    fixable = sorted((workloads[remedy.key].replicas, remedy.key) for remedy in remedies if remedy.steps)
    return fixable[len(fixable) * 9 // 10][1]


def fixes(key):
    def search():
        (remedy,) = fix_plans.remedies_of(fix_plans.make(_ACTOR, Cluster.objects.get(), Key(*key)))
        assert remedy.steps, remedy

    seconds = _seconds(search)
    # The pages are measured on the newest plan, which should be the whole cluster's.
    FixPlan.objects.exclude(name="").delete()
    return seconds


def poll():
    """Seconds, and the rows that it inserted, updated or deleted."""
    written = []

    def count(execute, sql, parameters, many, context):
        result = execute(sql, parameters, many, context)
        if sql.startswith(("INSERT", "UPDATE", "DELETE")):
            written.append(context["cursor"].rowcount)
        return result

    before = Cluster.objects.get()
    with connection.execute_wrapper(count):
        seconds = _seconds(lambda: tasks.poll(before.name))
    after = Cluster.objects.get()
    assert after.revision != before.revision, after.error
    return seconds, sum(written)


def poll_beside_forecast():
    with ThreadPoolExecutor(1) as pool:
        forecast = pool.submit(background.forecast, Cluster.objects.get().name)
        seconds, _ = poll()
        forecast.result()
    return seconds


def pods_mirrored():
    return len(_snapshot().pods)


def prepare():
    """Returns an admin's API token."""
    database.migrate()
    return tokens.create(_ACTOR, "tester", Role.ADMIN)


def add(name, kubeconfig):
    clusters.add(_ACTOR, name, kubeconfig)


def remove(name):
    clusters.remove(_ACTOR, Cluster.objects.get(name=name))


def poll_every(name, seconds):
    Cluster.objects.filter(name=name).update(poll_seconds=seconds, next_poll_at=timezone.now())


def is_synced(name):
    return Cluster.objects.filter(name=name, synced_at__isnull=False).exists()


def forecast_is_current(name):
    return Cluster.objects.filter(name=name, forecast_revision=F("revision")).exists()


def make_records(name):
    records.make(Cluster.objects.get(name=name))
    # Now, and not once the last one's rest is over.
    Cluster.objects.filter(name=name).update(next_forecast_at=timezone.now())


def addresses(cluster):
    return site.addresses(cluster)


def cookie(username):
    client = Client()
    client.force_login(User.objects.get(username=username))
    return f"{settings.SESSION_COOKIE_NAME}={client.session.session_key}"


if __name__ == "__main__":
    # As in every process of the product.
    process.set_up()
    for request in sys.stdin:
        function, *arguments = json.loads(request)
        print(json.dumps(globals()[function](*arguments)), flush=True)
