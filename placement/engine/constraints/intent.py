"""All that a workload's placement is meant to be, and where the workload departs from that.

Settings such as `zones` are read off the workload and compared. Tags and repairs cannot be read off it, so each is
in place if writing it again would have no effect.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from placement.engine.cluster.objects import Workload
from placement.engine.cluster.rules import Value
from placement.engine.constraints import effects, fields, line, present, zone_info
from placement.engine.constraints.edit import edit
from placement.engine.constraints.policy import Policy, PolicyError
from placement.engine.scheduler.state import ClusterState

RuleName = Literal["zone", "host"]

_HELD_BY_EFFECT = ("tags", "zone-anti-affinity")
_LISTS = ("zones", "regions", "prefer-zones")
_ZONE_RULE_KEYS = ("spread", "max-skew", "min-domains", "topology-key")
_HOST_RULE_KEYS = ("hosts", "host-skew")


class Intent(Value, frozen=True):
    # Every setting, with the keys that were lifted and the tags.
    constraints: str
    # The spread rules that are meant to be just as an edit writes them, or that an edit has turned off.
    written_rules: tuple[RuleName, ...] = ()
    # Further lines, for what one line cannot hold, such as a second pod affinity term.
    also: tuple[str, ...] = ()

    @property
    def turns_spread_off(self) -> bool:
        """Whether having no zone rule was asked for, and is not merely how the workload was found."""
        return "zone" in self.written_rules and line.split(self.constraints).get("spread") == "off"


# Holding a workload against an intent


def differences(present: str, meant: str) -> str:
    """Says where the constraint line `present` departs from `meant`, or returns a blank if it does not."""
    present_values = line.split(present)
    return "; ".join(
        f"{key} is {present_values.get(key, 'unset')}, not {value}"
        for key, value in _unmet(present_values, line.split(meant)).items()
    )


def departures(state: ClusterState, workload: Workload, intent: Intent, dropped: Collection[str] = ()) -> str:
    """Says where the workload departs from the intent, or returns a blank. The API server drops `dropped`."""
    settings = _settings(state, workload)
    unmet = _unmet(settings, line.split(intent.constraints))
    found = [differences(_as_line(settings), _as_line(unmet))] if unmet else []
    for name, keys in (("zone", _ZONE_RULE_KEYS), ("host", _HOST_RULE_KEYS)):
        is_comparable = name in intent.written_rules and unmet.keys().isdisjoint(keys)
        if is_comparable and not _has_effect_already(state, workload, _rewrite(name, settings), dropped):
            found.append(f"the {name} rule differs in its selector, node policies or matchLabelKeys")
    for part in _parts_of(intent):
        if not _has_effect_already(state, workload, part, dropped):
            found.append(f"{line.format_line(part)} is not in place")
    return "; ".join(found)


def realised(state: ClusterState, workload: Workload, intent: Intent) -> Workload:
    """Returns the workload with all of the intent in place, and nothing else changed. Raises PolicyError."""
    if unmet := _settings_to_restore(_settings(state, workload), line.split(intent.constraints)):
        workload = _edited(state, workload, line.from_entries(unmet))
    settings = _settings(state, workload)
    for part in (*(_rewrite(name, settings) for name in intent.written_rules), *_parts_of(intent)):
        if not _has_effect_already(state, workload, part):
            workload = _edited(state, workload, part)
    return workload


def _edited(state: ClusterState, workload: Workload, policy: Policy) -> Workload:
    return fields.with_placement(workload, edit(state, workload, policy).placement)


def _has_effect_already(state: ClusterState, workload: Workload, part: Policy, dropped: Collection[str] = ()) -> bool:
    try:
        placement = edit(state, workload, part).placement
    except PolicyError:
        return False
    return effects.are_equal(effects.without(placement, dropped), effects.without(workload.placement, dropped))


def _lifted(state: ClusterState) -> dict[str, str]:
    """Returns the value that each key has where the workload's own line leaves it out."""
    return {
        **line.NOTHING,
        "hosts": "off",
        "scale-down": "default",
        "expose-zone": "off",
        "expose-zone-image": zone_info.DEFAULT_IMAGE,
        "topology-key": state.snapshot.zone_label,
    }


def _described(state: ClusterState, workload: Workload) -> dict[str, str]:
    assert workload.template is not None
    return line.to_entries(present.policy_of(state, workload, workload.template))


def _settings(state: ClusterState, workload: Workload) -> dict[str, str]:
    return _lifted(state) | _described(state, workload)


def _as_line(entries: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in entries.items())


def _unmet(settings: Mapping[str, str], meant: Mapping[str, str]) -> dict[str, str]:
    unmet = {}
    for key, value in meant.items():
        found = settings.get(key, "")
        is_met = set(found.split(",")) == set(value.split(",")) if key in _LISTS else found == value
        if not is_met and key not in _HELD_BY_EFFECT:
            unmet[key] = value
    return unmet


def _settings_to_restore(settings: Mapping[str, str], meant: Mapping[str, str]) -> dict[str, str]:
    """Returns the unmet settings, and the others of their rules, for which an edit would otherwise choose itself."""
    unmet = _unmet(settings, meant)
    companions: list[str] = []
    if not unmet.keys().isdisjoint((*_LISTS, *_ZONE_RULE_KEYS)):
        companions += _ZONE_RULE_KEYS
        # A new zone rule brings a host rule with it.
        if settings["spread"] == "off" and meant.get("hosts") == "off":
            companions.append("hosts")
    if not unmet.keys().isdisjoint(_HOST_RULE_KEYS):
        companions += _HOST_RULE_KEYS
    return unmet | {key: meant[key] for key in companions if key in meant}


def _rewrite(rule: str, settings: Mapping[str, str]) -> Policy:
    """Returns the policy that states a rule's mode again, which writes the rule in its sound form."""
    key = "spread" if rule == "zone" else "hosts"
    return line.from_entries({key: settings[key]}) if settings[key] in ("hard", "soft") else Policy()


def _parts(policy: Policy) -> Iterator[Policy]:
    """Yields, each as a policy of its own, what a policy asks for that cannot be read off a workload."""
    if policy.zone_anti_affinity == "remove":
        yield Policy(zone_anti_affinity="remove")
    for tag in policy.node_tags or ():
        yield Policy(node_tags=(tag,))
    if policy.pod_tags:
        yield Policy(pod_tags=policy.pod_tags)
    if policy.anti_pod_tags:
        yield Policy(anti_pod_tags=policy.anti_pod_tags)


def _parts_of(intent: Intent) -> list[Policy]:
    return [*map(line.parse, intent.also), *_parts(line.parse(intent.constraints))]


# Making an intent


def of_edit(
    state: ClusterState,
    workload: Workload,
    edited: Workload,
    asked: Policy,
    earlier: Intent | None = None,
    dropped: Collection[str] = (),
) -> Intent:
    """Returns the intent that `edited` fulfils: what was asked, and what is left of the earlier intent."""
    stated = line.to_entries(asked) | (line.split(earlier.constraints) if earlier else {})
    settings = _meant_settings(state, edited, stated)
    candidates = dict.fromkeys([*(_parts_of(earlier) if earlier else ()), *_parts(asked)])
    parts = [part for part in candidates if _has_effect_already(state, edited, part, dropped)]
    constraints, also = _in_one_line(settings, parts)

    written: list[RuleName] = []
    if settings.spread == "off" and (asked.spread == "off" or (earlier and earlier.turns_spread_off)):
        written.append("zone")
    rule_names: tuple[RuleName, ...] = ("zone", "host")
    for name in rule_names:
        rewrite = _rewrite(name, _settings(state, edited))
        if rewrite != Policy() and _has_effect_already(state, edited, rewrite, dropped):
            written.append(name)

    intent = Intent(constraints, tuple(written), also)
    # An edit of a rule that no setting describes, such as the soft one beside a hard one, is kept as it was asked.
    is_unnoticed = not departures(state, workload, intent, dropped)
    if is_unnoticed and not effects.are_equal(workload.placement, edited.placement):
        return replace(intent, also=(*also, line.format_line(asked)))
    return intent


def _meant_settings(state: ClusterState, workload: Workload, stated: Collection[str]) -> Policy:
    """Describes the workload. A setting that it lacks, and its max-unavailable, count only if they were stated."""
    entries = _described(state, workload)
    if "max-unavailable" not in stated:
        entries.pop("max-unavailable", None)
    lifted = _lifted(state)
    if entries["spread"] == "off":
        del lifted["topology-key"], lifted["min-domains"]
    if "expose-zone" not in entries:
        del lifted["expose-zone-image"]
    return line.from_entries({key: value for key, value in lifted.items() if key in stated} | entries)


def _in_one_line(settings: Policy, parts: list[Policy]) -> tuple[str, tuple[str, ...]]:
    """Returns the settings with as many of the parts as a line can hold, the latest first, and the other parts."""
    whole = settings
    left_over: list[str] = []
    for part in reversed(parts):
        merged = part.overlaid(whole)
        if part.node_tags:
            merged = replace(merged, node_tags=(*part.node_tags, *(whole.node_tags or ())))
        fits = part in _parts(merged) and len(line.format_line(merged)) <= line.LONGEST_LINE
        if fits:
            whole = merged
        else:
            left_over.insert(0, line.format_line(part))
    return line.format_line(whole), tuple(left_over)
