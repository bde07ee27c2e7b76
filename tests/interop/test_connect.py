"""Kafka Connect in distributed mode, which keeps all its state in the broker."""

import http.client
import json
from contextlib import ExitStack, closing, contextmanager

from services.process import HOST, free_ports
from support import PATIENCE_SECONDS, unique, wait_until
from support.programs import background


class Worker:
    """A worker's REST interface."""

    def __init__(self, port):
        self.port = port

    def call(self, method, path, body=None):
        """The reply, or None while the worker is starting or rebalancing."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)
        try:
            with closing(connection):
                headers = {"Content-Type": "application/json"}
                connection.request(method, path, body and json.dumps(body), headers)
                reply = connection.getresponse()
                if reply.status in (http.client.OK, http.client.CREATED):
                    return json.load(reply)
                print(reply.read())
        except ConnectionError as error:
            print(error)
        return None

    def add(self, name, config):
        wait_until(name, lambda: self.call("PUT", f"/connectors/{name}/config", config))

    def runs(self, name):
        status = self.call("GET", f"/connectors/{name}/status") or {"tasks": []}
        tasks = [(task["state"], task["worker_id"]) for task in status["tasks"]]
        return tasks == [("RUNNING", f"{HOST}:{self.port}")]


@contextmanager
def worker(cluster, group, folder):
    (port,) = free_ports(1)
    properties = {
        "bootstrap.servers": cluster.bootstrap,
        "group.id": group,
        "listeners": f"http://{HOST}:{port}",
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "exactly.once.source.support": "enabled",
        "offset.flush.interval.ms": 500,
        "heartbeat.interval.ms": 300,
        "consumer.isolation.level": "read_committed",
        "scheduled.rebalance.max.delay.ms": 0,
    }
    for store in ("config", "offset", "status"):
        properties[f"{store}.storage.topic"] = f"{group}-{store}"
        properties[f"{store}.storage.replication.factor"] = 1
    file = folder / f"worker-{port}.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    with background(["connect-distributed.sh", file], folder) as process:
        rest = Worker(port)
        wait_until("the worker", lambda: rest.call("GET", "/health"))
        yield rest
        process.stop()


def test_second_worker_takes_over_a_source_and_a_sink(cluster, tmp_path):
    group, topic = unique("connect"), cluster.topic()
    source, sink = tmp_path / "source.txt", tmp_path / "sink.txt"
    source.touch()
    sink.touch()

    def copy(numbers):
        with source.open("a") as file:
            file.writelines(f"line {number}\n" for number in numbers)
        wait_until("the copy", lambda: sink.read_text().endswith(f"line {numbers[-1]}\n"))

    with ExitStack() as leaving:
        first = leaving.enter_context(worker(cluster, group, tmp_path))
        first.add(
            "in", {"connector.class": "FileStreamSource", "file": str(source), "topic": topic}
        )
        first.add(topic, {"connector.class": "FileStreamSink", "file": str(sink), "topics": topic})
        copy(range(500))
        with worker(cluster, group, tmp_path) as second:
            copy(range(500, 1000))
            leaving.close()
            copy(range(1000, 1500))
            wait_until("both tasks' status", lambda: second.runs("in") and second.runs(topic))

    lines = source.read_text().splitlines()
    assert [message.value().decode() for message in cluster.read(topic)] == lines
    assert sink.read_text().splitlines() == lines
