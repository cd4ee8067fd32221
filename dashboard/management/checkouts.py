"""What the commands that write into a checkout share: their flags, and the change that a preview stands for."""

from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from placement.engine.cluster import wording
from placement.engine.predict.harm import ProblemCode
from placement.engine.scheduler.state import ClusterState
from placement.models import Cluster, Preview
from placement.services.checkout.writing import HelmOptions, WorkloadChange
from placement.services.editing import policies
from placement.services.mirroring import mirror, workloads


def add_flags(parser: ArgumentParser) -> None:
    """Adds --into and the flags that go with it."""
    parser.add_argument("--into", type=Path, metavar="DIR", help="edit the files in this checkout that define it")
    parser.add_argument(
        "--chart", type=Path, metavar="DIR", action="append", default=[], help="a chart's folder, to render with helm"
    )
    parser.add_argument(
        "--values", type=Path, metavar="FILE", action="append", default=[], help="the release's values; repeatable"
    )
    parser.add_argument("--release", metavar="NAME", default="", help="the Helm release, if the workload does not say")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a placement in the checkout that the cluster does not have"
    )


def helm_options(options: dict[str, Any], cluster: Cluster) -> HelmOptions:
    return HelmOptions(options["chart"], options["values"], options["release"], cluster.version)


def changes_of(cluster: Cluster, previews: Iterable[Preview]) -> list[WorkloadChange]:
    """Returns the previewed changes as `writing.into` takes them. Call it before their policies are recorded."""
    state = ClusterState(mirror.load(cluster))
    changes = []
    for preview in previews:
        workload = workloads.previewable_in(state.snapshot, preview.key)
        awaited = policies.awaited_placement(cluster.name, state, workload)
        changes.append(WorkloadChange(workload, preview.sent, _remarks(cluster, preview), awaited))
    return changes


def _remarks(cluster: Cluster, preview: Preview) -> tuple[str, ...]:
    """What a reviewer would ask about the change."""
    remarks = [f"Asked for: `{preview.constraints}`."]
    rollout = preview.rollout
    if preview.restarts:
        caveat = "" if rollout["certain"] else " (one likely outcome)"
        remarks.append(
            f"{wording.plural(rollout['restarted'], 'pod')} will restart in {cluster.name}. "
            f"Before: {wording.counts(rollout['before'])}. After: {wording.counts(rollout['after'])}{caveat}."
        )
    for problem in (*preview.refusals, *preview.warnings):
        # These two are about patching the cluster behind the back of Git.
        if problem["code"] not in (ProblemCode.MANAGED, ProblemCode.FIELD_CONFLICT):
            remarks.append(f"Warning: {problem['message']}")
    return tuple(remarks)
