"""Lines of text that several commands print, so that they read the same in all of them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from placement.engine.cluster.objects import Key
from placement.engine.findings.subject import FindingCode
from placement.engine.traffic.answer import LoadChange

_MOST_OBJECTIVES = 10


def problem(stored: Mapping[str, Any]) -> str:
    return f"{stored['code']}: {stored['message']}"


def objective_changes(stored: Mapping[str, Any] | None) -> list[str]:
    """Says how each workload of a stored Impact would fare if a zone were lost, and each Service's peak load."""
    if not stored or not stored["changes"]:
        return []
    found = ["If a zone is lost, now -> afterwards:"]
    for change in stored["changes"][:_MOST_OBJECTIVES]:
        key = Key(change["namespace"], change["kind"], change["name"])
        found.append(f"  {key} ({change['objective']}): {_gist(change['before'])} -> {_gist(change['after'])}")
    if rest := len(stored["changes"][_MOST_OBJECTIVES:]):
        found.append(f"  And {rest} more, which -o json lists.")
    if not stored["room_is_shared"]:
        found.append("  On a cluster this large, recovery is judged here as if no other workload needed the room.")
    return [*found, *load_changes(msgspec.convert(stored.get("traffic", []), list[LoadChange]))]


def load_changes(changes: Sequence[LoadChange], after: str = "afterwards") -> list[str]:
    if not changes:
        return []
    found = [f"Peak load of Services that are routed by zone, now -> {after}:"]
    found += [f"  {change}" for change in changes[:_MOST_OBJECTIVES]]
    if rest := len(changes[_MOST_OBJECTIVES:]):
        found.append(f"  And {rest} more.")
    return found


def _gist(stored: Mapping[str, Any]) -> str:
    details = list(stored["causes"])
    if stored["needed"] and stored["left"] is not None:
        details.insert(0, f"{stored['left']} left, needs {stored['needed']}")
    if stored.get("needs_new_nodes"):
        details.append("counts on new nodes")
    return f"{stored['result']} ({'; '.join(details)})" if details else str(stored["result"])


def skip(stored: Mapping[str, Any]) -> str:
    key = Key(stored["namespace"], stored["kind"], stored["name"])
    return f"{key}: {stored['code']}: {stored['reason']} {stored.get('next_step', '')}".strip()


def remaining_pod(stored: Mapping[str, Any]) -> str:
    return f"{stored['namespace']}/{stored['pod']} on {stored['node']}: {stored['code']}: {stored['reason']}"


def fixes(stored: Iterable[Mapping[str, Any]], code: str = "") -> Iterator[str]:
    """Yields the work to do by hand. Edits and moves are left to `fix`, which offers only those that it has tried."""
    for fix in stored:
        if code == FindingCode.POLICY_DRIFT and fix["constraints"]:
            # This line is the policy itself, and no guess.
            yield f"fix: {fix['description']} ({fix['constraints']})"
        elif not (fix["constraints"] or fix["rebalance"] or fix.get("search")):
            yield f"by hand: {fix['description']}"


def fix_command(key: Key, severities: Collection[str] = ("warning",)) -> str:
    flag = " --severity info" if set(severities) == {"info"} else ""
    return f"fix: zonewise fix {key}{flag} --dry-run"
