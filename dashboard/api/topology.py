from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, filters
from dashboard.api.schema import value_field
from placement.models import Node, Pod, Region, Zone
from placement.services.mirroring import zones

_ROOM = ["pods", "cpu_allocatable", "cpu_requested", "memory_allocatable", "memory_requested"]


class RegionSerializer(serializers.ModelSerializer[Region]):
    class Meta:
        model = Region
        fields = ["id", "cluster", "name"]


class Regions(Collection):
    model = Region
    serializer_class = RegionSerializer
    filterset_class = filters("cluster")


class ZoneSerializer(serializers.ModelSerializer[Zone]):
    healthy = serializers.BooleanField(read_only=True)
    failing = serializers.BooleanField(read_only=True, help_text="It is in an outage.")

    class Meta:
        model = Zone
        fields = [
            "id",
            "cluster",
            "name",
            "region",
            "healthy",
            "fault_domain",
            "failing",
            "lost",
            "nodes",
            "ready_nodes",
            "usable_nodes",
            "booting_nodes",
            *_ROOM,
        ]


class Zones(Collection):
    """CPU is in millicores and memory in bytes. The zone with a blank name holds the nodes that have none."""

    model = Zone
    serializer_class = ZoneSerializer
    filterset_class = filters("cluster", "region")

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def retire(self, request: Request, pk: str) -> Response:
        """Says that a zone which has lost all its nodes is not coming back, and so ends its outage. Admins only."""
        zone = self.get_object()
        zones.retire(self.actor, zone.cluster, zone.name)
        return Response(status=204)


class NodeSerializer(serializers.ModelSerializer[Node]):
    taints = value_field(list[str])

    class Meta:
        model = Node
        fields = ["id", "cluster", "name", "zone", "region", "ready", "booting", "cordoned", "taints", *_ROOM]


class Nodes(Collection):
    model = Node
    serializer_class = NodeSerializer
    filterset_class = filters("cluster", "zone", "region", "name")


class PodSerializer(serializers.ModelSerializer[Pod]):
    class Meta:
        model = Pod
        fields = ["id", "cluster", "namespace", "name", "owner_kind", "owner_name", "node", "zone", "status"]


class Pods(Collection):
    model = Pod
    serializer_class = PodSerializer
    filterset_class = filters("cluster", "namespace", "owner_kind", "owner_name", "node", "zone", "status")
