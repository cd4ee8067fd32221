"""Search, filters, sorting and paging, all kept in the address."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest

from placement.services.base import names

M = TypeVar("M", bound=Model)
_LONGEST_SEARCH = 253
_MOST_WORDS = 10


def searched(request: HttpRequest, rows: QuerySet[M], *fields: str) -> QuerySet[M]:
    """Keeps the rows that have every word of `?q=` in one of the fields.

    In a list about workloads, a word with a slash is read as a workload's name, such as shop/checkout.
    """
    for word in request.GET.get("q", "")[:_LONGEST_SEARCH].split()[:_MOST_WORDS]:
        is_workload_name = "/" in word and "namespace" in fields
        found = names.matching(word, whole=False) if is_workload_name else Q()
        for field in fields:
            found |= Q(**{f"{field}__icontains": word})
        rows = rows.filter(found)
    return rows


def filtered(request: HttpRequest, rows: QuerySet[M], *fields: str) -> QuerySet[M]:
    """Keeps the rows that have the value which the address gives for each of these fields."""
    return rows.filter(**{field: request.GET[field] for field in fields if request.GET.get(field)})


def ordered(request: HttpRequest, rows: QuerySet[M], columns: Mapping[str, Sequence[str]]) -> QuerySet[M]:
    """Sorts by `?sort=name`, or in reverse by `?sort=-name`. An unknown column leaves the order as it is.

    Give the page the same `columns` as `sort_columns`, from which its headers tell the direction.
    """
    wanted = request.GET.get("sort", "")
    if fields := columns.get(wanted.removeprefix("-")):
        rows = rows.order_by(*fields, "pk")
        return rows.reverse() if wanted.startswith("-") else rows
    return rows


def paged(
    request: HttpRequest, rows: QuerySet[Any] | Sequence[Any], size: int = 50, parameter: str = "page"
) -> Page[Any]:
    return Paginator(rows, size).get_page(request.GET.get(parameter))
