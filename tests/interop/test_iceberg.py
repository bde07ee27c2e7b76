"""Iceberg tables hold each row once, through crashes, rivals and upkeep, on disk and in MinIO."""

import json
import shutil
import signal
import time
from pathlib import Path

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from pyiceberg.exceptions import (
    ForbiddenError,
    NoSuchNamespaceError,
    NoSuchTableError,
    UnauthorizedError,
)

from services.lake import run_lake
from services.minio import Minio
from services.proxy import proxy
from support import unique, wait_until
from support.cluster import Cluster
from support.iceberg import IcebergTable
from support.orders import cents_by_category, order, records, steady_orders
from support.tables import LocalTable

BUSY = {"LAKE_FLUSH_INTERVAL": "100ms", "LAKE_GRACE_PERIOD": "4s"}
STORES = ["disk", pytest.param("minio", marks=pytest.mark.xdist_group("minio"))]
everywhere = pytest.mark.parametrize("start", STORES, indirect=True)


@pytest.fixture
def start(request, new_lake, duckdb_iceberg, tmp_path):
    """Starts a broker on this test's lake, and gives it with the table of `orders`."""
    minio, folder = None, str(tmp_path / "the lake")
    if getattr(request, "param", "disk") == "minio":
        minio, folder = request.getfixturevalue("minio"), f"s3://lake/{unique('run')}"

    def started(**settings):
        defaults = {"LAKE_FORMAT": "iceberg", "DATA_LAKE": folder, "DEFAULT_PARTITIONS": "3"}
        lake = new_lake(**defaults | (minio.env if minio else {}) | settings).start()
        return lake, IcebergTable(f"{folder}/orders", duckdb_iceberg, minio)

    return started


def send(lake, numbers):
    orders = [order(number) for number in numbers]
    Cluster(lake.bootstrap).produce("orders", records(orders))
    lake.flush()
    return orders


def assert_holds(table, orders):
    sums = "SELECT category, round(sum(total_amount) * 100)::BIGINT FROM lake GROUP BY 1"
    assert dict(table.query(sums)) == cents_by_category(orders)
    ids = table.open().scan(selected_fields=("order_id",)).to_arrow()["order_id"].to_pylist()
    assert sorted(ids) == [each["order_id"] for each in orders]


def wait_for_commits(table, count):
    """Reads the table until it has grown `count` times."""
    wait_until("the table", table.exists)
    counts = []

    def has_grown():
        counts.append(table.row_count())
        assert counts == sorted(counts)
        return len(set(counts)) > count

    wait_until("more rows", has_grown)


def versions(table):
    names = (name.removeprefix("metadata/v") for name in table.files() if name.endswith(".json"))
    return sorted(int(name.partition(".")[0]) for name in names)


@everywhere
def test_table_opens_from_its_folder_and_through_the_catalog(start):
    lake, table = start()
    orders = send(lake, range(3_000))
    assert_holds(table, orders)
    query = lake.log().partition("query ")[2].partition("\n")[0]
    assert len(table.duckdb(query)) == 3_000

    catalog = table.catalog(lake.http)
    assert catalog.list_namespaces() == [("lake",)]
    assert catalog.list_tables("lake") == [("lake", "orders")]
    assert catalog.table_exists("lake.orders")
    assert len(catalog.load_table("lake.orders").scan().to_arrow()) == 3_000
    with pytest.raises(NoSuchTableError):
        catalog.load_table("lake.person")
    with pytest.raises(NoSuchNamespaceError):
        catalog.list_tables("other")

    name = unique("catalog").replace("-", "_")
    table.duckdb(f"""ATTACH '' AS {name} (
        TYPE iceberg, ENDPOINT 'http://{lake.http}/iceberg', AUTHORIZATION_TYPE 'none',
        ACCESS_DELEGATION_MODE 'none')""")
    assert table.duckdb(f"SELECT count(DISTINCT order_id) FROM {name}.lake.orders") == [(3_000,)]
    table.duckdb(f"DETACH {name}")
    assert json.loads(lake.run("verify", "--json"))["compared_rows"] == 3_000


def test_one_commit_and_one_file_serve_all_partitions(start):
    lake, table = start(DEFAULT_PARTITIONS="40", LAKE_FLUSH_INTERVAL="1h")
    send(lake, range(2_000))
    assert table.query("SELECT count(DISTINCT _kafka.partition) FROM lake") == [(40,)]
    assert (versions(table), len(table.live_files())) == ([1], 1)
    assert not list(Path(table.location).glob("*/*.parquet"))


@everywhere
def test_kills_and_a_new_column_under_a_reader_and_then_only_live_files_remain(start):
    lake, table = start(**BUSY)
    schema = json.loads((lake.schemas / "orders.json").read_text())
    with steady_orders(Cluster(lake.bootstrap), "orders") as orders:
        for kill in range(5):
            wait_for_commits(table, 12)
            wait_until("small files to be merged", lambda: len(table.live_files()) < 40)
            if kill == 2:
                schema["properties"]["coupon"] = {"type": "string"}
                (lake.schemas / "orders.json").write_text(json.dumps(schema))
            time.sleep(kill * 0.02)  # Spreads the kills over the flush interval.
            lake.crash()
    orders.append(order(len(orders)) | {"coupon": "SPRING"})
    Cluster(lake.bootstrap).produce("orders", records(orders[-1:]))
    lake.flush()
    assert table.query("SELECT coupon FROM lake WHERE coupon IS NOT NULL") == [("SPRING",)]

    def is_tidy():
        opened, files = table.open(), table.files()
        manifests = opened.current_snapshot().manifests(opened.io)
        # Beside them lie the list of manifests, two versions and the hint.
        return len(files) == len(table.live_files()) + len(manifests) + 4

    wait_until("upkeep to end", is_tidy)
    assert len(table.live_files()) < 8
    assert_holds(table, orders)
    assert json.loads(lake.run("verify", "--json"))["compared_rows"] == len(orders)


def test_query_outlives_the_merge_of_its_files_within_the_grace_period(start):
    lake, table = start(LAKE_GRACE_PERIOD="8s")
    for first in range(0, 50, 10):
        send(lake, range(first, first + 10))
    held, opened_at = table.open(), time.monotonic()
    files = [Path(task.file.file_path) for task in held.scan().plan_files()]
    for first in range(50, 130, 10):
        send(lake, range(first, first + 10))
    wait_until("a merge", lambda: str(files[0]) not in [f.file_path for f in table.live_files()])
    assert len(held.scan().to_arrow()) == 50
    wait_until("the merged file to go", lambda: not files[0].exists())
    assert time.monotonic() - opened_at > 8


def test_large_files_are_merged_without_being_decoded(start):
    lake, table = start(LAKE_GRACE_PERIOD="2s", LAKE_FLUSH_INTERVAL="1h", DEFAULT_PARTITIONS="1")
    (lake.schemas / "orders.json").write_text('{"type": "integer"}')
    lake.crash()
    for first in (0, 25_000):
        numbers = range(first, first + 25_000)
        Cluster(lake.bootstrap).produce("orders", ((None, str(number)) for number in numbers))
        lake.flush()
    (merged,) = wait_until("a merge", lambda: len(files := table.live_files()) == 1 and files)
    assert len(merged.split_offsets) == 2
    assert table.query("SELECT count(*) FROM lake WHERE value = _kafka.offset") == [(50_000,)]
    assert len(table.open().scan("value >= 49990").to_arrow()) == 10
    lake.run("verify")


def test_lost_replies_from_the_lake_repeat_no_row(new_lake, minio, duckdb_iceberg):
    folder = f"s3://lake/{unique('run')}"
    table = IcebergTable(f"{folder}/orders", duckdb_iceberg, minio)
    with proxy(minio.address) as network:
        settings = {"LAKE_FORMAT": "iceberg", "DATA_LAKE": folder, **Minio(network.address).env}
        lake = new_lake(**settings, **BUSY).start()
        network.loss = 0.15
        with steady_orders(Cluster(lake.bootstrap), "orders") as orders:
            wait_for_commits(table, 15)
            wait_until("replies to be lost", lambda: network.lost > 60)
        network.loss = 0
        lake.flush()
        assert_holds(table, orders)
        lake.run("verify")


@everywhere
def test_two_brokers_share_a_table_and_one_sleeps_through_its_sweep(start, postgres):
    database = unique("ice").replace("-", "_")
    postgres.create_schemas(database)
    settings = {"STORAGE_ENGINE": postgres.url(database), **BUSY}
    (first, table), (second, _) = start(**settings), start(**settings)
    cluster = Cluster(f"{first.bootstrap},{second.bootstrap}")
    cluster.topic(4, name="orders")
    with steady_orders(cluster, "orders") as orders:
        wait_for_commits(table, 15)
        second.signal(signal.SIGSTOP)
        try:
            paused_at = versions(table)[-1]
            wait_until("its next version to go", lambda: versions(table)[0] > paused_at + 2)
        finally:
            second.signal(signal.SIGCONT)
        wait_for_commits(table, 15)
    second.flush()
    assert_holds(table, orders)
    first.run("verify")


@pytest.mark.parametrize("hint", [None, "", "1", "999"])
def test_wrong_version_hint_misleads_no_writer_and_is_put_right(start, hint):
    lake, table = start()
    orders = send(lake, range(10)) + send(lake, range(10, 20))
    lake.kill()
    file = Path(table.location, "metadata/version-hint.text")
    file.unlink() if hint is None else file.write_text(hint)
    lake.start().flush()
    assert_holds(table, orders)


def test_broker_in_memory_starts_again_beside_its_old_rows(start):
    lake, table = start(STORAGE_ENGINE="memory://")
    orders = send(lake, range(100))
    lake.crash()
    orders += send(lake, range(100, 150))
    lake.run("topic", "delete", "orders")
    orders += send(lake, range(150, 170))
    assert_holds(table, orders)
    assert table.query("SELECT count(DISTINCT _kafka.topic_id) FROM lake") == [(3,)]
    lake.run("verify")

    schema = {"type": "object", "properties": {"quantity": {"type": "string"}}}
    (lake.schemas / "orders.json").write_text(json.dumps(schema))
    lake.crash()
    Cluster(lake.bootstrap).produce("orders", [(None, '{"quantity": "two"}')])
    refused = run_lake("flush", "--timeout", "2s", broker=lake.bootstrap)
    assert b"quantity would change from int64 to string" in refused.stderr
    assert_holds(table, orders)


def test_emptied_folder_is_written_again_and_a_moved_one_goes_on(start, tmp_path):
    lake, table = start()
    orders = send(lake, range(100))
    shutil.rmtree(table.location)
    lake.flush()
    assert_holds(table, orders)

    lake.stop()
    lake.settings["DATA_LAKE"] = str(Path(table.location).parent.rename(tmp_path / "it's moved"))
    moved = IcebergTable(f"{lake.settings['DATA_LAKE']}/orders", table.duckdb)
    lake.start().flush()
    assert_holds(moved, orders)
    assert_holds(moved, orders + send(lake, range(100, 200)))
    lake.run("verify")


def test_restored_log_stops_the_table(start, tmp_path):
    lake, table = start(DEFAULT_PARTITIONS="1")
    orders = send(lake, range(10))
    lake.stop()
    shutil.copytree(lake.folder / "data", tmp_path / "backup")
    orders += send(lake.start(), range(10, 20))
    lake.stop()
    shutil.rmtree(lake.folder / "data")
    shutil.copytree(tmp_path / "backup", lake.folder / "data")
    Cluster(lake.start().bootstrap).produce("orders", records(map(order, range(50, 80))))
    refused = run_lake("flush", "--timeout", "2s", broker=lake.bootstrap)
    assert b"holds other records than the log" in refused.stderr
    assert_holds(table, orders)


def test_verify_and_status_name_a_lost_or_swapped_file(start):
    lake, table = start(DEFAULT_PARTITIONS="1")
    send(lake, range(10))
    (file,) = (Path(each.file_path) for each in table.live_files())
    for damage in (lambda: file.write_bytes(file.read_bytes()[::-1]), file.unlink):
        damage()
        found = run_lake("verify", broker=lake.bootstrap)
        assert found.returncode != 0
        assert file.name.encode() in found.stdout + found.stderr
    lake.crash()
    wait_until("the sweep to miss it", lambda: file.name in lake.run("status"))
    lake.run("rebuild", "orders")
    assert table.row_count() == 10
    wait_until("the problem to go", lambda: "PROBLEM" not in lake.run("status"))


@everywhere
def test_format_changes_only_through_rebuild_and_purge_leaves_nothing(start):
    lake, table = start(LAKE_FORMAT="parquet")
    orders = send(lake, range(100))
    lake.settings["LAKE_FORMAT"] = "iceberg"
    lake.crash()
    orders += send(lake, range(100, 200))
    assert not table.exists()
    assert "stays parquet until `lake rebuild orders` makes it iceberg" in lake.run("status")

    lake.run("rebuild", "orders")
    assert all(name.startswith(("data/", "metadata/")) for name in table.files())
    lake.run("topic", "alter", "orders", "--config", "lake.format=parquet")
    orders += send(lake, range(200, 300))
    assert_holds(table, orders)

    lake.run("rebuild", "orders")
    assert not any(name.startswith(("data/", "metadata/")) for name in table.files())
    if not table.minio:
        assert LocalTable(Path(table.location)).query("SELECT count(*) FROM lake") == [(300,)]
    ((_, aside),) = table.catalog(lake.http).list_tables("lake")
    folder = table.location.removesuffix("orders") + aside
    assert_holds(IcebergTable(folder, table.duckdb, table.minio), orders)

    lake.run("topic", "alter", "orders", "--config", "lake.format=iceberg")
    lake.run("rebuild", "orders")
    assert_holds(table, orders)
    lake.run("topic", "delete", "orders", "--purge-lake")
    assert table.files() == []


def test_rejects_have_a_table_of_their_own(start):
    lake, table = start()
    cluster = Cluster(lake.bootstrap)
    cluster.topic(2, {"schema.on.invalid": "quarantine"}, name="orders")
    cluster.produce("orders", [("a", "not JSON"), *records([order(0)]), ("b", "{}")])
    lake.flush()
    lake.crash()
    rejects = IcebergTable(f"{table.location}@rejected", table.duckdb)
    assert rejects.query("SELECT value FROM lake ORDER BY _kafka.key") == [(b"not JSON",), (b"{}",)]
    shutil.rmtree(rejects.location)
    lake.flush()
    assert len(table.catalog(lake.http).load_table("lake.orders@rejected").scan().to_arrow()) == 2
    assert_holds(table, [order(0)])
    lake.run("verify")


def test_catalog_is_read_only_and_follows_the_acls_of_topics(start):
    password = "correct-horse"
    lake, table = start(ADMIN_PASSWORD=password)
    admin = ["--sasl-user", "admin", "--sasl-password", password]
    lake.run("cat", "produce", "orders", *admin, stdin=json.dumps(order(0)).encode())
    lake.run("user", "set", "ana", "--password-stdin", *admin, stdin=password.encode())
    client = AdminClient(
        {
            "bootstrap.servers": lake.bootstrap,
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "SCRAM-SHA-256",
            "sasl.username": "admin",
            "sasl.password": password,
        }
    )

    def allow(operation):
        on = (ResourceType.TOPIC, "orders", ResourcePatternType.LITERAL)
        acl = AclBinding(*on, "User:ana", "*", operation, AclPermissionType.ALLOW)
        client.create_acls([acl])[acl].result()

    with pytest.raises(UnauthorizedError):
        table.catalog(lake.http)
    catalog = table.catalog(lake.http, ("ana", password))
    assert catalog.list_tables("lake") == []
    allow(AclOperation.DESCRIBE)
    assert catalog.list_tables("lake") == [("lake", "orders")]
    for name in ("orders", "orders@rejected", "person"):
        with pytest.raises(ForbiddenError):
            catalog.load_table(f"lake.{name}")
    allow(AclOperation.READ)
    assert len(catalog.load_table("lake.orders").scan().to_arrow()) == 1
    with pytest.raises(NoSuchTableError):
        catalog.load_table(("lake", "orders@/../person"))
    dropped = catalog._session.delete(
        f"http://{lake.http}/iceberg/v1/namespaces/lake/tables/orders"
    )
    assert (dropped.status_code, "read-only" in dropped.text) == (403, True)


def swap_columns(metadata):
    fields = metadata["schemas"][0]["fields"]
    fields[0], fields[1] = fields[1], fields[0]


def roll_back(metadata):
    first = min(metadata["snapshots"], key=lambda snapshot: snapshot["sequence-number"])
    metadata["current-snapshot-id"] = first["snapshot-id"]
    metadata["refs"]["main"]["snapshot-id"] = first["snapshot-id"]


@pytest.mark.parametrize("change", [swap_columns, roll_back])
def test_commit_by_another_program_stops_the_table_until_it_is_removed(start, change):
    lake, table = start()
    orders = send(lake, range(10)) + send(lake, range(10, 20))
    metadata = json.loads(Path(table.location, "metadata/v2.metadata.json").read_text())
    change(metadata)
    foreign = Path(table.location, "metadata/v3.metadata.json")
    foreign.write_text(json.dumps(metadata))
    Cluster(lake.bootstrap).produce("orders", records([order(20)]))
    wait_until("the reason", lambda: "another program" in lake.run("status"))
    foreign.unlink()
    lake.flush()
    assert_holds(table, [*orders, order(20)])


def test_table_that_lost_its_metadata_leaves_the_old_data_files_alone(start):
    lake, table = start(LAKE_GRACE_PERIOD="1s")
    orders = send(lake, range(10))
    old = [Path(file.file_path) for file in table.live_files()]
    lake.stop()
    shutil.rmtree(Path(table.location, "metadata"))
    lake.start().flush()
    new = Path(table.live_files()[0].file_path)
    orders += send(lake, range(10, 20))
    wait_until("a merged file to be swept", lambda: not new.exists())
    assert all(file.exists() for file in old)
    assert_holds(table, orders)


def test_rows_land_while_the_clock_is_behind_the_last_commit(start):
    lake, table = start()
    orders = send(lake, range(10))
    lake.stop()
    file = Path(table.location, "metadata/v1.metadata.json")
    metadata = json.loads(file.read_text())
    metadata["last-updated-ms"] += 600_000
    for each in metadata["snapshots"] + metadata["snapshot-log"]:
        each["timestamp-ms"] += 600_000
    file.write_text(json.dumps(metadata))
    assert_holds(table, orders + send(lake.start(), range(10, 20)))


@pytest.mark.parametrize("lake_format", ["parquet", "iceberg"])
def test_files_of_other_programs_neither_stop_a_table_nor_go_with_it(start, lake_format):
    lake, table = start(LAKE_FORMAT=lake_format)
    send(lake, range(10))
    uuid = "3f2a1c9e-1111-4222-8333-444455556666"
    theirs = [f"data/x/0-{uuid}.parquet", f"metadata/00001-{uuid}.metadata.json"]
    for name in theirs:
        Path(table.location, name).parent.mkdir(parents=True, exist_ok=True)
        Path(table.location, name).touch()
    lake.crash()
    send(lake, range(10, 20))
    lake.run("topic", "delete", "orders", "--purge-lake")
    assert table.files() == theirs


@pytest.mark.parametrize("lake_format", ["parquet", "iceberg"])
def test_one_record_into_an_emptied_folder_brings_every_partition_back(start, lake_format):
    lake, table = start(LAKE_FORMAT=lake_format, LAKE_FLUSH_INTERVAL="100ms")
    send(lake, range(30))
    shutil.rmtree(table.location)
    Cluster(lake.bootstrap).produce("orders", records([order(30)]))
    if lake_format == "iceberg":
        wait_until("every row", lambda: table.exists() and table.row_count() == 31)
    else:
        files = Path(table.location).glob
        wait_until("every partition", lambda: len({f.parent for f in files("*/*.parquet")}) == 3)


def test_broker_that_has_written_no_row_follows_the_format_that_another_began(start):
    (late, table), (early, _) = start(LAKE_FORMAT="parquet"), start()
    producer = Producer({"bootstrap.servers": late.bootstrap, "transactional.id": "aborts"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("orders", json.dumps(order(99)))
    producer.flush()
    producer.abort_transaction()
    late.flush()
    assert_holds(table, send(early, range(10)) + send(late, range(10, 20)))


def test_prefix_that_is_escaped_in_keys_is_given_to_readers_so(new_lake, minio, duckdb_iceberg):
    run = f"s3://lake/{unique('run')}"
    lake = new_lake(LAKE_FORMAT="iceberg", DATA_LAKE=f"{run}/é~#", **minio.env).start()
    table = IcebergTable(f"{run}/%C3%A9%7E%23/orders", duckdb_iceberg, minio)
    assert_holds(table, send(lake, range(10)))
    assert table.location in lake.log()
