from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms

from placement.services.base.errors import ServiceError


class Form(forms.Form):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""


class CommaSeparatedField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list | tuple) else value

    def clean(self, value: Any) -> list[str]:
        return list(super().clean(value).replace(",", " ").split())


@contextmanager
def attempt(form: forms.Form) -> Iterator[None]:
    """Puts a service's refusal on the form, so that what was typed is not lost."""
    try:
        yield
    except ServiceError as error:
        field = error.field.replace("-", "_")
        shown = field in form.fields and not form[field].is_hidden
        form.add_error(field if shown else None, str(error))
