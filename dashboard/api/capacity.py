import msgspec
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Input, View, validated
from dashboard.api.schema import schema_of
from placement.engine.capacity.answer import Capacity
from placement.engine.capacity.what_if import Change, WhatIf
from placement.models import Cluster
from placement.services.mirroring import clusters
from placement.services.reports import capacity

_RETRY_SECONDS = 5


class NodeChange(Input):
    pool = serializers.CharField()
    zone = serializers.CharField()
    nodes = serializers.IntegerField(help_text="How many to add, or with a negative number to remove.")


class CapacityQuestion(Input):
    cluster = serializers.CharField(default="", help_text="Needed when there are several.")
    zone = serializers.CharField(default="", allow_blank=True, help_text="The zone to lose. Without it, any one.")
    changes = serializers.ListField(child=NodeChange(), default=list, max_length=capacity.MOST_CHANGES)
    further_zone = serializers.CharField(default="", allow_blank=True, help_text="A new zone that may get nodes.")
    at_maximum = serializers.BooleanField(default=False, help_text="With every pod autoscaler at its maximum.")


class Capacities(View):
    model = Cluster

    @extend_schema(
        request=CapacityQuestion,
        responses={
            200: schema_of(Capacity),
            202: OpenApiResponse(description="The cluster is large, and the work goes on. Send the same again."),
        },
    )
    def create(self, request: Request) -> Response:
        """Works out the fewest nodes to add for the loss of any one zone. Changes and stores nothing."""
        asked = validated(CapacityQuestion, request.data)
        cluster = clusters.find(self.actor, asked["cluster"])
        changes = tuple(Change(**change) for change in asked["changes"])
        what_if = WhatIf(changes, asked["further_zone"], asked["at_maximum"])
        answer = capacity.ask(self.actor, cluster, asked["zone"], what_if)
        if answer.capacity is None:
            return Response({"state": "working"}, status=202, headers={"Retry-After": str(_RETRY_SECONDS)})
        return Response(msgspec.to_builtins(answer.capacity))
