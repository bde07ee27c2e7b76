"""The command lines that produce and consume with each client. See clients/README.md."""

import sys
from dataclasses import dataclass
from pathlib import Path

from support import wait_until
from support.batches import CODECS
from support.programs import CACHE, Background, Command


class Program:
    """One of the programs in clients/."""

    def __init__(self, *command: str | Path, codecs: tuple[str, ...] = CODECS) -> None:
        self.command, self.codecs = command, codecs

    def producer(self, bootstrap: str, topic: str, codec: str) -> Command:
        return [*self.command, "produce", bootstrap, topic, codec]

    def consumer(self, bootstrap: str, topic: str, group: str) -> Command:
        return [*self.command, "consume", bootstrap, topic, group]


class Kcat:
    """kcat, on whichever librdkafka the system has."""

    codecs = CODECS

    def producer(self, bootstrap: str, topic: str, codec: str) -> Command:
        return ["kcat", "-P", "-b", bootstrap, "-t", topic, "-K\t", "-z", codec]

    def consumer(self, bootstrap: str, topic: str, group: str) -> Command:
        settings = ["-Xauto.offset.reset=earliest", "-Xheartbeat.interval.ms=300"]
        return ["kcat", "-u", "-b", bootstrap, "-K\t", *settings, "-G", group, topic]


@dataclass
class JavaConsole:
    """Kafka's own client, through its console tools."""

    consumer_setting: str
    codecs = CODECS

    def producer(self, bootstrap: str, topic: str, codec: str) -> Command:
        return [
            *("kafka-console-producer.sh", "--bootstrap-server", bootstrap, "--topic", topic),
            *("--reader-property", "parse.key=true", "--compression-codec", codec),
        ]

    def consumer(self, bootstrap: str, topic: str, group: str) -> Command:
        return [
            *("kafka-console-consumer.sh", "--bootstrap-server", bootstrap, "--topic", topic),
            *("--group", group, "--from-beginning", "--formatter-property", "print.key=true"),
            *("--command-property", self.consumer_setting),
        ]


PYTHON = (sys.executable, Path(__file__).parents[1] / "clients/python/client.py")
GO = CACHE / "go/clients"
CLIENTS = {
    "java": JavaConsole("heartbeat.interval.ms=300"),
    "confluent-kafka": Program(*PYTHON, "confluent-kafka"),
    "kafka-python": Program(*PYTHON, "kafka-python"),
    "kafka-python-2.0.2": Program("env", f"PYTHONPATH={CACHE}/python/old", *PYTHON, "kafka-python"),
    "aiokafka": Program(*PYTHON, "aiokafka"),
    "kcat": Kcat(),
    "kafkajs": Program("node", CACHE / "node/client.js", codecs=("none", "gzip")),
    "franz-go": Program(GO, "franz-go"),
    "sarama": Program(GO, "sarama"),
    "kafka-go": Program(GO, "kafka-go"),
}
CONSUMERS = {
    **CLIENTS,
    "java-848": JavaConsole("group.protocol=consumer"),
    "confluent-kafka-848": Program(*PYTHON, "confluent-kafka-848"),
}


def printed(members: list[Background], count: int) -> list[str]:
    """The lines of all the members, sorted, once there are `count`."""
    wait_until(f"{count} records", lambda: sum(len(each.lines()) for each in members) >= count)
    return sorted(line for member in members for line in member.lines())
