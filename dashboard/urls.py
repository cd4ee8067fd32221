from django.urls import URLPattern, URLResolver, include, path
from django.views.generic import RedirectView

from dashboard.views import (
    changes,
    clusters,
    demo,
    drain,
    drill,
    jobs,
    manual,
    nodes,
    overview,
    pending,
    plans,
    policies,
    previews,
    schedules,
    workload,
    workloads,
    zone_map,
)

handler400 = "dashboard.views.errors.bad_request"
handler404 = "dashboard.views.errors.not_found"
handler500 = "dashboard.views.errors.server_error"

_of_workload = [
    path("", workload.show, name="workload"),
    path("simulation/", workload.simulate, name="simulation"),
    path("undo/", workload.undo, name="undo"),
    path("mute/", workload.mute, name="mute"),
    path("forget/", workload.forget, name="forget"),
    path("split/", workload.split, name="split"),
]
_of_cluster: list[URLPattern | URLResolver] = [
    path("", overview.show, name="overview"),
    path("workloads/", workloads.index, name="workloads"),
    path("report.csv", workloads.as_csv, name="report-csv"),
    path("report.json", workloads.as_json, name="report-json"),
    path("map/", zone_map.show, name="map"),
    path("demo/", demo.act, name="demo"),
    path("nodes/", nodes.show, name="nodes"),
    path("nodes/retire-zone/", nodes.retire_zone, name="retire-zone"),
    path("pending/", pending.show, name="pending"),
    path("drill/", drill.show, name="drill"),
    path("rebalance/", plans.index, name="rebalance"),
    path("rebalance/draft/", plans.draft, name="draft"),
    path("rebalance/pause/", clusters.pause, name="pause"),
    path("schedules/", schedules.index, name="schedules"),
    path("schedules/new/", schedules.edit, name="new-schedule"),
    path("schedules/<int:pk>/", schedules.edit, name="schedule"),
    path("schedules/<int:pk>/delete/", schedules.delete, name="delete-schedule"),
    path("drain/", drain.show, name="drain"),
    path("policies/", policies.index, name="policies"),
    path("policies/export/", policies.export, name="export-policies"),
    path("policies/new/", policies.edit, name="new-default"),
    path("policies/<int:pk>/", policies.edit, name="default"),
    path("policies/<int:pk>/delete/", policies.delete, name="delete-default"),
    path("policies/<int:pk>/retry/", policies.retry, name="retry-default"),
    path("policies/<int:pk>/preview/", policies.preview, name="default-preview"),
    path("policies/<int:pk>/scheduler/", policies.scheduler_configuration, name="default-scheduler"),
    path("changes/", changes.index, name="changes"),
    path("jobs/", jobs.index, name="jobs"),
    path("settings/", clusters.configure, name="settings"),
    path("remove/", clusters.remove, name="remove-cluster"),
    path("workloads/<namespace>/<kind>/<name>/", include(_of_workload)),
]
urlpatterns = [
    path("", clusters.home, name="home"),
    path("clusters/", clusters.index, name="clusters"),
    path("clusters/<cluster>/", include(_of_cluster)),
    path("import/", clusters.upload, name="import"),
    path("previews/<int:pk>/", previews.show, name="preview"),
    path("batches/<int:pk>/", policies.batch, name="batch"),
    path("plans/<int:pk>/", plans.show, name="plan"),
    path("backoffs/<int:pk>/clear/", plans.clear_backoff, name="clear-backoff"),
    path("changes/<int:pk>/", changes.show, name="change"),
    path("jobs/<int:pk>/", jobs.show, name="job"),
    path("jobs/<int:pk>/cancel/", jobs.cancel, name="cancel-job"),
    path("manual/", RedirectView.as_view(url="concepts/"), name="manual-start"),
    path("manual/<topic>/", manual.show, name="manual"),
    path("", include("dashboard.access_urls")),
]
