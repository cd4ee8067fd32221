"""One workload's page, with its editor and the actions on it."""

from datetime import date, timedelta

from django.contrib import messages
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone

from dashboard import charts
from dashboard.forms.base import attempt
from dashboard.forms.policy import LineForm, PolicyForm
from dashboard.forms.workload import MuteForm, SplitForm
from dashboard.views.base import ask_to_confirm, download, page, sent, show_page
from dashboard.views.listing import paged
from placement.engine.cluster.objects import Key
from placement.engine.constraints import line
from placement.engine.constraints.policy import PRESETS
from placement.models import AppliedPolicy, Change, Cluster, DefaultPolicy, Job, Mute, Pod, Role, Workload
from placement.services.base import audit
from placement.services.base.access import Actor
from placement.services.base.errors import NotFound
from placement.services.editing import exports, policies, previews, simulations
from placement.services.mirroring import mutes
from placement.services.reports import history, judgements, traffic

_SPANS = {"15m": timedelta(minutes=15), "1h": timedelta(hours=1), "24h": timedelta(days=1), "7d": timedelta(days=7)}
_MOST_SERVICES = 3


def _find(actor: Actor, cluster: Cluster, key: dict[str, str]) -> Workload:
    return get_object_or_404(actor.visible(Workload), cluster=cluster, **key)


def _zone_names(cluster: Cluster) -> list[str]:
    return [zone.name for zone in cluster.zones.exclude(name="")]


def _forms(cluster: Cluster, workload: Workload, data: QueryDict, suggested: str) -> tuple[PolicyForm, LineForm]:
    """Returns the editor's two forms, of which only the one that was sent is bound."""
    zones = _zone_names(cluster)
    regions = [region.name for region in cluster.regions.all()]
    line_was_sent = "constraints" in data
    controls_were_sent = bool(data) and not line_was_sent and "form" not in data
    policy_form = PolicyForm(data if controls_were_sent else None, workload, zones, suggested, regions)
    line_form = LineForm(data if line_was_sent else None, initial={"constraints": suggested})
    return policy_form, line_form


def _pods(actor: Actor, cluster: Cluster, workload: Workload) -> QuerySet[Pod]:
    pods = actor.visible(Pod).filter(
        cluster=cluster, namespace=workload.namespace, owner_kind=workload.kind, owner_name=workload.name
    )
    return pods.defer("value", "spec").order_by("zone", "node", "name")


def _governing_default(actor: Actor, cluster: Cluster, workload: Workload) -> DefaultPolicy | None:
    standing = workload.standing or {}
    return actor.visible(DefaultPolicy).filter(cluster=cluster.name, name=standing.get("default")).first()


def _template_holder(actor: Actor, cluster: Cluster, workload: Workload) -> Workload | None:
    key = workload.template_holder
    return actor.visible(Workload).filter(cluster=cluster, **key._asdict()).first() if key else None


def _back_to(workload: Workload) -> HttpResponse:
    return redirect("workload", workload.cluster_id, *workload.key)


def _mute(
    request: HttpRequest, actor: Actor, workload: Workload, code: str, reason: str, until: date | None = None
) -> HttpResponse:
    mutes.mute(actor, workload, code, reason, until)
    messages.success(request, f"Muted {code}.")
    return _back_to(workload)


def _split(actor: Actor, cluster: Cluster, workload: Workload, zones: list[str]) -> HttpResponse:
    return download(f"{workload.name}-per-zone.yaml", exports.per_zone(actor, cluster, workload.key, zones))


@page("GET", "POST")
def show(request: HttpRequest, actor: Actor, /, cluster: Cluster, **key: str) -> HttpResponse:
    """Shows a workload, and previews a posted edit. Fixes and presets fill the editor in with `?constraints=`."""
    workload = _find(actor, cluster, key)
    if request.method == "POST":
        # A viewer's page has no editor in which to show the refusal.
        actor.require(Role.OPERATOR, cluster.name, workload.namespace)
    suggested = request.GET.get("constraints", "")
    policy_form, line_form = _forms(cluster, workload, request.POST, suggested)
    form = line_form if line_form.is_bound else policy_form
    if form.is_valid():
        with attempt(form):
            preview = previews.preview_edit(actor, cluster, workload.key, form.line())
            return redirect("preview", preview.pk)
    mute_form = MuteForm(sent(request, "mute"), auto_id="mute_%s")
    if mute_form.is_valid():
        with attempt(mute_form):
            return _mute(request, actor, workload, **mute_form.cleaned_data)
    split_form = SplitForm(sent(request, "split"), _zone_names(cluster))
    if split_form.is_valid():
        with attempt(split_form):
            return _split(actor, cluster, workload, split_form.cleaned_data["zone"])
    findings = list(workload.findings.all())
    if mute_form.errors and not any(
        finding.code == mute_form["code"].value() and not finding.muted_reason for finding in findings
    ):
        messages.error(request, "Nothing was muted: that finding has gone, or has been muted since.")
    services = list(traffic.of_workload(actor, workload)[: _MOST_SERVICES + 1])
    timeline = history.timeline(actor, workload, timezone.now(), _SPANS.get(request.GET.get("span", "")))
    return show_page(
        request,
        actor,
        "workloads/show.html",
        cluster,
        status=400 if form.errors or mute_form.errors or split_form.errors else 200,
        workload=workload,
        judgement=judgements.stored(actor, workload),
        findings=findings,
        template_holder=_template_holder(actor, cluster, workload),
        mutes=mutes.listed(actor, cluster.name).filter(**workload.identity),
        pods=paged(request, _pods(actor, cluster, workload), size=25),
        services=[row.traffic for row in services[:_MOST_SERVICES]],
        more_services=len(services) > _MOST_SERVICES,
        timeline=timeline,
        chart=charts.history(timeline, [zone.name for zone in cluster.zones.all()]) if timeline else None,
        spans=_SPANS,
        changes=actor.visible(Change).filter(**workload.identity).exclude(audit.ROUTINE)[:8],
        job=actor.visible(Job).filter(**workload.identity, state__in=Job.OPEN).first(),
        policy=policies.stored(cluster.name, workload.key),
        default=_governing_default(actor, cluster, workload),
        undoable=previews.last_change(cluster.name, workload.key),
        may_edit=actor.can(Role.OPERATOR, cluster.name, workload.namespace),
        presets=[(preset, line.format_line(preset.policy)) for preset in PRESETS],
        suggested=suggested,
        policy_form=policy_form,
        line_form=line_form,
        mute_form=mute_form,
        split_form=split_form,
    )


@page("GET")
def simulate(request: HttpRequest, actor: Actor, /, cluster: Cluster, **key: str) -> HttpResponse:
    """Renders the part of the page that predicts an edit, and is fetched again whenever the editor changes."""
    workload = _find(actor, cluster, key)
    simulation = None
    policy_form, line_form = _forms(cluster, workload, request.GET, "")
    form = line_form if line_form.is_bound else policy_form
    if form.is_valid():
        with attempt(form):
            simulation = simulations.of_edit(actor, cluster, workload.key, form.line())
    return show_page(request, actor, "workloads/simulation.html", cluster, form=form, simulation=simulation)


@page("POST")
def undo(request: HttpRequest, actor: Actor, /, cluster: Cluster, **key: str) -> HttpResponse:
    workload = _find(actor, cluster, key)
    preview = previews.preview_undo(actor, cluster, workload.key)
    return redirect("preview", preview.pk)


@page("POST")
def mute(request: HttpRequest, actor: Actor, /, cluster: Cluster, **key: str) -> HttpResponse:
    code = request.POST.get("code", "")
    if "reason" in request.POST:
        return _mute(request, actor, _find(actor, cluster, key), code, request.POST["reason"])
    back = _page_after(actor, cluster, key, Mute, from_list="listed" in request.POST)
    mutes.unmute(actor, cluster.name, Key(**key), code)
    messages.success(request, f"Unmuted {code}.")
    return redirect(back)


def _page_after(
    actor: Actor, cluster: Cluster, key: dict[str, str], record: type[Model], *, from_list: bool = False
) -> str:
    """Returns where to go after removing a workload's mute or policy, which may have outlived the workload."""
    identity = {"cluster": cluster.name, **key}
    exists = actor.visible(Workload).filter(**identity).exists()
    if not exists and not actor.visible(record).filter(**identity).exists():
        raise Http404
    if exists and not from_list:
        return reverse("workload", args=[cluster.name, *Key(**key)])
    return reverse("policies", args=[cluster.name])


@page("GET", "POST")
def forget(request: HttpRequest, actor: Actor, /, cluster: Cluster, **key: str) -> HttpResponse:
    back = _page_after(actor, cluster, key, AppliedPolicy)
    subject = Key(**key)
    actor.require(Role.OPERATOR, cluster.name, subject.namespace)
    policy = policies.stored(cluster.name, subject)
    if policy is None:
        raise NotFound(f"Zonewise holds no policy for {subject}.")
    is_orphaned = policy.status == "orphaned"
    if request.method == "POST":
        policies.forget(actor, cluster, subject)
        messages.success(
            request, "Forgot the policy." if is_orphaned else "Forgot the policy. The workload stays as it is."
        )
        return redirect(back)
    consequences = [f"Drift from {policy.constraints} is no longer reported."]
    consequences.append(
        "A new workload of this name starts with no policy." if is_orphaned else "The workload stays as it is."
    )
    if policy.through_git:
        consequences.append("Its delivery through Git ends, so Zonewise may patch it again.")
    action = f"Forget the policy of {subject.name}"
    return ask_to_confirm(request, actor, cluster, action=action, consequences=consequences, back=back)


@page("POST")
def split(request: HttpRequest, actor: Actor, /, cluster: Cluster, **key: str) -> HttpResponse:
    return _split(actor, cluster, _find(actor, cluster, key), request.POST.getlist("zone"))
