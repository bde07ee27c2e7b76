"""The standard client's work on a schemaless topic, and what it costs the server."""

import itertools
import os
import random
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from confluent_kafka import Consumer, Producer, TopicPartition
from servers import Server

LARGE_BATCHES: Mapping[str, int] = {"linger.ms": 50}
SINGLE_RECORDS: Mapping[str, int] = {"linger.ms": 0, "batch.num.messages": 1}


@dataclass(frozen=True)
class Cost:
    """What a piece of work took."""

    cpu_seconds: float
    seconds: float


@dataclass(frozen=True)
class Load:
    """One run's records, and the producer's settings."""

    label: str
    size_bytes: int
    count: int
    settings: Mapping[str, int]

    def run(self, server: Server, topic: str, partitions: int) -> Cost:
        producer = producer_for(server, topic, self.settings)
        values = values_of(self.size_bytes, self.count)
        return cost_of(server, partial(produce, producer, topic, partitions, values))


def cost_of(server: Server, work: Callable[[], object]) -> Cost:
    """Runs `work` on a disk that has nothing left to write for an earlier run."""
    os.sync()
    cpu_before, started = server.cpu_seconds(), time.monotonic()
    work()
    return Cost(server.cpu_seconds() - cpu_before, time.monotonic() - started)


def values_of(size_bytes: int, count: int) -> Iterable[bytes]:
    dice = random.Random(1)
    return itertools.islice(itertools.cycle([dice.randbytes(size_bytes) for _ in range(64)]), count)


def producer_for(server: Server, topic: str, settings: Mapping[str, int]) -> Producer:
    """One that is connected and knows the topic, and fails the run if a record is refused."""

    def fail(error: object, _: object) -> None:
        raise SystemExit(f"{server.name} refused a record: {error}")

    producer = Producer(
        {
            "bootstrap.servers": server.bootstrap,
            "delivery.report.only.error": True,
            "on_delivery": fail,
            **settings,
        }
    )
    producer.list_topics(topic)
    return producer


def produce(producer: Producer, topic: str, partitions: int, values: Iterable[bytes]) -> None:
    """Deals the values out to the partitions, and waits until all are acknowledged."""
    for value, partition in zip(values, itertools.cycle(range(partitions))):
        while True:
            try:
                producer.produce(topic, value, partition=partition)
                break
            except BufferError:
                producer.poll(0.001)
    producer.flush()


def consumer_for(server: Server, group: str = "reader", wait_ms: int = 500) -> Consumer:
    """One that fetches as soon as it has room, and not up to a second later."""
    return Consumer(
        {
            "bootstrap.servers": server.bootstrap,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 5,
            "fetch.wait.max.ms": wait_ms,
        }
    )


def assign(consumer: Consumer, topic: str, partitions: Iterable[int]) -> None:
    consumer.assign([TopicPartition(topic, partition, 0) for partition in partitions])


def follow(consumer: Consumer, topic: str, partitions: int) -> None:
    """Has the consumer wait at the end of each partition."""
    each = [TopicPartition(topic, partition) for partition in range(partitions)]
    ends = [consumer.get_watermark_offsets(one)[1] for one in each]
    consumer.assign([TopicPartition(topic, at, end) for at, end in enumerate(ends)])
    consumer.poll(0.3)


def consume(consumer: Consumer, count: int) -> None:
    """Takes `count` records."""
    while count > 0:
        records = consumer.consume(min(count, 1000), 60)
        if not records or records[-1].error():
            raise SystemExit(f"{count} records did not arrive")
        count -= len(records)
