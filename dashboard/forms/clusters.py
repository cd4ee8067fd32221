from django import forms

from dashboard.forms.base import CommaSeparatedField, Form


class ImportForm(Form):
    name = forms.CharField(label="Name", max_length=63, help_text="An earlier import of the same name is replaced.")
    file = forms.FileField(label="Saved kubectl output")


class SettingsForm(Form):
    poll_seconds = forms.IntegerField(label="Seconds between polls")
    can_grow = forms.BooleanField(
        label="This cluster can grow",
        required=False,
        help_text="A node autoscaler adds room, so an edit that lacks only room gets a warning and is not refused.",
    )
    declared_zones = CommaSeparatedField(
        label="Zones with no nodes now",
        required=False,
        help_text="Comma-separated. The autoscaler can add nodes there.",
    )
