"""Every address of the site, from the URL configuration, so that a new page is covered without being listed."""

from django.urls import URLResolver, get_resolver, reverse

from placement.models import Workload


def _routes(patterns, inherited=()):
    for each in patterns:
        parameters = (*inherited, *each.pattern.regex.groupindex)
        if isinstance(each, URLResolver):
            # A namespace is another application's, such as the sign-in flows.
            yield from () if each.namespace else _routes(each.url_patterns, parameters)
        elif each.name:
            yield each.name, parameters, each.callback


def addresses(cluster):
    """Paths by route name, for the cluster's largest workload and the first row of each table.

    None for a route with a parameter that nothing here can fill in.
    """
    workload = Workload.objects.filter(cluster=cluster).order_by("-replicas", "pk").first()
    found = {}
    for name, parameters, view in _routes(get_resolver().url_patterns):
        model = getattr(getattr(view, "cls", None), "model", None)
        first = model and model._default_manager.order_by("pk").values_list("pk", flat=True).first()
        known = {"cluster": cluster, **workload.key._asdict(), "pk": first or 1}
        fillable = known.keys() >= set(parameters)
        found[name] = reverse(name, kwargs={each: known[each] for each in parameters}) if fillable else None
    return found
