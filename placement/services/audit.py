"""Audit rows, and the diff in which a change is shown."""

import difflib
import logging
from collections.abc import Sequence
from typing import Any

import yaml
from django.db import transaction

from placement.engine import fields
from placement.engine.objects import Key
from placement.engine.rules import Document
from placement.models import Change

logger = logging.getLogger(__name__)

WHOLE_CLUSTER = Key("", "", "")
PLACEMENT_ACTIONS = ("apply", "undo", "rollback")


def record(actor: str, action: str, cluster: str, key: Key, summary: str, **more: Any) -> Change:
    row = {"actor": actor, "action": action, "cluster": cluster, **key._asdict()}
    change = Change.objects.create(**row, summary=summary, **more)
    details = row | {"change": change.pk, "state": change.state}
    transaction.on_commit(lambda: logger.info("%s: %s", actor, summary, extra={"details": details}))
    return change


def record_access(actor: str, action: str, summary: str) -> None:
    """For users, grants and tokens, which belong to no cluster."""
    record(actor, action, "", WHOLE_CLUSTER, summary)


def yaml_diff(before: Document, after: Document) -> str:
    old, new = (yaml.safe_dump(each, allow_unicode=True).splitlines() if each else [] for each in (before, after))
    return "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=len(old) + len(new)))[3:])


def placement_diff(kind: str, before: Document, after: Document, containers: Sequence[str] = ("(each)",)) -> str:
    return yaml_diff(fields.shown(kind, before, containers), fields.shown(kind, after, containers))


def diff_of(change: Change) -> str:
    if change.action in PLACEMENT_ACTIONS:
        return placement_diff(change.kind, change.before, change.after)
    return yaml_diff(change.before, change.after)
