from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, Input, filters, validated
from dashboard.api.jobs import JobSerializer, accepted
from dashboard.api.schema import value_field
from placement.engine.cluster.objects import Key
from placement.engine.findings.subject import SEVERITIES
from placement.engine.fixes.remedies import Remedy
from placement.models import FixPlan
from placement.models.base import KEY_FIELDS
from placement.services.fixing import fix_plans
from placement.services.mirroring import clusters


class FixPlanSummarySerializer(serializers.ModelSerializer[FixPlan]):
    severity = serializers.CharField(source="least", read_only=True, help_text="Of the least severe findings in it.")
    expires_at = serializers.DateTimeField(
        read_only=True, allow_null=True, help_text="Null once the plan has been started."
    )
    expired = serializers.BooleanField(read_only=True)

    class Meta:
        model = FixPlan
        fields = ["id", *KEY_FIELDS, "actor", "at", "expires_at", "expired", "severity", "job"]


class FixPlanSerializer(FixPlanSummarySerializer):
    workloads = value_field(list[Remedy], source="remedies", read_only=True)

    class Meta(FixPlanSummarySerializer.Meta):
        fields = [*FixPlanSummarySerializer.Meta.fields, "workloads"]


class NewFixPlan(Input):
    cluster = serializers.CharField(required=False, help_text="Needed when there are several.")
    namespace = serializers.CharField(default="", allow_blank=True, max_length=63)
    kind = serializers.CharField(default="", allow_blank=True)
    name = serializers.CharField(default="", allow_blank=True)
    severity = serializers.CharField(
        default="warning", help_text=f"Of the least severe findings to fix: one of {', '.join(SEVERITIES)}."
    )


class FixPlans(Collection):
    model = FixPlan
    serializer_class = FixPlanSerializer
    list_serializer_class = FixPlanSummarySerializer
    filterset_class = filters(*KEY_FIELDS)

    def get_queryset(self) -> QuerySet[Any]:
        return super().get_queryset().defer("remedies")

    @extend_schema(request=NewFixPlan, responses={201: FixPlanSerializer})
    def create(self, request: Request) -> Response:
        """Searches the fixes for a workload, a namespace or, with neither, the whole cluster. Changes nothing."""
        given = validated(NewFixPlan, request.data)
        scope = Key(given["namespace"], given["kind"], given["name"])
        cluster = clusters.find(self.actor, given.get("cluster"))
        plan = fix_plans.make(self.actor, cluster, scope, least=given["severity"])
        return Response(FixPlanSerializer(plan).data, 201)

    @extend_schema(request=None, responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def run(self, request: Request, pk: str) -> Response:
        """Takes the plan's steps, one workload at a time, and stops at the first surprise."""
        validated(Input, request.data)
        return accepted(request, fix_plans.start(self.actor, self.get_object()))
