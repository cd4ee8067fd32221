"""The page that gates pasted manifests. It stores nothing, so the answer is the reply to the form."""

from django.http import HttpRequest, HttpResponse

from dashboard.forms.base import attempt
from dashboard.forms.gate import GateForm
from dashboard.gate_formats import markdown, shared
from dashboard.views.base import page, show_page
from placement.engine.gate.answer import Answer
from placement.models import Cluster
from placement.services.base.access import Actor
from placement.services.gating import gates
from placement.services.mirroring import clusters


@page("GET", "POST")
def show(request: HttpRequest, actor: Actor) -> HttpResponse:
    names = list(actor.visible(Cluster).values_list("name", flat=True))
    chosen = request.POST.get("cluster") or request.GET.get("cluster") or (names[0] if len(names) == 1 else "")
    form = GateForm(request.POST or None, clusters=names, initial={"cluster": chosen})
    context = {}
    if form.is_valid():
        with attempt(form):
            answer = _answer(actor, form)
            groups = shared.by_manifest(answer.regressions)
            context = {"answer": answer, "groups": groups, "comment": markdown.write(answer)}
    frame = chosen if chosen in names else None
    return show_page(request, actor, "gate/show.html", frame, status=400 if form.errors else 200, form=form, **context)


def _answer(actor: Actor, form: GateForm) -> Answer:
    asked = form.cleaned_data
    change = gates.pasted(asked["manifests"], asked["base"], asked["namespace"], asked["fail_on"])
    if asked["cluster"]:
        return gates.against_cluster(actor, change, clusters.find(actor, asked["cluster"]))
    return gates.against_ideal(actor, change)
