"""etcd, kube-apiserver, kube-scheduler and kube-controller-manager, as plain processes."""

import json
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from placement.engine.cluster.rules import Document
from placement.kube.connection import Connection, Credentials
from placement.kube.errors import KubeError
from placement.sandbox import tools
from placement.sandbox.processes import ProcessGroup, free_port, wait_for

_CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,disruption,garbagecollector,namespace,"
    "persistentvolume-binder,podgc,job,resourcequota"
)
# Before this minor version, evicting the pods of tainted nodes was part of the node lifecycle controller.
_TAINT_EVICTION_APART_SINCE = 29


@dataclass(frozen=True)
class OutageTimes:
    """How fast Kubernetes reacts to a silent node. A real cluster takes about 50 s, 300 s and 0.1 nodes a second."""

    # Until the node is marked unreachable. A machine that stalls for longer makes living nodes look dead for a moment.
    grace_seconds: float = 10
    # From then until its pods are evicted, unless they have a toleration of their own.
    toleration_seconds: int = 10
    # How many nodes of a zone may begin to evict each second.
    eviction_rate: float = 10

    @property
    def heartbeat_seconds(self) -> float:
        return self.grace_seconds / 8


class ControlPlane:
    def __init__(self, version: str | None = None, outage_times: OutageTimes | None = None) -> None:
        self.outage_times = outage_times
        self.programs = tools.kubernetes(version)
        self.processes = ProcessGroup()
        self.folder = self.processes.folder
        self.port = free_port()
        self.kubeconfig = self.folder / "kubeconfig"
        self.token = secrets.token_hex(16)
        self.etcd_url = f"http://127.0.0.1:{free_port()}"

    def start(self, *, schedule: bool = True) -> None:
        peer_url = f"http://127.0.0.1:{free_port()}"
        self.processes.start(
            "etcd",
            [
                self.programs["etcd"],
                f"--data-dir={self.folder / 'etcd'}",
                f"--listen-client-urls={self.etcd_url}",
                f"--advertise-client-urls={self.etcd_url}",
                f"--listen-peer-urls={peer_url}",
                f"--initial-advertise-peer-urls={peer_url}",
                f"--initial-cluster=default={peer_url}",
                f"--quota-backend-bytes={8 * 2**30}",
                "--unsafe-no-fsync",
                "--log-level=error",
            ],
        )
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.write_kubeconfig(self.kubeconfig, self.token)
        self.start_api_server()
        if schedule:
            self._start_client("kube-controller-manager", *self._controller_flags())
            self.start_scheduler()

    def _controller_flags(self) -> list[str]:
        times = self.outage_times
        if times is None:
            return [f"--controllers={_CONTROLLERS}"]
        # Later versions renamed this controller, and still take its old name.
        controllers = f"{_CONTROLLERS},nodelifecycle"
        if self._minor_version() >= _TAINT_EVICTION_APART_SINCE:
            controllers += ",taint-eviction-controller"
        return [
            f"--controllers={controllers}",
            f"--node-monitor-period={times.heartbeat_seconds}s",
            f"--node-monitor-grace-period={times.grace_seconds}s",
            f"--node-eviction-rate={times.eviction_rate}",
        ]

    def _minor_version(self) -> int:
        version = Connection(Credentials(str(self.kubeconfig))).version()
        return int(re.findall(r"\d+", version)[1])

    def _toleration_flags(self) -> list[str]:
        if self.outage_times is None:
            return []
        seconds = self.outage_times.toleration_seconds
        return [f"--default-{state}-toleration-seconds={seconds}" for state in ("unreachable", "not-ready")]

    def write_kubeconfig(self, path: Path, token: str, server: str = "") -> Path:
        cluster = {
            "server": server or f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.folder / "certs" / "apiserver.crt"),
        }
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path.write_text(json.dumps(kubeconfig))
        return path

    def start_api_server(self) -> None:
        # The serving key, which the API server makes before it reads these flags, also signs tokens.
        key = self.folder / "certs" / "apiserver.key"
        self.processes.start(
            "kube-apiserver",
            [
                self.programs["kube-apiserver"],
                f"--etcd-servers={self.etcd_url}",
                f"--cert-dir={self.folder / 'certs'}",
                f"--secure-port={self.port}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                f"--token-auth-file={self.folder / 'tokens.csv'}",
                "--authorization-mode=RBAC",
                f"--service-account-key-file={key}",
                f"--service-account-signing-key-file={key}",
                "--service-account-issuer=https://sandbox.invalid",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
                *self._toleration_flags(),
            ],
        )
        wait_for(self._is_ready, "the sandbox's API server", interval=0.2)

    def _is_ready(self) -> bool:
        self.processes.check()
        try:
            connection = Connection(Credentials(str(self.kubeconfig)), timeout=5)
            connection.get("/readyz")
            return bool(connection.identity())
        except KubeError:
            return False

    def _start_client(self, program: str, *flags: str) -> None:
        common = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"]
        self.processes.start(program, [self.programs[program], f"--kubeconfig={self.kubeconfig}", *common, *flags])

    def start_controllers(self, *names: str) -> None:
        """Runs only these controllers, for a control plane that was started without any."""
        self._start_client("kube-controller-manager", f"--controllers={','.join(names)}")

    def start_scheduler(self, configuration: Document | None = None) -> None:
        flags = []
        if configuration:
            # With a configuration file, the scheduler ignores its --kubeconfig.
            file = self.folder / "scheduler.json"
            file.write_text(json.dumps(configuration | {"clientConnection": {"kubeconfig": str(self.kubeconfig)}}))
            flags.append(f"--config={file}")
        self._start_client("kube-scheduler", *flags)

    def close(self) -> None:
        self.processes.close()
