"""Orders from a producer to queryable Parquet, counting every process but the producer.

lake is set against Kafka with Kafka Connect's Iceberg sink, and Kafka with a Python consumer.
Neither of those validates or syncs. The first run installs the sink's jars beside Kafka's.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import fastavro
from comparison import HEADING, Row, in_turn, spread
from load import cost_of
from orders import Event, make_orders, send_orders
from python_sink import USUAL_FILE_ROWS
from servers import Server, kafka_server, lake_server

from support import connect, wait_until
from support.programs import CACHE, background

HERE = Path(__file__).resolve().parent
DISTINCT_ORDERS = 100_000
PARTITIONS = 3
BATCH_EVENTS = 1000
LARGE_FILE_ROWS = 50_000
CHECKED_COLUMNS = ("order_id", "shipping_address", "quantity", "total_amount")


@dataclass
class Pipeline:
    """A broker and whatever turns its topic into Parquet."""

    broker: Server
    sink: Server | None
    topic: str
    # Returns once the table has so many rows.
    settle: Callable[[int], object]
    files: Callable[[], list[str]]
    passes: int = 0

    def run(self, events: list[Event], passes: int) -> tuple[float, float, float]:
        """Sends the events so many times over.

        Gives orders per CPU-second, orders a second, and the broker's percentage of the CPU.
        """
        self.passes += passes

        def work() -> None:
            repeated = itertools.chain.from_iterable([events] * passes)
            send_orders(self.broker, self.topic, repeated, BATCH_EVENTS)
            self.settle(self.passes * len(events))

        sink_clock = self.sink.cpu_seconds if self.sink else float
        os.sync()
        sink_before = sink_clock()
        cost = cost_of(self.broker, work)
        cpu_seconds = cost.cpu_seconds + sink_clock() - sink_before
        count = passes * len(events)
        return count / cpu_seconds, count / cost.seconds, 100 * cost.cpu_seconds / cpu_seconds

    def peak_megabytes(self) -> float:
        return sum(each.peak_megabytes() for each in (self.broker, self.sink) if each)

    def check(self, events: list[Event]) -> None:
        """Fails unless DuckDB finds each order exactly as often as it was sent."""
        orders = (json.loads(value) for _, value in events)
        sent = Counter((*map(order.get, CHECKED_COLUMNS), self.passes) for order in orders)
        columns = ", ".join(CHECKED_COLUMNS)
        found = duckdb.read_parquet(self.files()).aggregate(f"{columns}, count(*)", columns)
        if Counter(found.fetchall()) != sent:
            raise SystemExit(f"the table of {self.topic} differs from what was sent")


def files_in(folder: Path) -> list[str]:
    return [str(file) for file in folder.rglob("*.parquet")]


@contextmanager
def lake_pipeline() -> Iterator[Pipeline]:
    with lake_server() as lake:
        lake.create_topic("orders", PARTITIONS)
        files = partial(files_in, lake.folder / "lake" / "orders")
        yield Pipeline(lake, None, "orders", lambda _: lake.flush_lake(), files)


@contextmanager
def python_pipeline(kafka: Server, file_rows: int) -> Iterator[Pipeline]:
    topic = f"python-{file_rows}"
    kafka.create_topic(topic, PARTITIONS)
    with tempfile.TemporaryDirectory() as name:
        program = [sys.executable, str(HERE / "python_sink.py"), f"--file-rows={file_rows}"]
        with background([*program, kafka.bootstrap, topic, name], Path(name)) as process:

            def settle(rows: int) -> None:
                wait_until("the consumer", lambda: process.lines()[-1:] == [str(rows)])

            sink = Server("Python", kafka.bootstrap, process.child.pid, Path(name))
            yield Pipeline(kafka, sink, topic, settle, partial(files_in, Path(name)))


def install_iceberg_sink() -> Path:
    """Gives a folder for Connect's `plugin.path`."""
    pom, plugins = HERE / "iceberg-sink" / "pom.xml", CACHE / "iceberg-sink"
    installed = plugins.with_suffix(".installed")
    if not installed.exists() or installed.read_text() != pom.read_text():
        for jar in plugins.glob("jars/*"):
            jar.unlink()
        copy = ["dependency:copy-dependencies", f"-DoutputDirectory={plugins}/jars"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "-f", str(pom), *copy], check=True)
        installed.write_text(pom.read_text())
    return plugins


def newest_snapshot(table: Path) -> dict[str, Any]:
    """That of a table in a Hadoop catalog, or nothing if it has none yet."""
    versions = table.glob("metadata/v*.metadata.json")
    newest = max(versions, key=lambda file: int(file.name.split(".")[0][1:]), default=None)
    snapshots = json.loads(newest.read_text())["snapshots"] if newest else []
    return dict(snapshots[-1]) if snapshots else {}


def committed_files(table: Path) -> list[str]:
    def entries(path: str) -> list[Any]:
        with Path(path).open("rb") as file:
            return list(fastavro.reader(file))

    manifests = entries(newest_snapshot(table)["manifest-list"])
    listed = (entry for manifest in manifests for entry in entries(manifest["manifest_path"]))
    return [entry["data_file"]["file_path"] for entry in listed]


@contextmanager
def iceberg_pipeline(kafka: Server, events: list[Event], commit_seconds: int) -> Iterator[Pipeline]:
    """One that has been sent the events once."""
    settings = {
        "plugin.path": install_iceberg_sink(),
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        # An idle task answers the sink's call to commit only this often.
        "offset.flush.interval.ms": 500,
        # Ten times the default, which costs less for each record.
        "consumer.max.poll.records": 5000,
    }
    # The heap that Connect's own start script gives it.
    env = {"KAFKA_JVM_OPTS": f"{os.environ['KAFKA_JVM_OPTS']} -Xms256m -Xmx2g"}
    kafka.create_topic("iceberg", PARTITIONS)
    kafka.create_topic("control-iceberg", 1)
    with (
        tempfile.TemporaryDirectory() as name,
        connect.worker(kafka.bootstrap, "connect", Path(name), settings, env) as worker,
    ):
        table = Path(name) / "shop" / "orders"
        config = {
            "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
            "topics": "iceberg",
            "tasks.max": min(PARTITIONS, os.cpu_count() or 1),
            "iceberg.tables": "shop.orders",
            "iceberg.tables.auto-create-enabled": True,
            "iceberg.catalog.type": "hadoop",
            "iceberg.catalog.warehouse": name,
            # Hadoop would otherwise write a file of checksums beside each.
            "iceberg.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
            "iceberg.kafka.bootstrap.servers": kafka.bootstrap,
            "iceberg.control.commit.interval-ms": commit_seconds * 1000,
            # A first commit may be called before the tasks listen, and would wait 30 seconds.
            "iceberg.control.commit.timeout-ms": 5000,
        }
        worker.add("iceberg", config)

        def rows() -> int:
            return int(newest_snapshot(table).get("summary", {}).get("total-records", 0))

        def settle(wanted: int) -> None:
            wait_until("the Iceberg sink", lambda: rows() >= wanted)

        # A first order alone, since tasks that race to create the table wait long on its lock.
        send_orders(kafka, "iceberg", events[:1], 1)
        wait_until("the table", (table / "metadata" / "version-hint.text").exists)
        send_orders(kafka, "iceberg", events[1:], BATCH_EVENTS)
        sink = Server("Connect", kafka.bootstrap, worker.process.child.pid, Path(name))
        yield Pipeline(kafka, sink, "iceberg", settle, partial(committed_files, table), passes=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--orders", type=int, default=DISTINCT_ORDERS, help="distinct ones")
    parser.add_argument("--warm-ups", type=int, default=4, help="rounds, for the JVMs")
    parser.add_argument("--commit-seconds", type=int, default=5, help="of the Iceberg sink")
    options = parser.parse_args()
    events = make_orders(options.orders)
    print(HEADING)
    with kafka_server() as kafka:
        iceberg = iceberg_pipeline(kafka, events, options.commit_seconds)
        # Each baseline, how many times a round sends it the events, and its rounds of warming up.
        baselines = {
            "Iceberg sink": (iceberg, 10, options.warm_ups),
            "Python, 50 a file": (python_pipeline(kafka, USUAL_FILE_ROWS), 1, 1),
            "Python, 50,000 a file": (python_pipeline(kafka, LARGE_FILE_ROWS), 3, 1),
        }
        for label, (starting, passes, warm_ups) in baselines.items():
            with lake_pipeline() as lake, starting as baseline:
                runs = [partial(lake.run, events, 10), partial(baseline.run, events, passes)]
                (warming,) = in_turn(runs[1:], warm_ups)
                figures = [list(zip(*of, strict=True)) for of in in_turn(runs, options.rounds)]
                for at, unit in enumerate(("orders per CPU-second", "orders a second")):
                    Row(f"{label}: {unit}", *(of[at] for of in figures)).show()
                Row(
                    f"{label}: peak MB", [lake.peak_megabytes()], [baseline.peak_megabytes()]
                ).show()
                print(f"{label}: Kafka itself takes {spread(figures[1][2])}% of the CPU")
                rates = (f"{rate:,.0f}" for rate in (*(run[0] for run in warming), *figures[1][0]))
                print(f"{label}: from its first warm-up on, per CPU-second:", *rates)
                lake.check(events)
                baseline.check(events)


if __name__ == "__main__":
    main()
