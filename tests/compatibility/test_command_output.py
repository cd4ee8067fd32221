"""No schema describes what commands print, so each release and today's code are given the same commands."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.compatibility.comparing import assert_fields_kept
from tests.compatibility.installation import TODAY, csv_rows, install
from tests.compatibility.scene import Scene
from tests.support.product import Product

# In this order, on an imported cluster, so that both installations see the very same objects.
COMMANDS = (
    "cluster import saved {saved_file}",
    "cluster list",
    "sync",
    "mute deploy/edited -n {namespace} single-zone --reason accepted",
    "group declare pair -n {namespace} --members left,right",
    "group list",
    "policy set fleet --constraints spread=hard",
    "policy list",
    "policy apply fleet --dry-run",
    "policy scheduler-config fleet",
    "policy export",
    "policy import {policy_file}",
    "report",
    "pending",
    "drill a",
    "drill a --full",
    "apply deploy/edited -n {namespace} --constraints 'zones=d' --dry-run --force",
    "export deploy/edited -n {namespace} --constraints 'zones=d'",
    "policy delete fleet",
    "rebalance --all --dry-run",
    "drain d --dry-run",
    "user add reader",
    "user disable reader",
    "user list",
    "token create pipeline",
    "token link pipeline",
    "token list",
    "cluster remove saved",
)
POLICY_FILE = "{apiVersion: zonewise.io/v1, kind: Policies, defaults: [{name: fleet, constraints: spread=soft}]}"


def outputs(source, **names):
    with closing(Product()) as product:
        install(product, source)
        printed = {}
        for command in COMMANDS:
            # The edit is a refused one, for which the first release's `export` wrongly exited 0.
            status = 1 if source == TODAY and command.startswith("export") else 0
            printed[command] = product.json(*(word.format(**names) for word in shlex.split(command)), status=status)
            if command == "report":
                printed["report -o csv"] = csv_rows(product.run("report", "-o", "csv").stdout)
        return printed


def test_commands_print_every_field_that_a_release_printed(release, world, product, tmp_path):
    policy_file = tmp_path / "policies.yaml"
    policy_file.write_text(POLICY_FILE)
    names = {"saved_file": Scene(world, product).saved_file, "policy_file": policy_file, "namespace": world.ns}
    with ThreadPoolExecutor() as pool:
        old, new = pool.map(lambda source: outputs(source, **names), (release, TODAY))
    assert [command for command, printed in old.items() if not printed] == []
    assert_fields_kept(old, new)
