"""Juju's `tags=` syntax: comma-separated entries, `|` between alternatives, `^` to negate."""

from difflib import get_close_matches

from placement.engine.cluster.selectors import Requirement
from placement.engine.constraints import syntax
from placement.engine.constraints.policy import Policy, PolicyError, TermTags

SPREAD_KEY = "topology-spread.topologyKey"
SPREAD_SKEW = "topology-spread.maxSkew"
SETTINGS = (SPREAD_KEY, SPREAD_SKEW, "pod.topology-key", "anti-pod.topology-key")
# Real label prefixes that merely look like Juju's `node.`.
_NODE_LABEL_DOMAINS = ("node.kubernetes.io/", "node.k8s.io/", "node.cluster.x-k8s.io/")


def misspelt_setting(name: str) -> str | None:
    """Returns the setting that this name is probably a misspelling of."""
    if name in SETTINGS or "/" in name:
        return None
    by_lower_case = {setting.lower(): setting for setting in SETTINGS}
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.82)
    return by_lower_case[close[0]] if close else None


def _scope_and_key(name: str) -> tuple[str, str]:
    scope, dot, key = name.partition(".")
    if dot and scope in ("node", "pod", "anti-pod") and not name.startswith(_NODE_LABEL_DOMAINS):
        return scope, key
    return "node", name


def _read_entries(text: str) -> tuple[dict[str, str], dict[str, list[Requirement]]]:
    """Returns the settings by name, and the label requirements by scope."""
    settings: dict[str, str] = {}
    requirements: dict[str, list[Requirement]] = {"node": [], "pod": [], "anti-pod": []}
    for entry in filter(None, text.split(",")):
        name, equals, value = entry.partition("=")
        if not equals:
            raise PolicyError(f"tags: {entry!r} needs a value, as in {entry}=VALUE.", "tags")
        if name in SETTINGS:
            if settings.setdefault(name, value) != value:
                raise PolicyError(f"tags: {name} is given twice, as {settings[name]!r} and {value!r}.", "tags")
            continue
        if not name.startswith("node.") and (meant := misspelt_setting(name)):
            raise PolicyError(f"tags: {name!r} is not a setting. Did you mean {meant}?", "tags")
        if name.startswith("topology-spread."):
            raise PolicyError(f"tags: {name!r} is not a setting. Use {SPREAD_KEY} or {SPREAD_SKEW}.", "tags")
        scope, key = _scope_and_key(name.removeprefix("^"))
        negated = name.startswith("^") or key.startswith("^")
        values = tuple(syntax.label_value("tags", alternative) for alternative in value.split("|"))
        label = syntax.label_key("tags", key.removeprefix("^"))
        requirements[scope].append(Requirement(label, "NotIn" if negated else "In", values))
    return settings, requirements


def parse(text: str) -> Policy:
    """Reads the value of `tags=` as a policy, or raises PolicyError."""
    settings, requirements = _read_entries(text)

    def topology_key(name: str) -> str | None:
        return syntax.label_key("tags", settings[name]) if name in settings else None

    def term(scope: str) -> TermTags | None:
        found = TermTags(tuple(requirements[scope]), topology_key(f"{scope}.topology-key"))
        return None if found == TermTags() else found

    return Policy(
        topology_key=topology_key(SPREAD_KEY),
        max_skew=syntax.whole_number(SPREAD_SKEW, settings[SPREAD_SKEW]) if SPREAD_SKEW in settings else None,
        node_tags=tuple(requirements["node"]) or None,
        pod_tags=term("pod"),
        anti_pod_tags=term("anti-pod"),
    )


def format_tags(policy: Policy) -> str:
    entries = [_entry("node", requirement) for requirement in policy.node_tags or ()]
    for scope, term in (("pod", policy.pod_tags), ("anti-pod", policy.anti_pod_tags)):
        if term is not None:
            entries += [_entry(scope, requirement) for requirement in term.selector]
            if term.topology_key:
                entries.append(f"{scope}.topology-key={term.topology_key}")
    return ",".join(entries)


def _entry(scope: str, requirement: Requirement) -> str:
    name = f"{scope}.{'^' if requirement.operator == 'NotIn' else ''}{requirement.key}"
    # With the prefix, kubernetes.io/os would read back as the label node.kubernetes.io/os.
    if name.startswith(_NODE_LABEL_DOMAINS):
        name = requirement.key
    return f"{name}={'|'.join(requirement.values)}"
