"""Tells whether a manifest has the pod template that a cluster runs, although the server has added to its copy."""

import hashlib
from typing import Any

import msgspec

from placement.kube import shapes, wire

# What the API server fills in, or drops, by field name. Both sides lose these, so neither need be completed.
_DEFAULTS: dict[str, object] = {
    "dnsPolicy": "ClusterFirst",
    "schedulerName": "default-scheduler",
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "protocol": "TCP",
    "scheme": "HTTP",
    "path": "/",
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
    "apiVersion": "v1",
    "divisor": "0",
    "defaultMode": 0o644,
    "expirationSeconds": 3600,
    "volumeMode": "Filesystem",
    **dict.fromkeys(("readOnly", "hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty"), False),
    **dict.fromkeys(("initialDelaySeconds", "hostPort"), 0),
}
# The keys of these maps are people's own, and mean something whatever their value.
_FREE_MAPS = ("nodeSelector", "matchLabels", "labels", "annotations")
_QUANTITY_MAPS = ("requests", "limits", "overhead")
# An empty one of these selects everything, and an absent one nothing.
_SELECTORS = ("labelSelector", "namespaceSelector")
# `kubectl rollout restart` adds this, and applying a manifest leaves it.
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def content_digest(template: wire.Template) -> str:
    spec = _without_defaults(msgspec.json.decode(template.spec))
    spec.pop("restartPolicy", None)
    if account := spec.pop("serviceAccount", None):
        spec.setdefault("serviceAccountName", account)
    annotations = {name: text for name, text in (template.metadata.annotations or {}).items() if name != _RESTARTED_AT}
    content = msgspec.json.encode([template.metadata.labels or {}, annotations, spec], order="sorted")
    return hashlib.blake2b(content, digest_size=10).hexdigest()


def _without_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            if name in _QUANTITY_MAPS:
                value = {resource: _amount(quantity) for resource, quantity in value.items()}
            elif name not in _FREE_MAPS:
                value = _without_defaults(value)
            if not value and name not in _SELECTORS:
                continue
        elif isinstance(value, list):
            value = [_without_defaults(item) if isinstance(item, dict) else item for item in value]
            if not value:
                continue
        elif value is None or value == "" or value == _DEFAULTS.get(name):
            continue
        elif name in ("sizeLimit", "divisor"):
            value = _amount(value)
        elif name == "imagePullPolicy" and value == _usual_pull_policy(str(fields.get("image", ""))):
            continue
        kept[name] = value
    return kept


def _amount(quantity: Any) -> str:
    """The server rewrites 0.5 as 500m, and 1024Mi as 1Gi."""
    try:
        return str(shapes.quantity(quantity).normalize())
    except ValueError:
        return str(quantity)


def _usual_pull_policy(image: str) -> str:
    name, _, digest = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"
