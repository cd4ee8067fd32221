"""Writes kubeconfigs and exec plugins, and asks a server who Zonewise is with them."""

import json

import yaml

from placement.kube.connection import Connection, Credentials
from tests.kube.servers import REVIEWS

V1 = "client.authentication.k8s.io/v1"


def write(path, cluster, user, name="here", current=True):
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name if current else None,
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(document))
    return str(path)


def printing(api_version=V1, **status):
    """A line of shell that prints an ExecCredential. Shell variables in it are expanded."""
    return f"cat <<END\n{json.dumps({'apiVersion': api_version, 'kind': 'ExecCredential', 'status': status})}\nEND"


def plugin(file, script, **fields):
    """A user whose exec plugin is this shell script."""
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o700)
    return {"exec": {"apiVersion": V1, "interactiveMode": "Never", "command": str(file), **fields}}


def connect(kubeconfig, context="", **options):
    return Connection(Credentials(kubeconfig, context), **options)


def who(connection):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    return json.loads(connection.request("POST", REVIEWS, body=review))["status"]["userInfo"]
