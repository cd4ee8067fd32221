import msgspec
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Input, View, validated
from dashboard.api.schema import schema_of
from placement.engine.findings.subject import SEVERITIES
from placement.engine.gate.answer import Answer
from placement.models import Cluster
from placement.services.base.errors import Invalid
from placement.services.gating import gates
from placement.services.mirroring import clusters


class GateQuestion(Input):
    manifests = serializers.CharField(trim_whitespace=False, help_text="YAML or JSON, of any number of documents.")
    base = serializers.CharField(default="", allow_blank=True, trim_whitespace=False, help_text="Those before it.")
    file = serializers.CharField(default="manifests", max_length=1000, help_text="What the answer calls `manifests`.")
    namespace = serializers.CharField(default="default", max_length=63, help_text="Of manifests that name none.")
    cluster = serializers.CharField(default="", allow_blank=True, help_text="Without it, an ideal cluster.")
    zones = serializers.IntegerField(required=False, help_text="Of the ideal cluster. Three unless given.")
    fail_on = serializers.ChoiceField(SEVERITIES, default="warning")


class Gates(View):
    model = Cluster

    @extend_schema(request=GateQuestion, responses={200: schema_of(Answer)})
    def create(self, request: Request) -> Response:
        """Says what the manifests would make worse. Changes and stores nothing. `passed` is the verdict."""
        asked = validated(GateQuestion, request.data)
        if asked["cluster"] and "zones" in asked:
            raise Invalid("zones is for the ideal cluster, and cannot go with cluster.", "zones")
        change = gates.pasted(asked["manifests"], asked["base"], asked["namespace"], asked["fail_on"], asked["file"])
        if asked["cluster"]:
            answer = gates.against_cluster(self.actor, change, clusters.find(self.actor, asked["cluster"]))
        else:
            answer = gates.against_ideal(self.actor, change, asked.get("zones", gates.USUAL_ZONES))
        return Response(msgspec.to_builtins(answer))
