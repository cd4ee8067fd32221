from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Collection, Input, filters, validated
from dashboard.api.jobs import JobSerializer, accepted
from dashboard.api.schema import value_field
from placement.engine.constraints.operator_patch import OperatorPatch
from placement.engine.objectives.impact import Impact
from placement.engine.predict.explain import Fix
from placement.engine.predict.harm import Problem
from placement.engine.predict.rollout import RolloutPrediction
from placement.models import Preview
from placement.models.base import KEY_FIELDS
from placement.services.editing import applying, exports, policies
from placement.services.editing.exports import Exports
from placement.services.mirroring import clusters


class PreviewSummarySerializer(serializers.ModelSerializer[Preview]):
    changed = serializers.BooleanField(read_only=True)
    rollout = value_field(RolloutPrediction)
    refusals = value_field(list[Problem])
    warnings = value_field(list[Problem])
    ways_out = value_field(list[Fix])
    objectives = value_field(Impact | None)

    class Meta:
        model = Preview
        fields = [
            "id",
            *KEY_FIELDS,
            "at",
            "constraints",
            "default",
            "undoes",
            "changed",
            "restarts",
            "diff",
            "before",
            "after",
            "rollout",
            "refusals",
            "warnings",
            "ways_out",
            "objectives",
        ]


class PreviewSerializer(PreviewSummarySerializer):
    exports = serializers.SerializerMethodField()
    operator_patch = value_field(OperatorPatch | None)

    class Meta(PreviewSummarySerializer.Meta):
        fields = [*PreviewSummarySerializer.Meta.fields, "exports", "operator_patch"]

    def get_exports(self, preview: Preview) -> Exports:
        return exports.of(preview)


class ApplyOptions(Input):
    force = serializers.BooleanField(default=False, help_text="Go ahead although the preview refuses.")
    rollback = serializers.BooleanField(default=True, help_text="Take the change back if new pods find no node.")
    deadline = serializers.IntegerField(
        default=None, allow_null=True, help_text="Seconds that a new pod may find no node."
    )


class DeliveryOptions(Input):
    force = serializers.BooleanField(default=False, help_text="Go ahead although the preview refuses.")


class Previews(Collection):
    """Made by POST to a workload's `preview/`."""

    model = Preview
    serializer_class = PreviewSerializer
    list_serializer_class = PreviewSummarySerializer
    filterset_class = filters(*KEY_FIELDS)

    @extend_schema(request=ApplyOptions, responses={202: JobSerializer})
    @action(detail=True, methods=["post"])
    def apply(self, request: Request, pk: str) -> Response:
        """Sends exactly what was previewed, or answers 409 if the placement has changed since."""
        return accepted(request, applying.start(self.actor, self.get_object(), **validated(ApplyOptions, request.data)))

    @extend_schema(request=DeliveryOptions, responses={204: None})
    @action(detail=True, methods=["post"], url_path="through-git", url_name="git")
    def through_git(self, request: Request, pk: str) -> Response:
        """Records the policy without patching. See `policies/` for when the cluster has caught up."""
        preview = self.get_object()
        force = validated(DeliveryOptions, request.data)["force"]
        policies.deliver_through_git(self.actor, clusters.find(self.actor, preview.cluster), preview, force=force)
        return Response(status=204)
