from typing import Any

from django import forms

from dashboard.forms.base import Form
from placement.engine.findings.subject import SEVERITIES


def _code_box(rows: int) -> forms.Textarea:
    return forms.Textarea(attrs={"rows": rows, "class": "mono", "spellcheck": "false", "wrap": "off"})


class GateForm(Form):
    manifests = forms.CharField(
        strip=False, widget=_code_box(14), help_text="YAML or JSON, as from helm template or kustomize build."
    )
    base = forms.CharField(
        label="Before the change",
        required=False,
        strip=False,
        widget=_code_box(3),
        help_text="Optional. Without it, the manifests are compared with the cluster as it is.",
    )
    cluster = forms.ChoiceField(label="Against", required=False)
    namespace = forms.CharField(initial="default", max_length=63, help_text="For manifests that name none.")
    fail_on = forms.ChoiceField(choices=[(severity, severity) for severity in SEVERITIES], initial="warning")

    def __init__(self, *args: Any, clusters: list[str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        against = self.fields["cluster"]
        assert isinstance(against, forms.ChoiceField)
        against.choices = [*((name, f"Cluster {name}") for name in clusters), ("", "An ideal cluster of three zones")]
