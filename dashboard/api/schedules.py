from datetime import datetime

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, filters, validated
from dashboard.api.plans import GuardedInput
from dashboard.api.schema import value_field
from placement.engine.rebalance.guards import Guards
from placement.models import Schedule
from placement.services.rebalance import schedules


class ScheduleSerializer(serializers.ModelSerializer[Schedule]):
    guards = value_field(Guards)
    windows = value_field(list[str])
    next_runs = serializers.SerializerMethodField()

    class Meta:
        model = Schedule
        fields = ["id", *schedules.FIELDS, "next_runs"]

    def get_next_runs(self, schedule: Schedule) -> list[datetime]:
        return schedules.next_runs(schedule) if schedule.enabled else []


class ScheduleSettings(GuardedInput):
    name = serializers.CharField(max_length=100)
    cron = serializers.CharField(max_length=100, help_text="Five fields, such as 0 3 * * *.")
    time_zone = serializers.CharField(required=False, max_length=64)
    windows = serializers.ListField(
        child=serializers.CharField(max_length=100),
        required=False,
        max_length=20,
        help_text="Such as Mon-Fri 22:00-06:00.",
    )
    mode = serializers.ChoiceField(Schedule.Mode.choices, required=False)
    enabled = serializers.BooleanField(required=False)


class Schedules(Collection):
    model = Schedule
    serializer_class = ScheduleSerializer
    filterset_class = filters("cluster", "namespace", "mode")

    @extend_schema(request=ScheduleSettings, responses={201: ScheduleSerializer})
    def create(self, request: Request) -> Response:
        schedule = schedules.save(self.actor, Schedule(), **validated(ScheduleSettings, request.data))
        return Response(ScheduleSerializer(schedule).data, 201)

    @extend_schema(request=ScheduleSettings)
    def partial_update(self, request: Request, pk: str) -> Response:
        schedule = schedules.save(
            self.actor, self.get_object(), **validated(ScheduleSettings, request.data, partial=True)
        )
        return Response(ScheduleSerializer(schedule).data)

    def destroy(self, request: Request, pk: str) -> Response:
        schedules.delete(self.actor, self.get_object())
        return Response(status=204)
