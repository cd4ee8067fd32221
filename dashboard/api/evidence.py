import msgspec
from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard import evidence_files
from dashboard.api.base import View
from dashboard.api.schema import schema_of
from dashboard.views.base import download
from placement.models import Cluster
from placement.services.reports.evidence import gathering, values

_HELP = {
    "since": "A time ago such as `90d`, which is the default, a day in UTC, or a moment.",
    "until": "The same forms. A day is included. The default is now.",
    "namespace": "Separated by commas. The default is all that the caller may see.",
}
_PARAMETERS = [OpenApiParameter(name, description=text) for name, text in _HELP.items()]


class Evidence(View):
    """How each objective of a cluster fared over a period, for the namespaces that the caller may see."""

    model = Cluster
    lookup_value_regex = "[^/]+"
    action_parameters = {"retrieve": tuple(_HELP), "html": tuple(_HELP)}

    @extend_schema(parameters=_PARAMETERS, responses={200: schema_of(values.Evidence)})
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(msgspec.to_builtins(self._gathered(request, pk)))

    @extend_schema(parameters=_PARAMETERS, responses={(200, "text/html"): str})
    @action(detail=True)
    def html(self, request: Request, pk: str) -> HttpResponse:
        """The same as one self-contained, printable file."""
        evidence = self._gathered(request, pk)
        return download(evidence_files.name(evidence, "html"), evidence_files.text(evidence, "html"), "text/html")

    def _gathered(self, request: Request, name: str) -> values.Evidence:
        if not gathering.is_removed(self.actor, name):
            self.get_object()
        query = request.query_params
        namespaces = query.get("namespace", "").replace(",", " ").split()
        return gathering.gather(self.actor, name, query.get("since", ""), query.get("until", ""), namespaces)
