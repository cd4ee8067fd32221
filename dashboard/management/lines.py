"""Lines of text that several commands print, so that they read the same in all of them."""

from collections.abc import Mapping
from typing import Any

from placement.engine.cluster.objects import Key


def problem(stored: Mapping[str, Any]) -> str:
    return f"{stored['code']}: {stored['message']}"


def skip(stored: Mapping[str, Any]) -> str:
    key = Key(stored["namespace"], stored["kind"], stored["name"])
    return f"{key}: {stored['code']}: {stored['reason']}"


def remaining_pod(stored: Mapping[str, Any]) -> str:
    return f"{stored['namespace']}/{stored['pod']} on {stored['node']}: {stored['code']}: {stored['reason']}"


def fix(stored: Mapping[str, Any]) -> str:
    if stored["constraints"]:
        return f"fix: {stored['description']} ({stored['constraints']})"
    return f"fix: {stored['description']}"
