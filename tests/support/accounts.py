"""Service accounts in the sandbox, bound to the chart's roles or to rules of a test's own."""

import uuid
from pathlib import Path

import yaml

from placement.sandbox.processes import wait_for

CHART = Path(__file__).parents[2] / "deploy" / "helm" / "zonewise"


def rules_of(access):
    return yaml.safe_load((CHART / "roles" / f"{access}.yaml").read_text())["rules"]


def rules_for_custom_owner(group, resource):
    """What the chart's rbac.customOwners adds for one kind."""
    return [
        {"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [group], "resources": [f"{resource}/scale"], "verbs": ["get"]},
    ]


def token_of(api, namespace, name):
    """A new one each time. It outlasts the longest run of the tests."""
    request = {"spec": {"expirationSeconds": 86400}}
    return api.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token", request)["status"]["token"]


def await_binding(api, namespace, name):
    review = {
        "user": f"system:serviceaccount:{namespace}:{name}",
        "resourceAttributes": {"verb": "list", "resource": "pods"},
    }
    url = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    wait_for(lambda: api.call("POST", url, {"spec": review})["status"]["allowed"], "the role to take effect")


class Account:
    def __init__(self, sandbox, rules):
        self.api, self.name = sandbox.api, f"zonewise-{uuid.uuid4().hex[:8]}"
        subject = {"namespace": "kube-system", "name": self.name}
        sandbox.create(
            {"kind": "ServiceAccount", "metadata": subject},
            {"kind": "ClusterRole", "metadata": {"name": self.name}, "rules": rules},
            {
                "kind": "ClusterRoleBinding",
                "metadata": {"name": self.name},
                "roleRef": {"kind": "ClusterRole", "name": self.name},
                "subjects": [{"kind": "ServiceAccount", **subject}],
            },
        )
        await_binding(self.api, **subject)
        self.token = self.new_token()
        plane = sandbox.control_plane
        self.kubeconfig = plane.write_kubeconfig(plane.folder / self.name, self.token)

    def new_token(self):
        return token_of(self.api, "kube-system", self.name)
