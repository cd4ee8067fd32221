"""Every address of the site, from the URL configuration, so that a new page is covered without being listed."""

from django.apps import apps
from django.urls import URLResolver, get_resolver, reverse

from placement.models import Cluster, Workload

# Pages whose route is not named after their model.
_MODEL_NAMES = {"default": "defaultpolicy", "person": "user"}


def _routes(patterns, inherited=()):
    for each in patterns:
        parameters = (*inherited, *each.pattern.regex.groupindex)
        if isinstance(each, URLResolver):
            # A namespace is another application's, such as the sign-in flows.
            yield from () if each.namespace else _routes(each.url_patterns, parameters)
        elif each.name:
            yield each.name, parameters, each.callback


def _newest(name, view, cluster):
    models = {each._meta.model_name: each for each in apps.get_models()}
    named = (models.get(_MODEL_NAMES.get(word, word)) for word in name.split("-"))
    model = getattr(getattr(view, "cls", None), "model", None) or next(filter(None, named), None)
    if model is Cluster:
        return cluster
    if model is Workload:
        return largest_workload(cluster).pk
    return model and model._default_manager.order_by("pk").values_list("pk", flat=True).last()


def largest_workload(cluster):
    return Workload.objects.filter(cluster=cluster).order_by("-replicas", "pk").first()


def addresses(cluster):
    """Paths by route name, for the cluster's largest workload and the newest row of each table.

    None for a route with a parameter that nothing here can fill in.
    """
    workload, found = largest_workload(cluster), {}
    for name, parameters, view in _routes(get_resolver().url_patterns):
        known = {"cluster": cluster, **workload.key._asdict(), "topic": "rebalancing"}
        values = {each: _newest(name, view, cluster) if each == "pk" else known.get(each) for each in parameters}
        found[name] = reverse(name, kwargs=values) if all(values.values()) else None
    for name, query in (
        ("map", "workload={name}"),
        ("workloads", "q=e&sort=replicas"),
        ("workloads", "finding=no-spread"),
        ("api-pod-list", "cluster={cluster}&page=last"),
    ):
        found[f"{name}?{query}"] = f"{found[name]}?{query.format(name=workload.name, cluster=cluster)}"
    return found
