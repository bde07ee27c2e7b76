"""Committed transactions a second on lake and on Apache Kafka, each 10 records over 3 partitions."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from comparison import HEADING, compare, rounds_asked
from confluent_kafka import Producer
from servers import Server, kafka_server, lake_server

RECORDS = 10
PARTITIONS = 3
SECONDS = 5
VALUE = b"x" * 100


def ready_producer(server: Server) -> Producer:
    producer = Producer(
        {
            "bootstrap.servers": server.bootstrap,
            "transactional.id": str(uuid.uuid4()),
            "linger.ms": 0,
            # Kafka asks for a retry while it ends the last transaction. The default wait is 100 ms.
            "retry.backoff.ms": 1,
        }
    )
    producer.init_transactions()
    producer.list_topics("ledger")
    return producer


def commit_until(deadline: float, producer: Producer) -> int:
    committed = 0
    while time.monotonic() < deadline:
        producer.begin_transaction()
        for number in range(RECORDS):
            producer.produce("ledger", VALUE, partition=number % PARTITIONS)
        producer.commit_transaction()
        committed += 1
    return committed


def rate(producers: int, per_cpu: bool, server: Server) -> float:
    ready = [ready_producer(server) for _ in range(producers)]
    clock = server.cpu_seconds if per_cpu else time.monotonic
    before = clock()
    with ThreadPoolExecutor(producers) as pool:
        committed = sum(pool.map(partial(commit_until, time.monotonic() + SECONDS), ready))
    return committed / (clock() - before)


def main() -> None:
    rounds = rounds_asked(__doc__)
    with lake_server() as lake, kafka_server() as kafka:
        for server in (lake, kafka):
            server.create_topic("ledger", PARTITIONS)
        # Kafka's rate rises for about a minute, while its JVM compiles.
        for _ in range(12):
            rate(16, False, kafka)
        print(HEADING)
        for producers, per_cpu in ((1, False), (16, False), (16, True)):
            unit = "a second of broker CPU" if per_cpu else "a second"
            label = f"commits {unit}, {producers} at once"
            compare(label, partial(rate, producers, per_cpu), [lake, kafka], 0, rounds)


if __name__ == "__main__":
    main()
