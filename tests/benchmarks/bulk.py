"""What a production cluster adds to an object that placement never reads: about 7 KB a pod in all."""

CREATED = "2025-01-01T00:00:00Z"
_DIGEST = "5f" * 32


def container(app, cpu, memory):
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
    return {
        "name": "app",
        "image": f"registry.example.invalid/{app}:1.42.0",
        "args": ["--config=/etc/app/config.yaml", "--log-format=json"],
        "env": [{"name": f"APP_SETTING_{n}", "value": f"https://{app}.example.invalid/{n}"} for n in range(14)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
        "livenessProbe": probe,
        "readinessProbe": probe,
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
    }


def token_volume(suffix):
    """Named differently in every pod, as admission does it."""
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]
    return {"name": f"kube-api-access-{suffix}", "projected": {"sources": sources}}


def _owned(value):
    if isinstance(value, dict):
        return {f"f:{key}": _owned(each) for key, each in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        key = next((key for key in ("name", "type") if key in value[0]), None)
        return {f'k:{{"{key}":"{each[key]}"}}': {".": {}, **_owned(each)} for each in value} if key else {}
    return {}


def managed_fields(manager, **sections):
    entry = {"manager": manager, "operation": "Update", "apiVersion": "v1", "time": CREATED, "fieldsType": "FieldsV1"}
    return entry | {"fieldsV1": _owned(sections)}


def running_status(app, ready=True):
    kinds = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    state = {
        "name": "app",
        "ready": ready,
        "restartCount": 0,
        "image": f"registry.example.invalid/{app}:1.42.0",
        "imageID": f"registry.example.invalid/{app}@sha256:{_DIGEST}",
        "containerID": f"containerd://{_DIGEST}",
        "state": {"running": {"startedAt": CREATED}},
    }
    return {
        "phase": "Running",
        "conditions": [
            {"type": kind, "status": str(met), "lastTransitionTime": CREATED} for kind, met in kinds.items()
        ],
        "hostIP": "10.0.0.1",
        "podIP": "10.1.0.1",
        "startTime": CREATED,
        "qosClass": "Burstable",
        "containerStatuses": [state],
    }


def node_images():
    return [{"names": [f"registry.example.invalid/image-{n}@sha256:{_DIGEST}"], "sizeBytes": 10**8} for n in range(25)]
