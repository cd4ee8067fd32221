"""What all pages share: the actor, the cluster around the page, service errors, and confirmation."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.shortcuts import get_object_or_404, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods

from dashboard import posting
from dashboard.forms.base import Form
from dashboard.views import frame, navigation
from dashboard.views.errors import framed_error
from placement.models import Cluster
from placement.services.base.access import Actor, actor_for
from placement.services.base.database import consistent_read
from placement.services.base.errors import ServiceError

# Messages travel in a cookie, which drops one that does not fit.
_LONGEST_MESSAGE = 1200
_MOST_WARNINGS = 10

P = ParamSpec("P")
View = Callable[Concatenate[HttpRequest, Actor, P], HttpResponse]


def _posts_nul(request: HttpRequest) -> bool:
    return any("\0" in "".join(values) for _, values in request.POST.lists())


def _refusal(request: HttpRequest, error: ServiceError) -> HttpResponse:
    """Takes whoever pressed a button back to its page, which says why. Anything else gets an error page."""
    if address := posting.page_of_form(request):
        messages.error(request, str(error)[:_LONGEST_MESSAGE])
        return HttpResponseRedirect(address)
    return framed_error(request, error.status, error.code, str(error))


def page(*methods: str) -> Callable[[View[P]], Callable[..., HttpResponse]]:
    """Makes a view a page that answers these methods, and shows a service's error.

    The view gets the actor, and a Cluster in place of the cluster's name in the address. All the queries of a GET see
    the database as it was at one moment. A form with fields to fill in posts to its own page, and uses `attempt`.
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
                return framed_error(request, 400, "invalid", "The form holds a NUL character.")
            actor = actor_for(request.user)
            try:
                with nullcontext() if request.method == "POST" else consistent_read():
                    if "cluster" in kwargs:
                        kwargs["cluster"] = get_object_or_404(actor.visible(Cluster), name=kwargs["cluster"])
                    return view(request, actor, *args, **kwargs)
            except ServiceError as error:
                return _refusal(request, error)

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
    shared = frame.context(actor, cluster) | {"section": navigation.section_of(template)}
    return render(request, template, shared | context, status=status)


def sent(request: HttpRequest, form: str) -> QueryDict | None:
    """Returns what was posted if it came from this one of the page's forms, and otherwise None."""
    return request.POST if request.POST.get("form") == form else None


def show_warnings(request: HttpRequest, form: Form) -> None:
    """Has the next page warn of the names in an accepted form that match nothing."""
    for warning in form.name_check.warnings[:_MOST_WARNINGS]:
        messages.warning(request, f"{warning} It was kept as given.")


def ask_to_confirm(
    request: HttpRequest,
    actor: Actor,
    cluster: Cluster | None,
    *,
    action: str,
    consequences: list[str],
    back: str,
) -> HttpResponse:
    """Answers the GET of a route that deletes, with a page that says what goes and a button that posts to the route."""
    return show_page(request, actor, "confirm/show.html", cluster, action=action, consequences=consequences, back=back)


def download(name: str, text: str, content_type: str = "application/yaml") -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=name)}
    return HttpResponse(text, content_type=f"{content_type}; charset=utf-8", headers=headers)
