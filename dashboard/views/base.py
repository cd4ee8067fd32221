"""What all pages share: the actor, the cluster around the page, and service errors as pages."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods

from dashboard.views.errors import error_response
from placement.models import Cluster, Job, Role
from placement.services import demo
from placement.services.base.access import Actor, actor_for
from placement.services.base.database import consistent_read
from placement.services.base.errors import ServiceError
from placement.services.mirroring import missing

P = ParamSpec("P")
View = Callable[Concatenate[HttpRequest, Actor, P], HttpResponse]


def _posts_nul(request: HttpRequest) -> bool:
    return any("\0" in "".join(values) for _, values in request.POST.lists())


def page(*methods: str) -> Callable[[View[P]], Callable[..., HttpResponse]]:
    """Makes a view a page that answers these methods, and shows a service's error as an error page.

    The view gets the actor, and a Cluster in place of the cluster's name in the address. All the queries of a GET see
    the database as it was at one moment.
    """
    allowed = list(methods)
    if "GET" in methods:
        allowed.append("HEAD")

    def decorate(view: View[P]) -> Callable[..., HttpResponse]:
        @require_http_methods(allowed)
        @wraps(view)
        def respond(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
            # PostgreSQL cannot even look for such text, and not every field passes through a form.
            if _posts_nul(request):
                return error_response(request, 400, "invalid", "The form holds a NUL character.")
            actor = actor_for(request.user)
            try:
                with nullcontext() if request.method == "POST" else consistent_read():
                    if "cluster" in kwargs:
                        kwargs["cluster"] = get_object_or_404(actor.visible(Cluster), name=kwargs["cluster"])
                    return view(request, actor, *args, **kwargs)
            except ServiceError as error:
                return error_response(request, error.status, error.code, str(error))

        return respond

    return decorate


def show_page(
    request: HttpRequest,
    actor: Actor,
    template: str,
    cluster: Cluster | str | None,
    *,
    status: int = 200,
    **context: Any,
) -> HttpResponse:
    """Renders a template inside the frame that every page has.

    `cluster` may be the name in a record, such as a job. If that cluster has been removed since, the frame has none.
    """
    visible = list(actor.visible(Cluster))
    by_name = {candidate.name: candidate for candidate in visible}
    current = by_name.get(str(cluster)) if cluster else None
    zones = list(current.zones.all()) if current else []
    frame = {
        "clusters": visible,
        "cluster": current,
        "zones": sorted(zones, key=lambda zone: not zone.name),
        "missing_notes": missing.notes(current) if current else [],
        "is_admin": actor.can(Role.ADMIN, current.name if current else ""),
        "manages_people": actor.can(Role.ADMIN),
        "open_jobs": actor.visible(Job).filter(cluster=current.name, state__in=Job.OPEN).count() if current else 0,
        "demo": demo.controls(actor, current) if current else None,
        "section": template.partition("/")[0],
    }
    return render(request, template, frame | context, status=status)


def download(name: str, text: str, content_type: str = "application/yaml") -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=name)}
    return HttpResponse(text, content_type=f"{content_type}; charset=utf-8", headers=headers)
