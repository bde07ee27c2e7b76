"""The shared storage engines: how soon a write is acknowledged, and how many bytes they take.

Every request to MinIO, the baseline's too, passes a proxy that adds 30 ms to it.
"""

import itertools
import random
import statistics
import struct
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from comparison import rounds_asked
from confluent_kafka import Producer
from pyarrow import fs
from servers import lake_server

from services.minio import BUCKET, KEY, Minio, minio
from services.postgres import Postgres, postgres
from services.proxy import Proxy, proxy

DELAY_SECONDS = 0.03
MEGABYTES = 400
RECORD = random.Random(1).randbytes(100_000)
UPLOAD_RECORDS, UPLOADS_AT_ONCE = 40, 16

Settings = Callable[[], Mapping[str, str]]


def producer_for(bootstrap: str, settings: Mapping[str, Any]) -> Producer:
    producer = Producer({"bootstrap.servers": bootstrap, **settings})
    for partition in range(6):
        producer.produce("load", b"", partition=partition)
    producer.flush()
    return producer


def acknowledgements(label: str, engine: Settings, brokers: int, network: Proxy) -> None:
    """Two hundred small records a second over six partitions, for ten seconds."""
    with ExitStack() as stack:
        lake = stack.enter_context(tempfile.TemporaryDirectory())
        settings = {**engine(), "DATA_LAKE": lake, "DEFAULT_PARTITIONS": "6"}
        servers = [stack.enter_context(lake_server(settings=settings)) for _ in range(brokers)]
        producer = producer_for(servers[-1].bootstrap, {"linger.ms": 0})
        waits: list[float] = []
        network.requests.clear()
        started = time.monotonic()
        for number in range(2000):
            producer.produce(
                "load",
                RECORD[:100],
                partition=number % 6,
                on_delivery=lambda _, message: waits.append(message.latency() or 0),
            )
            while (left := started + (number + 1) / 200 - time.monotonic()) > 0:
                producer.poll(left)
        producer.flush()
        seconds = (time.monotonic() - started) * brokers
        puts, gets = (network.requests[method] / seconds for method in ("PUT", "GET"))
    median, p99 = (statistics.quantiles(waits, n=100)[at] * 1000 for at in (49, 98))
    print(f"{label:22} {brokers:7} {median:9.1f} {p99:8.1f} {puts:7.1f} {gets:7.1f}", flush=True)


def produced_rate(engine: Settings, idempotent: bool) -> float:
    with lake_server(settings={**engine(), "DEFAULT_PARTITIONS": "6"}) as server:
        producer = producer_for(server.bootstrap, {"enable.idempotence": idempotent})
        errors: list[object] = []
        started = time.monotonic()
        for number in range(MEGABYTES * 10):
            partition = number // 9 % 6
            producer.produce(
                "load",
                RECORD,
                partition=partition,
                on_delivery=lambda error, _: errors.append(error),
            )
        producer.flush()
        if any(errors):
            raise SystemExit(f"a record was refused: {next(filter(None, errors))}")
        return MEGABYTES / (time.monotonic() - started)


def uploaded_rate(network: Proxy) -> float:
    store = fs.S3FileSystem(
        access_key=KEY,
        secret_key=KEY,
        region="us-east-1",
        scheme="http",
        endpoint_override=network.address,
        allow_delayed_open=True,
        background_writes=False,
    )

    def upload(part: bytes) -> None:
        with store.open_output_stream(f"{BUCKET}/plain/{uuid.uuid4()}") as out:
            out.write(part)

    parts = itertools.repeat(RECORD * UPLOAD_RECORDS, MEGABYTES * 10 // UPLOAD_RECORDS)
    started = time.monotonic()
    with ThreadPoolExecutor(UPLOADS_AT_ONCE) as pool:
        list(pool.map(upload, parts))
    return MEGABYTES / (time.monotonic() - started)


def copied_rate(database: Postgres) -> float:
    """One binary COPY of batches of a megabyte, stored uncompressed as the broker's are."""
    batch = RECORD * 10
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"PGCOPY\n\xff\r\n\0" + bytes(8))
        file.writelines(itertools.repeat(struct.pack(">hi", 1, len(batch)) + batch, MEGABYTES))
        file.flush()
        create = "DROP TABLE IF EXISTS plain; CREATE TABLE plain (batch bytea STORAGE EXTERNAL)"
        database.psql(create).check_returncode()
        started = time.monotonic()
        database.psql(f"\\copy plain FROM '{file.name}' BINARY").check_returncode()
        return MEGABYTES / (time.monotonic() - started)


def throughput(label: str, engine: Settings, baseline: Callable[[], float], rounds: int) -> None:
    runs = [
        (baseline(), produced_rate(engine, False), produced_rate(engine, True))
        for _ in range(rounds)
    ]
    plain, *ours = map(statistics.median, zip(*runs, strict=True))
    shown = "".join(f"{rate:10.0f} ({rate / plain:.2f})" for rate in ours)
    print(f"{label:22} {plain:8.0f}{shown}", flush=True)


def main() -> None:
    rounds = rounds_asked(__doc__)
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        network = stack.enter_context(proxy(stack.enter_context(minio(folders[0])).address))
        network.delay_seconds = DELAY_SECONDS
        database = stack.enter_context(postgres(folders[1]))

        def on_s3(name: str = "STORAGE_ENGINE") -> dict[str, str]:
            return {name: f"s3://{BUCKET}/{uuid.uuid4()}", **Minio(network.address).env}

        def on_postgres() -> dict[str, str]:
            schema = f"run_{uuid.uuid4().hex}"
            database.create_schemas(schema)
            return {"STORAGE_ENGINE": database.url(schema)}

        def on_both() -> dict[str, str]:
            return on_postgres() | on_s3("SEGMENT_STORE")

        engines: dict[str, Settings] = {
            "S3": on_s3,
            "PostgreSQL": on_postgres,
            "PostgreSQL and S3": on_both,
        }
        print("acknowledgement        brokers median ms   p99 ms   PUT/s   GET/s (for each broker)")
        for (label, engine), brokers in itertools.product(engines.items(), (1, 3)):
            acknowledgements(label, engine, brokers, network)
        print("\nMB a second            baseline        pipelined       idempotent")
        throughput("S3", on_s3, partial(uploaded_rate, network), rounds)
        throughput("PostgreSQL", on_postgres, partial(copied_rate, database), rounds)


if __name__ == "__main__":
    main()
