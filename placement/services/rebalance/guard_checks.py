"""Checks the guards that someone gave, and says in plain words which one is wrong."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import inspect

from placement.engine.cluster import wording
from placement.engine.constraints import syntax
from placement.engine.constraints.policy import PolicyError
from placement.engine.rebalance.guards import Guards
from placement.models import Cluster
from placement.services.base.access import Actor
from placement.services.base.errors import Invalid
from placement.services.mirroring import names

_TYPES = {guard.name: guard.type for guard in inspect.type_info(Guards).fields}  # type: ignore[attr-defined]
_NAMESPACE_LISTS = ("namespaces", "exclude_namespaces")
_IN_WORDS = {
    "max_per_run": "The cap on moves in one run",
    "max_per_namespace": "The cap on moves in one namespace",
    "max_per_node": "The cap on moves off one node",
    "max_per_hour": "The cap on moves in an hour",
    "max_new_nodes": "The cap on new nodes",
    "min_pod_age_seconds": "The least age of a pod",
    "min_replicas": "The least number of replicas",
    "priority_below": "The limit on priority",
    "ready_timeout_seconds": "The wait for a replacement",
    "namespaces": "The list of included namespaces",
    "exclude_namespaces": "The list of excluded namespaces",
    "selector": "The label selector",
}


def check(given: Mapping[str, Any]) -> None:
    """Raises Invalid for the first guard that is unknown, or has a value that it cannot take."""
    for name, value in given.items():
        if name not in _TYPES:
            raise Invalid(f"There is no guard {name}.{wording.did_you_mean(name, _TYPES)}", "guards")
        subject = f"{_IN_WORDS[name]} ({name})" if name in _IN_WORDS else f"The guard {name}"
        try:
            msgspec.convert({name: value}, Guards)
            if name == "selector":
                syntax.label_selector(subject, value)
        except msgspec.ValidationError as error:
            raise Invalid(f"{subject} must be {_expected(_TYPES[name])}.", "guards", name) from error
        except PolicyError as error:
            raise Invalid(str(error), "guards", name) from error
        if name in _NAMESPACE_LISTS:
            _check_namespaces(name, subject, value)


def _expected(kind: inspect.Type) -> str:
    match kind:
        case inspect.IntType():
            return f"a whole number from {kind.ge} to {kind.le}"
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType():
            return "text"
    return "a list of names"


def _check_namespaces(name: str, subject: str, namespaces: list[str]) -> None:
    for namespace in namespaces:
        try:
            syntax.label_value(name, namespace)
        except PolicyError as error:
            raise Invalid(f"{subject} holds {namespace!r}, which cannot name a namespace.", "guards", name) from error


def doubts(actor: Actor, cluster: Cluster, guards: Guards) -> list[names.Doubt]:
    """Returns the namespaces and labels in the guards that match nothing."""
    found = []
    for name in _NAMESPACE_LISTS:
        found += names.of_namespaces(actor, cluster.name, getattr(guards, name), "guards", name)
    return found + names.of_selector(actor, cluster, guards.selector, "guards", "selector")
