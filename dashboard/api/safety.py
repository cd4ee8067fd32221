from typing import Any, get_args

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, View, filters
from placement.models import Cluster, Outage
from placement.models.forecasts import SetAside
from placement.services.base.database import consistent_read
from placement.services.reports import outages, safety


class OutageSerializer(serializers.ModelSerializer[Outage]):
    class Meta:
        model = Outage
        fields = ["id", "cluster", "zone", "began_at", "ended_at", "retired"]


class ZoneCostSerializer(serializers.Serializer[Any]):
    lost = serializers.IntegerField(help_text="Pods.")
    rescheduled = serializers.IntegerField(help_text="Pods.")
    pending = serializers.IntegerField(help_text="Pods that would find no node.")
    dark = serializers.IntegerField(help_text="Workloads with every ready pod in the zone.")
    unknown = serializers.IntegerField(help_text="Workloads that depend on something that is not modelled.")


class ComparedWorkloadSerializer(serializers.Serializer[Any]):
    namespace = serializers.CharField(source="key.namespace")
    kind = serializers.CharField(source="key.kind")
    name = serializers.CharField(source="key.name")
    lost = serializers.IntegerField()
    predicted = serializers.IntegerField(help_text="Replicas that the drill left with no node.")
    actual = serializers.IntegerField(help_text="Replicas that have no living node.")
    outcome = serializers.CharField(help_text="`as predicted`, `not replaced yet`, `differs` or `set aside`.")
    still_in_zone = serializers.IntegerField(help_text="Pods on dead nodes that have yet to be replaced.")
    set_aside = serializers.ChoiceField(list(SetAside), allow_null=True, help_text="Why the drill does not apply.")


class ComparedOutageSerializer(OutageSerializer):
    workloads = serializers.SerializerMethodField(help_text="The drill from before it, against what happened.")

    class Meta(OutageSerializer.Meta):
        fields = [*OutageSerializer.Meta.fields, "workloads"]

    @extend_schema_field(ComparedWorkloadSerializer(many=True))
    def get_workloads(self, outage: Outage) -> Any:
        return ComparedWorkloadSerializer(outages.compare(self.context["view"].actor, outage).rows, many=True).data


class Outages(Collection):
    """Times during which a third or more of a zone's nodes had failed, or all of them were gone."""

    model = Outage
    serializer_class = ComparedOutageSerializer
    list_serializer_class = OutageSerializer
    filterset_class = filters("cluster", "zone")


class ComparisonSerializer(serializers.Serializer[Any]):
    outage = OutageSerializer()
    workloads = ComparedWorkloadSerializer(many=True, source="rows")


class SafetySerializer(serializers.Serializer[Any]):
    answer = serializers.ChoiceField(get_args(safety.Answer))
    sentence = serializers.CharField()
    drilled_at = serializers.DateTimeField(allow_null=True, help_text="The time of the data behind `zones`.")
    zones = serializers.DictField(child=ZoneCostSerializer(), help_text="What the loss of each zone would cost.")
    comparisons = ComparisonSerializer(many=True, help_text="Each ongoing outage against the drill from before it.")


class Safety(View):
    """Whether a cluster is safe if a zone goes, for the namespaces that the caller may see."""

    model = Cluster
    lookup_value_regex = "[^/]+"

    @extend_schema(responses=SafetySerializer)
    def retrieve(self, request: Request, pk: str) -> Response:
        with consistent_read():
            cluster = self.get_object()
            found = safety.of(self.actor, cluster)
            reply = {
                "answer": found.answer,
                "sentence": f"{found.headline}: {found.detail}",
                "drilled_at": cluster.forecast_at,
                "zones": found.costs,
                "comparisons": outages.ongoing(self.actor, cluster),
            }
        return Response(SafetySerializer(reply).data)
