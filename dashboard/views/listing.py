"""Search, filters, sorting and paging, all kept in the address."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest

M = TypeVar("M", bound=Model)
_LONGEST_SEARCH = 253


def searched(request: HttpRequest, rows: QuerySet[M], *fields: str) -> QuerySet[M]:
    """Every word of `?q=` must be in one of the fields. A slash parts words too, as in shop/checkout."""
    for word in request.GET.get("q", "")[:_LONGEST_SEARCH].replace("/", " ").split()[:10]:
        rows = rows.filter(Q(*((f"{field}__icontains", word) for field in fields), _connector=Q.OR))
    return rows


def filtered(request: HttpRequest, rows: QuerySet[M], *fields: str) -> QuerySet[M]:
    return rows.filter(**{field: request.GET[field] for field in fields if request.GET.get(field)})


def ordered(request: HttpRequest, rows: QuerySet[M], columns: Mapping[str, Sequence[str]]) -> QuerySet[M]:
    """`?sort=name`, or `-name` for the reverse. Anything else leaves the order as it is."""
    wanted = request.GET.get("sort", "")
    if fields := columns.get(wanted.removeprefix("-")):
        rows = rows.order_by(*fields, "pk")
        return rows.reverse() if wanted.startswith("-") else rows
    return rows


def paged(request: HttpRequest, rows: QuerySet[Any] | Sequence[Any], size: int = 50) -> Page[Any]:
    return Paginator(rows, size).get_page(request.GET.get("page"))
