from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, filters, validated
from dashboard.api.names import NamingInput, reply_with_warnings, take_name_check, with_warnings
from placement.engine.cluster.declared import Target
from placement.models import Exemption, Objective
from placement.models.base import KEY_FIELDS
from placement.services.mirroring import clusters
from placement.services.objectives import exemptions, objectives, targets

_LAST_DAY = "The exemption's last day, in UTC."


class ObjectiveSerializer(serializers.ModelSerializer[Objective]):
    objective = serializers.CharField(source="line")
    status = serializers.ChoiceField(targets.STATUSES, read_only=True)

    class Meta:
        model = Objective
        fields = ["id", *KEY_FIELDS, "selector", "objective", "author", "at", "status"]


class ExemptionSerializer(serializers.ModelSerializer[Exemption]):
    until = serializers.DateField(source="last_day", help_text=_LAST_DAY)
    status = serializers.ChoiceField(targets.STATUSES, read_only=True)

    class Meta:
        model = Exemption
        fields = ["id", *KEY_FIELDS, "selector", "reason", "until", "author", "at", "status"]


class _Targeting(NamingInput):
    cluster = serializers.CharField(default="", allow_blank=True, help_text="Needed when there are several.")
    namespace = serializers.CharField(default="", allow_blank=True, help_text="A selector may go without one.")
    kind = serializers.CharField(default="", allow_blank=True, help_text="A workload's kind, or Group.")
    name = serializers.CharField(default="", allow_blank=True)
    selector = serializers.CharField(default="", allow_blank=True, help_text="As kubectl -l takes it.")


def _target(given: dict[str, Any]) -> Target:
    return Target(*(given[field] for field in Target._fields))


class NewObjective(_Targeting):
    objective = serializers.CharField(help_text="Such as: keep=majority recover=10m room=standing")


class NewExemption(_Targeting):
    reason = serializers.CharField()
    until = serializers.DateField(help_text=_LAST_DAY)


class Objectives(Collection):
    """What a workload, a group, a selector or a namespace must withstand when any one zone is lost."""

    model = Objective
    serializer_class = ObjectiveSerializer
    filterset_class = filters(*KEY_FIELDS, "status")

    def get_queryset(self) -> QuerySet[Objective]:
        return targets.with_status(super().get_queryset())

    @extend_schema(request=NewObjective, responses={201: with_warnings(ObjectiveSerializer)})
    def create(self, request: Request) -> Response:
        """Takes the place of any objective that is set for the same target."""
        given = validated(NewObjective, request.data)
        name_check = take_name_check(given)
        cluster = clusters.find(self.actor, given["cluster"])
        row = objectives.save(self.actor, cluster, _target(given), given["objective"], name_check)
        return reply_with_warnings(ObjectiveSerializer(row).data, name_check, 201)

    def destroy(self, request: Request, pk: str) -> Response:
        objectives.delete(self.actor, self.get_object())
        return Response(status=204)


class Exemptions(Collection):
    """What is excused from its objective for a time."""

    model = Exemption
    serializer_class = ExemptionSerializer
    filterset_class = filters(*KEY_FIELDS, "status")

    def get_queryset(self) -> QuerySet[Exemption]:
        return exemptions.in_force(super().get_queryset())

    @extend_schema(request=NewExemption, responses={201: with_warnings(ExemptionSerializer)})
    def create(self, request: Request) -> Response:
        """Takes the place of any exemption of the same target."""
        given = validated(NewExemption, request.data)
        name_check = take_name_check(given)
        cluster = clusters.find(self.actor, given["cluster"])
        row = exemptions.exempt(self.actor, cluster, _target(given), given["reason"], given["until"], name_check)
        return reply_with_warnings(ExemptionSerializer(row).data, name_check, 201)

    def destroy(self, request: Request, pk: str) -> Response:
        exemptions.end(self.actor, self.get_object())
        return Response(status=204)
