"""Work on records that are already stored: compaction, time look-ups, backfill and a rebuild."""

import argparse
import random
import statistics
import subprocess
import time
from collections.abc import Iterable
from functools import partial

import duckdb
from comparison import HEADING, compare, in_turn, spread
from confluent_kafka import TopicPartition
from load import Cost, consumer_for, cost_of, producer_for
from servers import Server, kafka_server, lake_server

from services.lake import run_lake
from support import unique, wait_until

VALUE = random.Random(1).randbytes(100)
# The records of a partition, and the distinct keys among them.
COMPACTIONS = ((20_000, 1000), (1_000_000, 10_000), (2_000_000, 1_500_000))
# The partitions of a topic, its records, and the records in a batch.
LOOK_UPS = ((1, 1000, 100), (1, 1_000_000, 1000), (1, 100_000, 1), (300, 300_000, 100))
# The partitions of a topic, and its orders.
BACKFILLS = ((3, 1000), (3, 100_000), (3, 1_000_000), (1000, 100_000))
# Kafka's cleaner looks for work every 15 seconds by default, and lake's every second.
PROMPT_CLEANER = {"log.cleaner.backoff.ms": "1000"}


def lake(server: Server, *arguments: str) -> None:
    done = run_lake(*arguments, broker=server.bootstrap, folder=server.folder)
    if done.returncode:
        raise SystemExit(done.stderr.decode())


def fill(server: Server, topic: str, batch: int, records: Iterable[tuple[bytes, int, int]]) -> None:
    """Sends records with these keys, partitions and timestamps."""
    settings = {"batch.num.messages": batch, "linger.ms": 100, "queue.buffering.max.messages": 0}
    if batch > 1:
        # Kafka refuses writes to a wide topic that it is still making, and retries would reorder.
        settings["max.in.flight"] = 1
    producer = producer_for(server, topic, settings)
    for key, partition, timestamp in records:
        producer.produce(topic, VALUE, key, partition, timestamp=timestamp)
    producer.flush()


def offsets_from(server: Server, topic: str, offset: int, *until: str) -> list[int]:
    command = ["kcat", "-qC", "-b", server.bootstrap, "-t", topic, "-o", str(offset), *until]
    return [*map(int, subprocess.check_output([*command, "-f", "%o\n"]).split())]


def compact(records: int, keys: int, server: Server) -> float:
    """Milliseconds of CPU from a topic's becoming compacted until its last duplicate has gone."""
    topic = unique("compacted")
    server.create_topic(topic, 1)
    fill(server, topic, 1000, ((b"key-%d" % (number % keys), 0, 0) for number in range(records)))
    last_duplicate = records - keys - 1
    # One batch answers the question, so that asking costs little.
    peek = ("-c1", "-Xfetch.message.max.bytes=1", "-Xqueued.min.messages=1")

    def work() -> None:
        policy = ("--config=cleanup.policy=compact", "--config=max.compaction.lag.ms=1")
        lake(server, "topic", "alter", topic, *policy)
        # Kafka leaves its open segment alone, until a write closes it.
        time.sleep(0.1)
        fill(server, topic, 1, [(b"last", 0, 0)])
        wait_until(
            "compaction",
            lambda: offsets_from(server, topic, last_duplicate, *peek)[0] > last_duplicate,
        )

    cost = cost_of(server, work)
    eager = ("-e", "-Xqueued.min.messages=10000000", "-Xfetch.wait.max.ms=10")
    if offsets_from(server, topic, 0, *eager) != [*range(records - keys, records + 1)]:
        raise SystemExit(f"{server.name} did not keep just the last record of each key")
    lake(server, "topic", "delete", topic)
    return cost.cpu_seconds * 1000


def compaction(servers: list[Server], rounds: int, scale: float) -> None:
    in_turn([partial(compact, int(500_000 * scale), 10, servers[1])], 3)
    for records, keys in ((int(r * scale), int(k * scale)) for r, k in COMPACTIONS):
        label = f"ms of CPU to compact {records:,} to {keys:,}"
        compare(label, partial(compact, records, keys), servers, 0, rounds)


def look_up(topic: str, partitions: int, times: range, server: Server) -> float:
    """The median milliseconds to find a random time in every partition."""
    consumer, dice, delays = consumer_for(server), random.Random(), []
    for _ in range(max(30, 1500 // partitions)):
        offset = dice.randrange(len(times))
        wanted = [TopicPartition(topic, each, times[offset]) for each in range(partitions)]
        started = time.perf_counter()
        found = consumer.offsets_for_times(wanted)
        delays.append(time.perf_counter() - started)
        if any(each.offset != offset for each in found):
            raise SystemExit(f"{server.name} found the wrong offset")
    consumer.close()
    return statistics.median(delays) * 1000


def times(servers: list[Server], rounds: int, scale: float) -> None:
    for partitions, records, batch in LOOK_UPS:
        topic, now_ms = unique("timed"), time.time_ns() // 10**6
        stamps = range(now_ms - int(records * scale) // partitions, now_ms)
        for server in servers:
            server.create_topic(topic, partitions)
            rows = ((b"", each, stamp) for each in range(partitions) for stamp in stamps)
            fill(server, topic, batch, rows)
        label = f"ms to find a time: {partitions} x {len(stamps):,}, {batch:,} a batch"
        compare(label, partial(look_up, topic, partitions, stamps), servers, 2, rounds)


def land_again(partitions: int, orders: int) -> list[Cost]:
    """What a backfill and then a rebuild cost."""
    with lake_server() as server:
        server.create_topic("orders", partitions, {"lake.enabled": "false"})
        lake(server, "retail", "produce", f"--count={orders}", "--seed=1", "--no-wait")

        def cost_of_landing(*command: str) -> Cost:
            def work() -> None:
                lake(server, *command)
                server.flush_lake()

            cost = cost_of(server, work)
            table = duckdb.read_parquet(f"{server.folder}/lake/orders/*/*.parquet")
            if table.count("*").fetchall() != [(orders,)]:
                raise SystemExit("the lake does not hold every order once")
            return cost

        return [
            cost_of_landing("topic", "alter", "orders", "--config=lake.enabled=true"),
            cost_of_landing("rebuild", "orders"),
        ]


def backfill(rounds: int, scale: float) -> None:
    print(f"\n{'':52} {'ms of CPU':26} ms")
    for partitions, orders in ((p, int(o * scale)) for p, o in BACKFILLS):
        runs = [land_again(partitions, orders) for _ in range(rounds)]
        for name, costs in zip(("backfill", "rebuild"), zip(*runs, strict=True), strict=True):
            label = f"{name} of {orders:,} orders in {partitions:,} partitions"
            cpu = spread([cost.cpu_seconds * 1000 for cost in costs])
            print(f"{label:52} {cpu:26} {spread([c.seconds * 1000 for c in costs])}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("compaction", "times", "backfill"), action="append")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the records")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    parts = options.only or ("compaction", "times", "backfill")
    if compared := [part for part in (times, compaction) if part.__name__ in parts]:
        print(HEADING)
        with lake_server() as ours, kafka_server(PROMPT_CLEANER) as kafka:
            for part in compared:
                part([ours, kafka], options.rounds, options.scale)
    if "backfill" in parts:
        backfill(options.rounds, options.scale)


if __name__ == "__main__":
    main()
