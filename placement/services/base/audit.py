"""Audit rows, and the diff in which a change is shown."""

import difflib
import logging
from collections.abc import Sequence
from typing import Any

import yaml
from django.db import transaction
from django.db.models import Q

from placement.engine.cluster.objects import Key
from placement.engine.cluster.rules import Document
from placement.engine.constraints import fields
from placement.models import Change

# Log pipelines pick audit lines out by this name, so it does not follow the module's path.
logger = logging.getLogger("placement.services.audit")

WHOLE_CLUSTER = Key("", "", "")
# Routine upkeep, whose rows are the only ones that are not kept for ever.
ANNOTATE_PODS = "annotate-pods"
# The rows that pages leave out unless they are asked for.
ROUTINE = Q(action=ANNOTATE_PODS)
# A workload's row of this action ends what its earlier rows say against applying a default.
RETRY_DEFAULT = "retry-default"
PLACEMENT_ACTIONS = ("apply", "undo", "rollback")
# The lines that begin with ---, +++ and @@.
_DIFF_HEADER_LINES = 3


def record(actor: str, action: str, cluster: str, key: Key, summary: str, **more: Any) -> Change:
    """Writes an audit row, and logs it once the transaction commits. `more` sets other fields of the Change."""
    row = {"actor": actor, "action": action, "cluster": cluster, **key._asdict()}
    change = Change.objects.create(**row, summary=summary, **more)
    details = row | {"change": change.pk, "state": change.state}
    transaction.on_commit(lambda: logger.info("%s: %s", actor, summary, extra={"details": details}))
    return change


def record_access(actor: str, action: str, summary: str) -> None:
    """Writes an audit row about users, grants or tokens, which belong to no cluster."""
    record(actor, action, "", WHOLE_CLUSTER, summary)


def _yaml_lines(document: Document) -> list[str]:
    return yaml.safe_dump(document, allow_unicode=True).splitlines() if document else []


def _yaml_diff(before: Document, after: Document) -> str:
    """Returns a unified diff that shows both documents whole, without its header."""
    old = _yaml_lines(before)
    new = _yaml_lines(after)
    diff = list(difflib.unified_diff(old, new, lineterm="", n=len(old) + len(new)))
    return "\n".join(diff[_DIFF_HEADER_LINES:])


def placement_diff(kind: str, before: Document, after: Document, containers: Sequence[str] = ("(each)",)) -> str:
    """Shows the difference between two placements as it would look in the workload's manifest."""
    return _yaml_diff(fields.shown(kind, before, containers), fields.shown(kind, after, containers))


def diff_of(change: Change) -> str:
    """Shows what an audit row changed."""
    if change.action in PLACEMENT_ACTIONS:
        return placement_diff(change.kind, change.before, change.after)
    return _yaml_diff(change.before, change.after)
