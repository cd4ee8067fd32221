"""One dry run of descheduler's rule on topology spread, if ZONEWISE_DESCHEDULER names its program."""

import json
import os

from tests.benchmarks.installation import metered

PROGRAM = os.environ.get("ZONEWISE_DESCHEDULER")
_PLUGIN = "RemovePodsViolatingTopologySpreadConstraint"
_POLICY = {
    "apiVersion": "descheduler/v1alpha2",
    "kind": "DeschedulerPolicy",
    "profiles": [
        {"name": "spread", "pluginConfig": [{"name": _PLUGIN}], "plugins": {"balance": {"enabled": [_PLUGIN]}}}
    ],
}


def dry_run(sandbox):
    policy = sandbox.control_plane.folder / "descheduler.json"
    policy.write_text(json.dumps(_POLICY))
    # By default it would serve metrics on every interface.
    flags = ["--dry-run", "--secure-port=0", "--bind-address=127.0.0.1", "--disable-metrics"]
    return metered([PROGRAM, *flags, f"--kubeconfig={sandbox.kubeconfig}", f"--policy-config-file={policy}"], env={})
