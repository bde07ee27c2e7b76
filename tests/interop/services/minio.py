"""MinIO with one bucket, `lake`."""

import http.client
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from services.process import HOST, free_ports, spawn

BUCKET = "lake"
# MinIO's well-known default, for both the access key and the secret.
KEY = "minioadmin"


@dataclass(frozen=True)
class Minio:
    """A running MinIO at `address`, a host and port."""

    address: str

    @property
    def env(self) -> dict[str, str]:
        """The variables that lead an S3 client to it."""
        return {
            "AWS_ENDPOINT": f"http://{self.address}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": KEY,
            "AWS_REGION": "us-east-1",
        }

    def filesystem(self) -> fs.S3FileSystem:
        """Its buckets, for pyarrow and pandas."""
        return fs.S3FileSystem(
            access_key=KEY,
            secret_key=KEY,
            region="us-east-1",
            scheme="http",
            endpoint_override=self.address,
        )

    def is_ready(self) -> bool:
        """Whether it takes writes."""
        try:
            with closing(http.client.HTTPConnection(self.address, timeout=5)) as connection:
                connection.request("GET", "/minio/health/cluster")
                return connection.getresponse().status == http.client.OK
        except OSError:
            return False


@contextmanager
def minio(folder: Path, port: int | None = None) -> Iterator[Minio]:
    """Runs a MinIO that keeps its data in `folder`."""
    (folder / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
    server = Minio(f"{HOST}:{port or free_ports(1)[0]}")
    env = {
        **os.environ,
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    with spawn(["minio", "server", "--address", server.address, "data"], folder, env) as process:
        process.wait_until(server.is_ready)
        yield server
