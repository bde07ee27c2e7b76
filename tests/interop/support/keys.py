"""Certificates for TLS on loopback."""

import subprocess
from pathlib import Path

from services.process import HOST


def make_keys(folder: Path) -> Path:
    """An authority, the broker's and a client's certificates from it, and one from nobody."""
    request = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    leaf = "-addext basicConstraints=CA:FALSE"
    signed = f"-CA ca.crt -CAkey ca.key {leaf}"
    for name, rest in {
        "ca": "-subj /CN=authority",
        "broker": f"-subj /CN=broker {signed} -addext subjectAltName=IP:{HOST}",
        "app": f"-subj /O=Shop/CN=app {signed}",
        "forged": f"-subj /O=Shop/CN=app {leaf}",
    }.items():
        command = f"{request} -keyout {name}.key -out {name}.crt {rest}"
        subprocess.run(command.split(), cwd=folder, capture_output=True, check=True)
        both = (folder / f"{name}.key").read_text() + (folder / f"{name}.crt").read_text()
        (folder / f"{name}.pem").write_text(both)
    return folder
