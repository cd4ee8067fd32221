"""The Helm chart: linted, dry-run and installed in the sandbox, with its containers' commands run as processes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import requests
import yaml

from placement.engine.cluster.objects import Key
from placement.sandbox.processes import free_port, wait_for
from placement.services.reports import drills
from tests.production.containers import compose_services, on_loopback, passes
from tests.support.accounts import CHART, await_binding, rules_for_custom_owner, rules_of, token_of
from tests.support.actions import findings
from tests.support.product import http

COMPONENTS = ("web", "worker", "beat")
LEAST = {"image": {"repository": "registry.example.com/zonewise"}}
MOST = {
    "image": {"repository": "registry.example.com/zonewise", "tag": "1", "pullSecrets": ["pull"]},
    "allowedHosts": ["other.example.com"],
    "env": {"ZONEWISE_HISTORY_DAYS": 7, "ZONEWISE_HSTS_SECONDS": 31536000, "ZONEWISE_OIDC_ONLY": False},
    "extraEnv": [{"name": "DATABASE_URL", "valueFrom": {"secretKeyRef": {"name": "database", "key": "uri"}}}],
    "envFrom": [{"configMapRef": {"name": "more"}}],
    "kubeconfigSecret": "kubeconfigs",
    "rbac": {"access": "read-write", "customOwners": [{"group": "apps.kruise.io", "resource": "clonesets"}]},
    "serviceAccount": {"name": "own", "annotations": {"example.com/role": "zonewise"}},
    "spread": {"zones": "soft"},
    "service": {"port": 8080, "ipFamilyPolicy": "PreferDualStack", "annotations": {"example.com/internal": "true"}},
    "ingress": {"enabled": True, "className": "nginx", "host": "zonewise.example.com", "tlsSecret": "tls"},
    "podAnnotations": {"example.com/scrape": "true"},
    "podLabels": {"team": "platform"},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
    "priorityClassName": "system-cluster-critical",
    "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
}
# The client looks for a pod's token at a fixed path, where a test must not write.
MOUNT_TOKEN = """
import os
from kubernetes.config import incluster_config
incluster_config.SERVICE_TOKEN_FILENAME = os.environ["TOKEN_FILE"]
incluster_config.SERVICE_CERT_FILENAME = os.environ["CA_FILE"]
"""


@pytest.fixture
def helm(programs, tmp_path):
    def run(*arguments, values=None, status=0, kubeconfig=os.devnull):
        more = [] if values is None else ["--values", "-"]
        env = {"HOME": str(tmp_path), "KUBECONFIG": str(kubeconfig)}
        command = [programs["helm"], *arguments, *more]
        result = subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stderr if status else result.stdout

    return run


def rendered(helm, values, namespace="zonewise"):
    return list(filter(None, yaml.safe_load_all(helm("template", "zonewise", CHART, "-n", namespace, values=values))))


def pod_specs(manifests):
    found = (each for each in manifests if each["kind"] in ("Deployment", "Job"))
    return {each["metadata"]["name"].removeprefix("zonewise-"): each["spec"]["template"]["spec"] for each in found}


def test_the_role_may_create_pods_only_on_request(helm):
    def rules(**rbac):
        manifests = rendered(helm, LEAST | {"rbac": {"access": "read-write", **rbac}})
        return next(manifest["rules"] for manifest in manifests if manifest["kind"] == "ClusterRole")

    assert rules(dryRunPods=True) == [*rules(), {"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}]


@pytest.mark.parametrize("values", [LEAST, MOST], ids=["least", "most"])
def test_it_lints_and_passes_a_server_side_dry_run_as_restricted_pods(helm, world, tmp_path, values):
    assert "WARNING" not in helm("lint", "--strict", CHART, values=values)
    namespace = world.namespace(**{"pod-security.kubernetes.io/warn": "restricted"})
    file = tmp_path / "manifests.yaml"

    def dry_run(chosen):
        file.write_text(yaml.safe_dump_all(rendered(helm, chosen, namespace)))
        return world.kubectl("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", file)

    assert dry_run(values).count(b"created (server dry run)") == (12 if "ingress" in values else 11)
    with pytest.raises(subprocess.CalledProcessError) as as_root:
        dry_run(values | {"podSecurityContext": {"runAsUser": 0}})
    assert b"would violate PodSecurity" in as_root.value.stderr


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"image": {"repository": ""}}, "image.repository is needed"),
        ({"rbac": {"access": "admin"}}, "read-write"),
        ({"rbac": {"dryRunPods": True}}, "needs rbac.access=read-write"),
        ({"rbac": {"customOwners": [{"group": "", "resource": "secrets"}]}}, "group"),
        ({"workers": {"replicas": 3}}, "workers"),
        ({"url": "zonewise.example.com"}, "url"),
        ({"ingress": {"enabled": True}}, "ingress.host is needed"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name is needed"),
        ({"env": {"ALLOWED_HOSTS": "x"}}, "Use allowedHosts"),
        ({"tlsAtLoadBalancer": True}, "tlsAtLoadBalancer needs"),
    ],
)
def test_a_bad_value_is_named(helm, values, said):
    assert said in helm("template", "zonewise", CHART, values=LEAST | values, status=1)


def test_custom_owners_may_be_read_and_no_more(helm):
    def rules(values):
        return next(found["rules"] for found in rendered(helm, values) if found["kind"] == "ClusterRole")

    custom = {"rbac": {"customOwners": [{"group": "apps.kruise.io", "resource": "clonesets"}]}}
    assert rules(LEAST | custom) == rules(LEAST) + rules_for_custom_owner("apps.kruise.io", "clonesets")


def test_it_runs_the_same_commands_as_compose(helm, programs, tmp_path):
    specs, services = pod_specs(rendered(helm, LEAST)), compose_services(programs["docker-compose"], tmp_path)
    for name in COMPONENTS:
        assert specs[name]["containers"][0]["command"] == services[name]["command"]
        assert specs[name]["initContainers"][0]["command"] == services["migrate"]["command"]


@pytest.fixture
def release(helm, world):
    """Without the hook that registers the cluster, which no stand-in kubelet would run to its end."""
    where = {"kubeconfig": world.sandbox.kubeconfig}

    def install(values):
        return helm("upgrade", "--install", "zonewise", CHART, "-n", world.ns, "--no-hooks", values=values, **where)

    yield install
    helm("uninstall", "zonewise", "-n", world.ns, **where)


def test_an_installed_release_outlives_any_zone_and_an_upgrade_changes_its_role(release, world, cluster, admin):
    world.nodes()
    assert "can only read this cluster" in release(LEAST)
    keys = [Key(world.ns, "Deployment", f"zonewise-{name}") for name in COMPONENTS]
    wait_for(lambda: all(world.get(key)["status"].get("availableReplicas") == 2 for key in keys), "the release's pods")
    wait_for(
        lambda: all(each["status"]["disruptionsAllowed"] for each in world.api.items("PodDisruptionBudget", world.ns)),
        "its budgets",
    )
    assert [each.message for key in keys for each in findings(cluster, key).values() if each.severity != "info"] == []
    for zone in "abc":
        losses = drills.totals(drills.drill(admin, cluster, [zone]))
        assert (losses["goes_dark"], losses["pending"]) == (0, 0)

    def bound_rules():
        bindings = world.api.items("ClusterRoleBinding")
        ours = [each for each in bindings if any(one.get("namespace") == world.ns for one in each.get("subjects", ()))]
        return [world.api.get("ClusterRole", "", each["roleRef"]["name"])["rules"] for each in ours]

    assert bound_rules() == [rules_of("read-only")]
    release(LEAST | {"rbac": {"access": "read-write"}})
    assert bound_rules() == [rules_of("read-write")]


def environment_of(container, secret, pod_ip="127.0.0.1"):
    """As a kubelet would put it together."""
    found = dict(secret)
    for each in container["env"]:
        source = each.get("valueFrom", {})
        if "secretKeyRef" in source:
            found[each["name"]] = secret[source["secretKeyRef"]["key"]]
        else:
            found[each["name"]] = pod_ip if "fieldRef" in source else each["value"]
    return {name: value.replace("$(POD_IP)", found["POD_IP"]) for name, value in found.items()}


def test_its_containers_migrate_at_once_register_the_cluster_and_poll_it(
    helm, release, world, services, product, tmp_path
):
    values = LEAST | {"ingress": MOST["ingress"], "env": MOST["env"]}
    release(values)
    await_binding(world.api, world.ns, "zonewise")
    plane, port, secret = world.sandbox.control_plane, free_port(), services.environment()
    (tmp_path / "token").write_text(token_of(world.api, world.ns, "zonewise"))
    (tmp_path / "sitecustomize.py").write_text(MOUNT_TOKEN)
    in_cluster = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])),
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(plane.port),
        "TOKEN_FILE": str(tmp_path / "token"),
        "CA_FILE": str(plane.folder / "certs" / "apiserver.crt"),
    }
    specs, environments = pod_specs(rendered(helm, values, world.ns)), {}

    def start(name, container):
        own = tmp_path / name
        own.mkdir(exist_ok=True)
        given = environment_of(container, secret)
        environments[name] = in_cluster | {key: value.replace("/tmp", str(own)) for key, value in given.items()}
        product.processes.start(name, on_loopback(container["command"], port), environments[name])

    def ended(name):
        return product.processes.running.pop(name).wait(120)

    services.stop_postgres()
    try:
        for name in ("web", "worker"):
            start(name, specs[name]["initContainers"][0])
        for name in ("web", "worker"):
            product.output(name, "Waiting for the database")
    finally:
        services.start_postgres()
    assert [ended("web"), ended("worker")] == [0, 0]

    containers = {name: spec["containers"][0] for name, spec in specs.items()}
    for name, container in containers.items():
        start(name, container)
    assert ended("register") == 0
    product.env = environments["web"]
    product.output("web", "Listening on")
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert http("GET", f"http://127.0.0.1:{port}{containers['web'][probe]['httpGet']['path']}")[0] == 200
    for name in ("worker", "beat"):
        probe, env = containers[name]["readinessProbe"]["exec"]["command"], environments[name]
        wait_for(lambda probe=probe, env=env: passes(probe, env), f"{name} to be ready")

    token = product.run("token", "create", "tester").stdout.strip()
    ingress = {"Host": "zonewise.example.com", "X-Forwarded-Proto": "https", "Authorization": f"Bearer {token}"}

    def polled():
        status, reply = http("GET", f"http://127.0.0.1:{port}/api/v1/workloads/?namespace={world.ns}", **ingress)
        assert status == 200, reply
        return {(each["cluster"], each["name"]) for each in reply["results"]}

    assert wait_for(polled, "the first poll", interval=0.2) == {("local", f"zonewise-{name}") for name in COMPONENTS}
    assert "no issues" in product.run("check", "--deploy", "--fail-level", "WARNING").stdout
    assert not any("Traceback" in product.processes.log(name) for name in containers)
    assert {each.name for name in containers for each in (tmp_path / name).iterdir()} == {"heartbeat"}


def test_on_openshift_no_pod_names_a_user_or_a_group(helm):
    specs = pod_specs(rendered(helm, LEAST | {"openshift": True}))
    assert specs.keys() == {*COMPONENTS, "register"}
    assert re.findall("runAsUser|runAsGroup|fsGroup", json.dumps(specs)) == []
    for spec in specs.values():
        assert spec["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


def test_an_ipv6_pod_behind_a_load_balancer_that_ends_tls_starts_and_signs_people_in(helm, services, product):
    host, password = "zonewise.example.com", "a horse with batteries"
    values = LEAST | {"ipv6": True, "tlsAtLoadBalancer": True, "ingress": {"enabled": True, "host": host}}
    (container,) = pod_specs(rendered(helm, values))["web"]["containers"]
    product.env |= environment_of(container, services.environment(), pod_ip="fd00::5")
    assert container["command"].count("::") == 1
    # This is 127.0.0.1 on an IPv6 socket, which IPv4 reaches only if the socket takes both families.
    command = ["::ffff:127.0.0.1" if word == "::" else word for word in container["command"]]
    port = free_port()
    product.processes.start("web", on_loopback(command, port), product.env)
    product.output("web", rf"Listening on http://\[::ffff:127.0.0.1\]:{port}")
    link = product.run("token", "link", "ana").stdout.strip()
    assert link.startswith(f"https://{host}/")

    def ask(method, path, headers=None, **options):
        with requests.Session() as direct:
            direct.trust_env = False
            sent = {"Host": host, "Origin": f"https://{host}"} | (headers or {})
            return direct.request(
                method, f"http://127.0.0.1:{port}{path}", headers=sent, allow_redirects=False, **options
            )

    for path in (container["readinessProbe"]["httpGet"]["path"], "/sign-in/"):
        assert ask("GET", path, {"Host": "[fd00::5]:8470"}).status_code == 200
    assert ask("GET", "/sign-in/", {"Host": "[fd00::6]:8470"}).status_code == 400

    signed_in = ask("GET", link.removeprefix(f"https://{host}"))
    assert (signed_in.headers["Location"], all(cookie.secure for cookie in signed_in.cookies)) == ("/", True)
    cookies = signed_in.cookies.get_dict()
    form = {
        "csrfmiddlewaretoken": cookies["zonewise_csrf"],
        "form": "password",
        "password": password,
        "again": password,
    }
    assert ask("POST", "/account/", data=form, cookies=cookies).headers["Location"] == "/account/"
    # An ingress controller behind such a balancer reports the plain HTTP that it saw.
    form |= {"username": "ana"}
    csrf_cookie = {"zonewise_csrf": cookies["zonewise_csrf"]}
    reply = ask("POST", "/sign-in/", {"X-Forwarded-Proto": "http"}, data=form, cookies=csrf_cookie)
    assert (reply.headers["Location"], "Strict-Transport-Security" in reply.headers) == ("/", True)
