"""Each kubeconfig makes Zonewise the same user of the same server as it makes kubectl, or both refuse it.

Every secret here, other than the sandbox's tokens, holds the word "hush".
"""

import base64
import json
import os
import subprocess
import traceback
from contextlib import closing
from pathlib import Path

import pytest

from placement.kube.errors import KubeError
from placement.models import Cluster
from placement.services.mirroring import clusters, sync
from tests.kube.kubeconfigs import V1, connect, plugin, printing, who, write
from tests.kube.servers import REVIEWS, Authority, Tunnel, id_token


def encoded(file):
    return base64.b64encode(file.read_bytes()).decode()


class Both:
    def __init__(self, sandbox, folder):
        plane = self.plane = sandbox.control_plane
        self.folder = folder
        self.authority = plane.folder / "certs" / "apiserver.crt"
        self.server = f"https://127.0.0.1:{plane.port}"
        self.cluster = {"server": self.server, "certificate-authority": str(self.authority)}
        self.admin = {"token": plane.token}

    def file(self, cluster=None, user=None):
        return write(self.folder / "config", cluster or self.cluster, user or self.admin)

    def kubectl(self, kubeconfig):
        command = [self.plane.programs["kubectl"], "auth", "whoami", "-o", "json"]
        env = os.environ | {"KUBECONFIG": kubeconfig, "HOME": str(self.folder)}
        return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)

    def agree(self, kubeconfig):
        """Returns who both of them are."""
        ours = who(connect(kubeconfig))
        theirs = self.kubectl(kubeconfig)
        assert theirs.returncode == 0, theirs.stderr
        assert ours == json.loads(theirs.stdout)["status"]["userInfo"]
        return ours

    def name(self, cluster=None, user=None):
        return self.agree(self.file(cluster, user))["username"]

    def refuse(self, kubeconfig, naming):
        with pytest.raises(KubeError, match=naming) as raised:
            who(connect(kubeconfig))
        told = "".join(traceback.format_exception(raised.value, limit=0))
        assert "hush" not in told
        assert self.plane.token not in told
        assert self.kubectl(kubeconfig).returncode == 1


@pytest.fixture
def both(sandbox, tmp_path, no_proxy_variables):
    return Both(sandbox, tmp_path)


def joined(*paths):
    return os.pathsep.join(str(path) for path in paths)


def test_of_several_files_the_first_wins(both, gateway, tmp_path):
    dev = write(tmp_path / "dev", both.cluster, both.admin, "dev")
    prod = write(tmp_path / "prod", gateway.cluster, {"token": "prod"}, "prod")
    assert both.agree(joined(dev, prod))["username"] == "admin"
    assert both.agree(joined(prod, dev))["username"] == "Bearer prod"

    (tmp_path / "empty").touch()
    undecided = write(tmp_path / "undecided", gateway.cluster, {"token": "other"}, "other", current=False)
    assert both.agree(joined(tmp_path / "absent", "", tmp_path / "empty", undecided, dev, prod))["username"] == "admin"

    # An entry is taken whole, so the second file's `as` is not added to the first's user.
    namesake = write(tmp_path / "namesake", gateway.cluster, {"token": "second", "as": "second"}, "dev")
    assert both.agree(joined(dev, namesake))["username"] == "admin"


def test_a_path_is_relative_to_the_file_that_holds_it(both, tmp_path):
    pieces = {
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": both.server, "certificate-authority": "ca"}}],
        "users": [{"name": "u", "user": {"tokenFile": "token"}}],
    }
    for section, entries in pieces.items():
        (tmp_path / section).mkdir()
        (tmp_path / section / "config").write_text(json.dumps({section: entries, "current-context": "c"}, indent="\t"))
    (tmp_path / "clusters" / "ca").write_bytes(both.authority.read_bytes())
    (tmp_path / "users" / "token").write_text(both.plane.token)
    assert both.agree(joined(*(tmp_path / section / "config" for section in pieces)))["username"] == "admin"


def test_a_cluster_is_registered_by_the_first_current_context_and_keeps_one_that_is_pinned(
    both, gateway, tmp_path, transactional_db, admin
):
    dev = write(tmp_path / "dev", both.cluster, both.admin, "dev")
    prod = write(tmp_path / "prod", gateway.cluster, {"token": "prod"}, "prod")
    assert clusters.adopt(admin, joined(dev, prod)).context == "dev"
    pinned = Cluster.objects.create(name="pinned", kubeconfig=joined(prod, dev), context="dev")
    assert ("", "kube-system") in sync.fresh(pinned).namespaces


def test_a_broken_file_is_refused(both, tmp_path):
    good = Path(both.file(user={"token": "hush"})).read_text()
    for text, naming in [
        (good.replace("token: hush", "token: [hush"), "not a valid kubeconfig"),
        (good.replace("token: hush", "token: [hush]"), r"\$.token"),
        (good.replace("cluster: here", "cluster: gone"), "cluster 'gone'"),
        (good.replace("user: here", "user: gone"), "user 'gone'"),
        (good + "- {name: here, user: {}}\n", "two of its users"),
        (good.replace("current-context: here", "current-context: gone"), "no context gone"),
    ]:
        (tmp_path / "broken").write_text(text)
        both.refuse(str(tmp_path / "broken"), naming)


def test_tokens_and_passwords(both, gateway, tmp_path):
    (tmp_path / "token").write_text(f" {both.plane.token}\n")
    assert both.name(user={"tokenFile": "token"}) == "admin"
    assert both.name(user={"tokenFile": "token", "token": "outdated"}) == "admin"
    assert both.name(user={"tokenFile": "absent", **both.admin}) == "admin"
    assert both.name(gateway.cluster, {"username": "ana", "password": "pässword"}) == "Basic YW5hOnDDpHNzd29yZA=="
    (tmp_path / "lines").write_text("hush\nhush\n")
    for user, naming in [
        ({"tokenFile": "absent-hush"}, "tokenFile"),
        ({"tokenFile": "lines"}, "tokenFile"),
        ({"token": "hush\n"}, "token holds a line break"),
        ({"token": "hush"}, "401"),
        ({**both.admin, "username": "ana", "password": "hush"}, "username"),
    ]:
        both.refuse(both.file(user=user), naming)


def test_client_certificates(both, gateway, authority, tmp_path):
    certificate = authority.issue("ana")
    authority.issue("bo")
    files = {"client-certificate": "ana.crt", "client-key": "ana.key"}
    data = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(tmp_path / "ana.key")}
    assert both.name(gateway.cluster, files) == both.name(gateway.cluster, data) == "ana"
    assert both.name(gateway.cluster, {**files, "token": "too"}) == "ana and Bearer too"
    for user, naming in [
        (files | data, "client-certificate-data"),
        ({"client-certificate": "ana.crt"}, "no client-key"),
        (files | {"client-key": "bo.key"}, "matching pair"),
        (data | {"client-key-data": "hush!"}, "client-key-data"),
    ]:
        both.refuse(both.file(gateway.cluster, user), naming)


def test_the_servers_certificate(both, tmp_path):
    server = {"server": both.server}
    data = {"certificate-authority-data": encoded(both.authority)}
    insecure = {"insecure-skip-tls-verify": True}
    for cluster in (server | data, server | insecure, both.cluster | {"tls-server-name": "kubernetes.default"}):
        assert both.name(cluster) == "admin"
    for cluster, naming in [
        (server, "certificate verify failed"),
        (server | {"certificate-authority": str(Authority(tmp_path, "other").file)}, "certificate verify failed"),
        (both.cluster | {"tls-server-name": "other.invalid"}, "other.invalid"),
        (both.cluster | data, "certificate-authority-data"),
        (both.cluster | insecure, "insecure-skip-tls-verify"),
        (server | {"certificate-authority": "absent"}, "certificate-authority"),
        (server | {"certificate-authority": "config"}, "certificate-authority"),
    ]:
        both.refuse(both.file(cluster), naming)


def test_a_servers_path_is_a_prefix(both, gateway):
    assert both.name(both.cluster | {"server": f"{both.server}/"}) == "admin"
    for path in ("/k8s/clusters/c-1", "/k8s/clusters/c-1/"):
        reached = both.agree(both.file(gateway.cluster | {"server": gateway.url + path}, {"token": "t"}))
        assert reached["groups"] == [f"/k8s/clusters/c-1{REVIEWS}"]


def test_impersonation(both):
    extra = {"example.com/reason": ["audit", "drill"]}
    user = {**both.admin, "as": "zoë", "as-uid": "7", "as-groups": ["one", "two, three"], "as-user-extra": extra}
    groups = ["one", "two, three", "system:authenticated"]
    assert both.agree(both.file(user=user)) == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}
    both.refuse(both.file(user={**both.admin, "as-groups": ["one"]}), "as-groups")


def test_auth_providers(both, gateway, authority):
    def oidc(token, refresh_token):
        config = {"idp-issuer-url": gateway.url, "idp-certificate-authority": str(authority.file), "client-id": "c"}
        config |= {"client-secret": "hush", "id-token": token, "refresh-token": refresh_token}
        return {"auth-provider": {"name": "oidc", "config": config}}

    valid, expired = id_token("ana", 3600), id_token("ana", -60)
    assert both.name(gateway.cluster, oidc(valid, "bad-hush")) == f"Bearer {valid}"
    assert both.name(gateway.cluster, oidc(expired, "good-hush")) == f"Bearer {gateway.renewed_token}"
    both.refuse(both.file(gateway.cluster, oidc(expired, "bad-hush")), "auth-provider: the provider answered")
    both.refuse(both.file(user={"auth-provider": {"name": "gcp", "config": {"access-token": "hush"}}}), "provider gcp")


def test_exec_plugins(both, gateway, authority, tmp_path):
    file = tmp_path / "bin" / "sign-in"
    assert both.name(user=plugin(file, printing(token=both.plane.token), command="./bin/sign-in")) == "admin"

    beta = {
        "apiVersion": f"{V1}beta1",
        "interactiveMode": None,
        "args": ["a b"],
        "env": [{"name": "WHO", "value": "c"}],
    }
    assert both.name(gateway.cluster, plugin(file, printing(f"{V1}beta1", token="$1-$WHO"), **beta)) == "Bearer a b-c"

    certificate = authority.issue("ana")
    pair = {"clientCertificateData": certificate.read_text(), "clientKeyData": (tmp_path / "ana.key").read_text()}
    assert both.name(gateway.cluster, plugin(file, printing(**pair), interactiveMode="IfAvailable")) == "ana"
    assert both.name(user=plugin(file, "exit 1") | both.admin) == "admin"

    working = printing(token=both.plane.token)
    for script, fields, naming in [
        ("echo 'Run login first.' >&2; exit 3", {}, "status 3. Run login first."),
        ("", {"command": "no-such-plugin", "installHint": "Get it from IT."}, "not found. Get it from IT."),
        ("echo hush", {}, "valid ExecCredential"),
        (printing(), {}, "neither a token"),
        (printing(f"{V1}beta1", token="hush"), {}, "apiVersion"),
        (working, {"apiVersion": f"{V1}alpha1"}, "apiVersion"),
        (working, {"interactiveMode": "Always"}, "interactiveMode"),
    ]:
        both.refuse(both.file(user=plugin(file, script, **fields)), naming)


@pytest.mark.parametrize("provide", [True, False])
def test_a_plugin_is_told_the_same(both, tmp_path, provide):
    script = f'echo $KUBERNETES_EXEC_INFO >> "$0.told"\n{printing(token=both.plane.token)}'
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "prod"}}]
    cluster = both.cluster | {"tls-server-name": "kubernetes", "extensions": extensions}
    both.name(cluster, plugin(tmp_path / "sign-in", script, provideClusterInfo=provide))
    ours, theirs = map(json.loads, (tmp_path / "sign-in.told").read_text().splitlines())
    assert (ours, "cluster" in ours["spec"]) == (theirs, provide)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_with_a_password(both, gateway, authority, scheme):
    with closing(Tunnel(gateway.server_port, authority if scheme == "https" else None)) as tunnel:
        cluster = gateway.cluster | {"proxy-url": f"{scheme}://ana:p%40ss-hush@{tunnel.address}"}
        assert both.name(cluster, {"token": "t"}) == "Bearer t"
        assert tunnel.asked_for == [gateway.address] * 2
        both.refuse(both.file(cluster | {"proxy-url": f"{scheme}://ana:hush@{tunnel.address}"}), "proxy.*407")
        both.refuse(both.file(cluster | {"proxy-url": f"ftp://ana:hush@{tunnel.address}"}), "proxy-url")


def test_the_environments_proxy_is_not_used_for_loopback(both, monkeypatch):
    with closing(Tunnel(both.plane.port)) as tunnel:
        monkeypatch.setenv("HTTPS_PROXY", f"http://{tunnel.address}")
        assert (both.name(), tunnel.asked_for) == ("admin", [])
