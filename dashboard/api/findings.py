from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, Input, filters, validated
from dashboard.api.schema import value_field
from placement.engine.predict.explain import Fix
from placement.models import Finding, Mute, Workload
from placement.models.base import KEY_FIELDS
from placement.services.mirroring import mutes


class FindingSerializer(serializers.ModelSerializer[Finding]):
    fixes = value_field(
        list[Fix], read_only=True, help_text="Hints that have not been tried. POST fix-plans/ gives fixes that have."
    )

    class Meta:
        model = Finding
        fields = ["code", "severity", "message", "fixes", "muted_reason"]


class PlacedFindingSerializer(FindingSerializer):
    cluster = serializers.CharField(source="workload.cluster_id")
    namespace = serializers.CharField(source="workload.namespace")
    kind = serializers.CharField(source="workload.kind")
    name = serializers.CharField(source="workload.name")

    class Meta(FindingSerializer.Meta):
        fields = ["id", "workload", *KEY_FIELDS, *FindingSerializer.Meta.fields]


class Findings(Collection):
    model = Finding
    serializer_class = PlacedFindingSerializer
    filterset_class = filters("code", "severity", **{name: f"workload__{name}" for name in KEY_FIELDS})

    def get_queryset(self) -> QuerySet[Finding]:
        return super().get_queryset().select_related("workload")


class MuteSerializer(serializers.ModelSerializer[Mute]):
    status = serializers.ChoiceField(mutes.STATUSES, read_only=True)

    class Meta:
        model = Mute
        fields = ["id", *KEY_FIELDS, "code", "reason", "actor", "at", "severity", "until", "status"]


class NewMute(Input):
    workload = serializers.IntegerField(min_value=1, max_value=2**62)
    code = serializers.CharField()
    reason = serializers.CharField()
    until = serializers.DateField(default=None, allow_null=True, help_text="The mute's last day, in UTC.")


class Mutes(Collection):
    model = Mute
    serializer_class = MuteSerializer
    filterset_class = filters(*KEY_FIELDS, "code", "status")

    def get_queryset(self) -> QuerySet[Mute]:
        return mutes.with_status(super().get_queryset())

    @extend_schema(request=NewMute, responses={201: MuteSerializer})
    def create(self, request: Request) -> Response:
        given = validated(NewMute, request.data)
        workload = get_object_or_404(self.actor.visible(Workload), pk=given["workload"])
        mute = mutes.mute(self.actor, workload, given["code"], given["reason"], given["until"])
        return Response(MuteSerializer(mute).data, 201)

    def destroy(self, request: Request, pk: str) -> Response:
        mute = self.get_object()
        mutes.unmute(self.actor, mute.cluster, mute.key, mute.code)
        return Response(status=204)
