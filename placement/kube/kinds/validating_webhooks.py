"""ValidatingWebhookConfigurations, whose webhooks may keep lost pods from being replaced."""

from placement.kube import webhooks
from placement.kube.mirrored import Resource

RESOURCE = Resource(
    field="validating_webhooks",
    kind="ValidatingWebhookConfiguration",
    api_version="admissionregistration.k8s.io/v1",
    plural="validatingwebhookconfigurations",
    wire_type=webhooks.Configuration,
    convert=webhooks.configuration,
    namespaced=False,
    optional=True,
    needed_for="whether a validating webhook would refuse the replacements of lost pods",
    rarely_needed=True,
)
