from typing import Any

from django import forms

from dashboard.forms.base import CommaSeparatedField, Form
from placement.services.mirroring.node_controller import FLAGS


class ImportForm(Form):
    name = forms.CharField(label="Name", max_length=63, help_text="An earlier import of the same name is replaced.")
    file = forms.FileField(label="Saved kubectl output")


class SettingsForm(Form):
    poll_seconds = forms.IntegerField(label="Seconds between polls")
    can_grow = forms.BooleanField(
        label="This cluster can grow",
        required=False,
        help_text="Every group of nodes may, so an edit that lacks only room is not refused. Pools has the maximums.",
    )
    declared_zones = CommaSeparatedField(
        label="Zones with no nodes now",
        required=False,
        help_text="Comma-separated. The autoscaler can add nodes there.",
    )
    scheduler_profiles = CommaSeparatedField(
        label="Other schedulers",
        required=False,
        help_text="Comma-separated NAME=default or NAME=optimize-utilization, for a schedulerName that places pods as "
        "that profile does. Pods of any other scheduler cannot be predicted.",
    )
    scheduler_configuration = forms.CharField(
        label="The scheduler's configuration",
        required=False,
        strip=False,
        widget=forms.Textarea(attrs={"rows": 6, "class": "mono"}),
        help_text="Paste its KubeSchedulerConfiguration if that sets defaultConstraints, so that predictions use them.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._general = list(self.fields)
        for flag in FLAGS:
            self.fields[flag.name] = forms.CharField(
                label=flag.spelled, required=False, help_text=f"{flag.means}. Blank is {flag.default_in_words}."
            )

    def general_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self._general]

    def node_controller_fields(self) -> list[forms.BoundField]:
        return [self[flag.name] for flag in FLAGS]

    def settings(self) -> dict[str, Any]:
        general = {name: self.cleaned_data[name] for name in self._general}
        return general | {"node_controller": {flag.name: self.cleaned_data[flag.name] for flag in FLAGS}}

    def clean_scheduler_configuration(self) -> bytes:
        return str(self.cleaned_data["scheduler_configuration"]).encode()
