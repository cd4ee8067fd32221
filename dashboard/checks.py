"""Faults in the settings that need not stop a process. `zonewise check` lists them, and each worker logs them."""

import logging
import os
from difflib import get_close_matches
from typing import Any

from celery.signals import worker_init
from django.conf import settings
from django.core import checks

from dashboard import environment
from placement.services.monitoring import destinations

logger = logging.getLogger(__name__)

_TAG = "zonewise"
_PREFIX = "ZONEWISE_"


@checks.register(_TAG)
def notification_settings(**_: Any) -> list[checks.CheckMessage]:
    found: list[checks.CheckMessage] = [
        checks.Error(destination.fault, id="zonewise.E001")
        for destination in destinations.configured()
        if destination.fault
    ]
    if settings.NOTIFY_URLS and not settings.PUBLIC_URL:
        hint = "Set ZONEWISE_URL to the dashboard's address, such as https://zonewise.example.com."
        found.append(checks.Warning("Notifications will have no links.", hint, id="zonewise.W001"))
    return found


@checks.register(_TAG)
def mistyped_variables(**_: Any) -> list[checks.CheckMessage]:
    """Warns of variables that nearly match a setting's name.

    Others pass, because Kubernetes sets ZONEWISE_PORT and the like for a Service called zonewise.
    """
    known = [name.removeprefix(_PREFIX) for name in environment.known if name.startswith(_PREFIX)]
    warnings: list[checks.CheckMessage] = []
    for name in sorted(os.environ.keys() - environment.known):
        if not name.startswith(_PREFIX):
            continue
        similar = get_close_matches(name.removeprefix(_PREFIX), known, n=1, cutoff=0.75)
        if similar:
            hint = f"Did you mean {_PREFIX}{similar[0]}?"
            warnings.append(checks.Warning(f"{name} is not a setting, and has no effect.", hint, id="zonewise.W002"))
    return warnings


@worker_init.connect
def log_faults(**_: object) -> None:
    for fault in checks.run_checks(tags=[_TAG]):
        logger.log(fault.level, "%s", f"{fault.msg} {fault.hint or ''}".strip())
