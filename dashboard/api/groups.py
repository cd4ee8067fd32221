from collections.abc import Mapping
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Input, View, filters, validated
from placement.models import Cluster
from placement.services.fleet import groups
from placement.services.mirroring import clusters

_FILTERS = ("cluster", "namespace")


class GroupSerializer(Input):
    cluster = serializers.CharField(default="", help_text="Needed when there are several.")
    namespace = serializers.CharField(max_length=63)
    name = serializers.CharField(max_length=63)
    members = serializers.ListField(
        child=serializers.CharField(), max_length=50, help_text="None withdraws the declaration."
    )
    declared = serializers.BooleanField(read_only=True)


def _is_asked_for(request: Request, group: Mapping[str, Any]) -> bool:
    for name in _FILTERS:
        wanted = {value for value in request.query_params.getlist(name) if value}
        if wanted and group[name] not in wanted:
            return False
    return True


class Groups(View):
    """StatefulSets that are pinned one to a zone, and judged as one."""

    model = Cluster
    serializer_class = GroupSerializer
    # Groups are not rows, so `list` applies these itself.
    filterset_class = filters(*_FILTERS)

    def list(self, request: Request) -> Response:
        found: Any = []
        for cluster in self.actor.visible(Cluster):
            found += [group for group in groups.listed(self.actor, cluster) if _is_asked_for(request, group)]
        return self.get_paginated_response(self.paginate_queryset(found))

    @extend_schema(responses={204: None})
    def create(self, request: Request) -> Response:
        given = validated(GroupSerializer, request.data)
        groups.declare(self.actor, clusters.find(self.actor, given.pop("cluster")), **given)
        return Response(status=204)
