"""Consumer groups on lake and on Apache Kafka: how fast one settles, and what a commit costs."""

import argparse
import statistics
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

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


def commit_microseconds(server: Server) -> float:
    """Broker CPU for one synchronous commit of a group's only member."""
    member = Consumer({"bootstrap.servers": server.bootstrap, "group.id": str(uuid.uuid4())})
    member.subscribe(["narrow"])
    while not member.assignment():
        member.poll(0.05)
    before = server.cpu_seconds()
    for offset in range(COMMITS):
        member.commit(offsets=[TopicPartition("narrow", 0, offset)], asynchronous=False)
    cpu_seconds = server.cpu_seconds() - before
    member.close()
    return cpu_seconds / COMMITS * 1e6


def compare(
    label: str,
    measure: Callable[[Server], float],
    servers: list[Server],
    warm_ups: int,
    rounds: int,
) -> None:
    runs = [[measure(server) for server in servers] for _ in range(warm_ups + rounds)][warm_ups:]
    ours, theirs = zip(*runs, strict=True)
    shown = [f"{statistics.median(of):.1f} ({min(of):.1f}-{max(of):.1f})" for of in (ours, theirs)]
    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"{label:42} {shown[0]:22} {shown[1]:22} {ratio:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with lake_server() as lake, kafka_server() as kafka:
        servers = [lake, kafka]
        print(f"{'':42} {'lake':22} {'Kafka':22} ratio")
        for server in servers:
            server.create_topic("narrow", 1)
        compare("CPU microseconds for a commit", commit_microseconds, servers, 4, rounds)
        for server in servers:
            server.create_topic("wide", PARTITIONS)
        for name, settings in PROTOCOLS.items():
            compare(
                f"seconds to settle: {name}", partial(settle_seconds, settings), servers, 1, rounds
            )


if __name__ == "__main__":
    main()
