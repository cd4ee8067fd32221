from typing import Any

import msgspec
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import View, filters, validated
from dashboard.api.names import NamingInput, reply_with_warnings, take_name_check
from dashboard.api.schema import schema_of
from placement.models import Cluster
from placement.services.fleet import pools
from placement.services.fleet.pool_statements import Statement
from placement.services.mirroring import clusters

_CLUSTER_HELP = "Needed when there are several."
_IN_A_CLUSTER = [OpenApiParameter("cluster", description=_CLUSTER_HELP), OpenApiParameter("id", location="path")]


def _with_warnings(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"properties": schema["properties"] | {"warnings": schema_of(list[str])}}


class NewPool(NamingInput):
    cluster = serializers.CharField(default="", allow_blank=True, help_text=_CLUSTER_HELP)
    name = serializers.CharField(help_text="The group's, as its nodes' label has it.")
    zones = serializers.ListField(child=serializers.CharField(), default=list)
    max_nodes = serializers.IntegerField(default=None, allow_null=True, help_text="Over all its zones.")
    max_per_zone = serializers.IntegerField(default=None, allow_null=True)
    per_zone = serializers.BooleanField(
        default=None, allow_null=True, help_text="Whether the autoscaler, and not the cloud, picks a new node's zone."
    )
    arrival_seconds = serializers.IntegerField(default=None, allow_null=True)
    like = serializers.CharField(default="", allow_blank=True, help_text="A node to copy.")
    allocatable = serializers.DictField(
        child=serializers.CharField(), default=dict, help_text="Quantities by resource, instead of `like`."
    )
    labels = serializers.DictField(child=serializers.CharField(allow_blank=True), default=dict)
    taints = serializers.ListField(child=serializers.CharField(), default=list, help_text="Each as KEY=VALUE:EFFECT.")


class PoolSerializer(serializers.Serializer[Any]):
    """Describes a pool for the schema. The replies themselves are the service's values."""

    def get_fields(self) -> dict[str, Any]:
        fields = {}
        for name, schema in schema_of(pools.Listed)["properties"].items():
            fields[name] = extend_schema_field(schema)(type("ValueField", (serializers.JSONField,), {}))()
        return fields


class Pools(View):
    """The sets of nodes that an autoscaler can add to, with what was read and what was assumed of each."""

    model = Cluster
    serializer_class = PoolSerializer
    # Pools are not rows, so the actions apply this themselves.
    filterset_class = filters("cluster")
    lookup_value_regex = "[^/]+"

    def _cluster(self, request: Request) -> Cluster:
        names = {name for name in request.query_params.getlist("cluster") if name}
        if len(names) > 1:
            raise serializers.ValidationError({"cluster": "Give it once."})
        return clusters.find(self.actor, next(iter(names), None))

    def list(self, request: Request) -> Response:
        wanted = {name for name in request.query_params.getlist("cluster") if name}
        found: Any = []
        for cluster in self.actor.visible(Cluster):
            if not wanted or cluster.name in wanted:
                found += pools.listed(self.actor, cluster)
        return self.get_paginated_response(msgspec.to_builtins(self.paginate_queryset(found)))

    @extend_schema(parameters=_IN_A_CLUSTER)
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(msgspec.to_builtins(pools.find(self.actor, self._cluster(request), pk)))

    @extend_schema(request=NewPool, responses={201: _with_warnings(schema_of(pools.Listed))})
    def create(self, request: Request) -> Response:
        """States a pool, in place of all that was stated of it before."""
        given = validated(NewPool, request.data)
        name_check = take_name_check(given)
        cluster = clusters.find(self.actor, given.pop("cluster"))
        pool = pools.state(self.actor, cluster, Statement(**given), name_check)
        return reply_with_warnings(msgspec.to_builtins(pool), name_check, 201)

    @extend_schema(parameters=_IN_A_CLUSTER)
    def destroy(self, request: Request, pk: str) -> Response:
        """Withdraws what was stated of the pool. Its nodes stay."""
        pools.delete(self.actor, self._cluster(request), pk)
        return Response(status=204)
