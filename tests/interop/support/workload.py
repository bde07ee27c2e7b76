"""Clients that go on through any fault, and remember what they were promised."""

import itertools
import json
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

from support import PATIENCE_SECONDS

PARTITIONS = 3
SCHEMA = '{"type": "object", "properties": {"id": {"type": "integer"}}}'


class Workload:
    """Numbers go to the topics `plain` and `paid`, number N to partition N modulo three."""

    def __init__(self, bootstrap: str) -> None:
        self.config: dict[str, Any] = {
            "bootstrap.servers": bootstrap,
            "log_level": 0,
            "reconnect.backoff.max.ms": 500,
            # A paused broker closes no connection, so only these get a client away from it.
            "socket.timeout.ms": 5000,
            "socket.connection.setup.timeout.ms": 3000,
            "topic.metadata.refresh.interval.ms": 1000,
        }
        self.producing, self.consuming = threading.Event(), threading.Event()
        self.producing.set()
        self.consuming.set()
        self.acknowledged: list[int] = []
        # For each partition of `plain`, when the newest acknowledged number was sent.
        self.served_at = [0.0] * PARTITIONS
        self.committed: list[int] = []
        self.consumed: set[tuple[str, int, int, int]] = set()

    def produce(self) -> None:
        """Sends idempotently, and fails unless every number is acknowledged."""
        errors = []

        def report(number: int, sent_at: float, error: KafkaError | None, _: Message) -> None:
            errors.append(error)
            self.acknowledged.append(number)
            self.served_at[number % PARTITIONS] = sent_at

        producer = Producer({**self.config, "enable.idempotence": True})
        for number in itertools.takewhile(lambda _: self.producing.is_set(), itertools.count()):
            # Some are too large to ride in a commit.
            value = json.dumps({"id": number}) + " " * (50_000 if number % 50 == 0 else 0)
            reporter = partial(report, number, time.monotonic())
            producer.produce("plain", value, partition=number % PARTITIONS, on_delivery=reporter)
            producer.poll(0)
            time.sleep(0.01)
        assert producer.flush(PATIENCE_SECONDS) == 0
        assert not any(errors), next(filter(None, errors))

    def transact(self) -> None:
        """Writes one number to each partition in each transaction, and aborts every third."""
        producer = Producer({**self.config, "transactional.id": "till"})
        persist(producer.init_transactions)
        for turn in itertools.takewhile(lambda _: self.producing.is_set(), itertools.count()):
            numbers = range(turn * PARTITIONS, (turn + 1) * PARTITIONS)
            producer.begin_transaction()
            for number in numbers:
                producer.produce("paid", json.dumps({"id": number}), partition=number % PARTITIONS)
            producer.flush(PATIENCE_SECONDS)
            if turn % 3 and persist(producer.commit_transaction):
                self.committed.extend(numbers)
            else:
                assert persist(producer.abort_transaction)
            time.sleep(0.05)

    def consume(self) -> None:
        """Reads both topics in the group `audit`, and fails if its position is ever reset."""
        group = {"group.id": "audit", "auto.offset.reset": "error", "session.timeout.ms": 10_000}
        with closing(Consumer({**self.config, **group})) as consumer:
            consumer.subscribe(["plain", "paid"])
            while self.consuming.is_set():
                if (message := consumer.poll(0.2)) is None:
                    continue
                if error := message.error():
                    assert error.code() != KafkaError._AUTO_OFFSET_RESET, error
                else:
                    self.consumed.add(row_of(message))


def row_of(message: Message) -> tuple[str, int, int, int]:
    """Its topic, partition, offset and number."""
    place = (message.topic() or "", message.partition() or 0, message.offset() or 0)
    return (*place, json.loads(message.value() or "")["id"])


def persist(call: Callable[[float], None]) -> bool:
    """Repeats a transactional call until it has an outcome. False means abort."""
    while True:
        try:
            call(10)
            return True
        except KafkaException as failure:
            if failure.args[0].txn_requires_abort():
                return False
            if not failure.args[0].retriable():
                raise
