"""Real admission webhooks, served on loopback."""

import base64
from contextlib import contextmanager

from placement.kube.errors import KubeError
from placement.sandbox.api import path
from placement.sandbox.processes import wait_for
from placement.sandbox.webhooks import serving


def _evictions_are_refused(world):
    name = world.sandbox.pods(world.ns)[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        world.api.call("POST", f"{path('Pod', world.ns, name)}/eviction", eviction, dryRun="All")
    except KubeError as error:
        return "webhook" in str(error)
    return False


@contextmanager
def served_webhook(world, rules, respond):
    """Yields the configuration of a webhook for the test's namespace, which answers with what `respond` returns."""
    # The sandbox's own serving certificate is good for 127.0.0.1, whatever the port.
    certificate = world.sandbox.control_plane.folder / "certs" / "apiserver.crt"
    with serving(certificate, certificate.with_suffix(".key"), lambda _: respond()) as port:
        yield {
            "name": "review.example.invalid",
            "clientConfig": {
                "url": f"https://127.0.0.1:{port}/",
                "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
            },
            "rules": rules,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": world.ns}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }


@contextmanager
def denying_webhook(world, status=403):
    """Turns evictions down. Yields the Status that the webhook denies with, which a test may change."""
    denial = {"code": status, "message": "not during the sale"}
    rules = [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["*"], "resources": ["pods/eviction"]}]
    with served_webhook(world, rules, lambda: {"allowed": False, "status": denial}) as webhook:
        world.api.create(
            {"kind": "ValidatingWebhookConfiguration", "metadata": {"name": world.ns}, "webhooks": [webhook]}
        )
        wait_for(lambda: _evictions_are_refused(world), "the webhook to take effect")
        yield denial
