"""Orders from confluent-kafka reach DuckDB and pandas exactly once, on disk and in MinIO."""

import time
from datetime import datetime

import pytest

from services import minio as minio_service
from services.lake import run_lake
from services.process import free_ports
from support import unique, wait_until
from support.cluster import Cluster
from support.orders import cents_by_category, order, records, steady_orders
from support.tables import LocalTable, S3Table

# A file for nearly every look that a reader takes, and for every moment at which a kill can fall.
BUSY = {"LAKE_FLUSH_INTERVAL": "200ms"}


@pytest.fixture(params=["disk", pytest.param("minio", marks=pytest.mark.xdist_group("minio"))])
def start(request, new_lake):
    """Starts a broker with the topic `orders`, and gives it with that topic's table."""

    def started(**settings):
        if request.param == "disk":
            lake = new_lake(**settings)
            table = LocalTable(lake.table("orders"))
        else:
            minio, prefix = request.getfixturevalue("minio"), unique("run")
            lake = new_lake(DATA_LAKE=f"s3://lake/{prefix}", **minio.env, **settings)
            table = S3Table(minio, f"{prefix}/orders")
        Cluster(lake.start().bootstrap).topic(3, name="orders")
        return lake, table

    return started


def send(lake, numbers):
    orders = [order(number) for number in numbers]
    Cluster(lake.bootstrap).produce("orders", records(orders))
    return orders


def row_count(table):
    """The rows that DuckDB sees, having checked that they are a gapless start of each partition."""
    if not table.exists():
        return 0
    partitions = table.query("""
        SELECT count(*) AS n, count(DISTINCT order_id) AS ids, max(_kafka.offset) + 1 AS end_offset
        FROM lake GROUP BY _kafka.partition""")
    assert all(rows == ids == end_offset for rows, ids, end_offset in partitions), partitions
    return sum(rows for rows, _, _ in partitions)


def wait_for_more_rows(table):
    before = row_count(table)
    wait_until("more rows", lambda: row_count(table) > before)


def assert_holds(table, orders):
    sums = "SELECT category, round(sum(total_amount) * 100)::BIGINT AS cents FROM lake GROUP BY 1"
    assert dict(table.query(sums)) == cents_by_category(orders)
    assert sorted(table.frame()["order_id"]) == [each["order_id"] for each in orders]


def test_orders_land_unasked_with_the_right_sums(start):
    lake, table = start(LAKE_FLUSH_INTERVAL="1h")
    orders = send(lake, range(5_000))
    wait_until("the quiet topic to land", lambda: row_count(table) == len(orders))
    assert_holds(table, orders)


def test_every_field_and_key_arrives_as_it_was_sent(start):
    lake, table = start()
    orders = send(lake, range(200))
    lake.flush()
    rows = table.frame().sort_values("order_id").to_dict("records")
    for row, sent in zip(rows, orders, strict=True):
        typed = {**sent, "order_timestamp": datetime.fromisoformat(sent["order_timestamp"])}
        assert {name: row[name] for name in sent} == typed
        assert row["_kafka"]["key"] == sent["customer_id"]


def test_readers_never_fail_or_count_twice_while_it_writes(start):
    lake, table = start(**BUSY)
    with steady_orders(Cluster(lake.bootstrap), "orders") as orders:
        wait_until("the first file", table.exists)
        counts = [0]
        while len(set(counts)) < 16:
            counts.append(row_count(table))
            frame = table.frame()
            assert frame["order_id"].is_unique
            counts.append(len(frame))
    assert counts == sorted(counts)
    lake.flush()
    assert_holds(table, orders)


def test_kill_9_neither_loses_nor_repeats_a_row(start):
    lake, table = start(**BUSY)
    with steady_orders(Cluster(lake.bootstrap), "orders") as orders:
        for kill in range(6):
            wait_for_more_rows(table)
            time.sleep(kill * 0.04)  # Spreads the kills over the flush interval.
            lake.crash()
    lake.flush()
    assert_holds(table, orders)


def test_shutdown_lands_what_was_waiting(start):
    lake, table = start(LAKE_FLUSH_INTERVAL="1h")
    orders = send(lake, range(100))
    lake.stop()
    assert_holds(table, orders)


def test_backlog_waits_in_the_log_while_minio_is_down(new_lake, tmp_path):
    # The MinIO of the other tests may be somebody's container, so this one is the test's own.
    folder, (port,) = tmp_path / "minio", free_ports(1)
    with minio_service.minio(folder, port) as minio:
        lake = new_lake(DATA_LAKE="s3://lake/", **minio.env, **BUSY).start()
        table = S3Table(minio, "orders")
        Cluster(lake.bootstrap).topic(3, {"retention.ms": "1000"}, name="orders")
        orders = send(lake, range(1_000))
        wait_until("the first file", table.exists)

    orders += send(lake, range(1_000, 2_000))
    refused = run_lake("flush", "--timeout", "5s", broker=lake.bootstrap)
    assert refused.returncode != 0
    assert b"s3://lake" in refused.stderr

    lake.crash()
    orders += send(lake, range(2_000, 3_000))

    with minio_service.minio(folder, port):
        wait_until("the backlog to land", lambda: row_count(table) == len(orders))
        assert_holds(table, orders)
