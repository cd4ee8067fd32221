from typing import Any

from django import forms

from dashboard.forms.guards import GuardsForm
from placement.engine.cluster.objects import Key
from placement.models import Schedule
from placement.services.rebalance import schedules


def _namespace_field() -> forms.CharField:
    return forms.CharField(
        label="Namespace", required=False, max_length=63, help_text="Leave blank for the whole cluster."
    )


class PlanForm(GuardsForm):
    namespace = _namespace_field()
    kind = forms.CharField(required=False, widget=forms.HiddenInput)
    name = forms.CharField(required=False, widget=forms.HiddenInput)

    def scope(self) -> Key:
        return Key(*(self.cleaned_data[part] for part in Key._fields))


class LinesField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 2})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]


class ScheduleForm(GuardsForm):
    name = forms.CharField(label="Name", max_length=100)
    namespace = _namespace_field()
    cron = forms.CharField(label="When (cron)", max_length=100, help_text="Minute, hour, day, month, weekday.")
    time_zone = forms.CharField(label="Time zone", max_length=64, help_text="Such as Europe/Berlin.")
    windows = LinesField(
        label="Maintenance windows",
        required=False,
        max_length=2000,
        help_text="One a line, such as Mon-Fri 22:00-06:00. No move starts outside them. Blank means any time.",
    )
    mode = forms.ChoiceField(label="Mode", choices=Schedule.Mode.choices, help_text="Only Automatic evicts unasked.")
    enabled = forms.BooleanField(label="Enabled", required=False)

    def settings(self) -> dict[str, Any]:
        settings = {name: self.cleaned_data[name] for name in schedules.FIELDS if name in self.fields}
        return settings | {"guards": self.guards()}
