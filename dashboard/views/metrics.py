from collections.abc import Iterator
from dataclasses import dataclass

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_safe
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from placement.services.accounts import tokens
from placement.services.base import access
from placement.services.monitoring import metrics


@dataclass
class _Collector:
    actor: access.Actor

    def collect(self) -> Iterator[Metric]:
        for metric in metrics.collect(self.actor):
            family_class = CounterMetricFamily if metric.name.endswith("_total") else GaugeMetricFamily
            family = family_class(f"zonewise_{metric.name}", metric.help, labels=metric.labels)
            for *labels, value in metric.samples:
                family.add_metric(labels, value)
            yield family


@login_not_required
@require_safe
@gzip_page
def scrape(request: HttpRequest) -> HttpResponse:
    """Answers Prometheus with the metrics that the token's user may see."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    token = tokens.use(secret.strip()) if scheme.lower() == "bearer" else None
    if token is None:
        advice = "Send Authorization: Bearer TOKEN. Make one with: zonewise token create prometheus --role viewer\n"
        return HttpResponse(advice, "text/plain", status=401, headers={"WWW-Authenticate": "Bearer"})
    text = generate_latest(_Collector(access.actor_for(token.user, token)))
    return HttpResponse(text, "text/plain; version=0.0.4; charset=utf-8")
