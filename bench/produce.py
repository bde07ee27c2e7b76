"""Schemaless produce against Apache Kafka: by its default, and with a sync for each write."""

import itertools
import os
import tempfile
import time
from functools import partial

from comparison import HEADING, Row, in_turn, rounds_asked
from load import LARGE_BATCHES, SINGLE_RECORDS, Load
from servers import SYNCED, kafka_server, lake_server

RUN_BYTES = 150_000_000
PARTITIONS = (1, 100, 1000)


LOADS = [
    Load("100 B", 100, 500_000, LARGE_BATCHES),
    Load("1 KB", 1000, RUN_BYTES // 1000, LARGE_BATCHES),
    Load("100 KB", 100_000, RUN_BYTES // 100_000, LARGE_BATCHES),
    Load("100 B, one a batch", 100, 10_000, SINGLE_RECORDS),
    Load("1 KB, one a batch", 1000, 10_000, SINGLE_RECORDS),
    Load("100 KB, one a batch", 100_000, 1000, SINGLE_RECORDS),
]


def synced_disk_rate() -> float:
    """Megabytes a second, for a plain loop that appends 4 MB and syncs."""
    block = os.urandom(4_000_000)
    with tempfile.TemporaryFile(buffering=0) as file:
        started = time.monotonic()
        for _ in range(RUN_BYTES // len(block)):
            file.write(block)
            os.fdatasync(file.fileno())
        return file.tell() / 1e6 / (time.monotonic() - started)


def main() -> None:
    rounds = rounds_asked(__doc__)
    print(HEADING)
    with lake_server() as lake, kafka_server() as kafka:
        sides = [(lake, "plain"), (kafka, "plain"), (kafka, "synced")]
        for (server, name), partitions in itertools.product(sides, PARTITIONS):
            config = SYNCED if name == "synced" else {}
            server.create_topic(f"{name}-{partitions}", partitions, config)
        # Enough requests for the JVM to compile their whole path.
        for _ in range(15):
            LOADS[3].run(kafka, "plain-100", 100)
        for load, partitions in itertools.product(LOADS, PARTITIONS):
            runs = [
                partial(load.run, server, f"{name}-{partitions}", partitions)
                for server, name in sides
            ]
            if load is LOADS[0]:
                in_turn(runs, 1)
            ours, default, synced = in_turn(runs, rounds)
            megabytes, label = load.count * load.size_bytes / 1e6, f"{load.label} to {partitions}"
            per_cpu = [[megabytes / cost.cpu_seconds for cost in of] for of in (ours, default)]
            Row(f"{label}: MB per CPU-second", *per_cpu).show()
            by_clock = [[megabytes / cost.seconds for cost in of] for of in (ours, synced)]
            Row(f"{label}: MB/s, Kafka synced", *by_clock).show()
        Row("peak MB", [lake.peak_megabytes()], [kafka.peak_megabytes()]).show()
    print(f"the disk takes {sorted(synced_disk_rate() for _ in range(3))[1]:.0f} MB/s, synced")


if __name__ == "__main__":
    main()
