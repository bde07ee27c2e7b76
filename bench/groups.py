"""Consumer groups on lake and on Apache Kafka: how fast one settles, and what a commit costs."""

import argparse
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from comparison import HEADING, compare
from confluent_kafka import Consumer, TopicPartition
from servers import Server, kafka_server, lake_server

MEMBERS = 100
PARTITIONS = 1000
COMMITS = 20_000
PROTOCOLS = {
    "classic, range": {"partition.assignment.strategy": "range"},
    "classic, cooperative": {"partition.assignment.strategy": "cooperative-sticky"},
    "consumer (KIP-848)": {"group.protocol": "consumer"},
}


def settle_seconds(settings: dict[str, str], server: Server) -> float:
    """From the first subscription until every member holds an even share."""
    config = {
        "bootstrap.servers": server.bootstrap,
        "group.id": str(uuid.uuid4()),
        # Idle fetches of a hundred members would otherwise take both cores.
        "fetch.wait.max.ms": 3000,
        **settings,
    }
    members = [Consumer(config) for _ in range(MEMBERS)]
    started = time.monotonic()
    for member in members:
        member.subscribe(["wide"])
    while any(len(member.assignment()) != PARTITIONS // MEMBERS for member in members):
        if time.monotonic() - started > 300:
            raise SystemExit(f"the group on {server.name} did not settle")
        for member in members:
            member.poll(0)
        time.sleep(0.02)
    elapsed = time.monotonic() - started
    with ThreadPoolExecutor(MEMBERS) as pool:
        list(pool.map(Consumer.close, members))
    return elapsed


def commit_microseconds(consumers: int, server: Server) -> float:
    """Broker CPU for one synchronous commit, while this many consumers commit without pause."""

    def commit(member: Consumer) -> None:
        for offset in range(COMMITS // consumers):
            member.commit(offsets=[TopicPartition("narrow", 0, offset)], asynchronous=False)

    members = [
        Consumer({"bootstrap.servers": server.bootstrap, "group.id": str(uuid.uuid4())})
        for _ in range(consumers)
    ]
    for member in members:
        member.subscribe(["narrow"])
    while not all(member.assignment() for member in members):
        for member in members:
            member.poll(0.01)
    with ThreadPoolExecutor(consumers) as pool:
        before = server.cpu_seconds()
        list(pool.map(commit, members))
        cpu_seconds = server.cpu_seconds() - before
        list(pool.map(Consumer.close, members))
    return cpu_seconds / COMMITS * 1e6


def commits(servers: list[Server], rounds: int) -> None:
    for server in servers:
        server.create_topic("narrow", 1)
    # Kafka's cost falls for about 100,000 commits, while its JVM compiles.
    for consumers, warm_ups in ((16, 5), (4, 1), (1, 1)):
        label = f"CPU microseconds for a commit, {consumers} at once"
        compare(label, partial(commit_microseconds, consumers), servers, warm_ups, rounds)


def settling(servers: list[Server], rounds: int) -> None:
    for server in servers:
        server.create_topic("wide", PARTITIONS)
    for name, settings in PROTOCOLS.items():
        compare(f"seconds to settle: {name}", partial(settle_seconds, settings), servers, 1, rounds)


def main() -> None:
    parts = {"commits": commits, "settling": settling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with lake_server() as lake, kafka_server() as kafka:
        print(HEADING)
        for name, part in parts.items():
            if arguments.only in (None, name):
                part([lake, kafka], arguments.rounds)


if __name__ == "__main__":
    main()
