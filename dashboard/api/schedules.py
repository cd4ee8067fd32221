from datetime import datetime
from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, filters, validated
from dashboard.api.names import reply_with_warnings, take_name_check, with_warnings
from dashboard.api.plans import GuardedInput
from dashboard.api.schema import schema_of, value_field
from placement.engine.cluster.reasons import Reason
from placement.engine.rebalance.guards import Guards
from placement.models import Cluster, Schedule
from placement.services.rebalance import holds, schedules


class ScheduleSerializer(serializers.ModelSerializer[Schedule]):
    guards = value_field(Guards)
    windows = value_field(list[str])
    next_runs = serializers.SerializerMethodField()
    next_run_reason = serializers.SerializerMethodField(help_text="Why the next run will do nothing, as things stand.")
    last_run = serializers.SerializerMethodField(help_text="The id of its newest job.")
    last_run_reason = serializers.SerializerMethodField(help_text="Why the last run did nothing, or stopped early.")

    class Meta:
        model = Schedule
        fields = ["id", *schedules.FIELDS, "author", "next_runs", "next_run_reason", "last_run", "last_run_reason"]

    def get_next_runs(self, schedule: Schedule) -> list[datetime]:
        return schedules.next_runs(schedule) if schedule.enabled else []

    @extend_schema_field(schema_of(Reason | None))
    def get_next_run_reason(self, schedule: Schedule) -> Any:
        cluster = Cluster.objects.filter(name=schedule.cluster).first()
        return msgspec.to_builtins(holds.of_next_run(schedule, cluster)) if cluster else None

    def get_last_run(self, schedule: Schedule) -> int | None:
        job = holds.last_run(schedule)
        return job.pk if job else None

    @extend_schema_field(schema_of(Reason | None))
    def get_last_run_reason(self, schedule: Schedule) -> Any:
        return msgspec.to_builtins(holds.of_last_run(holds.last_run(schedule)))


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

    def _save(self, schedule: Schedule, given: dict[str, Any], status: int) -> Response:
        name_check = take_name_check(given)
        schedules.save(self.actor, schedule, name_check=name_check, **given)
        return reply_with_warnings(ScheduleSerializer(schedule).data, name_check, status)

    @extend_schema(request=ScheduleSettings, responses={201: with_warnings(ScheduleSerializer)})
    def create(self, request: Request) -> Response:
        return self._save(Schedule(), validated(ScheduleSettings, request.data), 201)

    @extend_schema(request=ScheduleSettings, responses=with_warnings(ScheduleSerializer))
    def partial_update(self, request: Request, pk: str) -> Response:
        return self._save(self.get_object(), validated(ScheduleSettings, request.data, partial=True), 200)

    def destroy(self, request: Request, pk: str) -> Response:
        schedules.delete(self.actor, self.get_object())
        return Response(status=204)
