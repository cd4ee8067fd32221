from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, filters
from placement import tasks
from placement.models import Change, Job, Step
from placement.models.base import KEY_FIELDS
from placement.services.base import audit, jobs

_SHOWN_STEP_DATA = (
    "job",
    "nodes",
    "pod",
    "from_node",
    "from_zone",
    "to_zones",
    "replacement",
    "landed_node",
    "landed_zone",
    "code",
)


class StepSerializer(serializers.ModelSerializer[Step]):
    details = serializers.SerializerMethodField()

    class Meta:
        model = Step
        fields = [
            "action",
            "namespace",
            "kind",
            "name",
            "state",
            "message",
            "details",
            "started_at",
            "finished_at",
        ]

    def get_details(self, step: Step) -> dict[str, Any]:
        return {name: step.data[name] for name in _SHOWN_STEP_DATA if name in step.data}


class JobSerializer(serializers.ModelSerializer[Job]):
    url: serializers.HyperlinkedIdentityField = serializers.HyperlinkedIdentityField("api-job-detail")
    steps = StepSerializer(many=True)
    outcome = serializers.CharField(
        read_only=True, help_text="The state, but `incomplete` for a drain that ran to its end and left pods behind."
    )

    class Meta:
        model = Job
        fields = [
            "id",
            "url",
            "action",
            *KEY_FIELDS,
            "actor",
            "state",
            "outcome",
            "message",
            "done",
            "total",
            "result",
            "cancel_requested",
            "created_at",
            "finished_at",
            "steps",
        ]


def job_as_json(job: Job | None) -> dict[str, Any] | None:
    """Describes a job for a command. Its URL is relative, since there is no request to take the host from."""
    if job is None:
        return None
    return JobSerializer(job, context={"request": None}).data


def accepted(request: Request, job: Job) -> Response:
    """Hands the job to a worker, and returns the 202 that describes it."""
    data = JobSerializer(job, context={"request": request}).data
    tasks.dispatch(job)
    return Response(data, 202, headers={"Location": data["url"]})


class Jobs(Collection):
    model = Job
    serializer_class = JobSerializer
    filterset_class = filters(*KEY_FIELDS, "action", "state")

    def get_queryset(self) -> QuerySet[Job]:
        return super().get_queryset().prefetch_related("steps")

    @extend_schema(request=None, responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        return accepted(request, jobs.cancel(self.actor, self.get_object()))


class ChangeSerializer(serializers.ModelSerializer[Change]):
    diff = serializers.SerializerMethodField()

    class Meta:
        model = Change
        fields = [
            "id",
            "action",
            *KEY_FIELDS,
            "actor",
            "at",
            "state",
            "summary",
            "forced",
            "before",
            "after",
            "diff",
            "job",
        ]

    def get_diff(self, change: Change) -> str:
        return audit.diff_of(change)


class Changes(Collection):
    """The audit log, newest first."""

    model = Change
    serializer_class = ChangeSerializer
    filterset_class = filters(*KEY_FIELDS, "action", "actor", "state")
