"""Runs one of the Python Kafka clients. See ../README.md."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import islice

import aiokafka
import confluent_kafka
import kafka

# A short heartbeat lets members notice a rebalance soon.
HEARTBEAT_MS = 300
POLL_MS = 100
# kafka-python 3 drops the result of a join that ends between two polls, so a join must fit in one.
JOINING_POLL_MS = 3000

# Each action takes the bootstrap address, the topic, and the codec, group or span of time.
Action = Callable[[str, str, str], object]
stop_signals: list[int] = []


def records() -> list[list[bytes]]:
    """The keys and values on standard input."""
    return [line.rstrip(b"\n").split(b"\t") for line in sys.stdin.buffer]


def show(key: bytes | None, value: bytes | None) -> None:
    """Prints a record."""
    sys.stdout.buffer.write(b"%b\t%b\n" % (key or b"", value or b""))
    sys.stdout.buffer.flush()


def confluent_produce(bootstrap: str, topic: str, codec: str) -> None:
    errors: list[confluent_kafka.KafkaError | None] = []
    producer = confluent_kafka.Producer({"bootstrap.servers": bootstrap, "compression.type": codec})
    for key, value in records():
        producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    if error := next(filter(None, errors), None):
        raise confluent_kafka.KafkaException(error)


def confluent_consume(settings: dict[str, object], bootstrap: str, topic: str, group: str) -> None:
    common = {"bootstrap.servers": bootstrap, "group.id": group, "auto.offset.reset": "earliest"}
    with closing(confluent_kafka.Consumer({**common, **settings})) as consumer:
        consumer.subscribe([topic])
        while not stop_signals:
            if (message := consumer.poll(POLL_MS / 1000)) is None:
                continue
            if error := message.error():
                raise confluent_kafka.KafkaException(error)
            show(message.key(), message.value())


def confluent_between(bootstrap: str, topic: str, span: str) -> None:
    settings = {"bootstrap.servers": bootstrap, "group.id": f"{topic}-{span}"}
    with closing(confluent_kafka.Consumer(settings)) as consumer:
        start, end = (
            consumer.offsets_for_times([confluent_kafka.TopicPartition(topic, 0, int(time))])[0]
            for time in span.split("-")
        )
        consumer.subscribe([topic], on_assign=lambda *_: consumer.assign([start]))
        for message in consumer.consume(end.offset - start.offset):
            show(message.key(), message.value())


def kafka_python_produce(bootstrap: str, topic: str, codec: str) -> None:
    compression = None if codec == "none" else codec
    producer = kafka.KafkaProducer(bootstrap_servers=bootstrap, compression_type=compression)
    with closing(producer):
        for delivery in [producer.send(topic, value, key) for key, value in records()]:
            delivery.get()


def python_consumer_settings(bootstrap: str, group: str) -> dict[str, object]:
    """aiokafka names its settings as kafka-python does."""
    return {
        "bootstrap_servers": bootstrap,
        "group_id": group,
        "auto_offset_reset": "earliest",
        "heartbeat_interval_ms": HEARTBEAT_MS,
    }


def kafka_python_consume(bootstrap: str, topic: str, group: str) -> None:
    settings = python_consumer_settings(bootstrap, group)
    with closing(kafka.KafkaConsumer(topic, **settings)) as consumer:
        while not stop_signals:
            for messages in consumer.poll(JOINING_POLL_MS).values():
                for message in messages:
                    show(message.key, message.value)


def kafka_python_between(bootstrap: str, topic: str, span: str) -> None:
    partition = kafka.TopicPartition(topic, 0)
    settings = python_consumer_settings(bootstrap, f"{topic}-{span}")
    with closing(kafka.KafkaConsumer(**settings)) as consumer:
        consumer.assign([partition])
        start, end = (
            consumer.offsets_for_times({partition: int(time)})[partition].offset
            for time in span.split("-")
        )
        consumer.seek(partition, start)
        for message in islice(consumer, end - start):
            show(message.key, message.value)


async def aiokafka_produce(bootstrap: str, topic: str, codec: str) -> None:
    compression = None if codec == "none" else codec
    async with aiokafka.AIOKafkaProducer(
        bootstrap_servers=bootstrap, compression_type=compression, enable_idempotence=True
    ) as producer:
        await asyncio.gather(*[await producer.send(topic, value, key) for key, value in records()])


async def aiokafka_consume(bootstrap: str, topic: str, group: str) -> None:
    settings = python_consumer_settings(bootstrap, group)
    async with aiokafka.AIOKafkaConsumer(topic, **settings) as consumer:
        while not stop_signals:
            for messages in (await consumer.getmany(timeout_ms=POLL_MS)).values():
                for message in messages:
                    show(message.key, message.value)


def confluent(settings: dict[str, object]) -> dict[str, Action]:
    """confluent-kafka, with these settings for its consumer."""
    return {
        "produce": confluent_produce,
        "consume": partial(confluent_consume, settings),
        "between": confluent_between,
    }


CLIENTS: dict[str, dict[str, Action]] = {
    "confluent-kafka": confluent({"heartbeat.interval.ms": HEARTBEAT_MS}),
    "confluent-kafka-848": confluent({"group.protocol": "consumer"}),
    "kafka-python": {
        "produce": kafka_python_produce,
        "consume": kafka_python_consume,
        "between": kafka_python_between,
    },
    "aiokafka": {"produce": aiokafka_produce, "consume": aiokafka_consume},
}

if __name__ == "__main__":
    client, action, *arguments = sys.argv[1:]
    signal.signal(signal.SIGTERM, lambda number, _: stop_signals.append(number))
    if asyncio.iscoroutine(outcome := CLIENTS[client][action](*arguments)):
        asyncio.run(outcome)
