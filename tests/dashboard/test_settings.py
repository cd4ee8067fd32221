import os
import re
import runpy
from importlib.util import find_spec

import pytest
from django.core.checks import run_checks
from django.core.exceptions import ImproperlyConfigured

OIDC = {
    "ZONEWISE_OIDC_ISSUER": "https://id.example.com",
    "ZONEWISE_OIDC_CLIENT_ID": "z",
    "ZONEWISE_OIDC_GROUPS": "a=admin",
}
PRODUCTION = {
    "DATABASE_URL": "postgres://zonewise:hunter2@127.0.0.1:1/zonewise",
    "REDIS_URL": "redis://127.0.0.1:1/0",
    "SECRET_KEY": "0123456789abcdef" * 4,
    "ZONEWISE_URL": "https://zonewise.example.com",
}


@pytest.fixture
def load(monkeypatch):
    def with_variables(**variables):
        monkeypatch.setattr(os, "environ", os.environ.copy() | variables)
        return runpy.run_path(find_spec("dashboard.settings").origin)

    return with_variables


def test_the_deployment_check_is_clean_with_production_settings(product):
    product.env |= PRODUCTION | OIDC | {"ZONEWISE_NOTIFY": "https://127.0.0.1:1/hook"}
    result = product.run("check", "--deploy", "--fail-level", "DEBUG")
    assert (result.stdout, result.stderr) == ("System check identified no issues (0 silenced).\n", "")


@pytest.mark.parametrize(
    ("variables", "fix"),
    [
        ({"ZONEWISE_API_RATE": "100/min"}, "whole number of requests a minute"),
        ({"ZONEWISE_NOTIFY_AFTER": "15m"}, "whole number of seconds"),
        ({"ZONEWISE_LEASE": "0"}, "above 0"),
        ({"ZONEWISE_HTTPS": "ture"}, "true or false"),
        ({"ZONEWISE_PROXIES": "1"}, "ZONEWISE_HTTPS=true"),
        ({"ZONEWISE_LOG_FORMAT": "xml"}, "one of text, json"),
        ({"ZONEWISE_LOG_LEVEL": "loud"}, "one of debug"),
        ({"ZONEWISE_URL": "zonewise.example.com"}, "such as https://"),
        ({"ZONEWISE_URL": "https://example.com/zonewise"}, "end after the host"),
        ({"ALLOWED_HOSTS": "https://example.com"}, "no scheme or port"),
        ({"DATABASE_URL": "mysql://z:hunter2@db/z"}, "such as postgres://"),
        ({"DATABASE_URL": "postgres://z:hunter2/x@db/z"}, "percent-encoded"),
        ({"DATABASE_URL": "postgres://z:hunter2@db/z"}, "openssl rand"),
        ({"REDIS_URL": "redis://:hunter2@host:port"}, "such as redis://"),
        ({"REDIS_URL": "rediss://:hunter2@host?ssl_cert_reqs=yes"}, "required or none"),
        ({"REDIS_URL": "rediss://:hunter2@host?ssl_ca_certs=/no/such.pem"}, "/no/such.pem, which is not a file"),
        ({"ALLOWED_HOSTS": "[fd00::5]:8470"}, "no scheme or port"),
        ({"ZONEWISE_ASSUME_HTTPS": "true", "ZONEWISE_URL": "http://example.com"}, "https://"),
        ({"ZONEWISE_OIDC_ONLY": "true"}, "ZONEWISE_OIDC_ISSUER must be set"),
        (OIDC | {"ZONEWISE_OIDC_CLIENT_ID": ""}, "ZONEWISE_OIDC_CLIENT_ID must be set"),
        (OIDC | {"ZONEWISE_OIDC_GROUPS": ""}, "platform=admin"),
        (OIDC | {"ZONEWISE_OIDC_GROUPS": "a=owner"}, "The roles are"),
        (OIDC | {"ZONEWISE_OIDC_GROUPS": "a=viewer,b=admin"}, "semicolons"),
        (OIDC | {"ZONEWISE_OIDC_GROUPS": "a=admin:prod/"}, "CLUSTER/NAMESPACE"),
        (OIDC | {"ZONEWISE_OIDC_ISSUER": "http://id.example.com"}, "start with https://"),
    ],
)
def test_a_bad_setting_is_reported_with_its_fix_and_without_its_password(load, variables, fix):
    with pytest.raises(ImproperlyConfigured, match=re.escape(fix)) as raised:
        load(**variables)
    assert "hunter2" not in str(raised.value)


def test_the_public_address_sets_the_host_and_https(load):
    loaded = load(ZONEWISE_URL="https://Zonewise.example.com:8443/", ZONEWISE_API_RATE="", SECRET_KEY="$literal")
    assert (loaded["ALLOWED_HOSTS"][-1], loaded["SECURE_SSL_REDIRECT"]) == ("zonewise.example.com", True)
    assert (loaded["API_REQUESTS_A_MINUTE"], loaded["SECRET_KEY"]) == (3000, "$literal")


def test_group_names_may_hold_spaces_commas_and_equals_signs(load):
    groups = "Site Ops = admin; cn=admin,ou=teams=viewer:prod\n/shop=operator:*/shop;"
    assert load(**OIDC | {"ZONEWISE_OIDC_GROUPS": groups})["OIDC_GROUP_GRANTS"] == [
        ("Site Ops", "admin", "", ""),
        ("cn=admin,ou=teams", "viewer", "prod", ""),
        ("/shop", "operator", "", "shop"),
    ]


def test_the_check_finds_a_mistyped_variable_and_a_bad_destination(monkeypatch, settings):
    for name in ("ZONEWISE_NOTIFI", "ZONEWISE_PORT", "ZONEWISE_SERVICE_HOST", "ZONEWISE_TOOLS", "ZONEWISE_WEB_PORT"):
        monkeypatch.setenv(name, "x")
    settings.NOTIFY_URLS = "https://127.0.0.1:1/hook, slak://hunter2"
    found = sorted(map(str, run_checks(tags=["zonewise"])))
    for fault, expected in zip(found, ("Entry 2 of", "Set ZONEWISE_URL", "Did you mean ZONEWISE_NOTIFY?"), strict=True):
        assert (expected in fault, "hunter2" in fault) == (True, False)
