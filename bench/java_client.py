"""Produce and fetch through Kafka's own load tools, with the Java client's defaults.

That client is idempotent, and keeps five requests of 16 KB batches in flight.
"""

import subprocess
import uuid
from functools import partial

from comparison import HEADING, compare, rounds_asked
from load import cost_of
from servers import Server, kafka_server, lake_server

RECORD_BYTES, RECORDS = 1000, 300_000
MEGABYTES = RECORD_BYTES * RECORDS / 1e6


def rate(server: Server, *command: object) -> float:
    """Megabytes per second of the server's CPU."""
    words = [*map(str, command), "--num-records", str(RECORDS), "--bootstrap-server"]
    run = partial(subprocess.run, [*words, server.bootstrap], check=True, capture_output=True)
    return MEGABYTES / cost_of(server, run).cpu_seconds


def produce(topic: str, server: Server) -> float:
    tool = ("kafka-producer-perf-test.sh", "--throughput", -1, "--record-size", RECORD_BYTES)
    return rate(server, *tool, "--topic", topic)


def fetch(topic: str, server: Server) -> float:
    return rate(server, "kafka-consumer-perf-test.sh", "--topic", topic, "--group", uuid.uuid4())


def main() -> None:
    rounds = rounds_asked(__doc__)
    print(HEADING)
    with lake_server() as lake, kafka_server() as kafka:
        for partitions in (1, 100):
            topic = f"java-{partitions}"
            for server in (lake, kafka):
                server.create_topic(topic, partitions)
            for work in (produce, fetch):
                label = f"{work.__name__}, {partitions} partitions: MB per CPU-second"
                compare(label, partial(work, topic), [lake, kafka], 1, rounds)


if __name__ == "__main__":
    main()
