"""The client commands: speed beside kcat and a Python producer, memory, and small inputs.

Every figure is the command's own, against the same broker as its baseline. The files and the
broker's log take about eight times `--gigabytes` of temporary space.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from confluent_kafka import Producer
from orders import make_orders
from servers import Server, kafka_server, lake_server

LAKE = os.environ["LAKE"]
SAMPLE = Path(__file__).resolve().parent.parent / "etc" / "data" / "orders.jsonl"
RUST_EVENTS, PYTHON_EVENTS = 2_000_000, 20_000

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.cpu_seconds:6.2f} CPU-s {self.peak_megabytes:5.0f} MB"


def measure(command: Command, stdin: IO[bytes] | None = None, output: Path | None = None) -> Cost:
    # `ru_maxrss` would count this interpreter's memory, which the child has until it runs.
    started, peak_kilobytes = time.perf_counter(), 0
    with Path(output or os.devnull).open("wb") as stdout:
        child = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL)
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        status = Path(f"/proc/{child.pid}/status").read_text()
        with suppress(IndexError):  # It has just ended.
            peak_kilobytes = int(status.partition("VmHWM:")[2].split()[0])
        time.sleep(min(0.01, (time.perf_counter() - started) / 20))
    _, child.returncode, usage = ended
    assert child.returncode == 0, f"{command} failed"
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - started, cpu_seconds, peak_kilobytes / 1024)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.seconds for cost in costs),
        statistics.median(cost.cpu_seconds for cost in costs),
        max(cost.peak_megabytes for cost in costs),
    )


def lake(server: Server, *arguments: str | Path) -> Command:
    return [LAKE, *arguments, "--broker", server.bootstrap]


def write_orders(path: Path, size_bytes: float, as_array: bool = False) -> int:
    """Fills a file with orders, and counts them."""
    printing = [LAKE, "retail", "produce", "--print", "--count", "20000", "--seed", "1"]
    lines = subprocess.check_output(printing)
    repeats = max(1, round(size_bytes / len(lines)))
    with path.open("wb") as file:
        if as_array:  # On one line, which is the hardest for a reader.
            block = lines.strip().replace(b"\n", b",")
            file.writelines((b"," if index else b"[") + block for index in range(repeats))
            file.write(b"]")
        else:
            file.writelines(lines for _ in range(repeats))
    return repeats * 20_000


@contextmanager
def scratch_topic(server: Server, partitions: int) -> Iterator[str]:
    name = f"scratch-{time.monotonic_ns()}"
    server.create_topic(name, partitions)
    yield name
    measure(lake(server, "topic", "delete", name))


def speed(server: Server, folder: Path, options: argparse.Namespace) -> None:
    source, copy = folder / "orders.jsonl", folder / "copy.jsonl"
    count = write_orders(source, options.gigabytes * 1e9)
    print(f"{source.stat().st_size / 1e9:.2f} GB, {count:,} lines, median of {options.rounds}")
    costs: dict[str, list[Cost]] = {}

    def run(name: str, command: Command, output: Path | None = None) -> None:
        costs.setdefault(name, []).append(measure(command, output=output))

    for round_number in range(options.rounds):
        kcat = ["kcat", "-q", "-b", server.bootstrap, "-t"]
        with scratch_topic(server, options.partitions) as topic:
            run("kcat -P", [*kcat, topic, "-P", "-l", source])
        with scratch_topic(server, options.partitions) as topic:
            run("cat produce", lake(server, "cat", "produce", topic, source))
            read = [*kcat, topic, "-C", "-e", "-o", "beginning"]
            consumers = {
                "kcat -C": read,
                # By default librdkafka rests for a second whenever its queue is full.
                "kcat -C, tuned": [
                    *read,
                    "-Xqueued.min.messages=1000000",
                    "-Xfetch.wait.max.ms=10",
                ],
                "cat consume": lake(server, "cat", "consume", topic),
                "cat consume, text": lake(server, "cat", "consume", topic, "--format", "text"),
            }
            for name, command in consumers.items():
                run(name, command)
            if round_number == 0:
                measure(lake(server, "cat", "consume", topic, "--format", "values"), output=copy)
                assert copy.stat().st_size == source.stat().st_size
                copy.unlink()
    source.unlink()
    for name, runs in costs.items():
        print(f"  {name:20}{median(runs)}")


def memory(server: Server, folder: Path, options: argparse.Namespace) -> None:
    source = folder / "orders.json"
    print(f"cat produce of {2 * options.gigabytes:g} GB")
    for layout in ("array", "lines"):
        write_orders(source, 2e9 * options.gigabytes, as_array=layout == "array")
        with scratch_topic(server, options.partitions) as topic:
            cost = measure(lake(server, "cat", "produce", topic, source))
            print(f"  {layout + ', file':20}{cost}")
        with (
            scratch_topic(server, options.partitions) as topic,
            subprocess.Popen(["cat", source], stdout=subprocess.PIPE) as cat,
        ):
            cost = measure(lake(server, "cat", "produce", topic), stdin=cat.stdout)
            print(f"  {layout + ', pipe':20}{cost}")
    source.unlink()


def retail(server: Server, _folder: Path, options: argparse.Namespace) -> None:
    """The baseline makes each order with Faker, and sends it with a delivery callback."""
    server.create_topic("orders", 3)
    producer, started = Producer({"bootstrap.servers": server.bootstrap}), time.process_time()
    for key, value in make_orders(PYTHON_EVENTS):
        producer.produce("orders", value, key, on_delivery=lambda _error, _message: None)
        producer.poll(0)
    assert producer.flush() == 0
    theirs = PYTHON_EVENTS / (time.process_time() - started)

    command = lake(server, "retail", "produce", "--count", str(RUST_EVENTS), "--no-wait")
    ours = RUST_EVENTS / median([measure(command) for _ in range(options.rounds)]).cpu_seconds
    print("orders made and sent per CPU-second")
    print(
        f"  {'Python':20}{theirs:10,.0f}\n  {'retail produce':20}{ours:10,.0f}{ours / theirs:6.0f}x"
    )


def small(server: Server, _folder: Path, _options: argparse.Namespace) -> None:
    print("100 orders, median of 11")
    with scratch_topic(server, 1) as topic:
        kcat = ["kcat", "-q", "-b", server.bootstrap, "-t", topic]
        commands: dict[str, Command] = {
            "kcat -P": [*kcat, "-P", "-l", SAMPLE],
            "cat produce": lake(server, "cat", "produce", topic, SAMPLE),
            "cat produce, landed": lake(server, "cat", "produce", "orders", SAMPLE),
            "kcat -C": [*kcat, "-C", "-o", "beginning", "-c", "100"],
            "cat consume": lake(server, "cat", "consume", topic, "--max-messages", "100"),
            "status": lake(server, "status"),
        }
        for name, command in commands.items():
            seconds = median([measure(command) for _ in range(11)]).seconds
            print(f"  {name:20}{seconds * 1000:6.0f} ms")


PARTS = {part.__name__: part for part in (small, speed, memory, retail)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="default: every part")
    parser.add_argument("--gigabytes", type=float, default=1, help="memory takes twice this")
    parser.add_argument("--partitions", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kafka", action="store_true", help="use Apache Kafka as the broker")
    options = parser.parse_args()
    for name in options.only or PARTS:
        start = kafka_server if options.kafka else lake_server
        with start() as server, tempfile.TemporaryDirectory() as folder:
            PARTS[name](server, Path(folder), options)


if __name__ == "__main__":
    main()
