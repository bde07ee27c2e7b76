"""DuckDB skips the files that a filter on time or offset rules out."""

import random

from support.cluster import Cluster
from support.orders import order, records
from support.scans import scan
from support.tables import LocalTable

FILES, FILE_ROWS = 8, 500


def test_filter_on_time_or_offset_reads_only_the_file_that_matches(lake):
    cluster, dice = Cluster(lake.bootstrap), random.Random(1)
    cluster.topic(name="orders")
    # The addresses do not compress, so that they outweigh the footers.
    orders = [
        order(number) | {"shipping_address": dice.randbytes(500).hex()}
        for number in range(FILES * FILE_ROWS)
    ]
    for first in range(0, len(orders), FILE_ROWS):
        cluster.produce("orders", records(orders[first : first + FILE_ROWS]))
        lake.flush()
    folder = lake.table("orders")
    stored = sum(file.stat().st_size for file in folder.glob("*/*.parquet"))
    query = "SELECT count(*), max(shipping_address) FROM lake WHERE NOT _kafka.tombstone"
    assert scan(folder, query)[1] > stored * 0.9

    first, last = 3 * FILE_ROWS, 4 * FILE_ROWS - 1
    expected = [(FILE_ROWS, max(each["shipping_address"] for each in orders[first : last + 1]))]
    for column in ("_kafka.offset", "_kafka.timestamp", "order_timestamp"):
        ((low, high),) = LocalTable(folder).query(f"""
            SELECT min({column})::VARCHAR, max({column})::VARCHAR FROM lake
            WHERE _kafka.offset BETWEEN {first} AND {last}""")
        rows, read = scan(folder, f"{query} AND {column} BETWEEN '{low}' AND '{high}'")
        assert rows == expected, column
        assert read < stored * 2 / FILES, column
