from typing import Any

import msgspec
from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, Input, View, filters, validated
from dashboard.api.jobs import JobSerializer, accepted
from dashboard.api.names import INSIST_HELP, NamingInput, reply_with_warnings, take_name_check, with_warnings
from dashboard.api.previews import PreviewSummarySerializer
from dashboard.api.schema import schema_of, value_field
from placement.engine.cluster.objects import Key
from placement.engine.cluster.reasons import Reason
from placement.engine.constraints.intent import RuleName
from placement.engine.rebalance.plan import Skip
from placement.models import AppliedPolicy, Batch, Cluster, DefaultPolicy
from placement.models.base import KEY_FIELDS
from placement.services.base import documents
from placement.services.editing import policies
from placement.services.fleet import batches, defaults, policy_files, selections, setbacks
from placement.services.mirroring import clusters
from placement.services.mirroring.names import NameCheck

YAML = "application/yaml"
YAML_REPLY = {(200, YAML): OpenApiTypes.STR}


def yaml_reply(text: str) -> HttpResponse:
    return HttpResponse(text, content_type=f"{YAML}; charset=utf-8")


class DefaultSerializer(serializers.ModelSerializer[DefaultPolicy]):
    windows = value_field(list[str])
    back_off = serializers.SerializerMethodField(help_text="Set while enforcement waits after an error that may pass.")
    paused = serializers.SerializerMethodField(help_text="Why enforcement waits for someone to take the default over.")

    class Meta:
        model = DefaultPolicy
        fields = ["id", "cluster", *defaults.FIELDS, "halted", "back_off", "author", "paused"]

    @extend_schema_field(schema_of(Reason | None))
    def get_paused(self, default: DefaultPolicy) -> Any:
        return msgspec.to_builtins(defaults.pause_of(default))

    @extend_schema_field(schema_of(setbacks.BackOff | None))
    def get_back_off(self, default: DefaultPolicy) -> object:
        return msgspec.to_builtins(setbacks.back_off_of(default))


class DefaultSettings(NamingInput):
    cluster = serializers.CharField(required=False, help_text="Needed when there are several.")
    name = serializers.CharField(max_length=63)
    namespace = serializers.CharField(required=False, allow_blank=True, max_length=63)
    selector = serializers.CharField(required=False, allow_blank=True, help_text="As kubectl -l takes it.")
    constraints = serializers.CharField()
    mode = serializers.ChoiceField(DefaultPolicy.Mode.choices, required=False)
    time_zone = serializers.CharField(required=False, max_length=64)
    windows = serializers.ListField(child=serializers.CharField(max_length=100), required=False, max_length=20)
    include_system = serializers.BooleanField(required=False)
    include_sole_replicas = serializers.BooleanField(required=False)
    include_recreate = serializers.BooleanField(required=False)


class BatchSummarySerializer(serializers.ModelSerializer[Batch]):
    class Meta:
        model = Batch
        fields = ["id", "cluster", "namespace", "default", "actor", "at", "job"]


class BatchSerializer(BatchSummarySerializer):
    previews = PreviewSummarySerializer(many=True)
    skipped = value_field(list[Skip])

    class Meta(BatchSummarySerializer.Meta):
        fields = [*BatchSummarySerializer.Meta.fields, "previews", "skipped"]


class PickedWorkload(Input):
    namespace = serializers.CharField(max_length=63)
    kind = serializers.CharField(max_length=63)
    name = serializers.CharField(max_length=253)


class Retry(Input):
    workload = PickedWorkload(required=False, help_text="One that the default has given up on.")


class Defaults(Collection):
    model = DefaultPolicy
    serializer_class = DefaultSerializer
    filterset_class = filters("cluster", "namespace", "name", "mode")

    def _save(self, default: DefaultPolicy, given: dict[str, Any], status: int) -> Response:
        name_check = take_name_check(given)
        defaults.save(self.actor, default, name_check=name_check, **given)
        return reply_with_warnings(DefaultSerializer(default).data, name_check, status)

    @extend_schema(request=DefaultSettings, responses={201: with_warnings(DefaultSerializer)})
    def create(self, request: Request) -> Response:
        return self._save(DefaultPolicy(), validated(DefaultSettings, request.data), 201)

    @extend_schema(request=DefaultSettings, responses=with_warnings(DefaultSerializer))
    def partial_update(self, request: Request, pk: str) -> Response:
        """Also lifts a halt of its enforcement."""
        default = self.get_object()
        changes = validated(DefaultSettings, request.data, partial=True) | {"cluster": default.cluster}
        return self._save(default, changes, 200)

    def destroy(self, request: Request, pk: str) -> Response:
        defaults.delete(self.actor, self.get_object())
        return Response(status=204)

    @extend_schema(request=None, responses={201: BatchSerializer})
    @action(detail=True, methods=["post"])
    def preview(self, request: Request, pk: str) -> Response:
        """One preview for every workload where the default is due."""
        default = self.get_object()
        batch = batches.preview(self.actor, clusters.find(self.actor, default.cluster), default)
        return Response(BatchSerializer(batch).data, 201)

    @extend_schema(request=Retry, responses=DefaultSerializer)
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> Response:
        """Lifts a halt or a back-off of its enforcement or, given a workload, lets it be applied there again."""
        default = self.get_object()
        if workload := validated(Retry, request.data).get("workload"):
            setbacks.retry_workload(self.actor, default, Key(**workload))
        else:
            setbacks.retry(self.actor, default)
        return Response(DefaultSerializer(default).data)

    @extend_schema(responses=YAML_REPLY)
    @action(detail=True, url_path="scheduler-configuration", url_name="scheduler")
    def scheduler_configuration(self, request: Request, pk: str) -> HttpResponse:
        default = self.get_object()
        return yaml_reply(defaults.as_scheduler_configuration(clusters.find(self.actor, default.cluster), default))


class Pace(Input):
    at_once = serializers.IntegerField(default=batches.AT_ONCE, help_text="Workloads that roll at the same time.")


class Selection(Input):
    cluster = serializers.CharField(default="", help_text="Needed when there are several.")
    workloads = PickedWorkload(many=True)
    constraints = serializers.CharField()


class Batches(Collection):
    model = Batch
    serializer_class = BatchSerializer
    list_serializer_class = BatchSummarySerializer
    filterset_class = filters("cluster", "namespace", "default")

    def get_queryset(self) -> QuerySet[Batch]:
        return super().get_queryset().defer("skipped")

    @extend_schema(request=Selection, responses={201: BatchSerializer})
    def create(self, request: Request) -> Response:
        """Previews one constraint line on each of these workloads."""
        wanted = validated(Selection, request.data)
        cluster = clusters.find(self.actor, wanted["cluster"])
        keys = [Key(**workload) for workload in wanted["workloads"]]
        batch = selections.preview(self.actor, cluster, keys, wanted["constraints"])
        return Response(BatchSerializer(batch).data, 201)

    @extend_schema(request=Pace, responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def apply(self, request: Request, pk: str) -> Response:
        return accepted(request, batches.start(self.actor, self.get_object(), **validated(Pace, request.data)))


class PolicySerializer(serializers.ModelSerializer[AppliedPolicy]):
    status = serializers.ChoiceField(policies.STATUSES, read_only=True)
    written_rules = value_field(list[RuleName], source="intent.written_rules", read_only=True)
    also = value_field(list[str], source="intent.also", read_only=True)

    class Meta:
        model = AppliedPolicy
        fields = [
            "id",
            *KEY_FIELDS,
            "constraints",
            "default",
            "through_git",
            "awaited",
            "status",
            "written_rules",
            "also",
        ]


class Policies(Collection):
    """What each workload's placement is meant to be. `awaited` ends when a policy has arrived through Git."""

    model = AppliedPolicy
    serializer_class = PolicySerializer
    filterset_class = filters(*KEY_FIELDS, "status")

    def get_queryset(self) -> QuerySet[AppliedPolicy]:
        return policies.with_status(super().get_queryset()).order_by(*KEY_FIELDS)

    def destroy(self, request: Request, pk: str) -> Response:
        """Forgets the policy, which ends drift findings and delivery through Git. The workload is not touched."""
        policy = self.get_object()
        policies.forget(self.actor, clusters.find(self.actor, policy.cluster), policy.key)
        return Response(status=204)


class PolicyFiles(View):
    """A cluster's policies as one YAML file."""

    model = Cluster
    action_parameters = {"update": ("dry_run", "insist", "prune")}
    lookup_value_regex = "[^/]+"

    @extend_schema(responses=YAML_REPLY)
    def retrieve(self, request: Request, pk: str) -> HttpResponse:
        return yaml_reply(policy_files.export(self.actor, self.get_object()))

    @extend_schema(
        request={YAML: OpenApiTypes.STR},
        parameters=[
            OpenApiParameter("dry_run", bool),
            OpenApiParameter("insist", bool, description=INSIST_HELP),
            OpenApiParameter(
                "prune", bool, description="Delete the objectives, exemptions and pools that its lists leave out."
            ),
        ],
        responses={200: schema_of(dict[str, list[str]])},
    )
    def update(self, request: Request, pk: str) -> Response:
        """All or nothing. Patches no workload and deletes no policy."""
        dry_run, insist, prune = (
            serializers.BooleanField().run_validation(request.query_params.get(name, False))
            for name in self.action_parameters["update"]
        )
        data = request.stream.read(documents.LARGEST + 1) if request.stream else b""
        name_check = NameCheck(insist=insist)
        changes = policy_files.import_file(
            self.actor, self.get_object(), data, dry_run=dry_run, name_check=name_check, prune=prune
        )
        return reply_with_warnings({"changes": changes}, name_check)
