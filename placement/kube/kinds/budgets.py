"""PodDisruptionBudgets."""

from placement.engine.cluster import objects, selectors
from placement.kube import shapes, wire
from placement.kube.mirrored import Resource
from placement.kube.numbering import numbered


@numbered(min_available=1, selector=2, max_unavailable=3)
class BudgetSpec(wire.Wire, frozen=True):
    selector: wire.LabelSelector | None = None
    min_available: shapes.Amount | None = None
    max_unavailable: shapes.Amount | None = None


@numbered(spec=2)
class Budget(wire.Object, frozen=True):
    spec: BudgetSpec = BudgetSpec()


def budget(source: Budget) -> objects.Budget:
    spec = source.spec
    shapes.check_amount(spec.min_available)
    shapes.check_amount(spec.max_unavailable)
    shapes.require(spec.selector, shapes.LabelSelector)
    return objects.Budget(
        namespace=source.metadata.namespace,
        name=source.metadata.name,
        selector=selectors.from_manifest(spec.selector),
        min_available=spec.min_available,
        max_unavailable=spec.max_unavailable,
    )


RESOURCE = Resource(
    field="budgets",
    kind="PodDisruptionBudget",
    api_version="policy/v1",
    plural="poddisruptionbudgets",
    wire_type=Budget,
    convert=budget,
    needed_for="disruption budgets",
)
