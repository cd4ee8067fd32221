from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, Input, filters, validated
from dashboard.api.jobs import JobSerializer, accepted
from dashboard.api.names import NamingInput, reply_with_warnings, take_name_check, with_warnings
from dashboard.api.schema import value_field
from placement.engine.cluster.objects import Key
from placement.engine.cluster.pools import NewNodes
from placement.engine.objectives.impact import Impact
from placement.engine.rebalance.guards import Guards
from placement.engine.rebalance.plan import Move, Shift, Skip
from placement.engine.rebalance.remains import RemainingPod
from placement.models import Backoff, Plan
from placement.models.base import KEY_FIELDS
from placement.services.mirroring import clusters
from placement.services.rebalance import plans


class PlanSummarySerializer(serializers.ModelSerializer[Plan]):
    guards = value_field(Guards)
    moves = value_field(list[Move])
    new_nodes = value_field(list[NewNodes])
    workloads = value_field(list[Shift])
    expires_at = serializers.DateTimeField(
        read_only=True, allow_null=True, help_text="Null once the plan has been started or superseded."
    )
    expired = serializers.BooleanField(read_only=True)

    class Meta:
        model = Plan
        fields = [
            "id",
            *KEY_FIELDS,
            "actor",
            "at",
            "expires_at",
            "expired",
            "state",
            "guards",
            "moves",
            "new_nodes",
            "workloads",
            "drained_zone",
            "schedule",
            "job",
        ]


class PlanSerializer(PlanSummarySerializer):
    skipped = value_field(list[Skip])
    warnings = value_field(list[Skip])
    remaining = value_field(list[RemainingPod])
    objectives = value_field(Impact | None)

    class Meta(PlanSummarySerializer.Meta):
        fields = [*PlanSummarySerializer.Meta.fields, "skipped", "warnings", "remaining", "objectives"]


class GuardedInput(NamingInput):
    cluster = serializers.CharField(required=False, help_text="Needed when there are several.")
    namespace = serializers.CharField(required=False, allow_blank=True, max_length=63)
    guards = value_field(Guards, required=False)

    def validate_guards(self, guards: Any) -> Any:
        if not isinstance(guards, dict):
            raise serializers.ValidationError("Expected an object.")
        return guards


class NewPlan(GuardedInput):
    kind = serializers.CharField(default="", allow_blank=True)
    name = serializers.CharField(default="", allow_blank=True)

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        names_a_workload = data["kind"] or data["name"]
        names_it_in_full = data["kind"] and data["name"] and data.get("namespace")
        if names_a_workload and not names_it_in_full:
            raise serializers.ValidationError("One workload is named by namespace, kind and name together.")
        return data


class Plans(Collection):
    model = Plan
    serializer_class = PlanSerializer
    list_serializer_class = PlanSummarySerializer
    filterset_class = filters(*KEY_FIELDS, "state")

    def get_queryset(self) -> QuerySet[Plan]:
        return super().get_queryset().defer("skipped", "warnings", "remaining", "objectives")

    @extend_schema(request=NewPlan, responses={201: with_warnings(PlanSerializer)})
    def create(self, request: Request) -> Response:
        """Plans for a workload, a namespace or, with neither, the whole cluster. Evicts nothing."""
        given = validated(NewPlan, request.data)
        name_check = take_name_check(given)
        scope = Key(given.get("namespace", ""), given["kind"], given["name"])
        plan = plans.make(
            self.actor,
            clusters.find(self.actor, given.get("cluster")),
            scope,
            plans.read_guards(given.get("guards", {})),
            name_check=name_check,
        )
        return reply_with_warnings(PlanSerializer(plan).data, name_check, 201)

    @extend_schema(request=None, responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def run(self, request: Request, pk: str) -> Response:
        """Carries the plan out. This is also how a schedule's plan is approved."""
        validated(Input, request.data)
        return accepted(request, plans.start(self.actor, self.get_object()))


class BackoffSerializer(serializers.ModelSerializer[Backoff]):
    class Meta:
        model = Backoff
        fields = ["id", *KEY_FIELDS, "failures", "until", "reason"]


class Backoffs(Collection):
    """Workloads that are left alone for a while because a move went wrong."""

    model = Backoff
    serializer_class = BackoffSerializer
    filterset_class = filters(*KEY_FIELDS)

    def destroy(self, request: Request, pk: str) -> Response:
        backoff = self.get_object()
        plans.clear_backoffs(self.actor, backoff.cluster, backoff.key)
        return Response(status=204)
