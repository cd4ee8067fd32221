"""The patch for the custom resource of a workload that an operator owns, and the forms in which it is delivered."""

import msgspec

from placement.engine.cluster.objects import Key, Workload
from placement.engine.cluster.rules import Document
from placement.engine.constraints import operator_patch, operators
from placement.engine.constraints.operator_patch import OperatorPatch, Seen
from placement.engine.constraints.operators import Target
from placement.engine.predict.harm import ProblemCode
from placement.kube import custom_resources
from placement.models import Cluster, Preview
from placement.services.base import documents
from placement.services.editing import kustomize_entries
from placement.services.mirroring.connections import connected


def for_workload(workload: Workload, wanted: Document, cluster: Cluster | None = None) -> OperatorPatch | None:
    """Returns the patch that makes the workload's operator give it the `wanted` placement.

    That is None if no custom resource owns the workload, or if nothing has to change. `workload` is as
    `workloads.previewable_in` returns it, and `wanted` is its whole placement, as `edit` returns it.

    Given a live `cluster`, this reads the resource and its schema there; otherwise it makes no call. What is not read
    makes the patch less certain, and the patch says so. Whether the change does harm is for the caller to judge.
    """
    targets = operators.targets(workload)
    if not targets or wanted == workload.placement:
        return None
    return operator_patch.build(workload, wanted, [(target, _look_at(cluster, target)) for target in targets])


def _look_at(cluster: Cluster | None, target: Target) -> Seen:
    if cluster is None or cluster.imported:
        return Seen()
    with connected(cluster) as connection:
        return Seen(
            custom_resources.schema_of(connection, target.api_version, target.kind),
            custom_resources.find(connection, target.api_version, target.kind, target.namespace, target.name),
        )


def add_to(preview: Preview, cluster: Cluster, workload: Workload) -> None:
    """Gives the preview its patch, if an operator owns the workload that it was made on."""
    patch = for_workload(workload, preview.after, cluster)
    if patch is None:
        return
    for refusal in preview.refusals:
        if refusal["code"] != ProblemCode.OPERATOR_OWNED:
            # The patch may be copied without the preview around it, and nothing rolls it back.
            patch.notes.insert(0, f"Do not apply this as it is. {refusal['message']}")
        elif (refusal["fields"]["owner_kind"], refusal["fields"]["owner_name"]) != (patch.kind, patch.name):
            refusal["message"] = f"Its operator would undo the patch. Set the placement in {patch.kind} {patch.name}."
    preview.operator_patch = msgspec.to_builtins(patch)


def of_preview(preview: Preview) -> OperatorPatch | None:
    return msgspec.convert(preview.operator_patch, OperatorPatch) if preview.operator_patch else None


def is_harmful(preview: Preview) -> bool:
    """Whether the change would be refused even if no operator owned the workload."""
    return any(refusal["code"] != ProblemCode.OPERATOR_OWNED for refusal in preview.refusals)


def next_step(preview: Preview) -> str:
    """Says, for the error that refuses the preview, how to make its change in the operator's resource."""
    patch = of_preview(preview)
    if patch is None or is_harmful(preview):
        return ""
    step = f"Run: {patch.command}" if patch.command else f"Preview {preview.pk} has the settings."
    return " ".join([*patch.notes, step])


def _comments(*sentences: str) -> str:
    # A sentence may quote the cluster, whose text must not get out of the comment.
    return "".join(f"# {' '.join(sentence.split())}\n" for sentence in sentences)


def as_yaml(patch: OperatorPatch, *, with_notes: bool = True) -> str:
    """Writes the fields to merge into the resource's manifest in Git, below the patch's notes."""
    comments = list(patch.notes) if with_notes else []
    if patch.paths:
        comments.append(f"Set these fields in {patch.kind} {patch.name}. Applied alone, they may drop the rest.")
    return _comments(*comments) + documents.write(patch.manifest)


def as_kubectl(patch: OperatorPatch) -> str:
    return patch.command or _comments(*patch.notes)


def as_kustomize(patch: OperatorPatch) -> str:
    """Writes an entry for kustomization.yaml, or plain YAML where a patch could overwrite what was not read."""
    if not patch.patch:
        cause = [f"No Kustomize patch can be written without reading the {patch.kind}."] if patch.paths else []
        return _comments(*cause) + as_yaml(patch)
    body = patch.patch
    if isinstance(body, dict):
        metadata = {"name": patch.name, **body.get("metadata", {})}
        body = {"apiVersion": patch.api_version, "kind": patch.kind, "metadata": metadata, "spec": body["spec"]}
    key = Key(patch.namespace, patch.kind, patch.name)
    entries = kustomize_entries.for_object(key, [body], group=patch.api_version.partition("/")[0])
    return _comments("Add to kustomization.yaml", *patch.notes) + entries
