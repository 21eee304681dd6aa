"""A throwaway certificate authority, and a loopback certificate signed by it."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.servers.ports import LOOPBACK
from tests.servers.programs import require

# Our own configuration: the system's adds extensions that differ from machine to machine.
_OPENSSL_CONFIGURATION = f"""
[req]
distinguished_name = subject
[subject]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
authorityKeyIdentifier = keyid
subjectAltName = IP:{LOOPBACK}, DNS:localhost
"""
_NEW_KEY = "-config openssl.cnf -newkey rsa:2048 -nodes"
_OPENSSL_STEPS = [
    f"req -x509 {_NEW_KEY} -extensions ca -subj /CN=test-ca -keyout ca.key -out ca.crt",
    f"req {_NEW_KEY} -subj /CN=localhost -keyout server.key -out server.csr",
    "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -set_serial 1"
    " -extfile openssl.cnf -extensions server -out server.crt",
]


@dataclass(frozen=True)
class Certificates:
    ca_file: Path
    server_file: Path  # the server's key, then its certificate


def make_certificates(folder: Path) -> Certificates:
    openssl = require("openssl")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "openssl.cnf").write_text(_OPENSSL_CONFIGURATION)
    for step in _OPENSSL_STEPS:
        subprocess.run([openssl, *step.split()], cwd=folder, check=True, capture_output=True)
    server_file = folder / "server.pem"
    server_file.write_text(
        (folder / "server.key").read_text() + (folder / "server.crt").read_text()
    )
    return Certificates(folder / "ca.crt", server_file)
