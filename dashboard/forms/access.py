from typing import Any

from django import forms

from dashboard.forms.base import Form
from placement.models import Cluster, Role
from placement.services.accounts import tokens


def _password(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, max_length=1000, widget=widget, help_text=help_text)


def _role(label: str, help_text: str) -> forms.TypedChoiceField:
    return forms.TypedChoiceField(
        label=label, choices=Role.choices, coerce=lambda text: Role(int(text)), help_text=help_text
    )


class SignInForm(Form):
    username = forms.CharField(
        label="User name",
        max_length=150,
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none"}),
    )
    password = _password("Password", "current-password")


class PasswordForm(Form):
    present = _password("Present password", "current-password")
    password = _password("New password", "new-password", "At least 12 characters.")
    again = _password("New password again", "new-password")

    def __init__(self, *args: Any, ask_for_present: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not ask_for_present:
            del self.fields["present"]

    def clean_again(self) -> str:
        again: str = self.cleaned_data["again"]
        if again != self.cleaned_data.get("password", again):
            raise forms.ValidationError("The two passwords differ.")
        return again


class GrantForm(Form):
    role = _role("Role", "Viewers read. Operators also change placement. Admins also drain and configure.")
    cluster = forms.ChoiceField(
        required=False, choices=lambda: [("", "All clusters"), *Cluster.objects.values_list("name", "name")]
    )
    namespace = forms.CharField(required=False, max_length=63, help_text="Leave it empty for all namespaces.")


class NewUserForm(GrantForm):
    username = forms.CharField(label="User name", max_length=150, widget=forms.TextInput({"autocomplete": "off"}))
    field_order = ["username"]


class TokenForm(Form):
    name = forms.CharField(label="Token name", max_length=100, help_text="What will use it, such as prometheus.")
    role = _role("Highest role", "It never does more than its user may.")
    days = forms.IntegerField(label="Days until it expires", initial=tokens.DEFAULT_DAYS, min_value=1)
