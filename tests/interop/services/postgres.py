"""PostgreSQL with one user, `lake`, who needs a password. It offers TLS."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from services.process import HOST, START_TIMEOUT_SECONDS, free_ports, spawn

PASSWORD = "open-sesame"
# PostgreSQL refuses to run as root. In a user namespace, root can go by another number.
UNPRIVILEGED = ["unshare", "--user", "--map-user=65534"] if os.geteuid() == 0 else []


@dataclass(frozen=True)
class Postgres:
    """A running PostgreSQL at `address`, whose certificate `authority` has signed."""

    address: str
    authority: Path

    def url(self, schema: str = "public", address: str | None = None) -> str:
        """The storage engine whose table is in `schema`."""
        database = f"postgres://lake:{PASSWORD}@{address or self.address}/postgres"
        return f"{database}?options=-c%20search_path%3D{schema}"

    def psql(self, sql: str) -> subprocess.CompletedProcess[str]:
        """Runs `sql`, and leaves judging its outcome to the caller."""
        command = ["psql", "--no-psqlrc", "--no-align", "--tuples-only", "-c", sql, self.url()]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def create_schemas(self, *names: str) -> None:
        """Makes room for as many separate journals."""
        self.psql(";".join(f"CREATE SCHEMA {name}" for name in names)).check_returncode()


def initialise(folder: Path) -> None:
    """Makes the database cluster, a certificate authority and the server's certificate."""
    (folder / "password").write_text(PASSWORD)
    request = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for command in (
        [*UNPRIVILEGED, "initdb", "-Ulake", "-Ascram-sha-256", "--pwfile=password", "-N", "data"],
        f"{request} -subj /CN=authority -keyout authority.key -out authority.crt".split(),
        f"{request} -subj /CN=server -keyout data/server.key -out data/server.crt"
        " -CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE"
        f" -addext subjectAltName=IP:{HOST}".split(),
    ):
        subprocess.run(command, cwd=folder, capture_output=True, check=True)


@contextmanager
def postgres(folder: Path, port: int | None = None) -> Iterator[Postgres]:
    """Runs a PostgreSQL that keeps its data in `folder`. It ends as in a crash."""
    if not (folder / "data").exists():
        initialise(folder)
    port = port or free_ports(1)[0]
    server = Postgres(f"{HOST}:{port}", folder / "authority.crt")
    command = [*UNPRIVILEGED, "postgres", "-Ddata", "-l", f"-h{HOST}", f"-p{port}", "-k", ""]
    with spawn(command, folder, os.environ) as process:
        try:
            process.wait_until(lambda: server.psql("SELECT 1").returncode == 0)
            yield server
        finally:
            process.child.send_signal(signal.SIGQUIT)
            process.child.wait(START_TIMEOUT_SECONDS)
