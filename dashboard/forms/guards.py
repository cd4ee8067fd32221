"""A rebalance's guards, as the forms and the command line present them."""

from collections.abc import Mapping
from typing import Any

from django import forms

from dashboard.forms.base import CommaSeparatedField, Form
from placement.engine.rebalance.guards import Guards

GUARD_HELP = {
    "max_per_run": "Most moves in one run (0: no cap)",
    "max_per_namespace": "Most moves in one namespace, per run",
    "max_per_node": "Most moves off one node, per run",
    "max_per_hour": "Most moves in the cluster in any hour",
    "max_new_nodes": "Most nodes that an autoscaler may add for the moves (0: none)",
    "min_pod_age_seconds": "Leave pods younger than this many seconds",
    "min_replicas": "Leave workloads with fewer replicas",
    "priority_below": "Move only pods with a priority below",
    "ready_timeout_seconds": "Seconds to wait for a replacement",
    "namespaces": "Only these namespaces (comma-separated)",
    "exclude_namespaces": "Never these namespaces (comma-separated)",
    "selector": "Only workloads with these labels (as kubectl -l)",
    "move_local_storage": "Also move pods with emptyDir or hostPath volumes",
    "move_sole_replica": "Also move a workload's only pod",
    "move_operator_owned": "Also move pods that an operator owns",
    "surge": "Surge: add a replica first, so that ready pods never dip",
    "move_system_critical": "With surge, also move system-critical pods",
    "toward_objective": "Also even out workloads that have no zone rule, or miss their objective",
}


def in_words(stored: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Returns the label and value of each guard that differs from its default."""
    defaults = Guards()
    described = []
    for name, label in GUARD_HELP.items():
        value = stored.get(name, getattr(defaults, name))
        if isinstance(value, list):
            value = tuple(value)
        if value != getattr(defaults, name):
            # What a label says in brackets is about how to fill its field in.
            described.append((label.partition(" (")[0], _as_text(value)))
    return described


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, tuple) else str(value)


class GuardsForm(Form):
    def __init__(self, *args: Any, guards: Guards, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        field_classes: dict[type, type[forms.Field]] = {
            bool: forms.BooleanField,
            int: forms.IntegerField,
            tuple: CommaSeparatedField,
            str: forms.CharField,
        }
        for name, label in GUARD_HELP.items():
            value = getattr(guards, name)
            self.fields[name] = field_classes[type(value)](label=label, initial=value, required=False)

    def guard_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in GUARD_HELP]

    def guards(self) -> dict[str, Any]:
        """Returns the guards that were filled in. A number left blank is left out, and so takes its default."""
        return {name: self.cleaned_data[name] for name in GUARD_HELP if self.cleaned_data[name] is not None}
