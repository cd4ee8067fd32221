"""A previewed change as the values that one chart really reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from placement.engine.cluster.rules import Document
from placement.services.checkout import files, goals, trees, values_search, yaml_style
from placement.services.checkout.changes import WorkloadChange
from placement.services.checkout.charts import Chart, Release, deletions
from placement.services.checkout.errors import Cause, NotWritten
from placement.services.checkout.files import Edits

UNCHECKED_SCHEMA = "The chart's values schema refers to another elsewhere, so the values were not checked by it."


@dataclass(frozen=True)
class ChartValues:
    # To be given to Helm after the values files that they were found with.
    yaml: str
    notes: list[str]


def for_chart(
    change: WorkloadChange,
    chart: Path,
    values: Sequence[Path] = (),
    *,
    release: str = "",
    kubernetes_version: str = "",
) -> ChartValues:
    """Returns values under which the chart renders the previewed placement and nothing else differently."""
    with files.opened(chart) as opened:
        layers = tuple(path.absolute() for path in values)
        unnamed = Release(Chart(opened, chart), release, "", layers, kubernetes_version=kubernetes_version)
        named, rendered, index = release_with(change, unnamed, {})
        goal = goal_for(change, named, {}, rendered, index)
        found = values_search.find(named, {}, rendered, goal)
        notes = [UNCHECKED_SCHEMA] if named.chart.has_remote_schema else []
    if foreign := change.foreign_fields(rendered[index]):
        notes.append(
            f"The chart renders {', '.join(foreign)} otherwise than the cluster has it, and these values override "
            "that too. Check that --values names all of the release's files."
        )
    heading = f"# For release {named.name} of chart {named.chart.name} {named.chart.version}, after its other values.\n"
    for route in deletions(found):
        found = trees.without(found, route)
        notes.append(f"Also delete {trees.dotted(route)} from {values[-1]}: null removes only a chart's own defaults.")
        heading += f"# {notes[-1]}\n"
    return ChartValues(heading + yaml_style.Style().block(found) + "\n", notes)


def release_with(change: WorkloadChange, release: Release, edits: Edits) -> tuple[Release, list[Document], int]:
    """Names the release so that it renders the workload. Returns it, its rendering and the workload's index there."""
    key = change.workload.key
    first: list[Document] | None = None
    failure = None
    names = [release.name] if release.name else change.release_names()
    for name in names:
        named = replace(release, name=name, namespace=release.namespace or key.namespace)
        try:
            rendered = named.render(edits)
        except NotWritten as error:
            failure = failure or error
            continue
        index = change.index_in(rendered)
        if index is not None:
            return named, rendered, index
        first = rendered if first is None else first
    if first is None and failure:
        raise failure
    others = [str(trees.at(item, ("metadata", "name"))) for item in first or () if item.get("kind") == key.kind]
    if key.name in others:
        found = f"a {key.kind} {key.name} with another selector or namespace than the cluster's"
    else:
        found = f"no {key.kind} {key.name}" + (f", but {', '.join(others)}" if others else "")
    raise NotWritten(
        Cause.NOT_FOUND,
        f"As release {names[0]}, chart {release.chart.name} renders {found}. Check --values and --release.",
    )


def goal_for(
    change: WorkloadChange, release: Release, edits: Edits, rendered: list[Document], index: int
) -> goals.Goal:
    goal = goals.Goal(rendered, index, change.applied_to(rendered[index]))
    goal.allow_for_chance(release.render(edits))
    return goal
