"""DuckDB on lake's files, against the same rows in the same files as pyarrow writes them.

pyarrow has its defaults, which compress with snappy, and then zstd as lake does. Files are in the
page cache. A filter keeps a hundredth of the rows, and the bytes read show what it prunes.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from commands import lake, measure
from comparison import in_turn, spread
from servers import lake_server

from support.scans import connect, scan

PARTITIONS = 3
REPEATS = 3
WHOLE_ROWS = "SELECT max(COLUMNS(* EXCLUDE (_kafka, order_timestamp))), count(*) FROM lake"
SCANS = {
    "count": "SELECT count(*) FROM lake",
    "sum by category": """SELECT category, sum(total_amount::DECIMAL(12, 2)) FROM lake
        WHERE NOT _kafka.tombstone GROUP BY ALL ORDER BY ALL""",
    "orders by the minute": """SELECT epoch_ms(order_timestamp) // 60000, count(*) FROM lake
        GROUP BY ALL ORDER BY ALL""",
    "one order_id": "SELECT count(*) FROM lake WHERE order_id = '80000000'",
    "latest of each key": """SELECT sum(quantity) FROM (FROM lake QUALIFY row_number() OVER (
        PARTITION BY _kafka.partition, _kafka.key ORDER BY _kafka.offset DESC) = 1)""",
    "ten columns": WHOLE_ROWS,
}


def filters(folder: Path) -> dict[str, str]:
    """Queries for the middle hundredth of each column that rises."""
    queries = {}
    with connect(folder) as database:
        for column in ("_kafka.offset", "_kafka.timestamp", "order_timestamp"):
            middle = f"SELECT quantile_disc({column}, [0.5, 0.51])::VARCHAR[] FROM lake"
            low, high = database.sql(middle).fetchall()[0][0]
            between = f"{column} BETWEEN '{low}' AND '{high}'"
            queries[f"  by {column}"] = f"{WHOLE_ROWS} WHERE NOT _kafka.tombstone AND {between}"
    return queries


def rewrite(source: Path, compression: str) -> Path:
    folder = source.with_name(compression)
    for file in source.glob("*/*.parquet"):
        copy = folder / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pq.read_table(file), copy, compression=compression)
    return folder


def milliseconds(folder: Path, sql: str) -> float:
    with connect(folder) as database:
        started = time.perf_counter()
        database.sql(sql).fetchall()
        return (time.perf_counter() - started) * 1000


def compare_scans(orders: int, rounds: int) -> None:
    with lake_server() as server:
        server.create_topic("orders", PARTITIONS)
        measure(lake(server, "retail", "produce", f"--count={orders}", "--seed=1"))
        ours = server.folder / "lake" / "orders"
        folders = [ours, rewrite(ours, "snappy"), rewrite(ours, "zstd")]
        files = [list(folder.glob("*/*.parquet")) for folder in folders]
        sizes = (f"{sum(file.stat().st_size for file in of) / 1e6:.2f} MB" for of in files)
        print(f"\n{orders:,} orders in {len(files[0])} files: ms, then MB read")
        print(
            f"{'':22}", *(f"{name:30}" for name in ("lake", "pyarrow", "pyarrow, zstd")), "ratios"
        )
        print(f"{'on disk':22}", *(f"{size:30}" for size in sizes))
        for label, sql in {**SCANS, **filters(ours)}.items():
            answers, read = zip(*(scan(folder, sql) for folder in folders), strict=True)
            if any(answer != answers[0] for answer in answers):
                raise SystemExit(f"the answers differ for {label}")
            runs = in_turn([partial(milliseconds, each, sql) for each in folders], rounds * REPEATS)
            cells = (f"{spread(of):20} {n / 1e6:6.2f}   " for of, n in zip(runs, read, strict=True))
            ratios = (statistics.median(runs[0]) / statistics.median(of) for of in runs[1:])
            print(f"{label:22}", *cells, *(f"{ratio:.2f}" for ratio in ratios), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, nargs="+", default=[10_000, 4_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for orders in options.orders:
        compare_scans(orders, options.rounds)


if __name__ == "__main__":
    main()
