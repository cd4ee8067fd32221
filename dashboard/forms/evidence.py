from django import forms

from dashboard.forms.base import CommaSeparatedField, Form


class EvidenceForm(Form):
    since = forms.CharField(required=False, help_text="A time ago such as 90d, or a day such as 2026-10-01, in UTC.")
    until = forms.CharField(required=False, help_text="The last day. Leave it empty to go up to the present.")
    namespace = CommaSeparatedField(
        label="Namespaces", required=False, max_length=5000, help_text="Leave it empty for all that you may see."
    )
