from django.http import HttpRequest, HttpResponse

from dashboard import evidence_files
from dashboard.forms.base import attempt
from dashboard.forms.evidence import EvidenceForm
from dashboard.views.base import download, page, show_page
from placement.models import Cluster
from placement.services.base.access import Actor
from placement.services.reports.evidence import gathering, periods


@page("GET")
def show(request: HttpRequest, actor: Actor, cluster: Cluster) -> HttpResponse:
    query = request.GET.copy()
    query.setdefault("since", periods.DEFAULT_SINCE)
    form = EvidenceForm(query)
    evidence = None
    if form.is_valid():
        asked = form.cleaned_data
        with attempt(form):
            evidence = gathering.gather(actor, cluster.name, asked["since"], asked["until"], asked["namespace"])
    extension = query.get("download", "")
    if evidence and extension in evidence_files.CONTENT_TYPES:
        name, text = evidence_files.name(evidence, extension), evidence_files.text(evidence, extension)
        return download(name, text, evidence_files.CONTENT_TYPES[extension])
    status = 200 if evidence else 400
    return show_page(request, actor, "evidence/show.html", cluster, status=status, form=form, evidence=evidence)
