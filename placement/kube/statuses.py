"""Turns the Status with which an API server refuses a call into one of our errors.

The code, details and causes decide. Where they cannot, the first words of the message do, which the server writes
itself: an object's name and a webhook's text come only after them. Nothing is searched for inside a message.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from placement.kube import envelopes, errors, protobuf
from placement.kube.numbering import numbered

_BY_CODE: dict[int, type[errors.KubeError]] = {
    401: errors.Unauthorized,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    410: errors.Expired,
    429: errors.TooManyRequests,
    502: errors.Unreachable,
    503: errors.Unreachable,
    504: errors.Unreachable,
}
# A webhook chooses every field of its denial, so it can send those of any other error.
_WEBHOOK_DENIAL = 'admission webhook "'
_WEBHOOK_FAILURE = 'failed calling webhook "'
# A quota's or Pod Security's refusal has the same fields as the authorizer's.
_AUTHORIZER_DENIAL = re.compile(r'(\S+ ("[^"]*" )?is )?forbidden: User "')
# It has no reason and no details, just like a timeout in etcd.
_BUDGET_OVERLAP = "This pod has more than one PodDisruptionBudget"


@numbered(reason=1, message=2, field=3)
class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""
    field: str = ""


@numbered(kind=3, causes=4)
class _Details(msgspec.Struct):
    kind: str = ""
    causes: list[_Cause] | None = None


@numbered(message=3, details=5, code=6)
class _Status(msgspec.Struct):
    message: str = ""
    details: _Details | None = None
    code: int = 0


def status_document(body: bytes) -> dict[str, Any]:
    """The object in an answer's body, which is empty if there is none, as in a gateway's error page."""
    try:
        found = protobuf.document(envelopes.content(body), _Status) if envelopes.is_protobuf(body) else json.loads(body)
    except (ValueError, msgspec.DecodeError):
        return {}
    return found if isinstance(found, dict) else {}


def error_from_status(code: int, status: Mapping[str, Any]) -> errors.KubeError:
    try:
        refusal = msgspec.convert(status, _Status)
    except msgspec.ValidationError:
        # A gateway's JSON need not be a Status.
        refusal = _Status()
    details = refusal.details or _Details()
    causes = details.causes or []
    error_type = _error_type(code, refusal.message, causes)
    if error_type is errors.Unauthorized:
        return errors.Unauthorized("The cluster rejected the credentials (401): the token may have expired.", code)
    message = refusal.message or f"The cluster answered with status {code}."
    error = error_type(message, code, tuple(cause.reason for cause in causes))
    error.resource = details.kind
    error.fields = tuple(cause.field for cause in causes if cause.field)
    return error


def _error_type(code: int, message: str, causes: list[_Cause]) -> type[errors.KubeError]:
    if message.startswith(_WEBHOOK_DENIAL):
        return errors.WebhookDenied
    if code == 403 and not causes and _AUTHORIZER_DENIAL.match(message):
        return errors.MissingPermission
    if code == 500 and causes and causes[0].message.startswith(_WEBHOOK_FAILURE):
        return errors.WebhookFailed
    if code == 500 and message.startswith(_BUDGET_OVERLAP):
        return errors.BudgetOverlap
    return _BY_CODE.get(code, errors.KubeError)
