"""Audit rows, and the diff in which a change is shown."""

import difflib
from collections.abc import Sequence
from typing import Any

import yaml

from placement.engine import fields
from placement.engine.objects import Key
from placement.engine.rules import Document
from placement.models import Change

WHOLE_CLUSTER = Key("", "", "")
PLACEMENT_ACTIONS = ("apply", "undo", "rollback")


def record(actor: str, action: str, cluster: str, key: Key, summary: str, **more: Any) -> Change:
    return Change.objects.create(actor=actor, action=action, cluster=cluster, summary=summary, **key._asdict(), **more)


def yaml_diff(before: Document, after: Document) -> str:
    old, new = (yaml.safe_dump(each, allow_unicode=True).splitlines() if each else [] for each in (before, after))
    return "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=len(old) + len(new)))[3:])


def placement_diff(kind: str, before: Document, after: Document, containers: Sequence[str] = ("(each)",)) -> str:
    return yaml_diff(fields.shown(kind, before, containers), fields.shown(kind, after, containers))


def diff_of(change: Change) -> str:
    if change.action in PLACEMENT_ACTIONS:
        return placement_diff(change.kind, change.before, change.after)
    return yaml_diff(change.before, change.after)
