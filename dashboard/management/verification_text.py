"""What `verify` prints for people: the verdict, and then what matters most, with each cause told once."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from placement.engine.cluster import pools, wording
from placement.engine.cluster.objects import Key
from placement.engine.objectives.judgement import Judgement, Result, Risk, ZoneResult
from placement.engine.predict.stranding import Failure
from placement.services.reports.verifying import Verification

_MOST_IN_A_SECTION = 10
_MOST_NAMES = 3
# A heading, and the lines under it.
Entry = list[str]


def lines(verification: Verification, *, full: bool) -> Iterator[str]:
    """Without `full`, long sections and lists of names are cut short, and say so."""
    judged = verification.judged
    most_names = len(judged) if full else _MOST_NAMES
    by_result: dict[Result, dict[Key, Judgement]] = defaultdict(dict)
    for key, judgement in judged.items():
        by_result[judgement.result][key] = judgement
    failing = by_result[Result.FAIL]
    dependants = _dependants(failing)
    down = {key: judgement for key, judgement in failing.items() if judgement.down}
    rest = {}
    for key, judgement in failing.items():
        is_told_with_its_root = judgement.fails_only_by_dependency and judgement.roots
        if not (key in down or key in dependants or is_told_with_its_root):
            rest[key] = judgement
    sections = {
        "Down now": _workloads(down),
        "Others fall with these": [_root(verification, root, keys, most_names) for root, keys in dependants.items()],
        "Miss their objective": _workloads(rest),
        "Could not be judged": _unknown(by_result[Result.UNKNOWN], most_names),
        "At risk": _risks(judged, dependants, most_names),
        "Count on new nodes": _needing_nodes(by_result[Result.PASS], most_names),
        "Exempt": [_exempt(key, judgement) for key, judgement in by_result[Result.EXEMPT].items()],
    }
    yield str(verification.verdict)
    for title, entries in sections.items():
        yield from _section(title, entries, len(entries) if full else _MOST_IN_A_SECTION)
    if failing:
        yield from ("", "`zonewise fix --all --dry-run` shows the tried fixes, and what else would help.")
    if verification.notes:
        yield from ("", *verification.notes)


def _section(title: str, entries: list[Entry], most: int) -> Iterator[str]:
    if entries:
        yield from ("", title)
    for heading, *details in entries[:most]:
        yield f"  {heading}"
        yield from (f"    {detail}" for detail in details)
    if len(entries) > most:
        yield f"  and {len(entries) - most} more, which --full lists"


def _dependants(failing: dict[Key, Judgement]) -> dict[Key, list[Key]]:
    """The other workloads that fall with each root. The root that takes the most comes first."""
    found: dict[Key, list[Key]] = defaultdict(list)
    for key, judgement in failing.items():
        for root in judgement.roots:
            found[root] += [key] if key != root else []
    return dict(sorted(found.items(), key=lambda item: -len(item[1])))


def _own_faults(judgement: Judgement) -> list[str]:
    """Leaves out a dependency whose root has an entry of its own."""
    reasons = [reason for reason in judgement.reasons if reason.code != Failure.DEPENDENCY or not judgement.roots]
    return [*(f"{reason.code}: {reason.message}" for reason in reasons), *judgement.notes]


def _workloads(judged: dict[Key, Judgement]) -> list[Entry]:
    """An entry for each workload, and one for all the members of a group."""
    members = Counter((key.namespace, judgement.group) for key, judgement in judged.items())
    details: dict[str, list[str]] = defaultdict(list)
    for key, judgement in judged.items():
        name = str(key)
        if judgement.group:
            size = wording.plural(members[key.namespace, judgement.group], "StatefulSet")
            name = f"{key.namespace}/group/{judgement.group}, {size}"
        details[f"{name} ({judgement.objective})"] += _own_faults(judgement)
    return [[heading, *dict.fromkeys(told)] for heading, told in details.items()]


def _root(verification: Verification, root: Key, dependants: list[Key], most_names: int) -> Entry:
    judgement = verification.roots.get(root)
    entry = [f"{root} ({judgement.objective})" if judgement else str(root)]
    if judgement:
        entry += [f"{risk.code}: {risk.message}" for risk in judgement.risks if risk.code == Risk.DEPENDENCY_FRAGILE]
        entry += [] if judgement.down and root in verification.judged else _own_faults(judgement)
    if dependants:
        only = sum(verification.judged[key].fails_only_by_dependency for key in dependants)
        fall = f"{wording.plural(len(dependants), 'workload')} {'falls' if len(dependants) == 1 else 'fall'} with it"
        if only < len(dependants):
            fall += f", {only} for no other cause"
        entry.append(f"{fall}: {wording.listed(map(str, dependants), most_names)}.")
    return entry


def _unknown(judged: dict[Key, Judgement], most_names: int) -> list[Entry]:
    alike: dict[str, list[Key]] = defaultdict(list)
    for key, judgement in judged.items():
        alike[judgement.summary].append(key)
    return [[wording.listed(map(str, keys), most_names), summary] for summary, keys in alike.items()]


def _risks(judged: dict[Key, Judgement], roots: dict[Key, list[Key]], most_names: int) -> list[Entry]:
    alike: dict[str, list[Key]] = defaultdict(list)
    for key, judgement in judged.items():
        for risk in judgement.risks:
            is_about_others = risk.code == Risk.DEPENDENCY_FRAGILE
            if key not in roots if is_about_others else judgement.exemption is None:
                alike[f"{risk.code}: {risk.message}"].append(key)
    return [[wording.listed(map(str, keys), most_names), told] for told, keys in alike.items()]


def _needing_nodes(passing: dict[Key, Judgement], most_names: int) -> list[Entry]:
    """The entry of a workload that fails has a note on its new nodes already."""
    alike: dict[tuple[str, ...], list[Key]] = defaultdict(list)
    for key, judgement in passing.items():
        if judgement.needs_new_nodes:
            alike[tuple(_room_without(in_zone) for in_zone in judgement.zones if in_zone.needs_new_nodes)].append(key)
    return [[wording.listed(map(str, keys), most_names), *told] for told, keys in alike.items()]


def _room_without(in_zone: ZoneResult) -> str:
    needs = f"needs {pools.describe(in_zone.new_nodes)}" if in_zone.new_nodes else "may need a new node"
    return f"Without zone {in_zone.zone}: {needs}."


def _exempt(key: Key, judgement: Judgement) -> Entry:
    exemption = judgement.exemption
    assert exemption is not None
    return [f"{key}, until {exemption.until[:10]}, by {exemption.author}: {exemption.reason}"]
