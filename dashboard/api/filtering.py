"""A list's filters. One that is repeated means any of its values."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django_filters import MultipleChoiceFilter
from drf_spectacular.utils import extend_schema_field

# SQLite refuses an expression with a thousand terms.
_MOST_VALUES = 200


class _Values(forms.Field):
    """Every value of one parameter. A blank one asks for nothing."""

    widget = forms.SelectMultiple

    def __init__(self, *, meanings: Mapping[str, object] | None, **options: Any) -> None:
        super().__init__(**options)
        self.meanings = meanings

    def to_python(self, value: Any) -> list[object]:
        texts = [text.strip() for text in value or () if text.strip()]
        if len(texts) > _MOST_VALUES:
            raise forms.ValidationError(f"Give at most {_MOST_VALUES} values.")
        if self.meanings is None:
            return texts
        if any(text.lower() not in self.meanings for text in texts):
            raise forms.ValidationError(f"Give one of {', '.join(self.meanings)}.")
        return [self.meanings[text.lower()] for text in texts]


class _AnyOf(MultipleChoiceFilter):  # type: ignore[misc]
    field_class = _Values


def any_of(
    lookup: str, *, meanings: Mapping[str, object] | None = None, distinct: bool = False, **options: Any
) -> MultipleChoiceFilter:
    """Returns a filter on a field or a path. It takes any text, or only the keys of `meanings`."""
    schema = {"type": "string", "enum": list(meanings)} if meanings else {"type": "string"}
    declared = _AnyOf(lookup, meanings=meanings, distinct=distinct, **options)
    # Or else the word "null" would ask for a missing value.
    declared.null_value = None
    return extend_schema_field(schema)(declared)
