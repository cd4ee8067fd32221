"""An Argo Rollout with `workloadRef` borrows a Deployment's template, so an edit there restarts the Rollout's pods."""

from msgspec.structs import replace

from placement.engine.cluster.objects import Workload
from placement.engine.cluster.snapshot import Snapshot
from placement.engine.constraints import fields


def rollouts_started(snapshot: Snapshot, workload: Workload, edited: Workload) -> list[tuple[Workload, Workload]]:
    """Returns, before and after the edit, each workload whose pods it reaches. For most, that is just the one."""
    borrowers = snapshot.borrowers.get(workload.key, [])
    has_own_pods = workload.replicas or snapshot.pods_of(workload.key)
    pairs = [(workload, edited)] if has_own_pods or not borrowers else []
    for borrower in borrowers:
        before = with_template_of(borrower, workload)
        after = with_template_of(borrower, edited)
        if edited.template_digest != workload.template_digest:
            after = replace(after, template_digest=edited.template_digest)
        pairs.append((before, after))
    return pairs


def with_template_of(borrower: Workload, lender: Workload) -> Workload:
    """The pace is the borrower's own. Whoever manages the lender decides whether an edit stays."""
    return replace(
        borrower,
        template=lender.template,
        placement={name: value for name, value in lender.placement.items() if name != fields.MAX_UNAVAILABLE},
        selector=lender.selector,
        labels=lender.labels,
        annotations=lender.annotations,
        owner=lender.owner,
        field_owners=lender.field_owners,
    )
