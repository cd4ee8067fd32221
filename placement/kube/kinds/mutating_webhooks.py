"""MutatingWebhookConfigurations, whose webhooks may keep lost pods from being replaced."""

from placement.kube import webhooks
from placement.kube.mirrored import Resource

RESOURCE = Resource(
    field="mutating_webhooks",
    kind="MutatingWebhookConfiguration",
    api_version="admissionregistration.k8s.io/v1",
    plural="mutatingwebhookconfigurations",
    wire_type=webhooks.MutatingConfiguration,
    convert=webhooks.configuration,
    namespaced=False,
    optional=True,
    needed_for="whether a mutating webhook would refuse the replacements of lost pods",
    rarely_needed=True,
)
