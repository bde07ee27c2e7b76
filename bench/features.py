"""What each codec, TLS, SASL and the memory engine cost the broker, in large and small batches.

The client is kcat, which sends a file of orders to one partition. Figures are thousands of orders
per second of broker CPU.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from commands import write_orders
from comparison import HEADING, Row, in_turn, spread
from confluent_kafka import Producer
from load import Cost, cost_of
from servers import Server, kafka_server, lake_server

from services.lake import run_lake
from services.process import HOST, free_ports
from support.keys import make_keys

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
PASSWORD = "correct-horse"
LOGINS = 20


@dataclass(frozen=True)
class Load:
    """A file of orders, and how to send it."""

    label: str
    file: Path
    count: int
    settings: Mapping[str, object]

    def rate(self, cost: Cost) -> float:
        return self.count / cost.cpu_seconds / 1000


def kcat(server: Server, settings: Mapping[str, object], *arguments: str | Path) -> None:
    options = [f"-X{name}={value}" for name, value in settings.items()]
    command = ["kcat", "-q", "-b", server.bootstrap, *options, *map(str, arguments)]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True, timeout=120)


def produce(server: Server, topic: str, load: Load, settings: Mapping[str, object] = {}) -> Cost:
    """On lake's topic `orders`, which has a schema, this goes on until the records have landed."""

    def work() -> None:
        kcat(server, {**load.settings, **settings}, "-P", "-t", topic, "-l", load.file)
        if topic == "orders":
            server.flush_lake()

    return cost_of(server, work)


def consume(server: Server, topic: str, load: Load, settings: Mapping[str, object] = {}) -> Cost:
    """Reads what was last produced."""
    eager = {"queued.min.messages": 1_000_000, "fetch.wait.max.ms": 10, **settings}
    last = ["-o", f"-{load.count}", "-c", str(load.count)]
    return cost_of(server, partial(kcat, server, eager, "-C", "-t", topic, *last))


def log_in(server: Server, settings: Mapping[str, object]) -> float:
    """Milliseconds of broker CPU for a client that connects and asks for a topic's metadata."""
    scram = {"sasl.mechanism": "SCRAM-SHA-256"} if "sasl.mechanism" in settings else {}
    config: dict[str, Any] = {"bootstrap.servers": server.bootstrap, **settings, **scram}

    def work() -> None:
        Producer(config).list_topics("plain", timeout=30)

    return sum(cost_of(server, work).cpu_seconds for _ in range(LOGINS)) / LOGINS * 1000


@contextmanager
def kafka_listeners(keys: Path) -> Iterator[dict[str, Server]]:
    """One Kafka, with a listener for each protocol, and the user `admin`."""
    names = (*PROTOCOLS, "CONTROLLER")
    ports = free_ports(len(names))
    addresses = {name: f"{HOST}:{port}" for name, port in zip(names, ports, strict=True)}
    settings = {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "controller.quorum.voters": f"1@{addresses['CONTROLLER']}",
        "listener.security.protocol.map": ",".join(
            [*(f"{name}:{name}" for name in PROTOCOLS), "CONTROLLER:PLAINTEXT"]
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(keys / "broker.pem"),
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
    }
    for name in ("sasl_plaintext", "sasl_ssl"):
        for mechanism, module in {
            "plain": f'plain.PlainLoginModule required user_admin="{PASSWORD}"',
            "scram-sha-256": "scram.ScramLoginModule required",
        }.items():
            setting = f"listener.name.{name}.{mechanism}.sasl.jaas.config"
            settings[setting] = f"org.apache.kafka.common.security.{module};"
    with kafka_server(settings) as kafka:
        user = run_lake(
            "user",
            "set",
            "admin",
            "--password-stdin",
            broker=addresses["PLAINTEXT"],
            stdin=PASSWORD.encode(),
        )
        user.check_returncode()
        yield {name: replace(kafka, bootstrap=addresses[name]) for name in PROTOCOLS}


def secured(protocol: str, keys: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The settings of lake's broker, and of a client."""
    broker: dict[str, str] = {}
    client = {"security.protocol": protocol}
    if "SSL" in protocol:
        broker |= {"TLS_CERT": str(keys / "broker.crt"), "TLS_KEY": str(keys / "broker.key")}
        client |= {"ssl.ca.location": str(keys / "ca.crt")}
    if "SASL" in protocol:
        broker |= {"ADMIN_PASSWORD": PASSWORD}
        # The librdkafka of Debian's kcat cannot log in to Kafka 4 by SCRAM.
        client |= {"sasl.mechanism": "PLAIN"}
        client |= {"sasl.username": "admin", "sasl.password": PASSWORD}
    return broker, client


def warm_up(kafka: dict[str, Server], keys: Path, loads: list[Load]) -> None:
    """Makes enough requests for the JVM to compile their whole path."""
    for protocol in ("PLAINTEXT", "SSL"):
        client = secured(protocol, keys)[1]
        large, small = ((kafka[protocol], "plain", load) for load in loads)
        in_turn([partial(produce, *small, client)], 20)
        in_turn([partial(consume, *small, {**client, "fetch.message.max.bytes": 2000})], 6)
        in_turn([partial(work, *large, client) for work in (produce, consume)], 8)


def codecs(kafka: Server, loads: list[Load], rounds: int) -> None:
    for codec in CODECS:
        with lake_server() as lake:
            for load in loads:
                sides = [(lake, "plain"), (kafka, "plain"), (lake, "orders")]
                runs = [
                    partial(produce, *side, load, {"compression.codec": codec}) for side in sides
                ]
                in_turn(runs[1:2], 1)
                ours, theirs, landed = ([*map(load.rate, of)] for of in in_turn(runs, rounds))
                Row(f"{codec}, {load.label}", ours, theirs).show()
                print(f"{'  validated and landed':52} {spread(landed)}", flush=True)


def security(kafka: dict[str, Server], keys: Path, loads: list[Load], rounds: int) -> None:
    for protocol in PROTOCOLS:
        broker, client = secured(protocol, keys)
        with lake_server(settings=broker) as lake:
            sides = (lake, kafka[protocol])
            for load in loads:
                for work in (produce, consume) if load is loads[0] else (produce,):
                    runs = [partial(work, server, "plain", load, client) for server in sides]
                    in_turn(runs[1:], 1)
                    rates = ([*map(load.rate, of)] for of in in_turn(runs, rounds))
                    Row(f"{protocol}, {work.__name__}, {load.label}", *rates).show()
            logins = [partial(log_in, server, client) for server in sides]
            in_turn(logins[1:], 3)
            Row(f"{protocol}, ms of CPU for a new client", *in_turn(logins, rounds)).show()


def engines(loads: list[Load], rounds: int) -> None:
    print(f"\n{'':52} {'memory://':26} {'file://':26} ratio")
    with lake_server(settings={"STORAGE_ENGINE": "memory://"}) as memory, lake_server() as file:
        for load in loads:
            for work, topic in ((produce, "plain"), (consume, "plain"), (produce, "orders")):
                runs = [partial(work, server, topic, load) for server in (memory, file)]
                rates = ([*map(load.rate, of)] for of in in_turn(runs, rounds))
                label = "land" if topic == "orders" else work.__name__
                Row(f"{label}, {load.label}", *rates).show()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("codecs", "security", "engines"), action="append")
    parser.add_argument("--megabytes", type=float, default=60, help="of large batches")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    parts = options.only or ("codecs", "security", "engines")
    with tempfile.TemporaryDirectory() as name:
        keys, loads = make_keys(Path(name)), []
        for batch, size_bytes in ((1000, options.megabytes * 1e6), (4, 0)):
            file = Path(name) / f"{batch}.jsonl"
            settings = {"batch.num.messages": batch, "linger.ms": 20}
            loads.append(Load(f"{batch:,} a batch", file, write_orders(file, size_bytes), settings))
        os.sync()
        if {"codecs", "security"} & {*parts}:
            with kafka_listeners(keys) as kafka:
                warm_up(kafka, keys, loads)
                print(HEADING)
                if "codecs" in parts:
                    codecs(kafka["PLAINTEXT"], loads, options.rounds)
                if "security" in parts:
                    security(kafka, keys, loads, options.rounds)
        if "engines" in parts:
            engines(loads, options.rounds)


if __name__ == "__main__":
    main()
