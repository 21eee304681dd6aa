"""A Kubernetes control plane without nodes: it admits pods, but runs none."""

import json
import secrets
import ssl
from pathlib import Path
from typing import Self

import httpx

from tests.servers.certificates import make_certificates
from tests.servers.ports import LOOPBACK, free_port
from tests.servers.process import ServerProcess
from tests.servers.programs import require
from tests.servers.waiting import wait_until

CONTEXT = "test"
CONTROLLERS = "deployment,replicaset,serviceaccount"


class Kubernetes:
    """Runs inside its `with` block. `kubeconfig` has one context, an administrator's."""

    def __init__(self, folder: Path) -> None:
        certificates, token = make_certificates(folder / "tls"), secrets.token_hex(16)
        port, (store, peer) = free_port(), (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        url = f"https://{LOOPBACK}:{port}"
        self.http = httpx.Client(
            base_url=url,
            headers={"authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=certificates.ca_file),
            trust_env=False,
            timeout=60,
        )
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(_kubeconfig(url, certificates.ca_file, token))
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")

        def server(program: str, options: dict[str, object]) -> ServerProcess:
            flags = [f"--{name}={value}" for name, value in options.items()]
            return ServerProcess(folder / program, [require(program), *flags], ready_line="")

        self._etcd = server(
            "etcd",
            {"listen-client-urls": store, "advertise-client-urls": store, "listen-peer-urls": peer},
        )
        self._api = server(
            "kube-apiserver",
            {
                "etcd-servers": store,
                "bind-address": LOOPBACK,
                "advertise-address": LOOPBACK,
                "endpoint-reconciler-type": "none",  # it refuses a loopback address
                "secure-port": port,
                "tls-cert-file": certificates.server_file,
                "tls-private-key-file": certificates.server_file,
                "token-auth-file": folder / "tokens.csv",
                "authorization-mode": "RBAC",
                "service-account-issuer": url,
                "service-account-key-file": certificates.server_file,
                "service-account-signing-key-file": certificates.server_file,
                "service-cluster-ip-range": "10.96.0.0/24",
                "watch-cache": "false",
            },
        )
        self._controllers = server(
            "kube-controller-manager",
            {
                "kubeconfig": self.kubeconfig,
                "controllers": CONTROLLERS,
                "leader-elect": "false",
                "secure-port": 0,
            },
        )

    def __enter__(self) -> Self:
        try:
            self._etcd.launch()
            self._api.launch()
            wait_until(self._is_ready, "kube-apiserver")
            self._controllers.launch()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._controllers, self._api, self._etcd:
            server.kill()
        self.http.close()

    def _is_ready(self) -> bool:
        for server in self._etcd, self._api:
            server.wait_until_ready()  # raises, with its log, if it has exited
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False


def _kubeconfig(url: str, ca_file: Path, token: str) -> str:
    cluster = {"server": url, "certificate-authority": str(ca_file)}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": CONTEXT, "user": {"token": token}}],
        }
    )
