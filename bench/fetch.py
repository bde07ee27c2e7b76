"""Megabytes fetched per second of broker CPU, against Apache Kafka by its default.

Records are 1 KB. Both sides have just written them, and read them by their own means.
"""

import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from comparison import HEADING, Row, in_turn, rounds_asked
from load import (
    LARGE_BATCHES,
    Cost,
    assign,
    consume,
    consumer_for,
    cost_of,
    follow,
    produce,
    producer_for,
    values_of,
)
from servers import Server, kafka_server, lake_server

RECORD_BYTES = 1000
# Each topic's partitions and records.
TOPICS = {"wide": (1000, 500_000), "narrow": (10, 100_000), "live": (10, 0)}
TAILED_RECORDS, TAILED_RATE = 20_000, 10_000
GROUPS = 10
# A tenth of the wide topic's partitions, each to be read alone.
TENTH = [range(first, first + 1) for first in range(0, 1000, 10)]


def catch_up(reads: Iterable[range], wait_ms: int, server: Server) -> Cost:
    """Reads each range of the wide topic's partitions from its start, one after another."""
    partitions, records = TOPICS["wide"]
    consumer = consumer_for(server, wait_ms=wait_ms)
    consumer.list_topics("wide")

    def work() -> None:
        for wanted in reads:
            assign(consumer, "wide", wanted)
            consume(consumer, records // partitions * len(wanted))

    cost = cost_of(server, work)
    consumer.close()
    return cost


def groups(server: Server) -> Cost:
    def read(_: int) -> None:
        consumer = consumer_for(server, str(uuid.uuid4()))
        consumer.subscribe(["narrow"])
        consume(consumer, TOPICS["narrow"][1])
        consumer.close()

    with ThreadPoolExecutor(GROUPS) as pool:
        return cost_of(server, lambda: list(pool.map(read, range(GROUPS))))


def tail(server: Server) -> Cost:
    """A consumer keeps up with a paced producer. Both are counted."""
    partitions = TOPICS["live"][0]
    consumer, producer = consumer_for(server), producer_for(server, "live", {})
    follow(consumer, "live", partitions)

    def paced() -> Iterable[bytes]:
        started = time.monotonic()
        for number, value in enumerate(values_of(RECORD_BYTES, TAILED_RECORDS)):
            if (early := started + number / TAILED_RATE - time.monotonic()) > 0.001:
                time.sleep(early)
            yield value

    def work() -> None:
        with ThreadPoolExecutor(1) as pool:
            sent = pool.submit(produce, producer, "live", partitions, paced())
            consume(consumer, TAILED_RECORDS)
            sent.result()

    cost = cost_of(server, work)
    consumer.close()
    return cost


WORK: dict[str, tuple[Callable[[Server], Cost], int]] = {
    "tailing": (tail, TAILED_RECORDS),
    "one partition of 1,000": (partial(catch_up, TENTH, 1), TOPICS["wide"][1] // 10),
    "all 1,000 partitions": (partial(catch_up, [range(1000)], 500), TOPICS["wide"][1]),
    "10 groups at once": (groups, GROUPS * TOPICS["narrow"][1]),
}


def main() -> None:
    rounds = rounds_asked(__doc__)
    print(HEADING)
    with lake_server() as lake, kafka_server() as kafka:
        for server in (lake, kafka):
            for topic, (partitions, records) in TOPICS.items():
                server.create_topic(topic, partitions)
                producer = producer_for(server, topic, LARGE_BATCHES)
                produce(producer, topic, partitions, values_of(RECORD_BYTES, records))
        for label, (work, records) in WORK.items():
            runs = [partial(work, server) for server in (lake, kafka)]
            in_turn(runs[1:], 4)
            costs, megabytes = in_turn(runs, rounds), records * RECORD_BYTES / 1e6
            per_cpu = [[megabytes / cost.cpu_seconds for cost in of] for of in costs]
            Row(f"{label}: MB per CPU-second", *per_cpu).show()
            by_clock = [[megabytes / cost.seconds for cost in of] for of in costs]
            Row(f"{label}: MB/s", *by_clock).show()
        Row("peak MB", [lake.peak_megabytes()], [kafka.peak_megabytes()]).show()


if __name__ == "__main__":
    main()
