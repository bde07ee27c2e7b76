"""Milliseconds for each `lake` command, on brokers of three sizes.

A broker of size N has N topics of 10 partitions, of which a tenth land, and N groups. It also has
the topic `orders` with N partitions and 100 orders for each, and a group that has read them all.
"""

import argparse
import statistics
import tempfile

from commands import LAKE, SAMPLE, lake, measure
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from load import produce, producer_for, values_of
from servers import SCHEMAS, Server, lake_server

PARTITIONS = 10
# In an order that leaves the broker as it was. {n} is its size.
COMMANDS = (
    "status",
    "status orders",
    "flush",
    "verify",
    "verify orders",
    "topic list",
    "topic describe orders",
    "topic create new --partitions {n}",
    "topic alter new --config retention.ms=1000000",
    "topic alter new --partitions {n}0",
    "topic delete new",
    "group list",
    "group describe billing",
    "group describe __lake",
    "group reset new --topic orders --to earliest",
    "group reset new --topic orders --to 1h",
    "group delete new",
    "user set ana",
    "user list",
    "user delete ana",
    "cat consume orders",
    "cat consume orders --max-messages 1",
    "cat consume orders --since 1h",
    "cat produce topic-1 {sample}",
    "cat produce topic-0 {sample}",
    "schema infer orders",
    "schema check orders {sample} --live --schema-registry {schemas}",
    "retail consume --group new-{round} --exit-at-end --batch-size 10000 --output {output}",
    "retail consume --group stats-{round} --exit-at-end --stats",
    "rebuild orders",
)
WITHOUT_BROKER = (
    "--help",
    "completions bash",
    "schema list --schema-registry {schemas}",
    "schema check orders {sample} --schema-registry {schemas}",
    "schema infer {sample}",
)


def populate(server: Server, size: int) -> None:
    admin = AdminClient({"bootstrap.servers": server.bootstrap})
    topics = [
        NewTopic(f"topic-{n}", PARTITIONS, config={"lake.enabled": "auto" if n % 10 else "true"})
        for n in range(size)
    ]
    for created in admin.create_topics([*topics, NewTopic("orders", size)]).values():
        created.result()
    producer = producer_for(server, "orders", {"linger.ms": 0})
    producer.list_topics()
    groups = {"billing": [TopicPartition("orders", each, 1) for each in range(size)]}
    for number in range(size):
        topic = f"topic-{number}"
        produce(producer, topic, PARTITIONS, values_of(100, PARTITIONS))
        groups[f"group-{number}"] = [TopicPartition(topic, each, 1) for each in range(PARTITIONS)]
    for group, offsets in groups.items():
        request = [ConsumerGroupTopicPartitions(group, offsets)]
        admin.alter_consumer_group_offsets(request)[group].result()
    measure(lake(server, "retail", "produce", f"--count={100 * size}", "--seed=1"))
    server.flush_lake()


def words(command: str, **values: object) -> list[str]:
    return [word.format(sample=SAMPLE, schemas=SCHEMAS, **values) for word in command.split()]


def time_commands(size: int, rounds: int) -> dict[str, float]:
    runs: dict[str, list[float]] = {command: [] for command in COMMANDS}
    with lake_server() as server, tempfile.TemporaryDirectory() as output:
        populate(server, size)
        for number in range(rounds):
            for command, seconds in runs.items():
                arguments = words(command, n=size, round=number, output=output)
                seconds.append(measure(lake(server, *arguments)).seconds)
    return {command: statistics.median(seconds) * 1000 for command, seconds in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    columns = [time_commands(size, options.rounds) for size in options.sizes]
    print(f"{'':52}", *(f"{size:8,}" for size in options.sizes))
    for command in COMMANDS:
        print(f"{command:52.52}", *(f"{column[command]:8,.1f}" for column in columns))
    for command in WITHOUT_BROKER:
        runs = [measure([LAKE, *words(command)]).seconds for _ in range(options.rounds)]
        print(f"{command:52.52} {statistics.median(runs) * 1000:8,.1f}")


if __name__ == "__main__":
    main()
