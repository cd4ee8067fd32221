"""`gate` against a saved cluster, beside importing and verifying that cluster, and with ten times the input."""

import copy
import json
from contextlib import closing
from statistics import median

from placement.engine.cluster import labels
from placement.sandbox import manifests
from tests.benchmarks.figures import duration, progress, ratio
from tests.benchmarks.fleet import Fleet
from tests.benchmarks.installation import Installation

CHANGED = 50
MOST_RATIO = 1.5
MOST_GROWTH = 12


def _changed(deployment, number):
    """Each gets a new image. One in five is also held to one zone, which is a regression that needs a fix."""
    manifest = copy.deepcopy({name: deployment[name] for name in ("kind", "spec")})
    manifest["metadata"] = {name: deployment["metadata"][name] for name in ("namespace", "name", "labels")}
    spec = manifest["spec"]["template"]["spec"]
    spec["containers"][0]["image"] += "-next"
    if number % 5 == 0:
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | {labels.ZONE: "zone-a"}
    return manifest


def _new(number):
    rules = [manifests.spread(f"app-{number}")] if number % 5 == 0 else []
    return manifests.deployment("shop", f"app-{number}", 1 + number % 6, rules=rules)


def run(options, services, report):
    with closing(Installation("SQLite", services)) as installation:

        def written(name, objects):
            file = installation.processes.folder / name
            file.write_text(json.dumps(objects, separators=(",", ":")))
            return file

        def seconds(*arguments):
            costs = [installation.cost_of(*arguments, may_fail=True) for _ in range(options.repeats)]
            return median(cost.seconds for cost in costs)

        progress("Gate: saving the cluster")
        objects = list(Fleet(options.nodes, options.deployments, options.pods).objects())
        # As kubectl prints them by default.
        for manifest in objects:
            manifest["metadata"].pop("managedFields", None)
        saved = written("cluster.json", objects)
        deployments = [manifest for manifest in objects if manifest["kind"] == "Deployment"]
        changes = [_changed(deployment, number) for number, deployment in enumerate(deployments[: 10 * CHANGED])]
        few = changes[:CHANGED]
        progress("Gate: importing and verifying")
        yardstick = seconds("cluster", "import", "saved", saved) + seconds("verify")
        progress("Gate: gating")
        gated = seconds("gate", written("few.json", few), "--against", saved)
        gated_many = seconds("gate", written("many.json", changes), "--against", saved)
        sizes = len(few), 10 * len(few)
        ideal, ideal_many = (seconds("gate", written("new.json", list(map(_new, range(size))))) for size in sizes)

    def row(name, value, beside, most):
        return [
            name,
            duration(value),
            duration(beside),
            most,
            report.judged(f"{ratio(value / beside)} x", value / beside, most),
        ]

    rows = [
        row(f"Gate, {len(few)} changed workloads", gated, yardstick, MOST_RATIO),
        row("Gate, ten times the input", gated_many, gated, MOST_GROWTH),
        row("Gate, ten times the input, ideal cluster", ideal_many, ideal, MOST_GROWTH),
    ]
    report.table(["Operation", "Time", "Beside", "At most", "Ratio"], rows)
