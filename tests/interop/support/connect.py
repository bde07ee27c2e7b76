"""A Kafka Connect worker in distributed mode."""

import http.client
import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from services.process import HOST, free_ports
from support import PATIENCE_SECONDS, wait_until
from support.programs import Background, background


@dataclass(frozen=True)
class Worker:
    """A running worker, and its REST interface."""

    process: Background
    port: int

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any] | None:
        """The reply, or None while the worker is starting or rebalancing."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)
        with suppress(ConnectionError), closing(connection):
            headers = {"Content-Type": "application/json"}
            connection.request(method, path, json.dumps(body) if body else None, headers)
            reply = connection.getresponse()
            if reply.status in (http.client.OK, http.client.CREATED):
                return dict(json.load(reply))
            if path != "/health":
                print(reply.read(), file=sys.stderr)
        return None

    def add(self, name: str, config: Mapping[str, object]) -> None:
        """Creates a connector."""
        wait_until(name, lambda: self.call("PUT", f"/connectors/{name}/config", config))

    def runs(self, name: str) -> bool:
        """Whether the connector's one task runs here."""
        status = self.call("GET", f"/connectors/{name}/status") or {"tasks": []}
        tasks = [(task["state"], task["worker_id"]) for task in status["tasks"]]
        return tasks == [("RUNNING", f"{HOST}:{self.port}")]


@contextmanager
def worker(
    bootstrap: str,
    group: str,
    folder: Path,
    settings: Mapping[str, object],
    env: Mapping[str, str] = {},
) -> Iterator[Worker]:
    """Runs one with `settings` as further properties, and kills it on leaving the block."""
    (port,) = free_ports(1)
    properties = {
        "bootstrap.servers": bootstrap,
        "group.id": group,
        "listeners": f"http://{HOST}:{port}",
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        **settings,
    }
    for store in ("config", "offset", "status"):
        properties[f"{store}.storage.topic"] = f"{group}-{store}"
        properties[f"{store}.storage.replication.factor"] = 1
    file = folder / f"worker-{port}.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    with background(["connect-distributed.sh", file], folder, env) as process:
        started = Worker(process, port)
        wait_until("the worker", lambda: started.call("GET", "/health"))
        yield started
