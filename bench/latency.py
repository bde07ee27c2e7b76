"""From produce to consume, against Apache Kafka with a sync for each write, as lake has.

One process sends 100-byte records at a steady rate with no linger, and another takes them.
"""

import multiprocessing
import statistics
import struct
import time
from collections.abc import Iterator
from functools import partial

from comparison import HEADING, Row, in_turn, rounds_asked
from load import consumer_for, follow, produce, producer_for
from servers import SYNCED, Server, kafka_server, lake_server

TOPIC = "timed"
RUN_SECONDS = 3
STAMPED = struct.Struct("d92x")


def stamped(rate: int) -> Iterator[bytes]:
    started = time.monotonic()
    for number in range(rate * RUN_SECONDS):
        if (early := started + number / rate - time.monotonic()) > 0:
            time.sleep(max(early, 0.0005))
        yield STAMPED.pack(time.monotonic())


def send(server: Server, rate: int) -> None:
    produce(producer_for(server, TOPIC, {"linger.ms": 0}), TOPIC, 1, stamped(rate))


def percentiles(server: Server, rate: int) -> tuple[float, float]:
    """The median and the 99th percentile, in milliseconds."""
    consumer = consumer_for(server)
    follow(consumer, TOPIC, 1)
    sender = multiprocessing.get_context("spawn").Process(target=send, args=(server, rate))
    sender.start()
    delays = []
    for _ in range(rate * RUN_SECONDS):
        record = consumer.poll(30)
        if not record or not (value := record.value()):
            raise SystemExit("a record did not arrive")
        delays.append(time.monotonic() - STAMPED.unpack(value)[0])
    sender.join()
    consumer.close()
    # The first records also wait for the producer to connect.
    cuts = statistics.quantiles(delays[rate // 5 :], n=100)
    return cuts[49] * 1000, cuts[98] * 1000


def main() -> None:
    rounds = rounds_asked(__doc__)
    print(HEADING)
    with lake_server() as lake, kafka_server() as kafka:
        lake.create_topic(TOPIC, 1)
        kafka.create_topic(TOPIC, 1, SYNCED)
        in_turn([partial(percentiles, kafka, 10_000)], 6)
        for rate in (1000, 50_000):
            runs = in_turn([partial(percentiles, server, rate) for server in (lake, kafka)], rounds)
            for at, name in enumerate(("p50", "p99")):
                Row(
                    f"{rate:,} a second: {name} ms", *[[run[at] for run in of] for of in runs]
                ).show()


if __name__ == "__main__":
    main()
