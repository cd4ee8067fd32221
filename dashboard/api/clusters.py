from typing import Any

import msgspec
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, Input, View, validated
from dashboard.api.schema import schema_of, value_field
from placement.engine.cluster.declared import NodeController
from placement.engine.cluster.profiles import Profile
from placement.models import Cluster
from placement.services.mirroring import clusters, node_controller, sync


class ClusterSerializer(serializers.ModelSerializer[Cluster]):
    stale = serializers.BooleanField(read_only=True)
    stale_reason = serializers.CharField(read_only=True)
    declared_zones = value_field(list[str])
    scheduler_defaults = value_field(list[dict[str, Any]] | None)
    scheduler_profiles = value_field(dict[str, Profile])
    missing_kinds = value_field(list[str])
    node_controller = serializers.SerializerMethodField(
        help_text="A null grace period is that of the cluster's version."
    )

    class Meta:
        model = Cluster
        fields = [
            "name",
            "imported",
            "context",
            "version",
            "synced_at",
            "stale",
            "stale_reason",
            "missing_kinds",
            "scheduler_defaults",
            "scheduler_profiles",
            "node_controller",
            *clusters.SETTINGS,
        ]

    @extend_schema_field(schema_of(NodeController))
    def get_node_controller(self, cluster: Cluster) -> object:
        return msgspec.to_builtins(msgspec.convert(cluster.node_controller, NodeController))


class NodeControllerFlags(Input):
    """A flag that is left out stays as it is, and null resets one to Kubernetes' default."""

    def get_fields(self) -> dict[str, Any]:
        return {
            flag.name: serializers.FloatField(required=False, allow_null=True, help_text=f"{flag.means}.")
            for flag in node_controller.FLAGS
        }


class ClusterSettings(Input):
    poll_seconds = serializers.IntegerField(required=False)
    can_grow = serializers.BooleanField(required=False)
    declared_zones = serializers.ListField(child=serializers.CharField(), required=False, max_length=100)
    paused = serializers.BooleanField(required=False)
    node_controller = NodeControllerFlags(required=False)
    scheduler_profiles = serializers.DictField(
        child=serializers.CharField(),
        required=False,
        help_text="By scheduler name, the profile that it equals: default or optimize-utilization. Replaces all.",
    )
    scheduler_configuration = serializers.CharField(
        required=False,
        allow_blank=True,
        trim_whitespace=False,
        help_text="A KubeSchedulerConfiguration as YAML; blank for the built-in one.",
    )

    def validate_scheduler_configuration(self, text: str) -> bytes:
        return text.encode()


class Clusters(Collection):
    """Live clusters are added on the command line only, because a kubeconfig can run programs."""

    model = Cluster
    serializer_class = ClusterSerializer
    lookup_value_regex = "[^/]+"

    @extend_schema(request=ClusterSettings)
    def partial_update(self, request: Request, pk: str) -> Response:
        cluster = clusters.configure(self.actor, self.get_object(), **validated(ClusterSettings, request.data))
        return Response(ClusterSerializer(cluster).data)

    def destroy(self, request: Request, pk: str) -> Response:
        clusters.remove(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def sync(self, request: Request, pk: str) -> Response:
        """Refreshes the mirror, and answers when that is done."""
        cluster = self.get_object()
        sync.sync(self.actor, cluster)
        return Response(ClusterSerializer(cluster).data)


class ImportSerializer(serializers.Serializer[Any]):
    cluster = ClusterSerializer()
    notes = serializers.ListField(child=serializers.CharField())


class Imports(View):
    model = Cluster
    action_parameters = {"create": ("name",)}

    @extend_schema(
        request={"application/octet-stream": OpenApiTypes.BINARY},
        parameters=[OpenApiParameter("name", required=True)],
        responses={201: ImportSerializer},
    )
    def create(self, request: Request) -> Response:
        """Makes a read-only cluster from saved kubectl output, sent as the body."""
        data = request.stream.read(clusters.largest_import() + 1) if request.stream else b""
        cluster, notes = clusters.import_saved(self.actor, request.query_params.get("name", ""), data)
        return Response(ImportSerializer({"cluster": cluster, "notes": notes}).data, 201)
