"""Gates random changes, applies them for real, and asks `verify` and `report`: python -m tests.services.gating.soak"""

import argparse
import io
import json
import os
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import django
import yaml
from django.core.management import call_command

from placement.kube.errors import Conflict
from placement.sandbox import api as sandbox_api
from placement.sandbox import manifests as m
from placement.sandbox.cluster import Sandbox
from placement.sandbox.processes import wait_for
from tests.referees import settling
from tests.services.gating.changes import STORAGE, Repository
from tests.support.world import World

CHANGES_A_CLUSTER = 5
FALSE_PASS, UNNAMED, FALSE_ALARM = "passed, and something got worse", "harmed workloads not named", "false alarms"
_URGENT = {"kind": "PriorityClass", "metadata": {"name": "gate-urgent"}, "value": 1000}
_SEVERITIES = ["info", "warning", "critical"]
_RESULTS = ["pass", "unknown", "fail"]
# `verify` cannot see that less is asked than before.
_ON_PAPER = {"objective-weakened", "objective-removed"}


def _printed(*arguments):
    output = io.StringIO()
    with suppress(SystemExit):
        call_command(*arguments, "-o", "json", stdout=output, stderr=io.StringIO())
    return json.loads(output.getvalue())


def _standings():
    """What the two commands say of each workload that has an objective."""
    reported = {row["name"]: row for row in _printed("report")}
    found = {}
    for row in _printed("verify"):
        ranks = Counter()
        for finding in reported[row["name"]]["findings"]:
            ranks[finding["code"]] = max(ranks[finding["code"]], _SEVERITIES.index(finding["severity"]))
        short = max((row["needed"] or 0) - (row["left"] or 0), 0)
        found[row["name"]] = SimpleNamespace(
            result=row["result"], causes=set(row["causes"]), short=short, ranks=ranks, **_pods(reported[row["name"]])
        )
    return found


def _pods(row):
    return {"pending": row["pending"], "zones": row["zones"]}


_NOT_THERE = SimpleNamespace(result="pass", causes=set(), short=0, ranks=Counter(), pending=0, zones={})


def what_got_worse(before, after):
    found = {}
    for name, new in after.items():
        old = before.get(name, _NOT_THERE)
        worse = [code for code, rank in new.ranks.items() if rank > old.ranks[code]]
        worse += [new.result] * (_RESULTS.index(new.result) > _RESULTS.index(old.result))
        worse += sorted(new.causes - old.causes) + ["fewer left"] * (new.short > old.short)
        worse += ["Pending pods"] * (new.pending > old.pending)
        if worse:
            found[name] = f"{worse}, from {old.zones} to {new.zones}"
    return found


def _apply(world, manifests):
    for manifest in manifests:
        url = sandbox_api.path(manifest["kind"], world.ns, manifest["metadata"]["name"])
        version = url.partition("/namespaces/")[0].split("/", 2)[2]
        body = {"apiVersion": version, **manifest}
        world.api.call("PATCH", url, body, "application/apply-patch+yaml", fieldManager="git", force="true")


def _comes_to_rest(world):
    """Returns whether every pod runs once nothing moves any more."""

    def is_complete(_, view):
        workloads = view.by_kind["Deployment"] + view.by_kind["StatefulSet"]
        return all(
            each["spec"]["replicas"] == each["status"].get("updatedReplicas") == each["status"]["replicas"]
            for each in workloads
        )

    def has_its_daemons():
        wanted = [each["status"] | each["metadata"] for each in world.api.items("DaemonSet", world.ns)]
        pods = world.api.items("Pod", world.ns, labelSelector="app=agent")
        return all(
            each.get("observedGeneration") == each["generation"] and each["desiredNumberScheduled"] == len(pods)
            for each in wanted
        )

    wait_for(has_its_daemons, "the DaemonSet's pods")
    onlooker = SimpleNamespace(
        api=world.api,
        cases=[SimpleNamespace(name=world.ns)],
        under_way=dict,
        look_again=lambda pending: None,
        wait=lambda condition, what: wait_for(condition, what, interval=0.15),
    )
    ((_, view),) = settling.settle(onlooker, is_complete)
    return not view.pending


def soak_one(world, seed, report=print):
    """Changes one cluster until a pod is stranded, or it has had its share of changes."""
    repository, figures = Repository(seed, world.ns, _URGENT["metadata"]["name"]), Counter()
    with suppress(Conflict):
        world.api.create(_URGENT)
    world.sandbox.create(*repository.nodes, m.storage_class(STORAGE))
    _apply(world, repository.manifests.values())
    is_whole, before = _comes_to_rest(world), _standings()
    while is_whole and figures["changes"] < CHANGES_A_CLUSTER:
        title = f"Seed {seed}, change {figures['changes']}, {repository.change()}"
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "all.yaml").write_text(yaml.safe_dump_all([_URGENT, *repository.manifests.values()]))
            answer = _printed("gate", folder, "--cluster", _printed("cluster", "list")[0]["name"])
        _apply(world, repository.manifests.values())
        is_whole, after = _comes_to_rest(world), _standings()
        for figure, description in _figures(answer, what_got_worse(before, after)):
            figures[figure] += 1
            if description:
                report(f"{title}: {figure}: {description}")
        before = after
    return figures


def _figures(answer, worse):
    yield "changes", ""
    regressions = answer["regressions"]
    said = [(each["name"], each["code"], each["message"]) for each in regressions]
    if not regressions:
        yield (FALSE_PASS, worse) if worse else ("passed rightly", "")
    elif worse:
        yield "failed rightly", ""
        for name in worse.keys() - {each["name"] for each in regressions}:
            yield UNNAMED, f"{name}: {worse[name]}; the gate said {said}"
    elif any(each["code"] in _ON_PAPER or each["message"].startswith("It loses its zone rule") for each in regressions):
        yield "failed for an objective or a rule that was given up", ""
    else:
        yield FALSE_ALARM, said
        if not any(each["certain"] for each in regressions):
            yield "false alarms that were marked as left to chance", ""
    for each in regressions:
        yield "regressions with a tried fix" if each["fix"] else "regressions with advice", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=200, help="at least so many")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from placement.services.base import access, database
    from placement.services.mirroring import clusters

    database.migrate()
    total, seed = Counter(), options.first_seed
    with Sandbox(start_delay=0, stop_delay=0) as sandbox:
        clusters.add(access.trusted("soak"), "soak", str(sandbox.kubeconfig))
        while total["changes"] < options.changes:
            world = World(sandbox)
            total.update(soak_one(world, seed))
            world.clear()
            print(f"After seed {seed}: {total['changes']} changes", file=sys.stderr)
            seed += 1
    for name in sorted({*total, FALSE_PASS, UNNAMED}):
        print(f"{name}: {total[name]}")
    return 1 if total[FALSE_PASS] else 0


if __name__ == "__main__":
    sys.exit(main())
