"""Apache Kafka in KRaft mode, each node both broker and controller."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from services.process import HOST, Process, free_ports, spawn

CLUSTER_ID = "lake-interop-kafka-00A"


@dataclass(frozen=True)
class Kafka:
    """A running cluster."""

    bootstrap: str
    pids: list[int]


@contextmanager
def kafka(folder: Path, nodes: int = 1, settings: Mapping[str, str] = {}) -> Iterator[Kafka]:
    """Runs a cluster that keeps its data in `folder`. `settings` are broker properties."""
    ports = free_ports(2 * nodes)
    brokers = [f"{HOST}:{port}" for port in ports[:nodes]]
    controllers = [f"{HOST}:{port}" for port in ports[nodes:]]
    voters = ",".join(f"{node}@{address}" for node, address in enumerate(controllers, 1))
    with ExitStack() as stack:
        processes = []
        for node, (broker, controller) in enumerate(zip(brokers, controllers, strict=True), 1):
            properties = {
                **_shared_properties(nodes),
                "node.id": node,
                "listeners": f"PLAINTEXT://{broker},CONTROLLER://{controller}",
                "controller.quorum.voters": voters,
                **settings,
            }
            processes.append(stack.enter_context(_node(folder / f"node-{node}", properties)))
        for process in processes:
            _wait_for_start(process)
        yield Kafka(",".join(brokers), [process.child.pid for process in processes])


def _shared_properties(nodes: int) -> dict[str, object]:
    """Kafka's defaults, but for what a small cluster needs, and with no delay in assigning."""
    replicas = min(nodes, 3)
    return {
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "log.dirs": "data",
        "group.initial.rebalance.delay.ms": 0,
        "group.consumer.assignment.interval.ms": 0,
        "group.consumer.assignor.offload.enable": "false",
        "offsets.topic.num.partitions": 3,
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": 1,
        "share.coordinator.state.topic.replication.factor": replicas,
        "share.coordinator.state.topic.min.isr": 1,
    }


@contextmanager
def _node(folder: Path, properties: Mapping[str, object]) -> Iterator[Process]:
    folder.mkdir(parents=True, exist_ok=True)
    config = folder / "server.properties"
    config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    run_class = Path(os.environ["LAKE_INTEROP_CACHE"]) / "kafka" / "run-class"
    subprocess.run(
        [run_class, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", config],
        cwd=folder,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    env = {
        "KAFKA_JVM_OPTS": "-Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1",
        "KAFKA_LOG_LEVEL": "info",
        **os.environ,
    }
    with spawn([run_class, "kafka.Kafka", config], folder, env) as process:
        yield process


def _wait_for_start(process: Process) -> None:
    process.wait_until(lambda: "Kafka Server started" in process.log.read_text())
