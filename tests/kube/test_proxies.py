import pytest
from urllib3.util import parse_url

from placement.kube.proxies import proxy_for

pytestmark = pytest.mark.usefixtures("no_proxy_variables")


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("api.example.com", "", True),
        ("localhost:6443", "", False),
        ("127.0.0.2", "", False),
        ("[::1]:6443", "", False),
        ("api.example.com", "*", False),
        ("api.example.com", "other.com, Example.com", False),
        ("api.example.com", "ample.com", True),
        ("api.example.com", ".example.com", False),
        ("api.example.com", "*.example.com", False),
        ("example.com", ".example.com", True),
        ("example.com", "example.com:443", False),
        ("example.com:6443", "example.com:443", True),
        ("192.0.2.1", "192.0.2.0/24", False),
        ("192.0.2.1", "192.0.2.128/25,2.1", True),
        ("192.0.2.1:6443", "192.0.2.1:6443", False),
        ("[2001:db8::1]", "2001:db8::/32", False),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
    ],
)
def test_which_servers_are_exempt_from_the_environments_proxy(monkeypatch, server, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example.com:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    chosen = proxy_for(parse_url(f"https://{server}"), "")
    assert chosen == (parse_url("http://proxy.example.com:3128") if proxied else None)


def test_the_kubeconfig_comes_first_then_the_variable_in_capitals(monkeypatch):
    server = parse_url("https://api.example.com")
    chosen = []
    for variable in ("HTTP_PROXY", "ALL_PROXY", "https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(variable, f"http://proxy.example.com:{len(chosen) + 1}")
        proxy = proxy_for(server, "")
        chosen.append(proxy and proxy.port)
    assert chosen == [None, None, 3, 4]
    monkeypatch.setenv("NO_PROXY", "*")
    assert proxy_for(server, "http://proxy.example.com:5").port == 5
