"""Decodes both kinds of admission webhook configuration, keeping only the webhooks that can refuse every new pod."""

from placement.engine.cluster import objects, selectors
from placement.kube import shapes, wire
from placement.kube.numbering import numbered


@numbered(operations=1, api_groups=(2, 1), api_versions=(2, 2), resources=(2, 3), scope=(2, 4))
class Rule(wire.Wire, frozen=True):
    api_groups: list[str] | None = None
    api_versions: list[str] | None = None
    operations: list[str] | None = None
    resources: list[str] | None = None
    scope: str = "*"


@numbered(namespace=1, name=2)
class ServiceReference(wire.Wire, frozen=True):
    namespace: shapes.NamespaceName
    name: shapes.Name


@numbered(service=1)
class ClientConfig(wire.Wire, frozen=True):
    service: ServiceReference | None = None


@numbered(
    name=1, client_config=2, rules=3, failure_policy=4, namespace_selector=5, object_selector=10, match_conditions=11
)
class Webhook(wire.Wire, frozen=True):
    name: shapes.Name
    client_config: ClientConfig = ClientConfig()
    failure_policy: str = "Fail"
    rules: list[Rule] | None = None
    namespace_selector: wire.LabelSelector | None = None
    object_selector: wire.LabelSelector | None = None
    match_conditions: list[wire.Wire] | None = None


@numbered(webhooks=2)
class Configuration(wire.Object, frozen=True):
    webhooks: list[Webhook] | None = None


@numbered(object_selector=11, match_conditions=12)
class MutatingWebhook(Webhook, frozen=True):
    """It has a validating webhook's fields, two of them under other numbers."""


@numbered(webhooks=2)
class MutatingConfiguration(wire.Object, frozen=True):
    webhooks: list[MutatingWebhook] | None = None


def _covers_new_pods(rule: Rule) -> bool:
    return (
        rule.scope != "Cluster"
        and not {"", "*"}.isdisjoint(rule.api_groups or ())
        and not {"v1", "*"}.isdisjoint(rule.api_versions or ())
        and not {"CREATE", "*"}.isdisjoint(rule.operations or ())
        and not {"pods", "pods/*", "*", "*/*"}.isdisjoint(rule.resources or ())
    )


def configuration(source: Configuration | MutatingConfiguration) -> objects.WebhookConfiguration:
    kept = []
    for webhook in source.webhooks or ():
        shapes.require(webhook.namespace_selector, shapes.LabelSelector)
        shapes.require(webhook.object_selector, shapes.LabelSelector)
        # One that is called by its URL runs outside the cluster, for all that can be known.
        service = webhook.client_config.service
        if service and webhook.failure_policy != "Ignore" and any(map(_covers_new_pods, webhook.rules or ())):
            kept.append(
                objects.PodWebhook(
                    name=webhook.name,
                    service_namespace=service.namespace,
                    service_name=service.name,
                    namespace_selector=selectors.from_manifest(webhook.namespace_selector) or (),
                    object_selector=selectors.from_manifest(webhook.object_selector) or (),
                    conditional=bool(webhook.match_conditions),
                )
            )
    return objects.WebhookConfiguration("", source.metadata.name, tuple(kept))
