from typing import Any, get_args

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import Input, View, validated
from dashboard.api.schema import schema_of
from placement.engine.objectives.judgement import Judgement
from placement.engine.predict.explain import Fix
from placement.models import Cluster
from placement.services.fixing import for_verify
from placement.services.mirroring import clusters, workloads
from placement.services.reports import verdict, verifying

_TEXT = {"type": "string"}
_KEY = dict.fromkeys(("namespace", "kind", "name"), _TEXT)


def judgement_schema(**more: object) -> dict[str, Any]:
    """The schema of what `judgements.as_json` returns, with more properties."""
    schema = schema_of(Judgement)
    roots = {"type": "array", "items": {"type": "object", "properties": _KEY}}
    schema["properties"] |= {"summary": _TEXT, "roots": roots, **more}
    schema["properties"]["exemption"]["properties"]["scope"] = _TEXT
    return schema


@extend_schema_field(judgement_schema(cluster=_TEXT, **_KEY, fixes=schema_of(list[Fix])))
class _RowField(serializers.JSONField):
    pass


class VerificationRequest(Input):
    cluster = serializers.CharField(default="", help_text="Needed when there are several.")
    namespaces = serializers.ListField(child=serializers.CharField(), default=list, max_length=100)
    selector = serializers.CharField(default="", allow_blank=True, help_text="As kubectl's -l takes it.")
    allow_unknown = serializers.BooleanField(default=False)


class VerificationSerializer(serializers.Serializer[Any]):
    passed = serializers.BooleanField(help_text="Whether `zonewise verify` would exit 0 on the same data.")
    answer = serializers.ChoiceField(get_args(verdict.Answer))
    sentence = serializers.CharField()
    synced_at = serializers.DateTimeField(allow_null=True)
    notes = serializers.ListField(child=serializers.CharField())
    workloads = serializers.ListField(child=_RowField())


class Verifications(View):
    model = Cluster

    @extend_schema(request=VerificationRequest, responses={200: VerificationSerializer})
    def create(self, request: Request) -> Response:
        """Judges the workloads afresh against the loss of each zone. Changes and stores nothing."""
        asked = validated(VerificationRequest, request.data)
        cluster = clusters.find(self.actor, asked["cluster"])
        selector = verifying.parse_selector(asked["selector"])
        workloads.check_namespaces(self.actor, cluster, asked["namespaces"])
        found = verifying.verify(self.actor, cluster, asked["namespaces"], selector)
        reply = {
            "passed": found.passes(allow_unknown=asked["allow_unknown"]),
            "answer": found.verdict.answer,
            "sentence": str(found.verdict),
            "synced_at": cluster.synced_at,
            "notes": found.notes,
            "workloads": found.rows(for_verify.fixes(found)),
        }
        return Response(VerificationSerializer(reply).data)
