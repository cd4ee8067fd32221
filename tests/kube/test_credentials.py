"""What one call of kubectl cannot show: credentials over time, deadlines, and the refusals that are Zonewise's own."""

import os
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
import urllib3
from kubernetes.config import incluster_config

from placement.kube.errors import BadConfig, Unauthorized, Unreachable
from placement.sandbox.processes import wait_for
from tests.kube.kubeconfigs import connect, plugin, printing, who, write
from tests.kube.servers import Authority

COUNT_RUNS = 'echo >> "$0.runs"; RUN=$(grep -c "" "$0.runs")\n'


@pytest.fixture
def as_user(gateway, tmp_path):
    return lambda user, **options: connect(write(tmp_path / "config", gateway.cluster, user), **options)


def name(connection):
    return who(connection)["username"]


def expiring_in(seconds):
    return printing(token="$RUN", expirationTimestamp=(datetime.now(UTC) + timedelta(seconds=seconds)).isoformat())


def test_a_token_file_is_followed_and_may_be_away_for_a_moment(as_user, tmp_path):
    file = tmp_path / "token"
    file.write_text("one\n")
    connection = as_user({"tokenFile": "token"})
    assert name(connection) == "Bearer one"
    file.write_text("two\n")
    assert name(connection) == "Bearer two"
    file.write_text("")
    assert name(connection) == "Bearer two"
    file.unlink()
    assert name(connection) == "Bearer two"


def test_a_plugins_credential_is_kept_to_its_last_minutes_by_all_threads_and_connections(as_user, tmp_path):
    user = plugin(tmp_path / "sign-in", COUNT_RUNS + expiring_in(240))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(name, [as_user(user)] * 4)) == ["Bearer 1"] * 4
    assert name(as_user(user)) == "Bearer 1"


def test_a_plugin_runs_again_when_its_credential_has_expired(as_user, tmp_path):
    connection = as_user(plugin(tmp_path / "sign-in", COUNT_RUNS + expiring_in(-1)))
    assert [name(connection), name(connection)] == ["Bearer 1", "Bearer 2"]


def test_a_plugin_runs_once_more_after_a_401(as_user, gateway, tmp_path):
    connection = as_user(plugin(tmp_path / "sign-in", COUNT_RUNS + printing(token="$RUN")))
    gateway.rejected = {"Bearer 1"}
    assert [name(connection), name(connection)] == ["Bearer 2"] * 2
    gateway.rejected = {"Bearer 2", "Bearer 3"}
    with pytest.raises(Unauthorized):
        name(connection)


def test_a_plugins_new_certificate_is_presented(as_user, authority, tmp_path):
    def issue(holder):
        file = authority.issue(holder)
        pair = {"clientCertificateData": file.read_text(), "clientKeyData": file.with_suffix(".key").read_text()}
        return plugin(tmp_path / "sign-in", printing(**pair, expirationTimestamp="2020-01-01T00:00:00Z"))

    connection = as_user(issue("ana"))
    assert name(connection) == "ana"
    issue("bo")
    assert name(connection) == "bo"


def test_a_plugin_that_fails_is_quoted_without_secrets_and_nothing_is_sent(as_user, gateway, tmp_path):
    script = 'echo "No session for $PROFILE: $* $API_KEY eyJhush.hush.hush refresh_token=hush" >&2; echo hush; exit 1'
    env = [{"name": "PROFILE", "value": "production"}, {"name": "API_KEY", "value": "hush-1"}]
    user = plugin(tmp_path / "sign-in", script, env=env, args=["--client-secret=hush-2", "--password", "hush-3"])
    with pytest.raises(BadConfig, match="No session for production") as raised:
        name(as_user(user))
    assert ("hush" in str(raised.value), gateway.callers) == (False, [])


def test_a_plugin_that_hangs_is_ended_with_its_children(as_user, tmp_path):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    user = plugin(tmp_path / "sign-in", f"echo 'Open your browser.' >&2; sleep 20 > {tmp_path / 'held'} & wait")
    with pytest.raises(BadConfig, match=r"did not finish within 2 s. Open your browser."):
        name(as_user(user, timeout=2))

    def child_has_ended():
        with suppress(BlockingIOError):
            return os.read(held, 1) == b""

    wait_for(child_has_ended, "the plugin's child to end", timeout=10)
    os.close(held)


def test_an_older_clusters_authority_passes_where_python_is_strict_and_a_wrong_one_does_not(
    gateway, authority, tmp_path, monkeypatch
):
    def strictly(make_context):
        def make(*arguments, **options):
            context = make_context(*arguments, **options)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            return context

        return make

    # These are the defaults from Python 3.13.
    monkeypatch.setattr(ssl, "create_default_context", strictly(ssl.create_default_context))
    monkeypatch.setattr(urllib3.connection, "create_urllib3_context", strictly(urllib3.util.create_urllib3_context))
    with pytest.raises(urllib3.exceptions.SSLError, match="Authority Key Identifier"):
        urllib3.PoolManager(ca_certs=authority.file, retries=False).request("GET", gateway.url)
    assert name(connect(write(tmp_path / "config", gateway.cluster, {"token": "t"}))) == "Bearer t"

    (tmp_path / "other").mkdir()
    namesake = Authority(tmp_path / "other", authority.name)
    wrong = gateway.cluster | {"certificate-authority": str(namesake.file)}
    with pytest.raises(Unreachable, match="certificate verify failed"):
        name(connect(write(tmp_path / "config", wrong, {"token": "t"})))


@pytest.mark.parametrize(
    ("fields", "naming"),
    [
        ({"proxy-url": "socks5://ana:hush@{address}"}, "proxy-url is a SOCKS proxy"),
        ({"proxy-url": "http://ana:hush@{address}:port"}, "proxy-url is not a valid URL"),
        ({"server": "https://ana:hush@{address}"}, "server holds a user name"),
        ({"server": "{address}"}, "server must begin with https://"),
    ],
)
def test_an_address_that_cannot_be_used_is_refused_by_name(gateway, tmp_path, fields, naming):
    cluster = gateway.cluster | {field: value.format(address=gateway.address) for field, value in fields.items()}
    with pytest.raises(BadConfig, match=naming) as raised:
        connect(write(tmp_path / "config", cluster, {"token": "t"}))
    assert "hush" not in str(raised.value)


@pytest.mark.parametrize(
    ("status", "read"),
    [
        (200, lambda connection: connection.get("/")),
        (500, lambda connection: connection.get("/")),
        (200, lambda connection: list(connection.lines("/", {"watch": "true", "timeoutSeconds": 1}))),
    ],
    ids=["answer", "refusal", "watch"],
)
def test_an_answer_that_trickles_has_a_deadline(tmp_path, no_proxy_variables, status, read):
    done = threading.Event()

    def trickle(listener):
        with listener.accept()[0] as client, suppress(OSError):
            client.sendall(f"HTTP/1.1 {status} Slow\r\nContent-Length: 1000\r\n\r\n".encode())
            for _ in range(500):
                client.sendall(b" ")
                if done.wait(0.01):
                    return

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        pool.submit(trickle, listener)
        cluster = {"server": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        with pytest.raises(Unreachable, match=r"took too long|did not answer"):
            read(connect(write(tmp_path / "config", cluster, {}), timeout=0.25))
        done.set()


def test_a_pod_uses_its_service_account(gateway, authority, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("of-the-pod\n")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(authority.file))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(gateway.server_port))
    assert name(connect("")) == "Bearer of-the-pod"
    monkeypatch.delenv("KUBERNETES_SERVICE_PORT")
    with pytest.raises(BadConfig, match="KUBERNETES_SERVICE_PORT"):
        connect("")
