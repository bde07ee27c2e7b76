"""Orders validated, stored durably and landed, per second of broker CPU.

The baseline is the usual Python sink: `json.loads` for each event, and a pyarrow file for each 50.
Only that decoding and writing is counted, and none of its work as a Kafka consumer.
"""

import itertools
import statistics
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import duckdb
from comparison import rounds_asked
from orders import Event, make_orders, send_orders
from python_sink import USUAL_FILE_ROWS, write_file
from servers import Server, lake_server

DISTINCT_ORDERS = 100_000
# How many events to send, for each number of events in a batch.
LOADS = {1000: 2_000_000, 40: 1_000_000, 1: 200_000}


def baseline_rate(events: list[Event]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        for first in range(0, len(events), USUAL_FILE_ROWS):
            values = (value for _, value in events[first : first + USUAL_FILE_ROWS])
            write_file(values, Path(folder) / f"{first}.parquet")
        return len(events) / (time.process_time() - started)


def send(server: Server, events: Iterable[Event], batch_events: int) -> None:
    send_orders(server, "orders", events, batch_events)
    server.flush_lake()


def lake_rate(events: list[Event], batch_events: int) -> tuple[float, float, float]:
    """Events per CPU-second, events per second, and peak megabytes."""
    count = LOADS[batch_events]
    with lake_server() as server:
        server.create_topic("orders", 3)
        started = time.monotonic()
        send(server, itertools.islice(itertools.cycle(events), count), batch_events)
        elapsed, cpu_seconds = time.monotonic() - started, server.cpu_seconds()
        table = duckdb.read_parquet(f"{server.folder}/lake/orders/*/*.parquet")
        if table.count("*").fetchall() != [(count,)]:
            raise SystemExit("the lake does not hold every event once")
        return count / cpu_seconds, count / elapsed, server.peak_megabytes()


def size_ratio(events: list[Event]) -> float:
    """The size of the events' values as JSON, over that of their rows as Parquet."""
    with lake_server() as server:
        send(server, events, 1000)
        parquet_bytes = sum(file.stat().st_size for file in server.folder.glob("lake/orders/*/*"))
    return sum(len(value) for _, value in events) / parquet_bytes


def main() -> None:
    rounds = rounds_asked(__doc__)
    events = make_orders(DISTINCT_ORDERS)

    print("a batch   per CPU-second   baseline   ratio (range)      per second   peak MB")
    for batch_events in LOADS:
        runs = [(baseline_rate(events), *lake_rate(events, batch_events)) for _ in range(rounds)]
        baseline, rate, wall_rate, _ = map(statistics.median, zip(*runs, strict=True))
        ratios = [run[1] / run[0] for run in runs]
        spread = f"{statistics.median(ratios):.1f} ({min(ratios):.1f}-{max(ratios):.1f})"
        print(
            f"{batch_events:7}   {rate:14,.0f}   {baseline:8,.0f}   {spread:16}   "
            f"{wall_rate:10,.0f}   {max(run[3] for run in runs):7.0f}",
            flush=True,
        )
    print(f"\nJSON is {size_ratio(events):.2f} times the size of Parquet at {len(events):,} rows")


if __name__ == "__main__":
    main()
