import json
from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, Input, filters, validated
from dashboard.api.schema import schema_of, value_field
from placement.engine.traffic.answer import Switch, Traffic
from placement.models import ServiceTraffic
from placement.services.mirroring import clusters
from placement.services.reports import traffic


class TrafficSerializer(serializers.Serializer[ServiceTraffic]):
    """A row's own columns, and then each field of its value."""

    id = serializers.IntegerField()
    cluster = serializers.CharField()

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {field.name: value_field(field.type) for field in msgspec.structs.fields(Traffic)}

    def to_representation(self, instance: ServiceTraffic) -> dict[str, Any]:
        return {"id": instance.pk, "cluster": instance.cluster_id, **json.loads(instance.value)}


class TrafficQuestion(Input):
    cluster = serializers.CharField(default="", help_text="Needed when there are several.")
    namespace = serializers.CharField(default="", allow_blank=True)
    routing = serializers.CharField(default="", allow_blank=True, help_text=f"One of {', '.join(traffic.ROUTINGS)}.")
    caller = serializers.CharField(default="", allow_blank=True, help_text="NAMESPACE/KIND/NAME.")


class Traffics(Collection):
    """Each Service's traffic. The figures are shares from a model of kube-proxy, not measured bytes."""

    model = ServiceTraffic
    serializer_class = TrafficSerializer
    filterset_class = filters("cluster", "namespace", "name", "routing")

    @extend_schema(request=TrafficQuestion, responses={200: schema_of(list[Switch])})
    def create(self, request: Request) -> Response:
        """Answers a what-if. The fields from `routing_now` on come only with a `routing`. Stores nothing."""
        asked = validated(TrafficQuestion, request.data)
        cluster = clusters.find(self.actor, asked["cluster"])
        namespaces = [asked["namespace"]] if asked["namespace"] else []
        found = traffic.listed(self.actor, cluster, namespaces, asked["routing"], asked["caller"])
        return Response(msgspec.to_builtins(found))
