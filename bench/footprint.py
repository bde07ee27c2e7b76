"""Start-up and idle memory against Apache Kafka, and how lake's costs follow what it stores."""

import os
import signal
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from comparison import HEADING, Row, in_turn, rounds_asked, spread
from load import LARGE_BATCHES, SINGLE_RECORDS, Load
from servers import Server, kafka_server, lake_server

from services.process import spawn

API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 1, -1)
SETTLE_SECONDS = 3.5
# Each pair differs tenfold in one thing. The numbers are partitions.
GROWTH = [
    (Load("0.3 GB", 10_000, 30_000, LARGE_BATCHES), 100),
    (Load("3 GB", 10_000, 300_000, LARGE_BATCHES), 100),
    (Load("150,000 batches", 100, 150_000, SINGLE_RECORDS), 10),
    (Load("1,500,000 batches", 100, 1_500_000, SINGLE_RECORDS), 10),
    (Load("1,000 partitions", 10_000, 100_000, LARGE_BATCHES), 1000),
    (Load("10,000 partitions", 10_000, 100_000, LARGE_BATCHES), 10_000),
]


@dataclass(frozen=True)
class Stopped:
    """A server that has ended, and how it was run."""

    server: Server
    command: list[str]
    env: dict[str, str]
    folder: Path

    @contextmanager
    def running(self, ending: signal.Signals) -> Iterator[Server]:
        with spawn(self.command, self.folder, self.env) as process:
            yield replace(self.server, pid=process.child.pid)
            process.child.send_signal(ending)
            process.child.wait()


def stop(server: Server, ending: signal.Signals) -> Stopped:
    process = Path(f"/proc/{server.pid}")
    command, env = (
        (process / name).read_text().split("\0")[:-1] for name in ("cmdline", "environ")
    )
    pairs = (pair.partition("=") for pair in env)
    folder = (process / "cwd").resolve()
    os.kill(server.pid, ending)
    os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOWAIT)
    return Stopped(server, command, {name: value for name, _, value in pairs}, folder)


def answers(server: Server) -> bool:
    host, port = server.bootstrap.rsplit(":", 1)
    try:
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(API_VERSIONS)
            return bool(connection.recv(4))
    except ConnectionError:
        return False


def start(stopped: Stopped, ending: signal.Signals) -> tuple[float, float, float]:
    """Milliseconds to its first reply, and then its idle megabytes: all, and without its code."""
    started = time.monotonic()
    with stopped.running(ending) as server:
        while not answers(server):
            time.sleep(0.0005)
        elapsed = time.monotonic() - started
        time.sleep(SETTLE_SECONDS)
        return elapsed * 1000, server.megabytes("VmRSS"), server.megabytes("RssAnon")


def against_kafka(rounds: int) -> None:
    print(HEADING)
    with lake_server() as lake, kafka_server() as kafka:
        stopped = [stop(server, signal.SIGTERM) for server in (lake, kafka)]
        runs = in_turn([partial(start, each, signal.SIGTERM) for each in stopped], rounds)
    for at, label in enumerate(("ms to the first reply", "idle MB", "idle MB, without code")):
        Row(label, *[[run[at] for run in of] for of in runs]).show()


def growth(rounds: int) -> None:
    print(
        f"\n{'stored':20} {'µs a record':12} {'peak MB':8} {'ms to start after kill -9':26} idle MB"
    )
    for load, partitions in GROWTH:
        with lake_server() as server:
            server.create_topic("grown", partitions)
            cost, peak = load.run(server, "grown", partitions), server.peak_megabytes()
            stopped = stop(server, signal.SIGKILL)
            runs = [start(stopped, signal.SIGKILL) for _ in range(rounds)]
        starts, idle, _ = zip(*runs, strict=True)
        each = cost.cpu_seconds / load.count * 1e6
        print(f"{load.label:20} {each:<12.2f} {peak:<8.0f} {spread(starts):26} {spread(idle)}")


def main() -> None:
    rounds = rounds_asked(__doc__)
    against_kafka(rounds)
    growth(rounds)


if __name__ == "__main__":
    main()
