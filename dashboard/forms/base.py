from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django import forms

from placement.services.base.errors import ServiceError
from placement.services.mirroring.names import Doubt, Misspelt, NameCheck


class Form(forms.Form):
    # The field that shows a refusal of something which has no field of its own, such as a key of a constraint line.
    field_for_the_rest: str | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""
        self.name_check = NameCheck(insist="insist" in self.data)
        # The field beside which the box "insist" is offered, once a name has been refused as misspelt.
        self.misspelt_field: str | None = None

    def field_at_fault(self, fault: ServiceError | Doubt) -> str | None:
        """Returns the name of the visible field beside which the fault is shown, or None for the top of the form."""
        for given in (fault.part, fault.field):
            name = given.replace("-", "_")
            if name in self.fields and not self[name].is_hidden:
                return name
        return self.field_for_the_rest if fault.field else None

    def offer_namespaces(self, namespaces: Sequence[str]) -> None:
        """Makes the field `namespace` a choice of these, as `Actor.namespaces` gives them, unless one is blank."""
        if namespaces and "" not in namespaces:
            field = self.fields["namespace"]
            field.widget = forms.Select(choices=[(namespace, namespace) for namespace in namespaces])
            field.help_text = "Those in which you are an operator."
            self.initial = {**self.initial, "namespace": self.initial.get("namespace") or namespaces[0]}

    def make_read_only(self) -> None:
        for field in self.fields.values():
            field.disabled = True


class CommaSeparatedField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list | tuple) else value

    def clean(self, value: Any) -> list[str]:
        return list(super().clean(value).replace(",", " ").split())


@contextmanager
def attempt(form: Form) -> Iterator[None]:
    """Puts a service's refusal on the form, beside its field, so that what was typed is not lost."""
    try:
        yield
    except Misspelt as error:
        form.misspelt_field = form.field_at_fault(error)
        for doubt in error.doubts:
            form.add_error(form.field_at_fault(doubt), doubt.message)
        if not error.doubts:
            form.add_error(form.misspelt_field, str(error))
    except ServiceError as error:
        form.add_error(form.field_at_fault(error), str(error))
