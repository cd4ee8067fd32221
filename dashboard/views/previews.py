from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from dashboard import reasons
from dashboard.views.base import page, show_page
from placement import tasks
from placement.models import Preview, Role, Workload
from placement.services.base.access import Actor
from placement.services.base.errors import ServiceError
from placement.services.editing import applying, exports, operator_patches, policies
from placement.services.mirroring import clusters


@page("GET", "POST")
def show(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    """Shows a preview. A POST applies it, or records that it will be delivered through Git."""
    preview = get_object_or_404(actor.visible(Preview), pk=pk)
    problem = None
    force = "force" in request.POST
    if request.method == "POST":
        try:
            if "git" in request.POST:
                policies.deliver_through_git(actor, clusters.find(actor, preview.cluster), preview, force=force)
                return redirect("workload", preview.cluster, *preview.key)
            job = applying.start(actor, preview, force=force)
        except ServiceError as error:
            problem = error
        else:
            tasks.dispatch(job)
            return redirect("job", job.pk)
    operator_patch = operator_patches.of_preview(preview)
    return show_page(
        request,
        actor,
        "workloads/preview.html",
        preview.cluster,
        status=problem.status if problem else 200,
        preview=preview,
        error=problem,
        workload=actor.visible(Workload).filter(cluster=preview.cluster, **preview.key._asdict()).first(),
        call={"undo": True} if preview.undoes_id else {"constraints": preview.constraints},
        exports=exports.of(preview),
        operator_patch=operator_patch,
        operator_fields=operator_patches.as_yaml(operator_patch, with_notes=False) if operator_patch else "",
        harmful=operator_patches.is_harmful(preview),
        owned=reasons.is_about_owned_workload(preview),
        policy=policies.stored(preview.cluster, preview.key),
        may_edit=actor.can(Role.OPERATOR, preview.cluster, preview.namespace),
    )
