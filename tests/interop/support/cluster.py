"""Any broker, lake or Kafka, as confluent-kafka sees it."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from support import PATIENCE_SECONDS, unique, wait_until

Record = tuple[str | bytes | None, str | bytes | None]


class Cluster:
    """Sets the scene for a test, and checks what another client has done."""

    def __init__(self, bootstrap: str) -> None:
        self.bootstrap = bootstrap
        self._common: dict[str, Any] = {
            "bootstrap.servers": bootstrap,
            "log_level": 0,
            "reconnect.backoff.max.ms": 200,
        }
        self.admin = AdminClient(self._common)

    def topic(
        self, partitions: int = 1, configs: Mapping[str, str] = {}, name: str | None = None
    ) -> str:
        """Creates a topic, by default with a new name, and waits until it is listed."""
        name = name or unique("topic")
        self.admin.create_topics([NewTopic(name, partitions, config=dict(configs))])[name].result()
        wait_until(f"topic {name}", lambda: len(self.partitions(name)) == partitions)
        return name

    def partitions(self, topic: str) -> list[int]:
        """The topic's partitions, or none if it does not exist."""
        found = self.admin.list_topics(timeout=PATIENCE_SECONDS).topics.get(topic)
        return sorted(found.partitions) if found else []

    def produce(
        self, topic: str, records: Iterable[Record], settings: Mapping[str, Any] = {}
    ) -> None:
        """Sends keys and values idempotently, and fails unless every one is acknowledged."""
        errors: list[KafkaError | None] = []
        producer = Producer({**self._common, "enable.idempotence": True, **settings})
        for key, value in records:
            producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
            producer.poll(0)
        assert producer.flush(PATIENCE_SECONDS) == 0
        assert not any(errors), next(filter(None, errors))

    def read(self, topic: str, settings: Mapping[str, Any] = {}) -> list[Message]:
        """Every committed record that the topic holds now."""
        reader = {
            "group.id": "unused",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 20,
        }
        unfinished = set(self.partitions(topic))
        messages = []
        with closing(Consumer({**self._common, **reader, **settings})) as consumer:
            consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in unfinished])
            while unfinished:
                message = consumer.poll(PATIENCE_SECONDS)
                assert message is not None, f"partitions {unfinished} of {topic} never ended"
                if (error := message.error()) is None:
                    messages.append(message)
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished -= {message.partition()}
                else:
                    raise KafkaException(error)
        return messages

    def end(self, topic: str, isolation: str) -> int:
        """The sum of the topic's end offsets at an `isolation.level`."""
        settings = {"group.id": "unused", "isolation.level": isolation}
        with closing(Consumer({**self._common, **settings})) as consumer:
            partitions = [TopicPartition(topic, p) for p in self.partitions(topic)]
            return sum(consumer.get_watermark_offsets(p, PATIENCE_SECONDS)[1] for p in partitions)

    def shares(self, group: str) -> list[int]:
        """How many partitions each member of a settled group owns, or nothing while it changes."""
        try:
            found = self.admin.describe_consumer_groups([group])[group].result()
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return []
            raise
        members = found.members if found.state.name == "STABLE" else []
        return sorted(len(member.assignment.topic_partitions) for member in members)

    def committed(self, group: str) -> int:
        """The sum of a group's committed offsets."""
        request = [ConsumerGroupTopicPartitions(group)]
        found = self.admin.list_consumer_group_offsets(request)[group].result()
        return sum(max(partition.offset, 0) for partition in found.topic_partitions)
