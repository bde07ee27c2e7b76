"""The servers under measurement, and what they have cost so far."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from services.kafka import kafka
from services.process import spawn

SCHEMAS = Path(__file__).resolve().parent.parent / "etc" / "schema"


@dataclass(frozen=True)
class Server:
    """A running broker of either kind."""

    name: str
    bootstrap: str
    pid: int
    folder: Path

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, ended ones included."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def create_topic(self, name: str, partitions: int) -> None:
        admin = AdminClient({"bootstrap.servers": self.bootstrap})
        admin.create_topics([NewTopic(name, partitions)])[name].result()

    def flush_lake(self) -> None:
        subprocess.run([os.environ["LAKE"], "flush", "--broker", self.bootstrap], check=True)


@contextmanager
def lake_server(schemas: Path = SCHEMAS, settings: Mapping[str, str] = {}) -> Iterator[Server]:
    """`lake broker` with its defaults but for `settings`, in a new folder."""
    with tempfile.TemporaryDirectory() as name:
        command = [os.environ["LAKE"], "broker", "--listener-url", "tcp://127.0.0.1:0"]
        defaults = {"SCHEMA_REGISTRY": str(schemas), "HTTP_LISTENER_URL": "tcp://127.0.0.1:0"}
        with spawn(command, Path(name), {**defaults, **settings}) as process:
            process.wait_until(lambda: "tcp://" in process.log.read_text())
            address = process.log.read_text().partition("tcp://")[2].split()[0]
            yield Server("lake", address, process.child.pid, Path(name))


@contextmanager
def kafka_server() -> Iterator[Server]:
    """One node of Apache Kafka, in a new folder."""
    with tempfile.TemporaryDirectory() as name, kafka(Path(name)) as cluster:
        yield Server("Kafka", cluster.bootstrap, cluster.pids[0], Path(name))
