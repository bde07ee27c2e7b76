"""The usual Python sink: `json.loads` for each order, and a pyarrow file for each few.

As a program, it consumes a topic until it is killed, and prints the rows so far after each file.
"""

import argparse
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Consumer, KafkaException

USUAL_FILE_ROWS = 50
SCHEMA = pa.schema(
    {
        "order_id": pa.string(),
        "customer_id": pa.string(),
        "customer_name": pa.string(),
        "product_id": pa.string(),
        "product_name": pa.string(),
        "category": pa.string(),
        "quantity": pa.int32(),
        "unit_price": pa.float64(),
        "total_amount": pa.float64(),
        "order_timestamp": pa.string(),
        "shipping_address": pa.string(),
    }
)


def write_file(values: Iterable[bytes], path: Path) -> None:
    cells: defaultdict[str, list[object]] = defaultdict(list)
    for value in values:
        row = json.loads(value.decode())
        for column in SCHEMA:
            cells[column.name].append(row.get(column.name))
    pq.write_table(pa.table(cells, schema=SCHEMA), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bootstrap")
    parser.add_argument("topic")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--file-rows", type=int, default=USUAL_FILE_ROWS)
    options = parser.parse_args()
    consumer = Consumer(
        {
            "bootstrap.servers": options.bootstrap,
            "group.id": f"{options.topic}-sink",
            "auto.offset.reset": "earliest",
            # By default librdkafka rests for a second whenever its queue is full.
            "fetch.queue.backoff.ms": 5,
        }
    )
    consumer.subscribe([options.topic])
    rows = 0
    for number in itertools.count():
        if not (records := consumer.consume(options.file_rows, 1)):
            continue
        if error := records[-1].error():
            raise KafkaException(error)
        values = (record.value() or b"" for record in records)
        write_file(values, options.folder / f"{number}.parquet")
        rows += len(records)
        print(rows, flush=True)


if __name__ == "__main__":
    main()
