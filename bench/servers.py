"""The servers under measurement, and what they have cost so far."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from services.kafka import kafka
from services.process import HOST, free_ports, spawn

SCHEMAS = Path(__file__).resolve().parent.parent / "etc" / "schema"
# The topic config that has Kafka sync each write, as lake always does.
SYNCED = {"flush.messages": "1"}


@dataclass(frozen=True)
class Server:
    """A running broker of either kind."""

    name: str
    bootstrap: str
    pid: int
    folder: Path

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, ended ones included."""
        # Linux numbers a process's CPU clock so. It counts nanoseconds, and /proc only ticks.
        return time.clock_gettime(~self.pid << 3 | 2)

    def peak_megabytes(self) -> float:
        return self.megabytes("VmHWM")

    def megabytes(self, field: str) -> float:
        """One of the memory figures in /proc."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def create_topic(self, name: str, partitions: int, config: Mapping[str, str] = {}) -> None:
        admin = AdminClient({"bootstrap.servers": self.bootstrap})
        admin.create_topics([NewTopic(name, partitions, config=dict(config))])[name].result()

    def flush_lake(self) -> None:
        subprocess.run([os.environ["LAKE"], "flush", "--broker", self.bootstrap], check=True)


@contextmanager
def lake_server(schemas: Path = SCHEMAS, settings: Mapping[str, str] = {}) -> Iterator[Server]:
    """`lake broker` with its defaults but for `settings`, in a new folder."""
    with tempfile.TemporaryDirectory() as name:
        address = f"{HOST}:{free_ports(1)[0]}"
        command = [os.environ["LAKE"], "broker", "--listener-url", f"tcp://{address}"]
        defaults = {"SCHEMA_REGISTRY": str(schemas), "HTTP_LISTENER_URL": "tcp://127.0.0.1:0"}
        with spawn(command, Path(name), {**defaults, **settings}) as process:
            process.wait_until(lambda: "tcp://" in process.log.read_text())
            yield Server("lake", address, process.child.pid, Path(name))


@contextmanager
def kafka_server(settings: Mapping[str, str] = {}) -> Iterator[Server]:
    """One node of Apache Kafka with `settings` as further properties, in a new folder."""
    with tempfile.TemporaryDirectory() as name, kafka(Path(name), 1, settings) as cluster:
        yield Server("Kafka", cluster.bootstrap, cluster.pids[0], Path(name))
