"""Broker CPU for the same orders in each format, and per byte for wide and deep schemas.

Each run validates, stores and lands its records, in batches of 1,000.
"""

import itertools
import json
import random
import statistics
import tempfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import duckdb
import fastavro
from comparison import rounds_asked
from fastavro.types import Schema
from landing import send
from orders import make_orders
from servers import lake_server

from support.formats import avro_bytes, proto_classes

Row = dict[str, Any]
FORMATS = ["json", "proto", "avsc"]
DISTINCT_ORDERS = 50_000
# How much of the orders' JSON, or its equal in another shape, each run sends.
LOAD_BYTES = 300_000_000
WIDE_COLUMNS = 200
DEPTH = 10
# The type of a Python value in each of FORMATS.
TYPES: dict[type, tuple[object, str, Schema]] = {
    str: ({"type": "string"}, "string", "string"),
    int: ({"type": "integer"}, "int64", "long"),
    float: ({"type": "number"}, "double", "double"),
    datetime: (
        {"type": "string", "format": "date-time"},
        "google.protobuf.Timestamp",
        {"type": "long", "logicalType": "timestamp-micros"},
    ),
}


def shapes() -> dict[str, list[Row]]:
    """The orders as they are, side by side in 200 columns, and with each field one level deeper."""
    orders = [json.loads(value) for _, value in make_orders(DISTINCT_ORDERS)]
    for order in orders:
        order["order_timestamp"] = datetime.fromisoformat(order["order_timestamp"])
    dice = random.Random(1)

    def widen() -> Row:
        several = enumerate(dice.sample(orders, WIDE_COLUMNS // len(orders[0]) + 1))
        fields = ((f"{k}_{at}", v) for at, order in several for k, v in order.items())
        return dict(itertools.islice(fields, WIDE_COLUMNS))

    def deepen(order: Row) -> Row:
        fields = list(order.items())
        row = dict(fields[DEPTH:])
        for name, value in reversed(fields[:DEPTH]):
            row = {name: value, "inner": row}
        return row

    wide = [widen() for _ in range(DISTINCT_ORDERS // 10)]
    return {"flat": orders, "wide": wide, "deep": [deepen(order) for order in orders]}


def json_schema(value: object) -> object:
    if not isinstance(value, dict):
        return TYPES[type(value)][0]
    properties = {name: json_schema(member) for name, member in value.items()}
    return {"type": "object", "properties": properties, "required": list(value)}


def proto_schema(row: Row, name: str = "Value") -> str:
    lines = []
    for number, (field, value) in enumerate(row.items(), 1):
        if isinstance(value, dict):
            lines += [proto_schema(value, "Inner"), f"Inner {field} = {number};"]
        else:
            lines.append(f"{TYPES[type(value)][1]} {field} = {number};")
    return f"message {name} {{ {' '.join(lines)} }}"


def avro_schema(value: object, depth: int = 0) -> Schema:
    if not isinstance(value, dict):
        return TYPES[type(value)][2]
    fields = [{"name": name, "type": avro_schema(one, depth + 1)} for name, one in value.items()]
    return {"type": "record", "name": f"Level{depth}", "fields": fields}


def write_schema(file: Path, sample: Row) -> Callable[[Row], bytes]:
    """Saves the schema of rows like `sample`, and gives their encoder."""
    if file.suffix == ".json":
        file.write_text(json.dumps(json_schema(sample)))
        return lambda row: json.dumps(row, default=datetime.isoformat).encode()
    if file.suffix == ".proto":
        head = "syntax = 'proto3'; import 'google/protobuf/timestamp.proto';"
        file.write_text(head + proto_schema(sample))
        message = proto_classes(file.parent, file.name)["Value"]
        return lambda row: message(**row).SerializeToString()
    file.write_text(json.dumps(avro_schema(sample)))
    schema = fastavro.parse_schema(avro_schema(sample))
    return lambda row: avro_bytes(schema, row)


def cpu_seconds(schemas: Path, values: list[bytes], count: int) -> float:
    with lake_server(schemas) as server:
        server.create_topic("orders", 3)
        before = server.cpu_seconds()
        events = itertools.cycle([(b"%d" % (at % 9000), one) for at, one in enumerate(values)])
        send(server, itertools.islice(events, count), 1000)
        spent = server.cpu_seconds() - before
        table = duckdb.read_parquet(f"{server.folder}/lake/orders/*/*.parquet")
        if table.count("*").fetchall() != [(count,)]:
            raise SystemExit("the lake does not hold every record once")
        return spent


def main() -> None:
    rounds = rounds_asked(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        cases, sizes = {}, {}
        for (shape, rows), kind in itertools.product(shapes().items(), FORMATS):
            folder = Path(scratch, f"{shape}-{kind}")
            folder.mkdir()
            values = list(map(write_schema(folder / f"orders.{kind}", rows[0]), rows))
            sizes[shape, kind] = statistics.fmean(map(len, values))
            cases[shape, kind] = folder, values, int(LOAD_BYTES / sizes[shape, "json"])
        runs = [
            {case: cpu_seconds(*load) / load[2] * 1e9 for case, load in cases.items()}
            for _ in range(rounds)
        ]

    print("shape  format  bytes  ns a record  to JSON (range)   ns a byte  to flat (range)")
    for shape, kind in cases:
        size, cost = sizes[shape, kind], statistics.median(run[shape, kind] for run in runs)
        to_json = spread([run[shape, kind] / run[shape, "json"] for run in runs])
        scale = sizes["flat", kind] / size
        to_flat = spread([run[shape, kind] / run["flat", kind] * scale for run in runs])
        print(
            f"{shape:6} {kind:6} {size:6.0f} {cost:12,.0f}  {to_json} {cost / size:10.1f}  {to_flat}"
        )


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


if __name__ == "__main__":
    main()
