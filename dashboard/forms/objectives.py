from django import forms

from dashboard.forms.base import Form
from placement.engine.cluster.declared import Target
from placement.services.base.errors import Invalid
from placement.services.objectives import exemptions


def typed_target(namespace: str, workload: str, selector: str) -> Target:
    """Reads the three fields of a TargetForm. The workload is KIND/NAME, or NAMESPACE/KIND/NAME as messages have it."""
    if not workload:
        return Target(namespace, selector=selector)
    parts = [part.strip() for part in workload.split("/")]
    if len(parts) not in (2, 3) or not all(parts):
        raise Invalid(f"{workload[:80]!r} is not KIND/NAME, such as deployment/web or group/ingester.", "workload")
    if len(parts) == 3:
        if namespace not in ("", parts[0]):
            raise Invalid(f"{workload[:80]} is not in namespace {namespace}.", "workload")
        namespace = parts[0]
    return Target(namespace, parts[-2], parts[-1], selector)


class TargetForm(Form):
    # The service names a workload's kind and name apart.
    field_for_the_rest = "workload"
    namespace = forms.CharField(
        label="Namespace", required=False, max_length=63, help_text="By itself, it covers every workload there."
    )
    workload = forms.CharField(
        label="Only this workload or group",
        required=False,
        max_length=640,
        help_text="Such as deployment/web or group/ingester.",
    )
    selector = forms.CharField(
        label="Or only those with these labels",
        required=False,
        help_text="As kubectl -l takes them, such as tier=db.",
    )

    def target(self) -> Target:
        return typed_target(*(self.cleaned_data[name] for name in ("namespace", "workload", "selector")))


class ObjectiveForm(TargetForm):
    objective = forms.CharField(
        label="Objective",
        widget=forms.TextInput(attrs={"class": "mono", "spellcheck": "false", "autocomplete": "off"}),
        help_text="Such as keep=majority recover=10m room=standing. A key left out takes the workload's default.",
    )


class ExemptionForm(TargetForm):
    reason = forms.CharField(
        label="Reason", max_length=exemptions.LONGEST_REASON, help_text="It is shown with the result, and audited."
    )
    until = forms.DateField(
        label="Last day (UTC)",
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput(format="%Y-%m-%d", attrs={"type": "date"}),
        help_text=f"Up to {exemptions.MOST_DAYS} days from now. After it, the result comes back by itself.",
    )
