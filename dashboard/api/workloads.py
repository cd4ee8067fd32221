from typing import Any

import django_filters
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, Input, filters, validated
from dashboard.api.filtering import any_of
from dashboard.api.findings import FindingSerializer
from dashboard.api.fleet import YAML_REPLY, yaml_reply
from dashboard.api.jobs import JobSerializer, accepted
from dashboard.api.judgements import judgement_schema
from dashboard.api.previews import ApplyOptions, PreviewSerializer
from dashboard.api.schema import value_field
from placement.engine.cluster.groups import Group
from placement.engine.constraints import line
from placement.engine.constraints.defaults import Standing
from placement.engine.constraints.ownership import Manager
from placement.engine.findings.assess import Verdicts
from placement.engine.objectives.judgement import Result
from placement.engine.predict.explain import PendingPod
from placement.models import Preview, Sample, Workload
from placement.models.base import KEY_FIELDS
from placement.services.base import names
from placement.services.editing import applying, exports, previews
from placement.services.reports import judgements, results

_HEALTH = {str(health.label): health.value for health in Workload.Health}


class WorkloadSerializer(serializers.ModelSerializer[Workload]):
    url: serializers.HyperlinkedIdentityField = serializers.HyperlinkedIdentityField("api-workload-detail")
    health = serializers.CharField(source="get_health_display")
    policy = serializers.SerializerMethodField()
    result = serializers.SerializerMethodField(help_text="Against its objective. Null if it has none.")
    judgement = serializers.SerializerMethodField()
    zones = value_field(dict[str, int])
    verdicts = value_field(Verdicts)
    pending_pods = value_field(list[PendingPod])
    next_zones = value_field(list[str])
    managers = value_field(list[Manager])
    group = value_field(Group | None)
    default = value_field(Standing | None, source="standing", read_only=True)
    findings = FindingSerializer(many=True)

    class Meta:
        model = Workload
        fields = [
            "id",
            "url",
            *KEY_FIELDS,
            "editable",
            "replicas",
            "replicas_known",
            "zones",
            "pending",
            "skew",
            "rolling",
            "health",
            "result",
            "down",
            "judgement",
            "constraints",
            "policy",
            "verdicts",
            "unknown_cause",
            "findings",
            "pending_pods",
            "next_zones",
            "managers",
            "group",
            "default",
        ]

    def get_policy(self, workload: Workload) -> dict[str, str]:
        return dict(word.split("=", 1) for word in workload.constraints.split())

    @extend_schema_field({"type": "string", "enum": [*(result.value for result in Result), None], "nullable": True})
    def get_result(self, workload: Workload) -> str | None:
        return workload.result or None

    @extend_schema_field(judgement_schema() | {"nullable": True})
    def get_judgement(self, workload: Workload) -> dict[str, Any] | None:
        judgement = judgements.stored(self.context["view"].actor, workload)
        return judgements.as_json(judgement) if judgement else None


class WorkloadFilters(django_filters.FilterSet):  # type: ignore[misc]
    cluster = any_of("cluster")
    namespace = any_of("namespace")
    kind = any_of("kind", lookup_expr="iexact")
    name = any_of("name")
    search = any_of("name", method="named")
    finding = any_of("findings__code", distinct=True)
    health = any_of("health", meanings=_HEALTH)
    result = any_of("result", meanings=results.FILTERS, method="has_result")
    pending = any_of("pending", meanings={"true": True, "false": False, "1": True, "0": False}, method="has_pending")

    def named(self, rows: QuerySet[Workload], name: str, searches: list[str]) -> QuerySet[Workload]:
        found = Q()
        for typed in searches:
            found |= names.matching(typed, whole=False)
        return rows.filter(found)

    def has_result(self, rows: QuerySet[Workload], name: str, wanted: list[Q]) -> QuerySet[Workload]:
        return rows.filter(Q(*wanted, _connector=Q.OR))

    def has_pending(self, rows: QuerySet[Workload], name: str, wanted: list[bool]) -> QuerySet[Workload]:
        if True not in wanted:
            rows = rows.filter(pending=0)
        if False not in wanted:
            rows = rows.exclude(pending=0)
        return rows


class Edit(Input):
    constraints = serializers.CharField(required=False, help_text="A constraint line, such as zones=a,b spread=hard.")
    policy = serializers.DictField(required=False, help_text='The same as an object: {"zones": ["a", "b"]}.')
    undo = serializers.BooleanField(default=False, help_text="Take back the last change instead.")

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        given = ["constraints" in data, "policy" in data, data["undo"]]
        if given.count(True) != 1:
            raise serializers.ValidationError("Give exactly one of constraints, policy and undo.")
        if "policy" in data:
            words = [_word(key, value) for key, value in data.pop("policy").items() if value is not None]
            data["constraints"] = " ".join(words)
        return data


def _word(key: str, value: object) -> str:
    """Returns one entry of a policy object as a `key=value` word of a constraint line."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    line_key = key.replace("_", "-")
    word = f"{line_key}={text or line.NOTHING.get(line_key, '')}"
    if len(word.split()) != 1:
        raise serializers.ValidationError({"policy": f"{key} may not hold a space."})
    return word


class EditAndApply(Edit, ApplyOptions):
    pass


class Split(Input):
    zones = serializers.ListField(child=serializers.CharField(), default=list, max_length=50, help_text="Default: all.")


class Workloads(Collection):
    """Every top owner of pods, worst first."""

    model = Workload
    serializer_class = WorkloadSerializer
    filterset_class = WorkloadFilters

    def get_queryset(self) -> QuerySet[Workload]:
        return super().get_queryset().defer("value").prefetch_related("findings")

    def _preview(self, edit: dict[str, Any]) -> Preview:
        workload = self.get_object()
        if edit.pop("undo"):
            return previews.preview_undo(self.actor, workload.cluster, workload.key)
        return previews.preview_edit(self.actor, workload.cluster, workload.key, edit.pop("constraints"))

    @extend_schema(request=Edit, responses={201: PreviewSerializer})
    @action(detail=True, methods=["post"])
    def preview(self, request: Request, pk: str) -> Response:
        """A server-side dry run and a simulated rollout. Changes nothing."""
        return Response(PreviewSerializer(self._preview(validated(Edit, request.data))).data, 201)

    @extend_schema(request=EditAndApply, responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def apply(self, request: Request, pk: str) -> Response:
        """Previews and applies in one request."""
        options = validated(EditAndApply, request.data)
        preview = self._preview(options)
        return accepted(request, applying.start(self.actor, preview, **options))

    @extend_schema(request=Split, responses=YAML_REPLY)
    @action(detail=True, methods=["post"])
    def split(self, request: Request, pk: str) -> HttpResponse:
        """One StatefulSet a zone, made from this one. Changes nothing."""
        workload = self.get_object()
        zones = validated(Split, request.data)["zones"]
        return yaml_reply(exports.per_zone(self.actor, workload.cluster, workload.key, zones))


class SampleSerializer(serializers.ModelSerializer[Sample]):
    zones = value_field(dict[str, int])

    class Meta:
        model = Sample
        fields = ["id", *KEY_FIELDS, "at", "replicas", "zones", "pending", "rolling"]


class History(Collection):
    """Each workload's distribution over time, one row a change, newest first."""

    model = Sample
    serializer_class = SampleSerializer
    filterset_class = filters(*KEY_FIELDS)
