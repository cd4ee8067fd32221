"""The small forms of a workload's page, beside its editor."""

from typing import Any

from django import forms

from dashboard.forms.base import Form
from placement.services.mirroring import mutes


class MuteForm(Form):
    code = forms.CharField(widget=forms.HiddenInput)
    reason = forms.CharField(
        max_length=mutes.LONGEST_REASON, error_messages={"required": "Say why this is acceptable."}
    )
    until = forms.DateField(required=False, input_formats=["%Y-%m-%d"])


class SplitForm(Form):
    field_for_the_rest = "zone"

    zone = forms.MultipleChoiceField(
        label="Zones",
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Tick the zones to split it over."},
    )

    def __init__(self, data: Any, zones: list[str]) -> None:
        super().__init__(data, initial={"zone": zones}, auto_id="split_%s")
        self.fields["zone"].choices = [(zone, zone) for zone in zones]  # type: ignore[attr-defined]
