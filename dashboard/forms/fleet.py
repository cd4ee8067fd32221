from django import forms

from dashboard.forms.base import CommaSeparatedField, Form
from dashboard.forms.rebalancing import LinesField
from placement.models import DefaultPolicy


class DefaultForm(Form):
    field_for_the_rest = "constraints"
    name = forms.CharField(label="Name", max_length=63)
    constraints = forms.CharField(label="Constraint line", help_text="Soft unless it says spread=hard.")
    namespace = forms.CharField(
        label="Namespace", required=False, max_length=63, help_text="Leave blank for the whole cluster."
    )
    selector = forms.CharField(label="Labels", required=False, help_text="As kubectl -l takes them, such as tier=web.")
    mode = forms.ChoiceField(
        label="Mode", choices=DefaultPolicy.Mode.choices, help_text="Enforcing restarts pods, of new workloads too."
    )
    windows = LinesField(
        label="Maintenance windows",
        required=False,
        max_length=2000,
        help_text="One a line, such as Mon-Fri 22:00-06:00. Blank means any time.",
    )
    time_zone = forms.CharField(label="Time zone", max_length=64)
    include_system = forms.BooleanField(label="Also system namespaces", required=False)
    include_sole_replicas = forms.BooleanField(label="Also workloads with one replica", required=False)
    include_recreate = forms.BooleanField(label="Also Recreate, which stops every pod", required=False)


class PolicyFileForm(Form):
    file = forms.FileField(label="Policy file", help_text="Importing patches no workload and deletes no policy.")


class GroupForm(Form):
    namespace = forms.CharField(label="Namespace", max_length=63)
    name = forms.CharField(label="Group name", max_length=63)
    members = CommaSeparatedField(
        label="StatefulSets", required=False, help_text="Comma-separated. None withdraws the declaration."
    )
