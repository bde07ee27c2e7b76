"""The libraries: an embedded broker's life, and the Rust client beside librdkafka, in kcat.

LAKE_BENCH_LIBRARY names a build of bench/library to measure in place of building one.
"""

import os
import subprocess
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from commands import SAMPLE, Command, measure, scratch_topic, write_orders
from comparison import Row, in_turn, rounds_asked, spread
from servers import SCHEMAS, Server, lake_server

REPOSITORY = Path(__file__).resolve().parent.parent
# The size of a record, the records, and the topic's partitions.
LOADS = ((100, 2_000_000, 1), (100, 2_000_000, 1000), (100_000, 2000, 1))


def build() -> Path:
    if built := os.environ.get("LAKE_BENCH_LIBRARY"):
        return Path(built)
    # With the whole workspace, the dependencies are those already built for `lake`.
    build = "cargo build --release --locked --workspace --bin lake-bench-library"
    subprocess.run(build.split(), check=True)
    target = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
    return target.resolve() / "release" / "lake-bench-library"


def embedded(program: Path, engine: str, orders: Path, rounds: int) -> None:
    steps: defaultdict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            command: Command = [program, "embed", engine, SCHEMAS, orders]
            for line in subprocess.check_output(command, cwd=folder, text=True).splitlines():
                seconds, step = line.split()
                steps[step].append(float(seconds) * 1000)
    for step, figures in steps.items():
        print(f"{f'  {engine}, {step}':52} {spread(figures)}")


def through_a_topic(
    server: Server, partitions: int, produce: str, consume: str, **paths: Path
) -> tuple[float, ...]:
    """The seconds of CPU and of the clock for one command, and then for the other."""
    with scratch_topic(server, partitions) as topic:
        os.sync()
        values = {"broker": server.bootstrap, "topic": topic, **paths}
        costs = [
            measure([word.format(**values) for word in command.split()])
            for command in (produce, consume)
        ]
    return tuple(seconds for cost in costs for seconds in (cost.cpu_seconds, cost.seconds))


def clients(program: Path, file: Path, rounds: int) -> None:
    print(f"\n{'':52} {'lake-client':26} {'kcat':26} ratio")
    for size_bytes, count, partitions in LOADS:
        file.write_bytes((b"x" * size_bytes + b"\n") * count)
        kcat = "kcat -q -b {broker} -t {topic}"
        eager = "-Xqueued.min.messages=1000000 -Xqueued.max.messages.kbytes=1000000"
        sides = [
            (
                f"{{program}} produce {{broker}} {{topic}} {count} {size_bytes}",
                f"{{program}} consume {{broker}} {{topic}} {count}",
            ),
            (
                f"{kcat} -P -Xenable.idempotence=true -l {{file}}",
                f"{kcat} -C -o beginning -c {count} -f %S {eager} -Xfetch.wait.max.ms=10",
            ),
        ]
        with lake_server() as server:
            run = partial(through_a_topic, server, partitions, program=program, file=file)
            results = in_turn([partial(run, *commands) for commands in sides], rounds)
        units = ("produce, MB per CPU-second", "produce, MB/s")
        for at, unit in enumerate((*units, "consume, MB per CPU-second", "consume, MB/s")):
            rates = ([size_bytes * count / 1e6 / each[at] for each in of] for of in results)
            Row(f"{size_bytes:,} B x {partitions:,}: {unit}", *rates).show()


def main() -> None:
    rounds = rounds_asked(__doc__)
    program = build()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "records"
        inputs = {SAMPLE: len(SAMPLE.read_bytes().splitlines()), file: write_orders(file, 40e6)}
        for orders, count in inputs.items():
            print(f"an embedded broker with {count:,} orders: ms")
            for engine in ("memory://", "file://./data"):
                embedded(program, engine, orders, rounds)
        clients(program, file, rounds)


if __name__ == "__main__":
    main()
