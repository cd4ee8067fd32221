import json
import logging

import pytest

from dashboard.logs import JsonFormatter, TextFormatter
from placement.services.accounts import tokens

SECRET = "s3cretS3cretS3cret"


def record(message, **more):
    return logging.makeLogRecord({"name": "test", "levelname": "ERROR", "msg": "%s", "args": (message,), **more})


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
@pytest.mark.parametrize(
    "text",
    [
        f"Cannot connect to redis://:{SECRET}@redis:6379/0",
        f"postgres://zonewise:a@{SECRET}@db/zonewise",
        f"headers: Authorization: Bearer {SECRET}",
        f"GET /sign-in/zw_{SECRET}{SECRET}/",
        f"/callback/?state=1&code={SECRET}",
        f"host=db password={SECRET}",
        f"token eyJhbGci.{SECRET}.abc",
        f"Posting to https://example.com/hook/{SECRET} failed",
    ],
)
def test_credentials_are_taken_out_of_messages_details_and_tracebacks(settings, formatter, text):
    settings.NOTIFY_URLS = f"https://example.com/hook/{SECRET}, https://example.com/other"
    line = formatter.format(record(text, details={"path": text}, exc_info=(ValueError, ValueError(text), None)))
    assert (SECRET in line, line.count("[hidden]") >= 2) == (False, True)


def test_a_message_cannot_pass_for_a_line_of_its_own():
    forged = record("x\n2030-01-01 ERROR \x1b[2J")
    assert TextFormatter().format(forged).endswith("x\n    2030-01-01 ERROR \N{REPLACEMENT CHARACTER}[2J")
    (line,) = JsonFormatter().format(forged).splitlines()
    assert json.loads(line)["message"] == forged.getMessage()


def test_requests_sign_ins_and_audit_rows_are_logged_with_fields(
    db, client, admin, caplog, django_capture_on_commit_callbacks
):
    for name in ("dashboard", "placement"):
        caplog.set_level(logging.DEBUG, name)
    with django_capture_on_commit_callbacks(execute=True):
        secret = tokens.create_link(admin, "ana")
    client.get(f"/sign-in/{secret}/?next=/account/")
    added, signed_in, request = (json.loads(JsonFormatter().format(each)) for each in caplog.records)
    assert (added["actor"], added["action"], added["level"]) == ("tester", "add-user", "info")
    assert (signed_in["user"], signed_in["way"], signed_in["address"]) == ("ana", "link", "127.0.0.1")
    assert (request["method"], request["path"], request["status"]) == ("GET", "/sign-in/[hidden]/", 302)
