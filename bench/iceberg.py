"""Iceberg tables: a long run of quick commits, the CPU beside plain Parquet's, and freshness."""

import argparse
import itertools
import json
import random
import re
import statistics
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from comparison import Row, in_turn, spread
from confluent_kafka import Producer
from landing import send
from orders import Event, make_orders
from servers import lake_server

from services.lake import Lake
from support.iceberg import IcebergTable, Sql, sql_engine

DISTINCT_ORDERS = 100_000
PARTS = 10
# The soak fails after this many queries in a row that find no new row.
MAX_STALLS = 30
SCANS = {
    "revenue by category": "SELECT category, sum(total_amount) FROM lake GROUP BY 1",
    "every column": "SELECT max(COLUMNS(* EXCLUDE (_kafka))), max(_kafka.offset) FROM lake",
    "one order": "SELECT count(*) FROM lake WHERE order_id = 'none such'",
}


def paced(events: list[Event], per_second: int, stop: threading.Event) -> Iterator[Event]:
    """The events over and over, at a steady rate."""
    started = time.monotonic()
    for number, event in enumerate(itertools.cycle(events)):
        if number % 50 == 0 and stop.wait(started + number / per_second - time.monotonic()):
            return
        yield event


def produce(bootstrap: str, events: Iterator[Event]) -> int:
    """Sends them through any restart, and counts those that were acknowledged."""
    errors: list[object] = []
    settings = {"enable.idempotence": True, "linger.ms": 20, "reconnect.backoff.max.ms": 100}
    reports = {"delivery.report.only.error": True, "on_delivery": lambda *both: errors.append(both)}
    producer = Producer({"bootstrap.servers": bootstrap, "log_level": 0, **settings, **reports})
    count = 0
    for key, value in events:
        producer.produce("orders", value, key)
        count += 1
        if count % 50 == 0:
            producer.poll(0)
    if producer.flush(120) or errors:
        raise SystemExit(f"records were not acknowledged: {errors[:3]}")
    return count


@contextmanager
def flowing(bootstrap: str, events: list[Event], per_second: int) -> Iterator[list[int]]:
    """Sends events until the block ends. The list then holds how many."""
    stop, sent = threading.Event(), list[int]()
    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(produce, bootstrap, paced(events, per_second, stop))
        try:
            yield sent
        finally:
            stop.set()
        sent.append(sender.result())


def commits_so_far(lake: Lake) -> tuple[float, float]:
    """The seconds that commits of new rows have taken since the broker started, and their number."""
    with urllib.request.urlopen(f"http://{lake.http}/metrics") as page:
        seconds, count = re.findall(
            r"iceberg_commit_seconds_(?:sum|count) (\S+)", page.read().decode()
        )
    return float(seconds), float(count)


@dataclass
class Part:
    """What was seen during one tenth of the soak."""

    commits: float = 0
    seconds: float = 0
    queries: int = 0
    live_files: list[int] = field(default_factory=list)
    metadata_bytes: list[int] = field(default_factory=list)

    def look(self, table: IcebergTable) -> None:
        folder = Path(table.location, "metadata")
        text = (folder / f"v{(folder / 'version-hint.text').read_text()}.metadata.json").read_text()
        newest = max(json.loads(text)["snapshots"], key=lambda each: each["sequence-number"])
        self.live_files.append(int(newest["summary"]["total-data-files"]))
        self.metadata_bytes.append(len(text) + Path(newest["manifest-list"]).stat().st_size)


def soak(events: list[Event], duckdb: Sql, folder: Path, arguments: argparse.Namespace) -> None:
    """Commits quickly under a reader, with a kill in each tenth and a new column halfway."""
    commits, per_second = arguments.commits, arguments.rate
    settings = {"LAKE_FLUSH_INTERVAL": arguments.interval, "LAKE_GRACE_PERIOD": "30s"}
    lake = Lake(folder / "soak", {"LAKE_FORMAT": "iceberg", "DEFAULT_PARTITIONS": "3", **settings})
    table, dice, rows = IcebergTable(str(lake.table("orders")), duckdb), random.Random(1), 0
    print("commits   ms a commit   live files (most)   metadata kB   files on disk   queries")
    try:
        with flowing(lake.start().bootstrap, events, per_second) as sent:
            while not table.exists():
                time.sleep(0.1)
            done, stalls = 0.0, 0
            for number in range(PARTS):
                part = Part()
                while part.commits < commits / PARTS:
                    time.sleep(dice.uniform(0.5, 1.5))
                    before, rows = rows, table.row_count()
                    stalls = stalls + 1 if rows == before else 0
                    if rows < before or stalls > MAX_STALLS:
                        raise SystemExit(f"the table went from {before} rows to {rows}")
                    part.queries += 1
                    part.look(table)
                    part.seconds, part.commits = commits_so_far(lake)
                done += part.commits
                print(
                    f"{done:7,.0f}   {part.seconds / part.commits * 1000:11.1f}   "
                    f"{statistics.median(part.live_files):12.0f} ({max(part.live_files):2})   "
                    f"{max(part.metadata_bytes) / 1000:11.1f}   {len(table.files()):13,}   "
                    f"{part.queries:7}",
                    flush=True,
                )
                if number + 1 == PARTS // 2:
                    schema = json.loads((lake.schemas / "orders.json").read_text())
                    schema["properties"]["coupon"] = {"type": "string"}
                    (lake.schemas / "orders.json").write_text(json.dumps(schema))
                time.sleep(dice.uniform(0, 0.1))
                lake.crash()
        lake.flush()
        if [table.row_count()] != sent or table.query("SELECT count(coupon) FROM lake") != [(0,)]:
            raise SystemExit("the table does not hold every event once")
        # The files as the last commit left them, before the idle table is merged further.
        lake.kill()
        scan_ratios(lake, table)
    finally:
        lake.kill()


def scan_ratios(lake: Lake, table: IcebergTable) -> None:
    """DuckDB's time on the table, over its time on the same rows as `lake rebuild` writes them."""
    files = len(table.live_files())
    print(lake.start().run("verify"), end="")
    lake.kill()
    soaked = Path(table.location).parent.rename(lake.folder / "soaked")
    lake.settings |= {"DATA_LAKE": "once", "LAKE_GRACE_PERIOD": "1h"}
    lake.start().flush()
    lake.stop()
    soaked.rename(lake.folder / "lake")
    once = IcebergTable(str(lake.folder / "once" / "orders"), table.duckdb)
    print(
        f"\n{table.row_count():,} rows in {files} files, or written once in {len(once.live_files())}"
    )

    def milliseconds(one: IcebergTable, sql: str) -> float:
        started = time.perf_counter()
        one.query(sql)
        return (time.perf_counter() - started) * 1000

    print(f"{'DuckDB, ms':52} {'after the soak':26} {'written once':26} ratio")
    for label, sql in SCANS.items():
        runs = in_turn([partial(milliseconds, one, sql) for one in (table, once)], 10)
        Row(label, *(figures[1:] for figures in runs)).show()


def cpu_seconds(
    events: list[Event], lake_format: str, per_second: int | None, seconds: int
) -> float:
    """The broker's CPU for a run at default settings, and for the merging that follows it."""
    with lake_server(settings={"LAKE_FORMAT": lake_format}) as server:
        server.create_topic("orders", 3)
        if per_second:
            with flowing(server.bootstrap, events, per_second):
                time.sleep(seconds)
            server.flush_lake()
        else:
            send(server, itertools.islice(itertools.cycle(events), 5_000_000), 1000)
        time.sleep(2)
        return server.cpu_seconds()


def cpu(events: list[Event], rounds: int, seconds: int) -> None:
    """The paced runs go at the same time, since none is kept waiting by another."""
    print(f"{'broker CPU, seconds':52} {'Iceberg':26} {'plain Parquet':26} ratio")
    formats = ("iceberg", "parquet")
    if rounds:
        runs = in_turn([partial(cpu_seconds, events, name, None, 0) for name in formats], rounds)
        Row("5,000,000 orders at full speed", *runs).show()
    rates = (20_000, 1_000, 50)
    with ThreadPoolExecutor(len(rates) * len(formats)) as pool:
        paced_runs = {
            rate: [pool.submit(cpu_seconds, events, name, rate, seconds) for name in formats]
            for rate in rates
        }
    for rate, both in paced_runs.items():
        Row(f"{rate:,} orders a second for {seconds} s", *([run.result()] for run in both)).show()


def freshness(events: list[Event], duckdb: Sql, seconds: int) -> None:
    """The age of the oldest record that a query does not see, at its greatest between commits."""
    with lake_server(settings={"LAKE_FORMAT": "iceberg"}) as server:
        server.create_topic("orders", 3)
        table = IcebergTable(f"{server.folder}/lake/orders", duckdb)
        ages, newest = [], None
        with flowing(server.bootstrap, events, 1_000):
            while not table.exists():
                time.sleep(0.1)
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                ((seen,),) = table.query("SELECT epoch(max(_kafka.timestamp)) FROM lake")
                if newest and seen > newest:
                    ages.append(time.time() - newest)
                newest = seen
                time.sleep(0.05)
    print(f"seconds from sent to queried, for the first record of each commit: {spread(ages)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["soak", "cpu", "freshness"])
    parser.add_argument("--commits", type=int, default=10_000)
    parser.add_argument("--interval", default="100ms", help="the soak's flush interval")
    parser.add_argument("--rate", type=int, default=5_000, help="the soak's orders a second")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=120, help="the length of a paced run")
    arguments = parser.parse_args()
    events = make_orders(DISTINCT_ORDERS)
    with tempfile.TemporaryDirectory() as name, sql_engine("duckdb", Path(name)) as duckdb:
        match arguments.measure:
            case "soak":
                soak(events, duckdb, Path(name), arguments)
            case "cpu":
                cpu(events, arguments.rounds, arguments.seconds)
            case _:
                freshness(events, duckdb, arguments.seconds)


if __name__ == "__main__":
    main()
