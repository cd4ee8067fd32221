"""Who really owns a workload, and whose next apply a patch of ours would run into."""

from collections.abc import Iterator

from placement.engine.cluster import labels
from placement.engine.cluster.objects import FieldOwner, Workload
from placement.engine.cluster.rules import Value

OURSELVES = "zonewise"
OPERATOR = "Operator"
# Each tool with the labels or annotations that name its unit of delivery, and its field managers' prefixes.
_TOOLS = (
    ("Argo CD", (labels.ARGO_TRACKING, "argocd.argoproj.io/instance"), ("argocd",)),
    (
        "Flux",
        ("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"),
        ("kustomize-controller", "helm-controller"),
    ),
    ("Helm", (labels.HELM_RELEASE,), ("helm",)),
    ("Juju", (), ("juju",)),
)


class Manager(Value, frozen=True, omit_defaults=False):
    tool: str
    # The application, release or owning object, where the workload says.
    name: str

    def __str__(self) -> str:
        return self.name if self.tool == OPERATOR else f"{self.tool} ({self.name})" if self.name else self.tool


def managers(workload: Workload) -> list[Manager]:
    marks = workload.labels | workload.annotations
    found = [Manager(OPERATOR, f"{workload.owner.kind} {workload.owner.name}")] if workload.owner else []
    for tool, naming, prefixes in _TOOLS:
        name = next((marks[each].partition(":")[0] for each in naming if each in marks), "")
        labelled = marks.get("app.kubernetes.io/managed-by", "").lower() == tool.lower()
        if name or labelled or any(owner.manager.startswith(prefixes) for owner in workload.field_owners):
            found.append(Manager(tool, name))
    return found


def _field_names(paths: set[str]) -> str:
    return ", ".join(sorted({path.partition("/")[0] for path in paths}))


def conflicts(before: Workload, after: Workload) -> Iterator[str]:
    """`after` is a dry run's reply, whose managedFields say which fields the patch takes from whom."""

    def paths(workload: Workload, owner: FieldOwner) -> set[str]:
        same = (
            each for each in workload.field_owners if (each.manager, each.applies) == (owner.manager, owner.applies)
        )
        return {path for each in same for path in each.paths}

    ours = paths(after, FieldOwner(OURSELVES))
    for owner in (each for each in before.field_owners if each.applies):
        lost = set(owner.paths) - paths(after, owner)
        if taken := lost & ours:
            yield (
                f"The next server-side apply by {owner.manager} will fail with a conflict on {_field_names(taken)}, "
                "or undo this if forced."
            )
        elif lost:
            yield (
                f"The next server-side apply by {owner.manager} will put back "
                f"what this removes from {_field_names(lost)}."
            )


def written_at(workload: Workload) -> str:
    """When we last wrote to it, by the server's clock."""
    return max((each.time for each in workload.field_owners if each.manager == OURSELVES), default="")


def who_changed(workload: Workload, since: str) -> str:
    others = sorted(
        (each for each in workload.field_owners if each.manager != OURSELVES and each.time >= since),
        key=lambda each: each.time,
    )
    if placing := [each for each in others if any(not path.startswith("maxUnavailable") for path in each.paths)]:
        return f"It was set by {placing[-1].manager}."
    suspects = [others[-1].manager] if others else list(map(str, managers(workload)))
    return "Kubernetes does not record who removes a field" + (
        f"; the likeliest is {suspects[0]}." if suspects else "."
    )
