"""Schemathesis sends every operation of the OpenAPI schema what it allows and what it does not."""

import os
import re

import pytest
import schemathesis
from django.core import signals
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from django.urls import resolve
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from placement.services.accounts import tokens
from tests.support.tenants import taken_back

MODES = list(schemathesis.GenerationMode)
# Boundary values are always tried. Random ones take minutes: RANDOM_CASES=50 pytest tests/dashboard/test_fuzzing.py
RANDOM_CASES = int(os.environ.get("RANDOM_CASES", 0))


@pytest.fixture
def application():
    """As Django's test client does, it keeps the connection that holds the test's transaction."""
    for signal in (signals.request_started, signals.request_finished):
        signal.disconnect(close_old_connections)
    yield get_wsgi_application()
    for signal in (signals.request_started, signals.request_finished):
        signal.connect(close_old_connections)


def test_no_request_gets_a_server_error(tenants, application, admin):
    headers = {"Authorization": f"Bearer {tokens.create(admin, 'fuzzer')}"}
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/", application, headers=headers)
    addresses, statuses = tenants[0].addresses(), set()

    def ask(case):
        real = resolve(addresses[resolve(re.sub(r"{\w+}", "1", case.path)).url_name]).kwargs
        # A random id is nearly always unknown, and a request with a body would end before that is read.
        if real and case.operation.body:
            case.path_parameters = dict.fromkeys(re.findall(r"{(\w+)}", case.path), real["pk"])
        with taken_back():
            reply = case.call(headers=headers)
        assert reply.status_code < 500, case.as_curl_command()
        if case.meta.generation.mode.is_positive:
            assert "Unknown parameter" not in reply.text, case.as_curl_command()
        statuses.add(reply.status_code)

    for operation in (each.ok() for each in schema.get_all_operations()):
        generation = schema.config.generation_for(operation=operation)
        for case in schema.iter_coverage_cases(operation, generation_modes=MODES, generation_config=generation):
            # One class pages every collection, so one collection is enough.
            if case.meta.phase.data.parameter not in ("page", "page_size") or case.path == "/api/v1/workloads/":
                ask(case)
        if RANDOM_CASES:
            search = settings(
                max_examples=RANDOM_CASES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
            )
            search(given(st.one_of(*map(operation.as_strategy, MODES)))(ask))()
    assert statuses >= {200, 201, 202, 400, 404, 405}
