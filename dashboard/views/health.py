from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.http import HttpRequest, JsonResponse

from placement.models import Cluster


@login_not_required
def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@login_not_required
def ready(request: HttpRequest) -> JsonResponse:
    """Checks only the database. A cluster that is down is shown as stale, and is no reason to be unready."""
    try:
        Cluster.objects.exists()
    except Error:
        return JsonResponse({"status": "the database is not available"}, status=503)
    return JsonResponse({"status": "ok"})
