"""PyIceberg, DuckDB and Spark read every type and every partitioning of an Iceberg table alike."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from confluent_kafka import Producer

from services.lake import run_lake
from support import unique, wait_until
from support.cluster import Cluster
from support.formats import avro_bytes, proto_classes, without_metadata
from support.iceberg import IcebergTable

READERS = ["pyiceberg", "duckdb", pytest.param("spark", marks=pytest.mark.xdist_group("spark"))]
NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


class Scene:
    """A broker with the topic `t`, and one outside reader of its table."""

    def __init__(self, lake, duckdb, reader, spark):
        self.lake, self.reader, self.spark = lake, reader, spark
        self.table = IcebergTable(str(lake.table("t")), duckdb)

    def schema(self, extension, schema):
        text = schema if isinstance(schema, str) else json.dumps(schema)
        (self.lake.schemas / f"t.{extension}").write_text(text)
        self.lake.crash()

    def send(self, values):
        Cluster(self.lake.bootstrap).produce("t", ((None, value) for value in values))
        self.lake.flush()

    def rows(self, where=None):
        """In the order of their offsets, as dictionaries."""
        if self.reader == "pyiceberg":
            found = self.table.open().scan(*filter(None, [where])).to_arrow()
            rows = found.to_pylist(maps_as_pydicts="strict")
        elif self.reader == "duckdb":
            rows = [
                row for (row,) in self.table.query(f"SELECT lake FROM lake WHERE {where or True}")
            ]
        else:
            found = self.spark(f"SELECT struct(*) FROM {self.in_spark()} WHERE {where or True}")
            rows = [row for (row,) in found]
        return sorted(map(plain, rows), key=lambda row: row["_kafka"]["offset"])

    def in_spark(self, **settings):
        name = unique("catalog").replace("-", "_")
        settings = settings or {"type": "rest", "uri": f"http://{self.lake.http}/iceberg"}
        self.spark(f"SET spark.sql.catalog.{name}=org.apache.iceberg.spark.SparkCatalog")
        for key, value in settings.items():
            self.spark(f"SET spark.sql.catalog.{name}.{key}={value}")
        return f"{name}.lake.t"

    def values(self):
        return without_metadata(self.rows())


def plain(value):
    """Times in UTC with no zone, since Spark gives them so."""
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [plain(each) for each in value]
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    return bytes(value) if isinstance(value, bytearray) else value


@pytest.fixture(params=READERS)
def scene(request, new_lake, duckdb_iceberg):
    spark = request.getfixturevalue("spark") if request.param == "spark" else None
    return Scene(new_lake(LAKE_FORMAT="iceberg"), duckdb_iceberg, request.param, spark)


@pytest.fixture
def duckdb_scene(new_lake, duckdb_iceberg):
    return Scene(new_lake(LAKE_FORMAT="iceberg"), duckdb_iceberg, "duckdb", None)


def record(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def logical(base, name, **rest):
    return {"type": base, "logicalType": name, **rest}


TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
MOMENT = {"type": "string", "format": "date-time"}


def test_avro_types(scene):
    def decimal(precision, scale):
        return logical("bytes", "decimal", precision=precision, scale=scale)

    nanos = 1_700_000_000_123_456_789
    columns = {
        "flag": ("boolean", True, False),
        "small": ("int", -(2**31), 2**31 - 1),
        "large": ("long", -(2**63), 2**63 - 1),
        "single": ("float", 0.5, math.inf),
        "double": ("double", 0.1, math.nan),
        "text": ("string", "", "家電" * 100),
        "raw": ("bytes", b"", b"\x00\xff"),
        "fixed": ({"type": "fixed", "name": "Two", "size": 2}, b"\x00\x01", b"\xff\xfe"),
        "suit": ({"type": "enum", "name": "Suit", "symbols": ["A", "B"]}, "A", "B"),
        "digit": (decimal(1, 0), Decimal(-9), Decimal(9)),
        "cents": (decimal(9, 2), Decimal("-9999999.99"), Decimal("0.01")),
        "wide": (decimal(18, 4), Decimal("-0.0001"), Decimal("99999999999999.9999")),
        "widest": (decimal(38, 10), Decimal(f"-{'9' * 28}.{'9' * 10}"), Decimal("1.0000000001")),
        "day": (logical("int", "date"), date(1600, 1, 1), date(9999, 12, 31)),
        "clock": (logical("long", "time-micros"), 0, 86_399_999_999),
        "millis": (logical("long", "timestamp-millis"), NOON, NOON + timedelta(milliseconds=1)),
        "micros": (logical("long", "timestamp-micros"), datetime(1969, 12, 31, tzinfo=UTC), NOON),
        "nanos": (logical("long", "timestamp-nanos"), -1, nanos),
        "local": (logical("long", "local-timestamp-micros"), plain(NOON), plain(NOON)),
        "local_nanos": (logical("long", "local-timestamp-nanos"), 1, nanos),
        "maybe": (["null", "string"], None, "yes"),
        "times": ({"type": "array", "items": logical("long", "timestamp-nanos")}, [], [nanos]),
        "tags": ({"type": "map", "values": "bytes"}, {}, {"a": b"1", "A": b"2"}),
    }
    fields = [{"name": name, "type": kind} for name, (kind, _, _) in columns.items()]
    schema = {"type": "record", "name": "Row", "fields": fields}
    scene.schema("avsc", schema)
    rows = [{name: column[at] for name, column in columns.items()} for at in (1, 2)]
    for row in rows:
        scene.send([avro_bytes(schema, row)])
    assert scene.values() == plain(rows)
    # Each row has its own file, so a wrong bound would lose it.
    for where in ("cents < 0", "digit < 0", "wide < 0", "widest < 0", "small < 0", "text = ''"):
        assert [row["flag"] for row in scene.rows(where)] == [True], where
    assert len(scene.rows(f"text = '{'家電' * 100}'")) == 1
    scene.lake.run("verify")


def test_protobuf_types(scene):
    scene.schema(
        "proto",
        """syntax = "proto3";
        import "google/protobuf/struct.proto";
        message Key { uint64 id = 1; }
        message Value {
          enum Mood { CALM = 0; GLAD = 1; }
          message Stop { fixed64 at = 1; }
          uint32 word = 1; uint64 wide = 2; Mood mood = 3; repeated Stop stops = 4;
          map<uint64, uint32> counts = 5; google.protobuf.Struct free = 6;
        }""",
    )
    classes, most = proto_classes(scene.lake.schemas, "t.proto"), 2**64 - 1
    row = {"word": 2**32 - 1, "wide": most, "mood": 1, "stops": [{"at": most}], "counts": {most: 7}}
    value = classes["Value"](**row, free={"a": "b"}).SerializeToString()
    producer = Producer({"bootstrap.servers": scene.lake.bootstrap})
    key, headers = classes["Key"](id=most).SerializeToString(), [("h", b"\xff"), ("h", None)]
    producer.produce("t", value, key, headers=headers, timestamp=1_740_830_400_001)
    producer.produce("t", None, key, timestamp=1_740_830_400_002)
    producer.flush()
    scene.lake.flush()
    first, tombstone = scene.rows()
    kafka = first.pop("_kafka")
    assert first == row | {"free": '{"a":"b"}'}
    assert kafka["key"] == {"id": most}
    assert kafka["timestamp"] == plain(NOON + timedelta(milliseconds=1))
    assert kafka["headers"] == [{"key": "h", "value": b"\xff"}, {"key": "h", "value": None}]
    assert (tombstone["wide"], tombstone["_kafka"]["tombstone"]) == (None, True)
    assert len(scene.rows(f"word = {2**32 - 1}")) == 1


def test_json_columns_added_at_any_depth_before_and_after_a_merge(scene):
    def schema(**more):
        inner = record(a=INTEGER, **more)
        nested = {
            "one": inner,
            "many": {"type": "array", "items": inner},
            "by": {"type": "object", "additionalProperties": inner},
        }
        odd = {"e": INTEGER, "E": INTEGER, "with space-é": TEXT, "free": {}}
        return {"type": "object", "properties": nested | odd | more}

    def row(**more):
        inner = {"a": 1, **more}
        return {
            "one": inner,
            "many": [inner],
            "by": {"k": inner},
            "e": 1,
            "with space-é": "x",
        } | more

    scene.schema("json", schema())
    scene.send([json.dumps(row() | {"E": 2, "free": [1, "a"], "other": 2**70})])
    ids = scene.table.open().schema()._name_to_id
    scene.schema("json", schema(b=TEXT))
    scene.send([json.dumps(row(b="new"))])
    assert ids.items() <= scene.table.open().schema()._name_to_id.items()
    expected = [
        row(b=None) | {"E_2": 2, "free": '[1,"a"]'},
        row(b="new") | {"E_2": None, "free": None},
    ]
    assert scene.values() == expected

    scene.lake.settings["LAKE_GRACE_PERIOD"] = "3s"
    scene.lake.crash()
    wait_until("a merge", lambda: len(scene.table.live_files()) == 1)
    assert scene.values() == expected
    assert [row["_extra"] for row in scene.rows()] == [f'{{"other":{2**70}}}', None]
    scene.lake.run("verify")


def test_dotted_name_gives_way_to_a_member_of_the_same_path(scene):
    scene.schema("json", record(**{"a": record(b=INTEGER), "a.b": INTEGER, "_kafka.offset": TEXT}))
    scene.send([json.dumps({"a": {"b": 1}, "a.b": 2, "_kafka.offset": "x"})])
    assert scene.values() == [{"a": {"b": 1}, "a_b_2": 2, "_kafka_offset_2": "x"}]


def test_each_partitioning_in_turn_on_one_table(scene):
    places = ["../../up", "a/b=c", "", None, "it's *?[é]%2F", "x" * 300]
    day = {"type": "string", "format": "date"}
    nullable = {"type": ["string", "null"]}
    columns = {"1 région": nullable, "at": MOMENT, "on": day, "ok": {"type": "boolean"}}
    scene.schema("json", record(**columns, inner=record(n=INTEGER)))
    scene.lake.run("topic", "create", "t")
    moments = [datetime(1969, 12, 31, 23, 30, tzinfo=UTC), NOON, NOON + timedelta(hours=1)]
    rows = [
        {
            "1 région": place,
            "at": at,
            "on": at.date(),
            "ok": n > 2,
            "inner": {"n": n} if n else None,
        }
        for n, (place, at) in enumerate(zip(places, moments * 2, strict=True))
    ]
    sent = [
        json.dumps({k: v for k, v in row.items() if v is not None}, default=iso) for row in rows
    ]
    files = {"1 région": 6, "day(at)": 2, "hour(at)": 3, "day(on)": 2, "identity(on)": 2}
    files |= {"ok": 2, "inner.n": 6, "none": 1}
    for by, count in files.items():
        scene.lake.run("topic", "alter", "t", "--config", f"lake.partition.by={by}")
        scene.send(sent)
        assert scene.table.open().current_snapshot().summary["added-data-files"] == str(count), by
    assert scene.values() == plain(rows * len(files))
    zone = "+00:00" if scene.reader == "pyiceberg" else "Z"
    assert len(
        scene.rows(f"\"at\" < '1970-01-01T00:00:00{zone}'".replace('"', quote(scene)))
    ) == 2 * len(files)
    assert len(
        scene.rows("inner.n = 4".replace("inner", f"{quote(scene)}inner{quote(scene)}"))
    ) == len(files)
    labels = {file.parent.name for file in Path(scene.table.location).glob("data/*/*")}
    assert {"______up", "a_b_c", "1969-12-31-23", "2025-03-01", "null", "all"} < labels
    scene.lake.run("verify")


def iso(value):
    return value.isoformat()


def quote(scene):
    return "`" if scene.reader == "spark" else '"'


def test_readers_skip_files_by_time_and_offset(scene):
    scene.schema("json", record(n=INTEGER))
    producer = Producer({"bootstrap.servers": scene.lake.bootstrap})
    for n, hours in enumerate((0, 1, 24)):
        stamp = int((NOON + timedelta(hours=hours)).timestamp() * 1000)
        producer.produce("t", json.dumps({"n": n}), timestamp=stamp)
        producer.flush()
        scene.lake.flush()
    if scene.spark:
        from_folder = scene.in_spark(type="hadoop", warehouse=scene.lake.folder)
        assert scene.spark(f"SELECT sum(n) FROM {from_folder}") == [(3,)]
    # A reader that opened the first file would fail.
    Path(min(file.file_path for file in scene.table.live_files())).unlink()
    assert len(scene.rows("_kafka.timestamp > '2025-03-02T01:00:00+00:00'")) == 1
    bounded = ["n > 0"]
    if scene.reader != "duckdb":  # It does not yet use the bounds of a struct's members.
        bounded += ["_kafka.timestamp > '2025-03-01T12:30:00+00:00'", "_kafka.offset >= 1"]
    for where in bounded:
        assert [row["n"] for row in scene.rows(where)] == [1, 2], where


def test_scattered_rows_share_a_file_and_large_partitions_keep_their_own(duckdb_scene):
    scene = duckdb_scene
    scene.lake.settings["LAKE_FLUSH_INTERVAL"] = "1h"
    scene.schema("json", record(at=MOMENT))
    scene.lake.run("topic", "create", "t", "--config", "lake.partition.by=day(at)")
    moments = [NOON - timedelta(days=days) for days in range(1, 20_000)] + [NOON] * 2_000
    scene.send([json.dumps({"at": at.isoformat()}) for at in moments])
    assert sorted(file.record_count for file in scene.table.live_files()) == [2_000, 19_999]
    assert len(scene.rows("\"at\" < '2025-02-27'")) == 19_997
    scene.lake.run("verify")


def test_thousands_of_tiny_partitions_are_folded_together(duckdb_scene):
    scene = duckdb_scene
    scene.schema("json", record(id=INTEGER))
    scene.lake.run("topic", "create", "t", "--config", "lake.partition.by=id")
    for first in range(0, 2_100, 100):
        scene.send([json.dumps({"id": number}) for number in range(first, first + 100)])
    wait_until("the oldest to be folded", lambda: len(scene.table.live_files()) < 2_000)
    assert scene.table.row_count() == 2_100
    assert [row["id"] for row in scene.rows("id IN (7, 2099)")] == [7, 2099]


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ("lake.format=delta", "one of auto, parquet, iceberg"),
        ("lake.partition.by=month(at)", "day(COLUMN) or hour(COLUMN)"),
        ("lake.partition.by=region", "which the table lacks"),
        ("lake.partition.by=day(id)", "no timestamp or date"),
        ("lake.partition.by=at", "no text, integer, boolean or date"),
        ("lake.partition.by=_kafka.headers.key", "in a list or a map"),
    ],
)
def test_bad_config_is_refused_with_its_reason(duckdb_scene, config, reason):
    lake = duckdb_scene.lake
    duckdb_scene.schema("json", record(id=INTEGER, at=MOMENT))
    for verb in ("create", "alter"):
        refused = run_lake("topic", verb, "t", "--config", config, broker=lake.bootstrap)
        assert (refused.returncode != 0, reason in refused.stderr.decode()) == (True, True), refused
        run_lake("topic", "create", "t", broker=lake.bootstrap)


def test_records_wait_while_a_later_schema_lacks_the_partition_column(duckdb_scene):
    scene, lake = duckdb_scene, duckdb_scene.lake.start()
    lake.run("topic", "create", "t", "--config", "lake.partition.by=region")
    scene.schema("json", record(id=INTEGER))
    Cluster(lake.bootstrap).produce("t", [(None, '{"id": 1}')])
    wait_until("the reason", lambda: "which the table lacks" in lake.run("status"))
    lake.run("topic", "alter", "t", "--config", "lake.partition.by=id")
    lake.flush()
    assert scene.values() == [{"id": 1}]
