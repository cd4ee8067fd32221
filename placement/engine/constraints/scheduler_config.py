"""The scheduler's own default constraints, which cover every pod that has none and restart nothing."""

from collections.abc import Mapping
from typing import Any

from placement.engine.cluster import labels
from placement.engine.cluster.rules import Document
from placement.engine.constraints import syntax
from placement.engine.constraints.defaults import softened
from placement.engine.constraints.policy import Policy, PolicyError

_MODES = {"hard": "DoNotSchedule", "soft": "ScheduleAnyway"}
_CHOICES = {
    "whenUnsatisfiable": tuple(_MODES.values()),
    "nodeAffinityPolicy": ("Honor", "Ignore"),
    "nodeTaintsPolicy": ("Honor", "Ignore"),
}


def from_policy(policy: Policy, zone_label: str) -> Document:
    """Returns a KubeSchedulerConfiguration whose default constraints state the policy."""
    policy = softened(policy)
    expressible = Policy(
        spread=policy.spread,
        max_skew=policy.max_skew,
        min_domains=policy.min_domains,
        topology_key=policy.topology_key,
        hosts=policy.hosts,
        host_skew=policy.host_skew,
    )
    if policy != expressible or policy.hosts == "anti-affinity":
        raise PolicyError(
            "The scheduler's defaults can hold only spread rules: spread, max-skew, "
            "min-domains, topology-key, hosts and host-skew."
        )
    rules = (
        (policy.topology_key or zone_label, policy.spread, policy.max_skew, policy.min_domains),
        (labels.HOSTNAME, policy.hosts or "soft", policy.host_skew, None),
    )
    constraints = []
    for key, mode, max_skew, min_domains in rules:
        if mode not in _MODES:
            continue
        constraint = {
            "maxSkew": max_skew or 1,
            "topologyKey": key,
            "whenUnsatisfiable": _MODES[mode],
            "nodeTaintsPolicy": "Honor",
        }
        if min_domains:
            constraint["minDomains"] = min_domains
        constraints.append(constraint)
    return configuration_with(constraints)


def configuration_with(constraints: list[Document]) -> Document:
    plugin = {"name": "PodTopologySpread", "args": {"defaultingType": "List", "defaultConstraints": constraints}}
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": "default-scheduler", "pluginConfig": [plugin]}],
    }


def default_constraints(configuration: Any) -> list[Document] | None:
    """Returns the default constraints in a KubeSchedulerConfiguration, or None if it keeps the built-in ones."""
    try:
        if configuration["kind"] != "KubeSchedulerConfiguration":
            raise KeyError
        profiles = [profile for profile in configuration.get("profiles") or () if _is_default_profile(profile)]
        for profile in profiles:
            for plugin in profile.get("pluginConfig") or ():
                if plugin["name"] == "PodTopologySpread" and plugin["args"].get("defaultingType") == "List":
                    return [_checked(constraint) for constraint in plugin["args"].get("defaultConstraints") or ()]
    except (KeyError, TypeError, AttributeError) as error:
        raise PolicyError(
            "This is not a KubeSchedulerConfiguration whose constraints each have maxSkew, "
            "topologyKey and whenUnsatisfiable."
        ) from error
    return None


def _is_default_profile(profile: Mapping[str, Any]) -> bool:
    return bool(profile.get("schedulerName", "default-scheduler") == "default-scheduler")


def _checked(constraint: Mapping[str, Any]) -> Document:
    checked: Document = {"topologyKey": syntax.label_key("topologyKey", str(constraint["topologyKey"]))}
    checked["maxSkew"] = syntax.whole_number("maxSkew", str(constraint["maxSkew"]))
    if "minDomains" in constraint:
        checked["minDomains"] = syntax.whole_number("minDomains", str(constraint["minDomains"]))
    for name, choices in _CHOICES.items():
        if name in constraint or name == "whenUnsatisfiable":
            if constraint[name] not in choices:
                raise PolicyError(f"{name} is {' or '.join(choices)}.")
            checked[name] = constraint[name]
    return checked
