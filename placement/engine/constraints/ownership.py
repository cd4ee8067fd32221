"""Who really owns a workload, and whose next apply a patch of ours would run into."""

from collections.abc import Iterator

import msgspec

from placement.engine.cluster import labels
from placement.engine.cluster.objects import FieldOwner, Workload
from placement.engine.cluster.rules import Document, Value
from placement.engine.constraints import fields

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
        if self.tool == OPERATOR:
            return self.name
        return f"{self.tool} ({self.name})" if self.name else self.tool


def managers(workload: Workload) -> list[Manager]:
    """Returns the operator and the delivery tools that manage the workload, going by the marks that they leave."""
    marks = workload.labels | workload.annotations
    found = [Manager(OPERATOR, f"{workload.owner.kind} {workload.owner.name}")] if workload.owner else []
    for tool, naming, prefixes in _TOOLS:
        name = next((marks[mark].partition(":")[0] for mark in naming if mark in marks), "")
        labelled = marks.get("app.kubernetes.io/managed-by", "").lower() == tool.lower()
        if name or labelled or any(owner.manager.startswith(prefixes) for owner in workload.field_owners):
            found.append(Manager(tool, name))
    return found


def _field_names(paths: set[str]) -> str:
    return ", ".join(sorted({path.partition("/")[0] for path in paths}))


def _owned_paths(workload: Workload, owner: FieldOwner) -> set[str]:
    paths: set[str] = set()
    for entry in workload.field_owners:
        if entry.manager == owner.manager and entry.applies == owner.applies:
            paths.update(entry.paths)
    return paths


def conflicts(before: Workload, after: Workload) -> Iterator[str]:
    """Yields a warning for each manager whose next server-side apply would run into the patch.

    `after` is a dry run's reply, whose managedFields say which fields the patch takes from whom.
    """
    ours = _owned_paths(after, FieldOwner(OURSELVES))
    for owner in before.field_owners:
        if not owner.applies:
            continue
        lost = set(owner.paths) - _owned_paths(after, owner)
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
    """Returns when Zonewise last wrote to the workload, by the server's clock, or blank if it never has."""
    return max((owner.time for owner in workload.field_owners if owner.manager == OURSELVES), default="")


def who_changed(workload: Workload, since: str, meant: Document | None = None) -> str:
    """Returns a sentence that says who took the placement away from `meant` since that time, as far as can be told.

    A manager is named for certain only if it owns a field whose value is wrong. Without `meant`, any rule counts.
    """
    others = [owner for owner in workload.field_owners if owner.manager != OURSELVES and owner.time >= since]
    others.sort(key=lambda owner: owner.time)
    wrong = fields.TEMPLATE_FIELDS if meant is None else tuple(_wrong_paths(workload.placement, meant))
    for owner in reversed(others):
        if any(path.startswith(wrong) for path in owner.paths):
            return f"It was set by {owner.manager}."
    suspects = [others[-1].manager] if others else [str(manager) for manager in managers(workload)]
    if suspects:
        return f"Kubernetes does not record who removes a field; the likeliest is {suspects[0]}."
    return "Kubernetes does not record who removes a field."


def _wrong_paths(placement: Document, meant: Document) -> Iterator[str]:
    """Yields how the managedFields paths begin of the values that the placement has and should not."""
    for name in (fields.NODE_SELECTOR, fields.MAX_UNAVAILABLE):
        if name in placement and placement[name] != meant.get(name):
            yield name
    for section, strengths in (placement.get(fields.AFFINITY) or {}).items():
        meant_strengths = (meant.get(fields.AFFINITY) or {}).get(section) or {}
        for strength, terms in (strengths or {}).items():
            if terms != meant_strengths.get(strength):
                yield f"{fields.AFFINITY}/f:{section}/f:{strength}"
    meant_rules = {_path_of(constraint): constraint for constraint in meant.get(fields.CONSTRAINTS) or ()}
    for constraint in placement.get(fields.CONSTRAINTS) or ():
        path = _path_of(constraint)
        for name, value in constraint.items():
            if value != meant_rules.get(path, {}).get(name):
                yield f"{path}/f:{name}"


def _path_of(constraint: Document) -> str:
    identity = {name: constraint.get(name) for name in ("topologyKey", "whenUnsatisfiable")}
    return f"{fields.CONSTRAINTS}/k:{msgspec.json.encode(identity).decode()}"
