"""What the API's views share: the actor, querysets that deny by default, and strict input."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.db.models import Model, QuerySet
from django_filters import FilterSet
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.filtering import any_of
from placement.engine.cluster import wording
from placement.models import Token
from placement.services.base import access
from placement.services.base.database import consistent_read


class Input(serializers.Serializer[Any]):
    """Refuses unknown fields: a mistyped `dry_run` or `force` must not be taken for an absent one."""

    def to_internal_value(self, data: Any) -> Any:
        known = [name for name, field in self.fields.items() if not field.read_only]
        unknown = [name for name in data if name not in self.fields] if isinstance(data, Mapping) else []
        if unknown:
            raise serializers.ValidationError(
                {name: f"Unknown field.{wording.did_you_mean(name, known)}" for name in unknown}
            )
        return super().to_internal_value(data)


def validated(serializer: type[serializers.Serializer[Any]], data: Any, *, partial: bool = False) -> dict[str, Any]:
    bound = serializer(data=data, partial=partial)
    bound.is_valid(raise_exception=True)
    return dict(bound.validated_data)


def filters(*names: str, **paths: str) -> type[Any]:
    """Returns a FilterSet of exact filters, on the fields in `names` and on the lookups in `paths`.

    They are plain text, so that an unknown cluster is an empty list and no choices leak.
    """
    lookups = {name: name for name in names} | paths
    declared = {name: any_of(lookup) for name, lookup in lookups.items()}
    return type("Filters", (FilterSet,), declared)


class View(viewsets.GenericViewSet[Any]):
    model: type[Model]
    lookup_value_regex = "[0-9]{1,18}"
    filterset_class: Any = None
    # The query parameters that an action reads by itself, with one value each.
    action_parameters: Mapping[str, tuple[str, ...]] = {}

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # A method that the route lacks has no action, and is about to get a 405.
        if self.action:
            self._check_query(request)

    def _check_query(self, request: Request) -> None:
        """Refuses what would be ignored: a mistyped filter would pass for a match, and `dry_run` for an absent one."""
        is_filtered = self.filterset_class and (self.action == "list" or self.detail)
        repeatable = list(self.filterset_class.base_filters) if is_filtered else []
        known = [*repeatable, *self.action_parameters.get(self.action, ()), "page", "page_size", "format"]
        faults = {}
        for name, values in request.query_params.lists():
            if name not in known:
                hint = wording.did_you_mean(name, known)
                faults[name] = f"Unknown parameter.{hint} This route takes {', '.join(known)}."
            elif name not in repeatable and len(set(values)) > 1:
                faults[name] = "Give it once."
        if faults:
            raise serializers.ValidationError(faults)

    @cached_property
    def actor(self) -> access.Actor:
        token = self.request.auth
        return access.actor_for(self.request.user, token if isinstance(token, Token) else None)

    def get_queryset(self) -> QuerySet[Any]:
        if getattr(self, "swagger_fake_view", False):
            return self.model._default_manager.none()
        return self.actor.visible(self.model)


class Collection(View, viewsets.ReadOnlyModelViewSet[Any]):
    # For records with fields too large or slow to give a page of.
    list_serializer_class: type[serializers.BaseSerializer[Any]] | None = None

    def get_serializer_class(self) -> type[serializers.BaseSerializer[Any]]:
        if self.action == "list" and self.list_serializer_class:
            return self.list_serializer_class
        return super().get_serializer_class()

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        with consistent_read():
            return super().list(request, *args, **kwargs)

    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        with consistent_read():
            return super().retrieve(request, *args, **kwargs)
