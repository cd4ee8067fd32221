import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Input, View, validated
from dashboard.api.schema import schema_of
from placement.engine.objectives.judged_drill import JudgedDrill
from placement.models import Cluster
from placement.services.mirroring import clusters
from placement.services.reports import drills


class Outage(Input):
    cluster = serializers.CharField(default="", help_text="Needed when there are several.")
    zones = serializers.ListField(child=serializers.CharField(), default=list, max_length=100)
    nodes = serializers.ListField(child=serializers.CharField(), default=list, max_length=5000)
    namespace = serializers.CharField(default="", allow_blank=True)


class Drills(View):
    model = Cluster

    @extend_schema(request=Outage, responses={200: schema_of(JudgedDrill)})
    def create(self, request: Request) -> Response:
        """Predicts what losing these zones or nodes would do. Changes and stores nothing."""
        outage = validated(Outage, request.data)
        cluster = clusters.find(self.actor, outage.pop("cluster"))
        return Response(msgspec.to_builtins(drills.drill(self.actor, cluster, **outage)))
