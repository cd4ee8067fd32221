from django.urls import path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView
from rest_framework.routers import DefaultRouter

from dashboard.api import (
    capacity,
    clusters,
    drains,
    drills,
    evidence,
    findings,
    fix_plans,
    fleet,
    groups,
    jobs,
    judgements,
    notifications,
    objectives,
    people,
    plans,
    pools,
    previews,
    safety,
    schedules,
    tokens,
    topology,
    unreadable,
    workloads,
)

router = DefaultRouter()
router.include_format_suffixes = False
for prefix, name, view in (
    ("clusters", "cluster", clusters.Clusters),
    ("imports", "import", clusters.Imports),
    ("regions", "region", topology.Regions),
    ("zones", "zone", topology.Zones),
    ("nodes", "node", topology.Nodes),
    ("pools", "pool", pools.Pools),
    ("pods", "pod", topology.Pods),
    ("workloads", "workload", workloads.Workloads),
    ("unreadable-objects", "unreadable-object", unreadable.UnreadableObjects),
    ("history", "sample", workloads.History),
    ("findings", "finding", findings.Findings),
    ("mutes", "mute", findings.Mutes),
    ("objectives", "objective", objectives.Objectives),
    ("exemptions", "exemption", objectives.Exemptions),
    ("previews", "preview", previews.Previews),
    ("jobs", "job", jobs.Jobs),
    ("changes", "change", jobs.Changes),
    ("drills", "drill", drills.Drills),
    ("capacity", "capacity", capacity.Capacities),
    ("verifications", "verification", judgements.Verifications),
    ("safety", "cluster-safety", safety.Safety),
    ("outages", "outage", safety.Outages),
    ("evidence", "cluster-evidence", evidence.Evidence),
    ("fix-plans", "fix-plan", fix_plans.FixPlans),
    ("plans", "plan", plans.Plans),
    ("backoffs", "backoff", plans.Backoffs),
    ("schedules", "schedule", schedules.Schedules),
    ("defaults", "default", fleet.Defaults),
    ("batches", "batch", fleet.Batches),
    ("policies", "policy", fleet.Policies),
    ("policy-files", "cluster-policy-file", fleet.PolicyFiles),
    ("groups", "group", groups.Groups),
    ("drains", "drain", drains.Drains),
    ("restores", "restore", drains.Restores),
    ("users", "user", people.Users),
    ("grants", "grant", people.Grants),
    ("tokens", "token", tokens.Tokens),
    ("notifications", "notification", notifications.Notifications),
):
    router.register(prefix, view, f"api-{name}")

urlpatterns = [
    *router.urls,
    path("schema/", SpectacularJSONAPIView.as_view(), name="api-schema"),
    path(
        "docs/",
        SpectacularSwaggerSplitView.as_view(url_name="api-schema", template_name="api/docs.html"),
        name="api-docs",
    ),
]
