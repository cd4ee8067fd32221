from typing import Any

from django import forms

from dashboard.forms.base import CommaSeparatedField, Form
from placement.services.fleet import pool_statements, pools
from placement.services.fleet.pool_statements import Statement

_OF_A_NEW_NODE = ("like", "allocatable", "labels", "taints")


class PairsField(CommaSeparatedField):
    def prepare_value(self, value: Any) -> Any:
        return super().prepare_value([f"{key}={value[key]}" for key in value] if isinstance(value, dict) else value)


class PoolForm(Form):
    name = forms.CharField(label="Name", help_text="The group's, as its nodes' label has it.")
    zones = CommaSeparatedField(
        label="Zones", required=False, help_text="Comma-separated. Blank is those that are read or assumed."
    )
    max_nodes = forms.IntegerField(
        label="Maximum nodes", required=False, help_text="Over all zones. With no maximum, it is not counted on."
    )
    max_per_zone = forms.IntegerField(
        label="Maximum nodes in each zone", required=False, help_text="If the cloud limits it by zone."
    )
    per_zone = forms.NullBooleanField(
        label="Who picks a new node's zone",
        required=False,
        widget=forms.Select(
            choices=[
                ("", "What this cloud usually does"),
                (True, "The autoscaler: a group in each zone"),
                (False, "The cloud: one group for all zones"),
            ]
        ),
    )
    arrival_seconds = forms.IntegerField(
        label="Seconds until a new node takes pods", required=False, help_text="Blank is 180."
    )
    like = forms.CharField(label="A node to copy", required=False, help_text="Its name.")
    allocatable = PairsField(label="Or what it can allocate", required=False, help_text="Such as cpu=4, memory=15Gi.")
    labels = PairsField(label="Further labels", required=False, help_text="Such as tier=batch.")
    taints = CommaSeparatedField(label="Further taints", required=False, help_text="Such as gpu=yes:NoSchedule.")

    def __init__(self, data: Any, pool: pools.Listed | None) -> None:
        super().__init__(data, initial=(pool.stated or {"name": pool.name}) if pool else {})
        if pool:
            self.fields["name"].disabled = True
        if pool and pool.is_karpenters:
            for name in pools.NOT_FOR_KARPENTER:
                del self.fields[name]

    def growth_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in _OF_A_NEW_NODE]

    def node_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name in _OF_A_NEW_NODE]

    def statement(self) -> Statement:
        given = dict(self.cleaned_data)
        given |= {field: pool_statements.pairs(field, given.get(field, ())) for field in ("allocatable", "labels")}
        return Statement(**given)
